"""Runs PlatformIO on the project's local platform, with no use of the network."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from mcusplit.errors import BuildError, DoesNotFitError
from mcusplit.plan import DevicePlan, Plan
from mcusplit.processes import running
from mcusplit.progress import Progress
from mcusplit.tools import require_programs

LOCAL_PACKAGES = ("platform/platform.json", "tool-scons/package.json", "tool-scons/scons.py")
LOG_LINES_SHOWN = 30


def build_project(folder: Path, plan: Plan, progress: Progress) -> None:
    require_programs(device.board.build.compiler for device in plan.devices)
    folder = folder.resolve()
    for name in ("platformio.ini", *LOCAL_PACKAGES):
        # Without these, PlatformIO would search its registry for a minute and then fail obscurely.
        if not (folder / name).is_file():
            raise BuildError(f"{folder / name} is missing. Run `mcusplit generate` again.")
    core = folder / ".pio" / "core"
    _forget_other_locations(core, folder)
    # A user's own PLATFORMIO_ settings could move the images or change how they are built.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PLATFORMIO_")} | {
        "PLATFORMIO_CORE_DIR": str(core),
        "PLATFORMIO_SETTING_ENABLE_TELEMETRY": "false",
        "PLATFORMIO_DISABLE_UPGRADE_CHECK": "true",
        "PYTHONUNBUFFERED": "1",
    }
    command = [sys.executable, "-P", "-m", "platformio", "--no-ansi", "run"]
    command += [f"--environment={device.name}" for device in plan.devices]
    logs: list[list[str]] = [[]]
    progress("Building", 0, len(plan.devices))
    with running(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        assert process.stdout is not None
        for raw in process.stdout:
            line = raw.decode(errors="replace").rstrip()
            logs[-1].append(line)
            if "[FAILED] Took" in line:
                break
            if "[SUCCESS] Took" in line:
                progress("Building", len(logs), len(plan.devices))
                logs.append([])
        else:
            if process.wait() == 0:
                return
    raise _explain(plan.devices[min(len(logs), len(plan.devices)) - 1], logs[-1])


def _forget_other_locations(core: Path, folder: Path) -> None:
    """PlatformIO records where local packages are, which is wrong once a project has moved."""
    for link in core.glob("*/*.pio-link"):
        try:
            is_current = Path(json.loads(link.read_bytes())["cwd"]) == folder
        except (ValueError, KeyError):
            is_current = False
        if not is_current:
            link.unlink()


def _explain(device: DevicePlan, log: list[str]) -> BuildError | DoesNotFitError:
    if overflow := re.search(r"region [`'](FLASH|RAM)' overflowed by (\d+) bytes", "\n".join(log)):
        memory = "flash" if overflow[1] == "FLASH" else "RAM"
        available = device.board.flash_bytes if memory == "flash" else device.board.ram_bytes
        return DoesNotFitError(
            f"{device.name} does not fit: linked, it needs {available + int(overflow[2]):,} bytes "
            f"of {memory} and has {available:,}. Move a cut with --split-at, or use a larger board."
        )
    return BuildError(
        "\n".join([f"PlatformIO could not build {device.name}:", *log[-LOG_LINES_SHOWN:]])
    )
