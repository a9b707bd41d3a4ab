import tracemalloc

import numpy as np
import pytest

from mcusplit.base.errors import InputError
from mcusplit.model.samples import blocks, load_labels
from mcusplit.model.samples.tables import read_table

AXES = ("ax", "ay", "az")
READINGS = [[0.5, 2, 3], [4, 5, 6]]


@pytest.fixture(params=[blocks.BLOCK_CHARACTERS, 1], ids=["one block", "a block for each line"])
def block_size(request, monkeypatch):
    """Later blocks, where they are regular, go to NumPy's reader."""
    monkeypatch.setattr(blocks, "BLOCK_CHARACTERS", request.param)


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "t.csv").write_bytes(text.encode())
        return tmp_path / "t.csv"

    return save


@pytest.mark.parametrize("columns", [AXES, ()])
@pytest.mark.parametrize(
    "text",
    [
        "date,time,user,act,ax,ay,az\n2024-01-01,12:00,u1,walk,.5,2,3\n2024-01-01,12:01,u1,,4,5,6\n",
        "ax,ay,az\ng,m/s^2,1/s\n0.5,2,3\n4,5,6\n",
        "ax,ay,az\n-,-,-\n0.5,2,3\n4,5,6\n",
        "accel,,\nax,ay,az\n0.5,2,3\n4,5,6\n",
        "Rate,100\nGain,2,x\nRange,4,g\n\nax,ay,az\n0.5,2,3\n4,5,6\n",
        "# ax,ay,az\n0.5,2,3\n4,5,6\n",
        "# ax,ay,az\n0.5 2 3\n4 5 6\n",
        "# run 7\n# ax ay az\n0.5,2,3\n4,5,6\n",
        "#ax\tay\taz\n0.5\t2\t3\n4\t5\t6\n",
        ",ax,ay,az\n7,0.5,2,3\n2,4,5,6\n",
        'ax,ay,az,note\n0.5,2,3,"a; b,\nc"\n4,5,6\n',
        "ax,\tay,\taz\n0.5,\t2,\t3\n4,\t5,\t6\n",
        "day;ax;ay;az;\r31.01.2024;0,5;2;3;\r01.02.2024;4;5;6;\r",
        "act,ax,ay,az\nnull,0.5,2,3\nwalk,4,5,6\n",
    ],
)
def test_logs_with_a_heading(text, columns, saved, block_size):
    assert read_table(saved(text), columns, skips_text=True).tolist() == READINGS


@pytest.mark.parametrize(
    ("text", "columns", "values"),
    [
        (
            "t,event,x\n12:00,start,1\n12:01,tap,2\n12:02,,3\n12:03,tap,4\n",
            "3",
            [[1], [2], [3], [4]],
        ),
        ("12:00,start,1\n12:01,,2\n", "3", [[1], [2]]),
        ("a,b,c,d\n1,,3,4\n5,,7,8\n", "3", [[3], [7]]),
        ("a,b,c,d\n1,,3,4\n5,,7,8\n", "", [[1, 3, 4], [5, 7, 8]]),
        ("Log of 3 May\n7 8 9\n", "", [[7, 8, 9]]),
        ("acc 1 (g)\n7\n8\n", "", [[7], [8]]),
        ("# x,y\n7 8\n", "y", [[8]]),
        ("Na,K\n7,8\n", "na", [[7]]),
        ("x,X\n7,8\n", "X x", [[8, 7]]),
        ("0,1,2\n7,8,9\n", "", [[7, 8, 9]]),
        ("0,1,2\n7,8,9\n", "2 0", [[9, 7]]),
        ("0,1,2\n7,8,9\n", "1 2 3", [[7, 8, 9]]),
        (",0,1,2\n0,7,8,9\n", "", [[7, 8, 9]]),
        (",0\n0,7\n1,8\n", "", [[7], [8]]),
        ("0,1,label\n7,8,1\n", "0 1", [[7, 8]]),
        ("x,y,z\n0,1,2\n.5,.5,.5\n", "", [[0, 1, 2], [0.5, 0.5, 0.5]]),
        ("# x,y,z\n0,1,2\n3,4,5\n", "", [[0, 1, 2], [3, 4, 5]]),
    ],
)
def test_rows_and_columns_keep_their_places(text, columns, values, saved, block_size):
    assert read_table(saved(text), columns.split()).tolist() == values


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("ax,ay,az\n1,2,3\n4,5,67,8,9\n1,2,3\n", "ax ay az", "Line 3 .* column 5"),
        ("ax,ay,az\n4,5,67,8,9\n1,2,3\n", "ax", "Line 2 .* column 5"),
        ("ax,ay,az\n1,5,2,5,3,5\n", "", "Line 2 .* heading on line 1 has 3"),
        ("x\n1,5\n2,5\n", "1", "Line 2 .* heading on line 1 has 1"),
        ("x,y,\n1,2,\n3,4,5,\n6,7,\n", "x y", "Line 3 .* column 4"),
        ("t,x,y\n1,2,3\n4,5\n6,7,8\n", "x", "Line 3 .* column 2"),
        ("2,3\n1,2,3\n4,5,6\n", "1", "Line 1 .* column 2"),
        ("t,event,x\n12:00,start,err\n12:01,tap,2\n", "x", "Line 2 .* 'err'"),
        ("act,x\nwalk,err\nwalk,2\n", "x", "Line 2 .* 'err'"),
        ("act,x\nsit,\nwalk,2\n", "x", "Line 2 .* empty"),
        ("12:00,start,err\n12:01,tap,2\n", "3", "Line 1 .* 'err'"),
        ("x,y\n1,2\nx,y\n3,4\n", "", "Line 3 .* 'x'"),
        ("t,x\n1,2g\n2,3g\n", "", "Line 2 .* '2g'"),
        ("x;y\n1.000;2\n3,5;4\n", "", "Line 3 .* decimals or thousands"),
        ("x;y\n3,5;4\n1.000;2\n", "", "Line 2 .* decimals or thousands"),
        ("x,y\n1_0,2\n3,4\n", "", "Line 2 .* '1_0'"),
        ("x,y\n1,2\n1e999,4\n", "", "Line 3 .* '1e999'"),
        ("1,2,3\n0.1,0.2,0.3\n", "", "Line 1 .* heading or data"),
        ("0,1\n0.1,0.2\n", "", "Line 1 .* heading or data"),
        ("id,400,410\n1,7,8\n2,9,9\n", "2 3", "Line 1 .* heading or data"),
        ("0,1,2\n7,8,9\n", "1 2", "Line 1 .* names or places"),
        ("x,x\n1,2\n", "x", "no single column 'x'.* line 1"),
        ("t (s) x y\n1 2 3\n", "x", "no heading fits line 2"),
        ('x,note\n1,"a\n2,b\n3,c"\n4,d\n', "x", "line 2 .* quotes"),
        ("day,x\nMon,1\nTue,2\nTotal,3\n", "x", "Line 4 .* 'Total'"),
    ],
)
def test_a_doubtful_table_names_the_line(text, columns, message, saved, block_size):
    with pytest.raises(InputError, match=message):
        read_table(saved(text), columns.split(), skips_text=True)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("Log\nx,y\ng,g\n7,8\n", "lines 1, 3."),
        ("0,1,2\n7,8,9\n", "is taken as the heading"),
        ("0,1\n7,8\n", "counts up, and is read as data"),
        ("t,x\n12:00,7\n", "order x, without t."),
    ],
)
def test_what_is_left_out_is_said(text, said, saved, caplog):
    assert read_table(saved(text), skips_text=True)[-1, 0] == 7
    assert said in caplog.text


def test_a_long_table_is_held_as_numbers_alone_and_checked_to_its_end(saved):
    rows = 20_000
    text = "time,user,x,y\n" + "".join(f"12:00:00,someone,{i},0.5\n" for i in range(rows))
    path = saved(text)
    tracemalloc.start()
    try:
        values = read_table(path, ["y", "x"])
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(values, np.c_[np.full(rows, 0.5), np.arange(rows)])
    assert peak_bytes < 5_000_000
    with pytest.raises(InputError, match=rf"Line {rows + 2} .* decimals or thousands"):
        read_table(saved(text + '12:00:00,someone,1,"2,5"\n'), ["y"])


@pytest.mark.parametrize(
    "text",
    [
        "2\n0\n1\n2\n",
        "id,label\n1,2\n2,0\n3,1\n4,2\n",
        "Label;ID\n2;8\n0;9\n1;10\n2;20\n",
        "id,digit\n1,2\n2,0\n3,1\n4,2\n",
        "Set,\nid,label\n-,-\n1,2\n2,0\n3,1\n4,2\n",
        "# id,label\n1 2\n2 0\n3 1\n4 2\n",
        "filename,label\n1.png,2\n2.png,0\n10.png,1\n11.png,2\n",
        "a.wav,2\nb.wav,0\nc.wav,1\nd.wav,2\n",
        "class_name,class_id\nowl,2\ncat,0\ndog,1\nowl,2\n",
        "ax,ay,label\n.9,7,2\n.3,8,0\n.4,1,1\n.1,3,2\n",
        ",0\n0,2\n1,0\n2,1\n3,2\n",
        ",y\n0,2.0\n1,0.0\n2,1.0\n3,2.0\n",
        "0,1,2\n0,0,1\n1,0,0\n0,1,0\n0,0,1\n",
        ",0,1,2\n0,0,0,1\n1,1,0,0\n2,0,1,0\n3,0,0,1\n",
        "id,cat,dog,owl,note\n1,0,0,1,ok\n2,1,0,0,ok\n3,0,1,0,ok\n4,0,0,1,ok\n",
        ".1,.2,.7\n.5,.3,.2\n.33,.34,.33\n0,0,1\n",
    ],
)
def test_labels_in_a_table(text, saved):
    assert load_labels(saved(text), 4).tolist() == [2, 0, 1, 2]


@pytest.mark.parametrize(
    ("text", "classes"),
    [("0,1\n1,0\n", [1, 0]), ("id,label\n0,1\n1,0\n", [1, 0]), ("id,label\n0,0\n1,1\n", [0, 1])],
)
def test_labels_of_two_classes(text, classes, saved):
    assert load_labels(saved(text), 2).tolist() == classes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2\n2,0\n3,1\n", "Line 1 .* neither one-hot.* 'label'"),
        ("0,1\n1,0\n2,1\n", "Line 3 .* neither one-hot"),
        ("id,label\n1,2\n3,0\n2,1\n", "Line 4 .* '2' after '3'"),
        ("nr,label\n1,2\n3,0\n2,1\n", "Line 4 .* '2' after '3'"),
        (",label\n7,2\n3,0\n9,1\n", "Line 3 .* '3' after '7'"),
        ("file,label\n1.png,2\n10.png,0\n2.png,1\n", "Line 4 .* '2.png' after '10.png'"),
        ("id,label\n0,cat\n1,dog\n2,cat\n", "Line 2 .* 'cat'"),
        ("0,cat\n1,dog\n2,cat\n", "Line 1 .* 'cat'"),
        (",a,b\n0,True,False\n1,False,True\n2,True,False\n", "Line 2 .* 'True'"),
        ("id,label\n0,\n1,\n2,\n", "Line 2 .* empty"),
        ("id\n0\n1\n2\n", "Line 1 .* which of the columns"),
        ("label,class\n1,2\n0,2\n2,0\n", "Line 1 .* which of the columns"),
        ("target,other\n1,0\n0,1\n1,0\n", "Line 1 .* which of the columns"),
        ("0\n2\n0\n1\n", "If line 1 is a heading"),
        ("label\n2\n0.5\n1\n", "Line 3 .* no class number"),
    ],
)
def test_doubtful_labels_name_the_line(text, message, saved):
    with pytest.raises(InputError, match=message):
        load_labels(saved(text), 3)


def test_the_order_of_one_hot_columns_is_said(saved, caplog):
    assert load_labels(saved("id,owl,cat\n1,0,1\n2,1,0\n"), 2).tolist() == [1, 0]
    assert "are the columns owl, cat of" in caplog.text


def test_labels_follow_the_images_that_they_name(saved, tmp_path):
    paths = [tmp_path / name for name in ("cat/2.png", "cat/10.png", "dog/2.png")]
    text = "file,label\ndata\\dog\\2.png,1\n10,2\ncat/2.png,0\n"
    assert load_labels(saved(text), 3, paths).tolist() == [0, 2, 1]
    for wrong in ("2.png", "3.png", "10.png"):
        with pytest.raises(InputError, match=rf"Line 4 .* '{wrong}'"):
            load_labels(saved(text.replace("cat/2.png", wrong)), 3, paths)


@pytest.mark.parametrize(("low", "high"), [(False, True), (-1, 1), (0, 255), (0.1, 0.9)])
def test_one_hot_arrays(low, high):
    assert load_labels(np.where(np.eye(3)[[2, 0]], high, low), 2).tolist() == [2, 0]


@pytest.mark.parametrize(
    "labels",
    [
        [[0, 1], [2, 0]],
        [[1, 0], [1, 1]],
        [[1, 0], [0, 0]],
        [[1, 0], [0.5, 0.5]],
        [0, np.inf],
        [0, -1],
    ],
)
def test_arrays_that_pick_no_class_are_refused(labels):
    with pytest.raises(InputError, match="Row 1 of the labels"):
        load_labels(np.array(labels), 2)
