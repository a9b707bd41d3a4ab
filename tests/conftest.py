import importlib.util
import shutil

import pytest

from support.environment import unavailable

EMULATION = ["cc", "arm-none-eabi-gcc", "qemu-system-arm"]
PROGRAMS = {"compiler": ["cc"], "emulator": EMULATION, "converter": EMULATION}


def pytest_runtest_setup(item):
    for program in PROGRAMS.get(item.path.parent.name, []):
        if not shutil.which(program):
            unavailable(f"{program} is not installed")


@pytest.fixture
def wheel():
    if not importlib.util.find_spec("tflite_micro"):
        unavailable("the tflite-micro wheel is not installed")
