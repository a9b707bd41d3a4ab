"""Cameras and decoders on emulated cores."""

import pytest

from mcusplit.ir.graph import INT8
from support.checks import assert_firmware_is_right
from support.environment import require_boards
from support.picture_speed import MOST_INSTRUCTIONS, put_pixels_instructions
from support.vision_models import (
    HEADS,
    WITH_OWN_OPERATORS,
    cameras,
    detectors,
    merge,
    postprocesses,
)

pytestmark = pytest.mark.usefixtures("wheel")
CORES = ["qemu-m4", "qemu-m0", "qemu-m55", "qemu-rv32", "qemu-xtensa", "qemu-esp32", "simavr-mega"]


@pytest.mark.sweep(keep=2)
@pytest.mark.parametrize(("seed", "board"), list(enumerate(CORES)))
def test_both_ends_are_exact_on_every_core(seed, board, tmp_path):
    require_boards(board)
    is_small = board == "simavr-mega"
    net = cameras(seed, 1 if is_small else 6)
    merge(net, detectors(seed, INT8, HEADS[seed % 3 :: 6 if is_small else 3], longest=32).graph())
    for each, judge in ((net, WITH_OWN_OPERATORS), (postprocesses(seed, INT8, 2), "tflite-micro")):
        assert_firmware_is_right(each.save(tmp_path), [board], tmp_path, judge, samples=2)


@pytest.mark.parametrize("board", MOST_INSTRUCTIONS)
def test_a_frame_goes_into_vww_in_few_instructions(board, tmp_path):
    assert put_pixels_instructions(board, tmp_path) <= MOST_INSTRUCTIONS[board]
