import re

import pytest

from support.environment import require_boards
from support.examples import run_example

pytestmark = pytest.mark.usefixtures("wheel")


@pytest.mark.sweep(keep=1)
def test_the_camera_example(programs, tmp_path):
    require_boards("esp32dev")
    copy, printed = run_example("camera", tmp_path, programs)
    assert "ran on its twin qemu-esp32" in printed
    assert "Accuracy on the devices: 100.00%" in printed
    assert (
        "stripes_invoke_streamed"
        in next(copy.glob("libraries/stripes/examples/*/*.ino")).read_text()
    )


@pytest.mark.sweep(keep=1)
def test_the_wake_word_example(programs, tmp_path):
    require_boards("nano33ble")
    copy, printed = run_example("wake-word", tmp_path, programs)
    assert len(re.findall(r"\d\.\d\d +Okay Nabu +[01]\.\d\d", printed)) == 2
    assert "bit-exact" in printed
    header = (copy / "libraries/okay_nabu/src/okay_nabu_audio.h").read_text()
    for name in re.findall(
        r"okay_nabu_(?:on|push)_\w+|OKAY_\w+", (copy / "listen/listen.ino").read_text()
    ):
        assert name in header


@pytest.mark.sweep(keep=1)
def test_the_three_boards_example(programs, tmp_path):
    require_boards("renode-stm32f4")
    _, printed = run_example("three-boards", tmp_path, programs)
    assert printed.count("bit-exact") == 3
    assert "4 passed" in printed


@pytest.mark.sweep(keep=1)
def test_the_detector_example(programs, tmp_path):
    require_boards("seeed_xiao_esp32s3")
    copy, printed = run_example("detector", tmp_path, programs)
    assert len(re.findall(r"coins.png +coin ", printed)) == 24
    assert "bit-exact" in printed
    assert (copy / "found/coins.png").exists()
    headers = "".join(path.read_text() for path in copy.glob("libraries/coins/src/coins_*.h"))
    for name in re.findall(r"coins_\w+(?=\()|COINS_\w+", (copy / "count/count.ino").read_text()):
        assert name in headers
