"""The outside programs that boards need, and how to install them."""

import shutil
import sys
from collections.abc import Iterable
from dataclasses import dataclass

from mcusplit.errors import MissingToolError


@dataclass(frozen=True)
class _InstallCommands:
    linux: str
    macos: str
    windows: str


_INSTALL_COMMANDS = {
    "cc": _InstallCommands(
        "sudo apt-get install gcc libc6-dev",
        "xcode-select --install",
        "winget install BrechtSanders.WinLibs.POSIX.UCRT",
    ),
    "arm-none-eabi-gcc": _InstallCommands(
        "sudo apt-get install gcc-arm-none-eabi libnewlib-arm-none-eabi",
        "brew install --cask gcc-arm-embedded",
        "winget install Arm.GnuArmEmbeddedToolchain",
    ),
    "qemu-system-arm": _InstallCommands(
        "sudo apt-get install qemu-system-arm",
        "brew install qemu",
        "winget install SoftwareFreedomConservancy.QEMU",
    ),
}


def find_program(program: str) -> str | None:
    # MinGW has no `cc`.
    return shutil.which(program) or (shutil.which("gcc") if program == "cc" else None)


def install_command(program: str) -> str:
    commands = _INSTALL_COMMANDS.get(program)
    if commands is None:
        return f"install {program} and add its folder to PATH"
    return {"darwin": commands.macos, "win32": commands.windows}.get(sys.platform, commands.linux)


def require_programs(programs: Iterable[str]) -> None:
    missing = [program for program in dict.fromkeys(programs) if find_program(program) is None]
    if missing:
        raise MissingToolError(
            "\n".join(
                f"{name} is not on PATH. To get it: {install_command(name)}" for name in missing
            )
        )
