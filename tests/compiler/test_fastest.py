"""Kernels spend flash on speed only as far as the board has room, and say when they cannot."""

import pytest

import mcusplit
from support.builder import RELU, Builder


@pytest.fixture
def model(tmp_path):
    net = Builder()
    x = net.input(1, 8, 12, 32)
    for _ in range(3):
        x = net.conv(x, 32, activation=RELU)
    return net.save(tmp_path)


def estimate(model, board="qemu-m4", **options):
    analysis = mcusplit.analyze(model, [board], **options)
    assert analysis.fits
    return analysis.devices[0]


def test_fastest_takes_what_flash_there_is(model, caplog):
    usual, lavish = estimate(model), estimate(model, optimize="fastest")
    assert lavish.cycles < 0.8 * usual.cycles
    assert lavish.flash_bytes > 2 * usual.flash_bytes
    assert caplog.text == ""
    room_bytes = (usual.flash_bytes + lavish.flash_bytes) // 2
    between = estimate(model, f"qemu-m4:flash={room_bytes}", optimize="fastest")
    assert usual.flash_bytes < between.flash_bytes <= room_bytes
    assert lavish.cycles < between.cycles < usual.cycles
    assert "no room for the fastest kernels of 2 layers" in caplog.text


def test_a_board_that_is_just_too_small_gets_leaner_kernels(model, caplog):
    usual = estimate(model)
    lean = estimate(model, f"qemu-m4:flash={usual.flash_bytes - 1}")
    assert lean.cycles > usual.cycles
    assert "slower ones are used" in caplog.text


@pytest.mark.parametrize(("board", "backend"), [("qemu-rv32", "native"), ("esp32dev", "tflm")])
def test_fastest_says_where_it_changes_nothing(board, backend, model, caplog):
    mcusplit.analyze(model, [board], optimize="fastest", backend=backend)
    assert "--optimize fastest" in caplog.text
