"""Front ends and streaming on emulated cores."""

import numpy as np
import pytest

import mcusplit
from mcusplit.model.frontends import load_model
from support.checks import assert_firmware_is_right
from support.environment import require_boards, shared_model
from support.signal_models import front_ends, signal_operators
from support.sliding_models import assert_equals_each_window, gesture_network
from support.speech import manifest

pytestmark = pytest.mark.usefixtures("wheel")
CORES = [
    "qemu-m4",
    "qemu-m0",
    "qemu-m55",
    "qemu-rv32",
    "qemu-xtensa",
    "qemu-esp32",
    "qemu-esp32s3",
    "simavr-mega",
]


@pytest.mark.sweep(keep=3)
@pytest.mark.parametrize("board", CORES)
def test_front_ends_and_signal_operators_are_exact_on_every_core(board, tmp_path):
    require_boards(board)
    for net, judge in (
        (front_ends(len(board), 5, longest=64), "numpy"),
        (signal_operators(2, (16, 32)), "tflite-micro"),
    ):
        (device,) = assert_firmware_is_right(
            net.save(tmp_path), [board], tmp_path, judge, samples=4, state="keep"
        ).devices
        assert device.bit_exact


def test_a_streaming_models_state_stays_in_place(tmp_path):
    path = manifest("okay_nabu").with_suffix(".tflite")
    (device,) = assert_firmware_is_right(
        path, ["qemu-m4"], tmp_path, samples=60, state="keep"
    ).devices
    assert device.instructions <= 70_000
    assert "READ_VARIABLE" not in next(tmp_path.glob("project/src/*/*_model.c")).read_text()
    assert_firmware_is_right(path, ["host"], tmp_path, samples=1000, state="keep")


@pytest.mark.parametrize(("name", "hop", "most_share"), [("kws", 2, 0.5), ("gestures", 8, 0.25)])
def test_a_hop_takes_a_share_of_a_whole_inference(name, hop, most_share, tmp_path):
    path = shared_model(name) if name == "kws" else gesture_network().save(tmp_path)
    (whole,) = mcusplit.run(path, ["qemu-m4"], tmp_path / "whole", samples=1).devices
    (hopping,) = assert_equals_each_window(
        path, *load_model(path).graph.inputs, hop, "qemu-m4", tmp_path
    ).devices
    assert hopping.instructions <= most_share * whole.instructions


def test_shift_registers_suit_the_vector_unit(tmp_path):
    require_boards("qemu-esp32s3")
    sound = np.random.default_rng(0).normal(0, 0.1, 12_000)
    result = mcusplit.run(manifest("hey_jarvis"), ["qemu-esp32s3"], tmp_path, inputs=sound)
    assert (result.ok, result.samples) == (True, 24)
