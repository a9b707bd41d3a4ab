"""Puts firmware on boards, each on the one that it is bound to."""

import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mcusplit.base.errors import FlashError, InputError
from mcusplit.base.processes import running
from mcusplit.base.tools import require_programs
from mcusplit.device.binding import Binding, describe_connected, require_binding, usb_ports
from mcusplit.device.building.platformio import LOG_LINES_SHOWN, running_platformio
from mcusplit.target.plan import TRACE_SUFFIX, DevicePlan, elf_path

PLACEHOLDER = re.compile(r"\{(elf|image|port|serial|device)\}")
# SCons puts the port and the serial number in a shell command.
PLAIN_PORT = re.compile(r"[\w./:\\=?+@-]+\Z", re.ASCII)
OWN_COMMAND = "give --flash-command with a tool that can pick the board"


@dataclass(frozen=True)
class Upload:
    device: DevicePlan
    command: list[str] | None
    """The user's own, with its placeholders; otherwise PlatformIO does it."""
    port: str | None
    serial_number: str | None

    def run(self, folder: Path) -> None:
        if self.command is None:
            flags = "\n".join(self._fill(folder, self.device.board.upload.serial_flags))
            starting = running_platformio(
                folder,
                [self.device],
                ["--target=upload", *([f"--upload-port={self.port}"] if self.port else [])],
                {"PLATFORMIO_UPLOAD_FLAGS": flags} if flags else {},
            )
        else:
            command = self._fill(folder, self.command)
            starting = running(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        with starting as process:
            log = process.communicate()[0].decode(errors="replace").splitlines()
        if process.returncode != 0:
            opening = f"Could not flash {self.device.name}; check its cable and close any monitor:"
            raise FlashError("\n".join([opening, *log[-LOG_LINES_SHOWN:]]))

    def _fill(self, folder: Path, words: Sequence[str]) -> list[str]:
        elf = elf_path(folder.resolve(), self.device)
        values = {
            "elf": elf,
            "image": elf.with_name(self.device.board.upload.image),
            "port": self.port,
            "serial": self.serial_number,
            "device": self.device.name.removesuffix(TRACE_SUFFIX),
        }
        return [PLACEHOLDER.sub(lambda match: str(values[match[1]]), word) for word in words]


def plan_uploads(
    devices: Sequence[DevicePlan], bindings: Sequence[Binding | None], command: str | None
) -> list[Upload]:
    """Everything that could flash the wrong board is refused here, before any is touched."""
    has_real = any(device.board.is_real for device in devices)
    targets = [
        (device, binding, command or device.board.upload.command)
        for device, binding in zip(devices, bindings, strict=True)
        if device.board.is_real or (command and not has_real)
    ]
    for own in {own for *_, own in targets if own}:
        picks_board = re.search(r"\{(port|serial|device)\}", own)
        if sum(each == own for *_, each in targets) > 1 and not picks_board:
            raise InputError(
                "The flash command would put every device's firmware on the same board. "
                "Put {port} or {serial} in it."
            )
    return [
        _own_upload(device, binding, own) if own else _platformio_upload(device, binding, devices)
        for device, binding, own in targets
    ]


def _own_upload(device: DevicePlan, binding: Binding | None, command: str) -> Upload:
    try:
        # Backslashes are part of paths on Windows.
        words = shlex.split(command.replace("\\", "\\\\") if sys.platform == "win32" else command)
        require_programs([words[0]])
    except (ValueError, IndexError) as error:
        raise InputError(f"Cannot read the flash command {command!r}. Check its quotes.") from error
    port = require_binding(device, binding).url() if "{port}" in command else None
    serial_number = _serial_number(device, binding) if "{serial}" in command else None
    return Upload(device, words, port, serial_number)


def _platformio_upload(
    device: DevicePlan, binding: Binding | None, devices: Sequence[DevicePlan]
) -> Upload:
    board, how = device.board, device.board.upload
    if board.platformio is None:
        raise InputError(
            f"{board.name} has no PlatformIO platform to flash it. Give --flash-command."
        )
    if how.finds_board_by == "serial":
        return Upload(device, None, None, _plain(_serial_number(device, binding)))
    if how.finds_board_by == "nothing":
        planned = sum(other.board.upload == how for other in devices)
        connected = {p.serial_number or p.device for p in usb_ports() if p.vid == how.usb_vendor_id}
        if max(planned, len(connected)) > 1:
            raise InputError(
                f"The uploader of {board.name} takes whichever board it finds, and there is more "
                f"than one of that make. Connect one at a time and flash it with --device, or "
                f"{OWN_COMMAND}. {describe_connected()}"
            )
    return Upload(device, None, _plain(require_binding(device, binding).url()), None)


def _serial_number(device: DevicePlan, binding: Binding | None) -> str:
    binding = require_binding(device, binding)
    if not binding.serial_number:
        raise InputError(
            f"The uploader of {device.name} ignores ports, and {binding.text} has no USB serial "
            f"number to go by. Give --port serial:NUMBER, or {OWN_COMMAND}. {describe_connected()}"
        )
    return binding.serial_number


def _plain(text: str) -> str:
    if not PLAIN_PORT.match(text):
        raise InputError(
            f"PlatformIO cannot be given {text!r} safely. Use a name without spaces or shell "
            "characters, or give --flash-command."
        )
    return text
