"""Parts an arena that needs PSRAM: offsets below a boundary lie in internal RAM, and the rest beyond."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from mcusplit.compiler.schedule.row_packing import Offsets, Strip, extent_bytes, pack_within

# Scratch is used over and over within a call.
SCRATCH_PASSES = 1000


@dataclass(frozen=True)
class HotPart:
    room_bytes: int = 0
    """The boundary. No buffer lies across it."""
    used_bytes: int = 0
    cold_traffic_bytes: int = 0
    """Read or written beyond it in one inference."""


def pack_hottest_first(
    passes: Mapping[Strip, int],
    room_bytes: int,
    alignment_bytes: int,
    pack_rest: Callable[[Collection[Strip]], Offsets],
) -> tuple[Offsets, HotPart]:
    """`passes` counts how often each strip is gone over. Those go first that are used most for the
    time that they take up room, and then the largest."""

    def rank(strip: Strip) -> tuple[float, int]:
        return -passes[strip] / (1 + strip.deaths.max() - strip.births.min()), -strip.size_bytes

    order: Sequence[Strip] = sorted(passes, key=rank) if room_bytes else ()
    hot = pack_within(order, room_bytes, alignment_bytes)
    cold = pack_rest({strip: None for strip in passes if strip not in hot})
    traffic_bytes = sum(passes[strip] * strip.size_bytes for strip in cold) if room_bytes else 0
    offsets = hot | {strip: room_bytes + offset for strip, offset in cold.items()}
    return offsets, HotPart(room_bytes, extent_bytes(hot), traffic_bytes)
