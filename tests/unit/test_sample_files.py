import numpy as np
import pytest
from PIL import Image

from mcusplit.base.errors import InputError
from mcusplit.ir.graph import FLOAT32, INT16, Graph, Tensor
from mcusplit.model.samples import Preprocessing, SampleFormat, load_labels, load_samples

CLEAN = [[1.5, -2, 0.25], [4, 5e-3, 6]]


def load(path, shape=(1, 3), dtype=FLOAT32, **preprocessing):
    graph = Graph("net", (), (Tensor("x", shape, dtype),), ())
    format = SampleFormat(Preprocessing(**preprocessing))
    format.preprocessing.check(graph)
    return np.array([sample[graph.inputs[0]][0] for sample in load_samples(graph, path, format)])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "1.5,-2,0.25\n4,5e-3,6"),
        ("a.csv", "\ufeffx,y,z\r\n1.5,-2,.25\r\n\r\n4,0.005,6\r\n,,\r\n"),
        ("a.CSV", "sep=;\nLog of 3 May;;\nx;y;z\n1,5;\N{MINUS SIGN}2;0,25\n4;0,005;6\n"),
        ("a.csv", '0,1,2\n"1,5","-2","0,25"\n"4","0,005","6"\n'),
        ("a.tsv", "\t1.5\t-2\t+0.25\t\n\t4\t0.005\t6\t\n"),
        ("a.txt", "# saved by numpy\n 1.5  -2 0.25\n4 0.005 6\n"),
        ("a.json", "\ufeff[[1.5, -2, 0.25], [4, 0.005, 6]]"),
        ("a.json", '{"x": [[1.5, -2, 0.25], [4, "0.005", 6]]}'),
    ],
)
def test_text_as_people_save_it(name, text, tmp_path):
    (tmp_path / name).write_bytes(text.encode())
    np.testing.assert_array_equal(load(tmp_path / name), np.float32(CLEAN))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"1,2,3\n4,,6\n", "Line 2 .* an empty cell"),
        ("a.csv", b"x,y,z\n#DIV/0!,2,3\n4,5,6\n", "Line 2 .* '#DIV/0!'"),
        ("a.csv", b"x,y,z\nNaN,NaN,NaN\n4,5,6\n", "Line 2 .* 'NaN'"),
        ("a.csv", b"1,2,x3\n4,5,6\n", "Line 1 .* 'x3'"),
        ("a.csv", b"1,2,3\nTotal,5,6\n", "Line 2 .* 'Total'"),
        ("a.csv", b"1,234;2;3\n", "decimals or thousands"),
        ("a.csv", b"1,2,3,4\n", r"expected \(N, 3\).*--columns"),
        ("a.csv", "1,2,3".encode("utf-16"), "not UTF-8"),
        ("a.json", b"[[1, 2, 3],]", "line 1 column"),
        ("a.json", b"[[1, 2, 3], [4]]", "of one shape"),
        ("a.json", b"[[1, null, 3]]", "NaN"),
        ("a.bin", bytes(13), "13 bytes"),
        ("a.pkl", b"\x80\x04N.", "pickles are never loaded"),
    ],
)
def test_doubtful_files_name_the_cause(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        load(tmp_path / name)


def test_raw_bytes_are_of_the_inputs_own_type(tmp_path):
    (tmp_path / "a.bin").write_bytes(np.arange(-3, 3, dtype="<i2").tobytes())
    assert load(tmp_path / "a.bin", dtype=INT16).tolist() == [[-3, -2, -1], [0, 1, 2]]


def test_windows_over_a_sensor_log(tmp_path):
    rows = "".join(f"12:00:0{i},{i},{10 * i},walk\n" for i in range(8))
    (tmp_path / "log.csv").write_text("time,AX,ay,label\n" + rows)
    windows = load(
        tmp_path / "log.csv",
        (1, 3, 2),
        window=3,
        stride=2,
        columns=("ax", "3"),
        mean=(0, 5),
        scale=(2,),
    )
    assert windows[:, 0].tolist() == [[0, -10], [4, 30], [8, 70]]
    assert windows[2, :, 0].tolist() == [8, 10, 12]


def test_a_folder_of_images(tmp_path):
    for number, suffix in ((10, "png"), (2, "JPG")):
        Image.new("RGB", (8, 6), (number * 20, 100, 0)).save(tmp_path / f"{number}.{suffix}")
    (tmp_path / "._2.png").write_bytes(b"not an image")
    with pytest.raises(InputError, match=r"is 8x6.*--resize"):
        load(tmp_path, (1, 3, 4, 3))
    images = load(tmp_path, (1, 3, 4, 3), resize=True, channel_order="bgr", scale=(0.5,))
    np.testing.assert_allclose(images[:, 1, 2], [[0, 50, 20], [0, 50, 100]], atol=1)
    assert load(tmp_path, (1, 6, 8, 1)).shape == (2, 6, 8, 1)


def test_labels_as_numbers_or_one_hot(tmp_path):
    (tmp_path / "labels.csv").write_text("label\n2\n0\n")
    assert (
        load_labels(tmp_path / "labels.csv", 2).tolist()
        == load_labels(np.eye(3)[[2, 0]], 2).tolist()
        == [2, 0]
    )
    with pytest.raises(InputError, match="each of the 5 samples"):
        load_labels(tmp_path / "labels.csv", 5)


@pytest.mark.parametrize(
    ("name", "options", "said"),
    [
        ("a.npy", {"columns": ("1",)}, "without --columns"),
        ("a.npy", {"window": 2}, "--window cuts nothing"),
        ("a.csv", {"window": 2, "stride": 1}, "--window and --stride cut nothing"),
        ("a.png", {"window": 2}, "--window cuts nothing"),
        ("a.npy", {"resize": True}, "--resize resizes nothing"),
        ("a.png", {"resize": True}, "--resize resizes nothing"),
    ],
)
def test_an_option_that_does_nothing_is_said(name, options, said, tmp_path, caplog):
    pixels = np.uint8([[9, 2], [7, 4]])
    np.save(tmp_path / "a.npy", pixels[None])
    np.savetxt(tmp_path / "a.csv", pixels.reshape(1, 4))
    Image.fromarray(pixels).save(tmp_path / "a.png")
    assert load(tmp_path / name, (1, 2, 2, 1), **options).ravel().tolist() == [9, 2, 7, 4]
    assert said in caplog.text


def test_options_that_apply_are_not_remarked_on(tmp_path, caplog):
    (tmp_path / "log.csv").write_text("x,y\n1,5\n2,6\n3,7\n")
    windows = load(tmp_path / "log.csv", (1, 1), window=1, stride=2, columns=("y",))
    assert windows.tolist() == [[5], [7]]
    Image.new("L", (4, 4), 9).save(tmp_path / "a.png")
    assert load(tmp_path / "a.png", (1, 1, 2, 1), resize=True).ravel().tolist() == [9, 9]
    assert not caplog.text
