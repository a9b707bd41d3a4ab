"""Keeps the most used part of an arena in internal RAM, where the whole needs PSRAM."""

from collections.abc import Mapping
from dataclasses import replace

from mcusplit.compiler.backends.scheduled import ScheduledDevice
from mcusplit.compiler.schedule import Fitter

# An ESP32-S3 has been measured to read 39 MB/s from PSRAM at 240 MHz.
CYCLES_PER_COLD_BYTE = 6


def in_two_parts(device: ScheduledDevice, fitters: Mapping[int, Fitter]) -> ScheduledDevice:
    """The device as it is, where no part of its arena fits inside."""

    def parted(room_bytes: int) -> ScheduledDevice:
        groups = {id: fitters[id].with_hot_part(x, room_bytes) for id, x in device.groups.items()}
        return replace(device, groups=groups)

    # The second array is aligned too.
    alignment_bytes = device.arena_alignment_bytes
    room_bytes = (device.arena_room_bytes // alignment_bytes - 1) * alignment_bytes
    if not device.arena_in_psram or room_bytes <= 0:
        return device
    used_bytes = max(each.hot.used_bytes for each in parted(room_bytes).groups.values())
    found = parted(used_bytes + -used_bytes % alignment_bytes)
    return found if found.fits else device


def cycles_with_psram(device: ScheduledDevice) -> int:
    """Beyond those of the kernels themselves. With no hot part, nothing is known of its traffic."""
    if not device.hot_arena_bytes:
        return 1 << 62
    schedules = device.groups.values()
    return sum(x.extra_cycles + CYCLES_PER_COLD_BYTE * x.hot.cold_traffic_bytes for x in schedules)
