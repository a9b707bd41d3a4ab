"""Runs a project's Renode script, with a pty for each device that the host reaches."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from mcusplit.base.errors import DeviceError, InputError
from mcusplit.base.processes import running
from mcusplit.base.tools import find_program
from mcusplit.device.link.emulators import Emulation
from mcusplit.target.plan import RENODE_SCRIPT, TRACE_SUFFIX, DevicePlan, elf_path

START_SECONDS = 90
READY = b"MCUSPLIT_READY"


@contextlib.contextmanager
def emulate_in_renode(
    folder: Path, reached: Sequence[DevicePlan], builds: Sequence[DevicePlan]
) -> Iterator[list[Emulation]]:
    if sys.platform == "win32":
        raise InputError(
            "Renode's boards need ptys, which Windows lacks. Use WSL, or the QEMU boards."
        )
    program = Path(str(find_program("renode")))
    with tempfile.TemporaryDirectory(prefix="mcusplit-") as name:
        scratch, log = Path(name), Path(name, "log")
        # Renode's paths may hold no spaces.
        (scratch / "project").symlink_to(folder.resolve())
        ptys = [scratch / f"{device.name}.pty" for device in reached]
        lines = [f"$pty_{device.name} = @{pty}" for device, pty in zip(reached, ptys, strict=True)]
        lines += [
            f"$elf_{each.name.removesuffix(TRACE_SUFFIX)} = @{elf_path(scratch / 'project', each)}"
            for each in builds
        ]
        lines += [
            f"include @{scratch}/project/{RENODE_SCRIPT}",
            "python \"print('MCUSPLIT' + '_READY')\"",
        ]
        environment = os.environ | {"XDG_CONFIG_HOME": name, "DOTNET_CLI_TELEMETRY_OPTOUT": "1"}
        if (dotnet := program.parents[1] / "lib" / "dotnet").is_dir():  # From conda-forge.
            environment |= {"CONDA_PREFIX": str(program.parents[1]), "DOTNET_ROOT": str(dotnet)}
        # With --console it opens no network port.
        command = [str(program), "--disable-gui", "--console", "--plain"]
        with (
            log.open("wb") as output,
            running(
                command,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=environment,
                cwd=name,
            ) as process,
        ):
            assert process.stdin is not None
            process.stdin.write("".join(f"{line}\n" for line in lines).encode())
            process.stdin.flush()
            deadline = time.monotonic() + START_SECONDS
            while (
                READY not in log.read_bytes()
                and process.poll() is None
                and time.monotonic() < deadline
            ):
                time.sleep(0.05)
            said = log.read_bytes()
            if READY not in said or b"There was an error" in said:
                raise DeviceError(f"Renode did not start: {said.decode(errors='replace')[-2000:]}")
            yield [Emulation(str(pty), process, log) for pty in ptys]
