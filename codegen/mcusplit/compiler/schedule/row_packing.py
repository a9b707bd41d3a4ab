"""Packs single rows, and tensors whose rows must lie together but come and go one by one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mcusplit.compiler.schedule.packing import Block, pack
from mcusplit.ir.graph import Array

# How many rows may be placed in all, over the orders that are tried after the first.
EFFORT_ROWS = 24_000
MAX_ROUNDS = 12


@dataclass(eq=False)
class Strip:
    """Pieces that lie end to end."""

    edges: Array
    births: Array
    deaths: Array

    @property
    def size_bytes(self) -> int:
        return int(self.edges[-1])


class _Arena:
    def __init__(self, capacity: int, alignment_bytes: int) -> None:
        self._alignment_bytes, self._count = alignment_bytes, 0
        self._starts, self._ends, self._births, self._deaths = np.zeros((4, capacity), np.int32)

    def lowest(self, strip: Strip) -> int:
        """The first offset at which no piece meets one that is alive with it."""
        births, deaths = self._births[: self._count], self._deaths[: self._count]
        if len(strip.births) == 1:
            (others,) = ((births <= strip.deaths[0]) & (deaths >= strip.births[0])).nonzero()
            lows, highs = self._starts[others] - strip.edges[1], self._ends[others]
        else:
            own, others = (
                (births <= strip.deaths[:, None]) & (deaths >= strip.births[:, None])
            ).nonzero()
            lows, highs = (
                self._starts[others] - strip.edges[own + 1],
                self._ends[others] - strip.edges[own],
            )
        order = lows.argsort()
        offset = 0
        for low, high in zip(lows[order].tolist(), highs[order].tolist(), strict=True):
            if low >= offset:
                break
            if high > offset:
                offset = high + -high % self._alignment_bytes
        return offset

    def put(self, strip: Strip, offset: int) -> int:
        place = slice(self._count, self._count + len(strip.births))
        self._starts[place], self._ends[place] = offset + strip.edges[:-1], offset + strip.edges[1:]
        self._births[place], self._deaths[place] = strip.births, strip.deaths
        self._count = place.stop
        return offset


Offsets = dict[Strip, int]


def extent_bytes(offsets: Offsets) -> int:
    return max((offset + strip.size_bytes for strip, offset in offsets.items()), default=0)


def pack_within(strips: Sequence[Strip], room_bytes: int, alignment_bytes: int) -> Offsets:
    """Those that find room, taken in this order."""
    arena, offsets = _Arena(sum(len(strip.births) for strip in strips), alignment_bytes), {}
    for strip in (each for each in strips if each.size_bytes <= room_bytes):
        if (offset := arena.lowest(strip)) + strip.size_bytes <= room_bytes:
            offsets[strip] = arena.put(strip, offset)
    return offsets


def pack_rows(
    tensors: Sequence[Strip], rows: Sequence[Strip], alignment_bytes: int, enough_bytes: int
) -> Offsets:
    """Tensors go first and rows fill in around them. It stops at a result that is small enough."""
    capacity = sum(len(strip.births) for strip in (*tensors, *rows))

    def filled(fixed: Offsets, order: Sequence[Strip]) -> Offsets:
        arena = _Arena(capacity, alignment_bytes)
        offsets = {strip: arena.put(strip, offset) for strip, offset in fixed.items()}
        return offsets | {strip: arena.put(strip, arena.lowest(strip)) for strip in order}

    def attempts() -> Iterator[Offsets]:
        frames = [
            _as_blocks(tensors, alignment_bytes),
            filled({}, sorted(tensors, key=lambda strip: -strip.size_bytes)),
            filled({}, sorted(tensors, key=lambda strip: strip.births.min())),
        ]
        distinct = {tuple(frame[strip] for strip in tensors): frame for frame in frames}
        orders = [
            sorted(rows, key=lambda strip: (-strip.size_bytes, strip.births[0])),
            sorted(rows, key=lambda strip: strip.births[0]),
        ]
        tried: list[tuple[int, Offsets, Offsets]] = []
        for order in orders:
            for frame in sorted(distinct.values(), key=extent_bytes):
                if not tried or extent_bytes(frame) < min(extent for extent, _, _ in tried):
                    yield (offsets := filled(frame, order))
                    tried.append((extent_bytes(offsets), frame, offsets))
        _, frame, offsets = min(tried, key=lambda each: each[0])
        order = [strip for strip in offsets if strip not in frame]
        for _ in range(MAX_ROUNDS):  # Rows that found no room go first in the next round.
            order.sort(key=lambda strip: offsets[strip] + strip.size_bytes <= enough_bytes)
            yield (offsets := filled(frame, order))

    best: Offsets = {}
    for count, offsets in enumerate(attempts()):
        best = min(best or offsets, offsets, key=extent_bytes)
        if extent_bytes(best) <= enough_bytes or count * len(rows) > EFFORT_ROWS:
            break
    return best


def _as_blocks(strips: Sequence[Strip], alignment_bytes: int) -> Offsets:
    """As if each were whole for all its life. Blocks take time for each moment, so those are few."""
    lives = np.array([(strip.births.min(), strip.deaths.max()) for strip in strips]).reshape(-1, 2)
    moments = np.searchsorted(np.unique(lives), lives).tolist()
    blocks = {
        strip: Block(strip.size_bytes, *life) for strip, life in zip(strips, moments, strict=True)
    }
    offsets = pack(list(blocks.values()), alignment_bytes)
    return {strip: offsets[block] for strip, block in blocks.items()}
