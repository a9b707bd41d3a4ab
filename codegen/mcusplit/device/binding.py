"""Decides which physical board is which device, and refuses to guess."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass

from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

from mcusplit.base.errors import DeviceError, InputError
from mcusplit.target.board.specification import SERIAL_PREFIX
from mcusplit.target.plan import DevicePlan


@dataclass(frozen=True)
class Binding:
    """A port, a pyserial URL, or `serial:NUMBER` for a USB device or debug probe."""

    text: str

    def _matches(self) -> list[ListPortInfo]:
        if self.text.startswith(SERIAL_PREFIX):
            wanted = self.text.removeprefix(SERIAL_PREFIX).casefold()
            return [p for p in usb_ports() if (p.serial_number or "").casefold() == wanted]
        return [p for p in usb_ports() if _identity(p.device) == _identity(self.text)]

    @property
    def serial_number(self) -> str | None:
        if found := self._matches():
            return found[0].serial_number
        return (
            self.text.removeprefix(SERIAL_PREFIX) if self.text.startswith(SERIAL_PREFIX) else None
        )

    @property
    def identity(self) -> str:
        """The same for every name of one port."""
        found = self._matches()
        return _identity(found[0].device if found else self.text)

    def url(self, wait_seconds: float = 0) -> str:
        """A board with its own USB port leaves for a while after it is flashed."""
        is_serial, deadline = self.text.startswith(SERIAL_PREFIX), time.monotonic() + wait_seconds
        while time.monotonic() < deadline and not (
            "://" in self.text or os.path.lexists(self.text) or self._matches()
        ):
            time.sleep(0.2)
        if not is_serial:
            return self.text
        found = self._matches()
        if len(found) > 1:
            raise InputError(
                f"{self.text} fits {' and '.join(p.device for p in found)}. Name the port instead."
            )
        if not found:
            raise DeviceError(f"No connected board has {self.text}. {describe_connected()}")
        return str(found[0].device)


def usb_ports() -> list[ListPortInfo]:
    return sorted(port for port in list_ports.comports() if port.vid is not None)


def _identity(port: str) -> str:
    return port if "://" in port else os.path.normcase(os.path.realpath(port))


def describe_connected() -> str:
    ports = (
        f"{p.device} ({p.description}{f', {SERIAL_PREFIX}{p.serial_number}' if p.serial_number else ''})"
        for p in usb_ports()
    )
    return f"Connected now: {', '.join(ports) or 'no USB serial port'}."


def bind(
    devices: Sequence[DevicePlan], ports: Sequence[str], board_count: int = 0
) -> list[Binding | None]:
    """From --port, given for every device or for every real board, or else from the board."""
    ports = [ports] if isinstance(ports, str) else ports
    if len(devices) < board_count == len(ports):  # The planner has left some boards out.
        ports = [ports[device.address - 1] for device in devices]
    real = [device for device in devices if device.board.is_real]
    if ports and len(ports) not in (len(devices), len(real)):
        raise InputError(
            f"There are {len(devices)} devices and {len(ports)} ports. Give --port once for each "
            "device or for each real board, in order; or not at all to emulate them."
        )
    named = devices if len(ports) == len(devices) else real
    given = {device.name: port for device, port in zip(named, ports, strict=False)}
    texts = [given.get(device.name, device.board.port) for device in devices]
    bindings = [Binding(text) if text else None for text in texts]
    holders: dict[str, DevicePlan] = {}
    for device, binding in zip(devices, bindings, strict=True):
        if binding and (other := holders.setdefault(binding.identity, device)) is not device:
            raise InputError(
                f"{other.name} and {device.name} are both bound to {binding.text}. "
                "Give each its own board."
            )
    return bindings


def require_binding(device: DevicePlan, binding: Binding | None, otherwise: str = "") -> Binding:
    if binding is None:
        raise InputError(
            f"{device.name} is a real board, and nothing says which. Give --port PORT or --port "
            f"{SERIAL_PREFIX}NUMBER{otherwise}. {describe_connected()}"
        )
    return binding
