"""The outside programs that boards need, and how to install them."""

import os
import shutil
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mcusplit.base import resources
from mcusplit.base.errors import MissingToolError


@dataclass(frozen=True)
class _InstallCommands:
    linux: str
    macos: str
    windows: str


def _debian(packages: str) -> _InstallCommands:
    command = f"sudo apt-get install {packages}"
    return _InstallCommands(command, f"in a Debian container, {command}", f"in WSL, {command}")


# Tools that are not programs, with a path that shows they are there.
_LIBRARIES = {
    "arduino-core-avr": os.environ.get(
        "ARDUINO_AVR_CORE", "/usr/share/arduino/hardware/arduino/avr"
    ),
    "libsimavr": "/usr/include/simavr",
}
_INSTALL_COMMANDS = {
    "cc": _InstallCommands(
        "sudo apt-get install gcc libc6-dev",
        "xcode-select --install",
        "winget install BrechtSanders.WinLibs.POSIX.UCRT",
    ),
    "renode": _InstallCommands(*["micromamba install -c conda-forge renode-cli"] * 3),
    "c++": _debian("g++"),
    "arm-none-eabi-g++": _debian("gcc-arm-none-eabi libstdc++-arm-none-eabi-newlib"),
    "arm-none-eabi-gcc": _InstallCommands(
        "sudo apt-get install gcc-arm-none-eabi libnewlib-arm-none-eabi",
        "brew install --cask gcc-arm-embedded",
        "winget install Arm.GnuArmEmbeddedToolchain",
    ),
    "riscv64-unknown-elf-gcc": _debian("gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf"),
    "xtensa-lx106-elf-gcc": _debian("gcc-xtensa-lx106 picolibc-xtensa-lx106-elf"),
    "avr-gcc": _debian("gcc-avr avr-libc"),
    "arduino-core-avr": _debian("arduino-core-avr"),
    "libsimavr": _debian("libsimavr-dev libelf-dev"),
    "qemu-system-riscv32": _debian("qemu-system-misc"),
    "qemu-system-xtensa": _debian("qemu-system-misc"),
    "qemu-system-arm": _InstallCommands(
        "sudo apt-get install qemu-system-arm",
        "brew install qemu",
        "winget install SoftwareFreedomConservancy.QEMU",
    ),
}


def find_program(program: str) -> str | None:
    if program in _LIBRARIES:
        return _LIBRARIES[program] if Path(_LIBRARIES[program]).is_dir() else None
    if program == "renode":
        return shutil.which(program) or shutil.which(program, path=resources.RENODE)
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
                f"{name} is not {'installed' if name in _LIBRARIES else 'on PATH'}. To get "
                f"it: {install_command(name)}"
                for name in missing
            )
        )
