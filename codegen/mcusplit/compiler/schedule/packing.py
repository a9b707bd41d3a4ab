"""Packs blocks with known lifetimes into as little memory as two heuristics find."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass


@dataclass(eq=False)
class Block:
    size_bytes: int
    first_step: int
    last_step: int


Offsets = dict[Block, int]


def pack(blocks: Sequence[Block], alignment_bytes: int) -> Offsets:
    """Blocks that are alive at the same step never overlap."""
    sizes = {block: -(-block.size_bytes // alignment_bytes) for block in blocks}
    best = _largest_first(sizes)
    low, high = 0, _extent(best, sizes)
    # Largest-first wastes room on a chain, which needs only to swap between the two ends.
    while low < high:
        capacity = (low + high) // 2
        if (offsets := _from_both_ends(sizes, capacity)) is None:
            low = capacity + 1
        else:
            best, high = offsets, capacity
    return {block: offset * alignment_bytes for block, offset in best.items()}


def _extent(offsets: Offsets, sizes: Offsets) -> int:
    return max((offset + sizes[block] for block, offset in offsets.items()), default=0)


def _gaps(
    taken: Iterable[Block], offsets: Offsets, sizes: Offsets, size: int, capacity: int
) -> Iterator[tuple[int, int]]:
    """Start and end of each free stretch that holds `size`, from the bottom up."""
    start = 0
    for block in sorted(taken, key=offsets.__getitem__):
        if offsets[block] - start >= size:
            yield start, offsets[block]
        start = max(start, offsets[block] + sizes[block])
    if capacity - start >= size:
        yield start, capacity


def _largest_first(sizes: Offsets) -> Offsets:
    offsets: Offsets = {}
    alive: dict[int, list[Block]] = defaultdict(list)
    unbounded = sum(sizes.values())
    for block in sorted(sizes, key=lambda block: -sizes[block]):
        steps = range(block.first_step, block.last_step + 1)
        taken = {other for step in steps for other in alive[step]}
        offsets[block], _ = next(_gaps(taken, offsets, sizes, sizes[block], unbounded))
        for step in steps:
            alive[step].append(block)
    return offsets


def _from_both_ends(sizes: Offsets, capacity: int) -> Offsets | None:
    """In order of birth, each block goes as near to an end as it can."""
    offsets: Offsets = {}
    alive: list[Block] = []
    for block in sorted(sizes, key=lambda block: (block.first_step, -block.last_step)):
        alive = [other for other in alive if other.last_step >= block.first_step]
        gaps = list(_gaps(alive, offsets, sizes, sizes[block], capacity))
        if not gaps:
            return None
        bottom, top = gaps[0][0], gaps[-1][1]
        offsets[block] = bottom if bottom <= capacity - top else top - sizes[block]
        alive.append(block)
    return offsets
