"""Spares a test the start of PlatformIO and of new interpreters. Compilers, judges and emulators
are still the real ones, and a test marked `real_processes` takes no shortcut."""

import contextlib

import pytest

from mcusplit.device.building import platformio
from mcusplit.device.verification import judges
from support import environment
from support.shortcuts import builds, command_line, judge_processes


@contextlib.contextmanager
def taking_shortcuts():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(platformio, "running", builds.running)
        patch.setattr(judges, "running", judge_processes.running)
        patch.setattr(environment, "run_mcusplit", command_line.run_mcusplit)
        yield
