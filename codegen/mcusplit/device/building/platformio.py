"""Runs PlatformIO: offline for the project's local platform, and as the user has it for a vendor's."""

import contextlib
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from mcusplit.base.errors import BuildError, InputError
from mcusplit.base.processes import running
from mcusplit.target.plan import TRACE_SUFFIX, TRACES_FILE, TWIN_SUFFIX, TWINS_FILE, DevicePlan

LOCAL_PACKAGES = ("platform/platform.json", "tool-scons/package.json", "tool-scons/scons.py")
LOG_LINES_SHOWN = 30
# SCons expands its variables in any path, and a shell acts on the rest even between quotes.
_ALWAYS_SYNTAX = re.compile(r'[`"\x00-\x1f]|\$[A-Za-z_{($]')
_SHELL_SYNTAX = re.compile(r'[`"\x00-\x1f$;&|<>]')
# A user's other PLATFORMIO_ variables could move the images or change how they are built.
INSTALLATION_SETTINGS = tuple(
    f"PLATFORMIO_{name}"
    for name in ("CORE_DIR", "PLATFORMS_DIR", "PACKAGES_DIR", "CACHE_DIR", "AUTH_TOKEN", "SETTING_")
)


def why_not_buildable(folder: Path, *, is_in_commands: bool = False) -> str | None:
    """`is_in_commands` is for platforms that put the folder's whole path in commands for a shell."""
    path = folder.resolve()
    found = (_SHELL_SYNTAX if is_in_commands else _ALWAYS_SYNTAX).search(str(path))
    return found and (
        f"PlatformIO cannot build in {path}, as it would take the {found[0][0]!r} in that path for "
        "part of a command. Use a folder without it."
    )


def require_buildable(folder: Path, devices: Sequence[DevicePlan]) -> None:
    is_vendors = any(device.board.platformio for device in devices)
    if problem := why_not_buildable(folder, is_in_commands=is_vendors):
        raise InputError(problem)


def run_kind(device: DevicePlan) -> tuple[str, bool]:
    """The configuration file, and whether the platform is the local one. Devices that agree in
    these can share a run."""
    files = {TWIN_SUFFIX: TWINS_FILE, TRACE_SUFFIX: TRACES_FILE}
    named = (name for suffix, name in files.items() if device.name.endswith(suffix))
    return next(named, "platformio.ini"), device.board.build is not None


@contextlib.contextmanager
def running_platformio(
    folder: Path,
    devices: Sequence[DevicePlan],
    arguments: Sequence[str] = (),
    variables: Mapping[str, str] = {},
) -> Iterator["subprocess.Popen[bytes]"]:
    folder = folder.resolve()
    configuration, is_local = run_kind(devices[0])
    for name in (configuration, *(LOCAL_PACKAGES if is_local else ())):
        # Without these, PlatformIO would search its registry for a minute and then fail obscurely.
        if not (folder / name).is_file():
            raise BuildError(f"{folder / name} is missing. Run `mcusplit generate` again.")
    is_in_commands = not is_local or _names_the_folder(folder / "platform" / "builder" / "main.py")
    if problem := why_not_buildable(folder, is_in_commands=is_in_commands):
        raise InputError(problem)
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("PLATFORMIO_")
        or (name.startswith(INSTALLATION_SETTINGS) and not is_local)
    }
    environment |= {
        "PLATFORMIO_SETTING_ENABLE_TELEMETRY": "false",
        "PLATFORMIO_DISABLE_UPGRADE_CHECK": "true",
        "PYTHONUNBUFFERED": "1",
        **variables,
    }
    if is_local:
        environment["PLATFORMIO_CORE_DIR"] = str(folder / ".pio" / "core")
        _forget_other_locations(folder)
    # PlatformIO would delete every image whenever it saw other settings than the last time.
    command = [sys.executable, "-P", "-m", "platformio", "--no-ansi", "run", "--disable-auto-clean"]
    command += [f"--project-conf={folder / configuration}", *arguments]
    command += [f"--environment={device.name}" for device in devices]
    with running(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        yield process


def _names_the_folder(builder: Path) -> bool:
    """The first release's builder gave the linker its script by the whole path."""
    return builder.is_file() and b"$PROJECT_SRC_DIR" in builder.read_bytes()


def _forget_other_locations(folder: Path) -> None:
    """PlatformIO records where local packages are, which is wrong once a project has moved."""
    for link in folder.glob(".pio/core/*/*.pio-link"):
        try:
            is_current = Path(json.loads(link.read_bytes())["cwd"]) == folder
        except (ValueError, KeyError):
            is_current = False
        if not is_current:
            link.unlink()
