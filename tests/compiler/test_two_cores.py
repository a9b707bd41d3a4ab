"""cores=2 with real threads, under ThreadSanitizer."""

import pytest

import mcusplit
from support import cases
from support.builder import Builder
from support.checks import assert_firmware_is_right, swept
from support.environment import edited_board, replace_in_file
from support.random_graphs import grow_graph
from support.vector_cases import tall_network

pytestmark = pytest.mark.usefixtures("wheel")


@pytest.fixture
def board(tmp_path, monkeypatch):
    """Every step that can be shared is, however short, and a race ends the firmware."""
    monkeypatch.setattr("mcusplit.compiler.backends.native.sharing.FORK_CYCLES", 0)
    monkeypatch.setenv("TSAN_OPTIONS", "halt_on_error=1")
    flags = ("link_flags = [", 'cpu_flags = ["-fsanitize=thread"]\nlink_flags = ["-no-pie", ')
    return edited_board("host", tmp_path, flags) + ":cores=2"


def source_in(folder):
    return next(folder.glob("project/src/*/net_model.c"))


@pytest.mark.sweep
@pytest.mark.parametrize("first_seed", range(0, 48, 12))
def test_random_graphs_give_the_wheels_bytes(first_seed, board, tmp_path):
    net = Builder()
    for seed in range(first_seed, first_seed + 12):
        grow_graph(net, seed)
    assert_firmware_is_right(net.save(tmp_path), [board], tmp_path, samples=3)
    assert source_in(tmp_path).read_text().count("mcs_cores_fork(") >= 20


@pytest.mark.sweep
@pytest.mark.parametrize(
    "sweep", [cases.dense_layers, cases.pointwise_convolutions, cases.wide_tiles]
)
def test_layers_of_one_row_share_their_channels(sweep, board, tmp_path):
    assert_firmware_is_right(swept([sweep], 1, tmp_path), [f"{board},kernels=packed"], tmp_path)
    assert "conv_packed_passes" in source_in(tmp_path).read_text()


@pytest.mark.sweep
@pytest.mark.parametrize("bits", [None, 4])
def test_the_rows_of_a_loop_share_their_channels(bits, board, tmp_path):
    path, boards = tall_network(Builder(1)).save(tmp_path), [f"{board},kernels=packed"]
    assert_firmware_is_right(path, boards, tmp_path, optimize="ram", bits=bits, samples=2)
    text = source_in(tmp_path).read_text()
    assert "job = {first_row, end_row, output_rows" in text


def test_a_race_would_be_seen(board, tmp_path):
    mcusplit.generate(tall_network(Builder(), 4).save(tmp_path), [board], tmp_path / "project")
    replace_in_file(source_in(tmp_path), "job = {middle,", "job = {middle - 1,")
    mcusplit.build(tmp_path / "project")
    with pytest.raises(mcusplit.DeviceFaultError, match="data race"):
        mcusplit.verify(tmp_path / "project")


@pytest.mark.parametrize(
    ("setting", "options", "message"),
    [
        ("nucleo_f446re:cores=2", {}, "cannot take cores=2. Choose from: 1"),
        ("esp32dev:kernels=pie", {}, "Choose from: lx6, packed, portable"),
        ("esp32dev:cores=2", {"backend": "tflm"}, "Only the native back end"),
    ],
)
def test_a_setting_that_cannot_hold_is_refused(setting, options, message, tmp_path):
    with pytest.raises(mcusplit.InputError, match=message):
        mcusplit.analyze(tall_network(Builder(), 4).save(tmp_path), [setting], **options)


def test_a_second_core_that_is_not_used_is_said(tmp_path, caplog):
    net = Builder()
    net.dense(net.input(1, 8), 4)
    mcusplit.analyze(net.save(tmp_path), ["pico:cores=2"])
    assert "cores=2 changes nothing on pico" in caplog.text
