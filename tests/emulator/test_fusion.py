"""Fused schedules on emulated cores."""

import pytest

from support.checks import assert_firmware_is_right
from support.environment import require_boards, shared_model
from support.networks import bottlenecks
from support.tall_graphs import check_tall_graphs

pytestmark = pytest.mark.usefixtures("wheel")


@pytest.mark.parametrize(("name", "streams"), [("kws", True), ("resnet", False)])
def test_a_fused_model_is_profiled_and_needs_little_stack(name, streams, tmp_path):
    path, options = shared_model(name), {"optimize": "ram", "stream_input": streams, "prune": False}
    (device,) = assert_firmware_is_right(
        path, ["qemu-m4"], tmp_path, samples=2, profile=True, **options
    ).devices
    assert device.profile.stack_bytes < 768
    times = [layer.time for layer in device.profile.layers]
    assert min(times) > 0
    assert sum(times) == pytest.approx(device.cycles, rel=0.01)


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("name", "board", "most_bytes"),
    [
        ("kws", "simavr-mega", 8 << 10),
        ("resnet", "uno_r4_minima", 32 << 10),
        ("vww", "esp32dev", 320 << 10),
    ],
)
def test_real_models_on_small_boards_with_no_option(name, board, most_bytes, tmp_path):
    require_boards(board)
    result = assert_firmware_is_right(
        shared_model(name), [board], tmp_path, emulate=True, samples=1, prune=False
    )
    assert result.devices[0].ram_bytes <= most_bytes


@pytest.mark.sweep(keep=3)
@pytest.mark.parametrize(
    ("board", "first_seed"),
    [("qemu-m4", 20), ("qemu-m55", 30), ("qemu-m0", 40), ("qemu-esp32s3", 50)],
)
def test_random_graphs_between_guard_bytes(board, first_seed, tmp_path):
    assert any(
        x.loops for x in check_tall_graphs(range(first_seed, first_seed + 6), board, tmp_path)
    )


@pytest.mark.parametrize("board", ["qemu-m4", "simavr-mega"])
def test_compressed_layers_are_fused_and_streamed(board, tmp_path):
    require_boards(board)
    options = {"bits": 3, "optimize": "ram", "stream_input": True, "samples": 2}
    assert_firmware_is_right(
        bottlenecks(width=128, height=6).save(tmp_path), [board], tmp_path, **options
    )
    (source,) = tmp_path.glob("project/src/*/net_model.c")
    assert any(
        "_lut_" in line and "(row, row + 1" in line for line in source.read_text().splitlines()
    )
