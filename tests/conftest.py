import importlib.util

import pytest

from support.environment import require_tools, unavailable
from support.shortcuts import taking_shortcuts

pytest_plugins = ["support.sweeps"]
EMULATION = ["cc", "arm-none-eabi-gcc", "qemu-system-arm"]
PROGRAMS = {"compiler": ["cc"], "emulator": EMULATION, "converter": EMULATION}
SLOW_FOLDERS = ("emulator", "converter")
SCHEDULE_SWEEPS = (
    "test_random_graphs_pass_the_replay_and_never_grow",
    "test_a_long_run_is_found_where_shorter_ones_do_not_fit",
)


def pytest_itemcollected(item):
    if item.path.parent.name in SLOW_FOLDERS:
        item.add_marker("slow")
    if getattr(item, "originalname", None) in SCHEDULE_SWEEPS:
        item.add_marker("slow")
        item.add_marker("sweep")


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
