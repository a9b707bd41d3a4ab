import serial

import mcusplit
from mcusplit.device.link.emulators import emulate
from mcusplit.target.board import load_board
from support.environment import arduino_image, require_boards
from support.examples import run_example


def test_the_sensor_example_and_its_sketch(tmp_path):
    require_boards("simavr-mega")
    copy, printed = run_example("sensor", tmp_path)
    assert "bit-exact" in printed
    image = arduino_image(copy / "gestures" / "gestures.ino", copy / "libraries", tmp_path)
    board, library = load_board("simavr-mega"), copy / "libraries" / "gesture"
    with (
        emulate(board, image) as emulation,
        serial.serial_for_url(emulation.url, timeout=60) as port,
    ):
        port.readline()
        assert port.readline().strip() in (b"still", b"shake", b"wave")
    with emulate(board, image) as emulation:
        assert mcusplit.verify(library, ports=[emulation.url], samples=2, timeout_seconds=30).ok
