import pytest

from support.environment import require_boards
from support.examples import run_example

pytestmark = pytest.mark.usefixtures("wheel")


def test_the_camera_example(tmp_path):
    require_boards("esp32dev")
    copy, printed = run_example("camera", tmp_path)
    assert "ran on its twin qemu-esp32" in printed
    assert "Accuracy on the devices: 100.00%" in printed
    assert (
        "stripes_invoke_streamed"
        in next(copy.glob("libraries/stripes/examples/*/*.ino")).read_text()
    )


def test_the_three_boards_example(tmp_path):
    require_boards("renode-stm32f4")
    _, printed = run_example("three-boards", tmp_path)
    assert printed.count("bit-exact") == 3
    assert "4 passed" in printed
