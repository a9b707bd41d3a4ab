import importlib.util

import pytest

from support.environment import require_tools, unavailable
from support.installed import installed
from support.shortcuts import taking_shortcuts

pytest_plugins = ["support.sweeps"]
EMULATION = ["cc", "arm-none-eabi-gcc", "qemu-system-arm"]
PROGRAMS = {"compiler": ["cc"], "emulator": EMULATION, "converter": EMULATION}
SLOW_FOLDERS = ("emulator", "converter")


def pytest_itemcollected(item):
    if item.path.parent.name in SLOW_FOLDERS:
        item.add_marker("slow")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Not a fixture, since those of a wider scope would be set up before it."""
    if item.get_closest_marker("real_processes"):
        return (yield)
    with taking_shortcuts():
        return (yield)


def pytest_runtest_setup(item):
    require_tools(*PROGRAMS.get(item.path.parent.name, []))


@pytest.fixture
def wheel():
    if not importlib.util.find_spec("tflite_micro"):
        unavailable("the tflite-micro wheel is not installed")


@pytest.fixture(params=["wheel", "git"])
def programs(request, tmp_path_factory):
    """Of an installation away from the checkout."""
    return installed(request.param, tmp_path_factory.getbasetemp())
