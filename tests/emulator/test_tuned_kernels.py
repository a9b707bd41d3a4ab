"""The tuned kernels at the edges of their tiles, on each core."""

import pytest

import mcusplit
from support import cases, tile_cases
from support.checks import assert_firmware_is_right, kernels_in, swept
from support.environment import packed_host, require_boards
from support.wide_cases import WIDE_SWEEPS

pytestmark = pytest.mark.usefixtures("wheel")
TUNED = (
    cases.convolutions,
    cases.dense_layers,
    cases.depthwise_convolutions,
    cases.extreme_weights,
    cases.pointwise_convolutions,
    cases.rounding_ties,
    cases.wide_tiles,
)
SIGNS = {
    "qemu-m4": "smlad",
    "qemu-m55": "vmladav",
    "qemu-m0": "_packed_row",
    "qemu-rv32": "_packed_row",
}


@pytest.mark.sweep(per="board")
@pytest.mark.parametrize("share", range(2))
@pytest.mark.parametrize(("seed", "board"), list(enumerate(SIGNS, 4)))
def test_kernels_equal_the_wheel_in_qemu(board, seed, share, tmp_path):
    require_boards(board)
    sweeps = cases.INT8_SWEEPS if board in ("qemu-m4", "qemu-m55") else TUNED
    assert_firmware_is_right(swept(sweeps[share::2], seed, tmp_path), [board], tmp_path, samples=5)
    (source,) = tmp_path.glob("project/src/*/net_model.c")
    assert SIGNS[board] in source.read_text()


@pytest.mark.sweep(per="board")
@pytest.mark.parametrize("optimize", ["speed", "ram", "fastest"])
@pytest.mark.parametrize("board", ["qemu-m4", "qemu-m0"])
def test_each_shape_of_tile_equals_the_wheel(board, optimize, tmp_path):
    require_boards(board)
    path = swept(tile_cases.TILE_SWEEPS, len(optimize), tmp_path)
    assert_firmware_is_right(path, [board], tmp_path, samples=5, optimize=optimize)
    own = {"sliding_dsp", "transposed_dsp"} if board == "qemu-m4" else {"transposed_packed"}
    assert kernels_in(tmp_path) >= {"unary", *own}


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(3))
def test_winograd_equals_the_wheel(seed, tmp_path):
    path = swept([tile_cases.square_filters], seed, tmp_path)
    assert_firmware_is_right(path, ["qemu-m4"], tmp_path, samples=5, optimize="fastest")
    assert "winograd_dsp" in kernels_in(tmp_path)


def test_filters_that_overflow_the_cache_go_in_passes(tmp_path):
    path = swept([tile_cases.large_filters], 0, tmp_path)
    assert_firmware_is_right(path, ["pico"], tmp_path, samples=3, emulate=True)
    assert kernels_in(tmp_path) == {"conv_packed_passes"}


@pytest.mark.sweep
@pytest.mark.parametrize("share", range(2))
@pytest.mark.parametrize("board", ["qemu-m4", "qemu-m55"])
def test_int16_lstm_and_matrix_kernels_equal_the_wheel(board, share, tmp_path):
    path = swept(WIDE_SWEEPS[share::2], len(board), tmp_path)
    assert_firmware_is_right(path, [board], tmp_path, samples=5, state="keep")
    assert kernels_in(tmp_path) >= {"conv_wide", ("lstm_wide", "matmul_wide")[share]}


@pytest.mark.sweep
@pytest.mark.parametrize("sweep", [*TUNED[:3], *TUNED[4:6], tile_cases.transposed_convolutions])
def test_the_avr_kernel_equals_the_wheel(sweep, tmp_path):
    require_boards("simavr-mega")
    path = swept([sweep], 2, tmp_path)
    cuts = [cut.after for cut in mcusplit.analyze(path).cuts][1::2]
    assert_firmware_is_right(path, ["simavr-mega"], tmp_path, samples=4, split_at=cuts)
    assert "conv_avr" in kernels_in(tmp_path)


def test_the_packed_kernels_stay_in_bounds_under_sanitizers(tmp_path):
    path = swept(
        [cases.wide_tiles, cases.extreme_weights, tile_cases.transposed_convolutions], 9, tmp_path
    )
    assert_firmware_is_right(path, [packed_host(tmp_path)], tmp_path, samples=3)
