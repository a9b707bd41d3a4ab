import re

import pytest
import serial

import mcusplit
from mcusplit.device.link.emulators import emulate
from mcusplit.target.board import load_board
from support.environment import CHECKOUT, arduino_image, replace_in_file, require_boards
from support.examples import run_commands, run_example


@pytest.mark.sweep(keep=0)  # The tutorial takes the same way.
def test_the_sensor_example_and_its_sketch(programs, tmp_path):
    require_boards("simavr-mega")
    copy, printed = run_example("sensor", tmp_path, programs)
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


@pytest.mark.sweep(keep=1)
def test_the_tutorial_from_training_to_a_running_sketch(programs, tmp_path):
    require_boards("simavr-mega")
    page, printed = (CHECKOUT / "docs" / "tutorial.md").read_text(), ""
    sketch, project = tmp_path / "shapes" / "shapes.ino", tmp_path / "mcusplit.toml"
    sketch.parent.mkdir()
    for language, text in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "sh":
            printed += run_commands(text.splitlines(), tmp_path, programs)
        elif language == "toml":
            for line in text.splitlines():
                replace_in_file(project, f"# {line}", line)
        elif language != "text":
            {"python": tmp_path / "train.py", "cpp": sketch}[language].write_text(text)
    assert "bit-exact" in printed
    assert "DAMAGED" not in printed
    assert float(re.search(r"Accuracy on the devices: ([\d.]+)%", printed)[1]) > 90
    image = arduino_image(sketch, tmp_path / "libraries", tmp_path)
    with (
        emulate(load_board("simavr-mega"), image) as emulation,
        serial.serial_for_url(emulation.url, timeout=60) as port,
    ):
        port.readline()
        assert {port.readline().strip() for _ in range(3)} == {b"sine", b"square", b"saw"}
