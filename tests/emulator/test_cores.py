import subprocess

import pytest

import mcusplit
from support.builder import Builder
from support.checks import assert_firmware_is_right
from support.environment import require_boards
from support.random_graphs import operator_model

pytestmark = pytest.mark.usefixtures("wheel")


@pytest.mark.sweep(keep=3)
@pytest.mark.parametrize(
    ("board", "dtype", "share"),
    [
        ("simavr-mega", "int8", 0),
        ("simavr-mega", "int8", 1),
        ("simavr-mega", "int16", 0),
        ("simavr-mega", "float32", 1),
        ("qemu-m0", "int16", 1),
        ("qemu-rv32", "int8", 1),
        ("qemu-xtensa", "int8", 0),
        ("qemu-xtensa", "float32", 0),
        ("qemu-esp32s3", "int8", 1),
        ("qemu-esp32", "float32", 1),
    ],
)
def test_operators_on_cores_with_16_bit_ints_or_strict_alignment(board, dtype, share, tmp_path):
    require_boards(board)
    seed = 9 if (board, dtype) == ("simavr-mega", "float32") else 7  # Few such graphs fit in 8 KiB.
    path, judges = operator_model(dtype, share, seed=seed, count=1, folder=tmp_path)
    (device,) = assert_firmware_is_right(path, [board], tmp_path, judges, samples=2).devices
    assert device.flash_bytes <= mcusplit.analyze(path, [board]).devices[0].flash_bytes


@pytest.mark.parametrize("widths", [(100, 200, 100, 200, 100), (400, 100, 700)])
def test_a_mega_reads_weights_beyond_64_kib_and_arrays_beyond_32(widths, tmp_path):
    require_boards("simavr-mega")
    net = Builder()
    tensor = net.input(1, widths[0])
    for width in widths[1:]:
        tensor = net.dense(tensor, width)
    (device,) = assert_firmware_is_right(
        net.save(tmp_path), ["simavr-mega"], tmp_path, samples=2
    ).devices
    assert device.model_flash_bytes > 80_000
    assert device.instructions is None
    assert device.microseconds > 80_000 / 16  # A product takes at least a cycle.
    symbols = subprocess.check_output(["avr-nm", "-n", device.elf], text=True)
    assert symbols.index("__ctors_end") < symbols.index("_stream_")
