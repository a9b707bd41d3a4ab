"""The tuned kernels at the edges of their tiles, on each core."""

from pathlib import Path

import pytest

from support import cases
from support.builder import Builder
from support.checks import assert_firmware_is_right
from support.environment import SANITIZED_HOST, require_boards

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


def swept(sweeps, seed, folder):
    net = Builder(seed)
    for sweep in sweeps:
        sweep(net)
    return net.save(folder)


@pytest.mark.sweep(per="board")
@pytest.mark.parametrize("share", range(2))
@pytest.mark.parametrize(("seed", "board"), list(enumerate(SIGNS, 4)))
def test_kernels_equal_the_wheel_in_qemu(board, seed, share, tmp_path):
    require_boards(board)
    sweeps = cases.INT8_SWEEPS if board in ("qemu-m4", "qemu-m55") else TUNED
    assert_firmware_is_right(swept(sweeps[share::2], seed, tmp_path), [board], tmp_path, samples=5)
    (source,) = tmp_path.glob("project/src/*/net_model.c")
    assert SIGNS[board] in source.read_text()


def test_the_packed_kernels_stay_in_bounds_under_sanitizers(tmp_path):
    board = tmp_path / "packed.toml"
    board.write_text('kernels = "packed"\n' + Path(SANITIZED_HOST).read_text())
    path = swept([cases.wide_tiles, cases.extreme_weights], 9, tmp_path)
    assert_firmware_is_right(path, [str(board)], tmp_path, samples=3)
