"""An arena in two parts, on the twin of a board with PSRAM."""

import re

import pytest

import mcusplit
from support.builder import RELU, Builder
from support.checks import assert_firmware_is_right
from support.environment import replace_in_file, require_boards
from support.vector_cases import tall_network

pytestmark = pytest.mark.usefixtures("wheel")
BOARD = "esp32-s3-devkitc-1:psram=2M,ram={}"
FIRMWARE_BYTES = 98304


def in_two_parts(path, room_bytes, folder, **options):
    """Runs it, in a trace build too. Returns its device's plan and its source."""
    require_boards("qemu-esp32s3")
    board = BOARD.format(FIRMWARE_BYTES + room_bytes)
    assert_firmware_is_right(
        path, [board], folder, samples=2, emulate=True, profile=True, **options
    )
    (device,) = mcusplit.generate(path, [board], folder / "plan", **options).plan.devices
    assert device.arena_in_psram
    assert room_bytes / 3 < device.hot_arena_bytes < room_bytes
    return device, next(folder.glob("project/src/*/net_model.c")).read_text()


def test_only_the_tensor_that_cannot_fit_goes_outside(tmp_path):
    net = Builder()
    tensor = net.conv(net.input(1, 1, 1500, 16), 16, (1, 5), (1, 5), activation=RELU)
    net.conv(net.depthwise(tensor, kernel=(1, 3)), 8, (1, 1), (1, 2))
    device, source = in_two_parts(net.save(tmp_path), 12_000, tmp_path)
    assert device.arena_bytes - device.hot_arena_bytes == net.inputs[0].size_bytes
    assert len(re.findall(r"[( ]arena \+ \d", source[source.index("mcs_run_group_0") :])) == 2


@pytest.mark.parametrize("optimize", ["speed", "ram"])
def test_the_rows_of_a_loop_lie_in_both_parts(optimize, tmp_path):
    path = tall_network(Builder(2)).save(tmp_path)
    _, source = in_two_parts(path, 1500, tmp_path, optimize=optimize)
    assert "mcs_address(MCS_READ" in source


def test_one_block_still_holds_the_whole_arena(tmp_path):
    path, out = tall_network(Builder(2), 8).save(tmp_path), tmp_path / "out"
    mcusplit.generate(path, [BOARD.format(FIRMWARE_BYTES + 1000)], out)
    (main,) = out.glob("src/*/main.c")
    parted = re.search(r"net_init_with_arenas\(.*\)", main.read_text())[0]
    replace_in_file(main, parted, "net_init_with_arena(&arenas, NET_ARENA_BYTES)")
    assert "net_init_with_arenas(hot, " in main.with_name("sketch.cpp").read_text()
    mcusplit.build(out, emulate=True)
    assert mcusplit.verify(out, emulate=True, samples=2).ok
