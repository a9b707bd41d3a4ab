"""The numbers behind the page's charts."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mcusplit.compiler.backends import Device

COLUMNS = 600
MARK_COLUMNS = 60


@dataclass(frozen=True)
class ArenaChart:
    heights: list[int]
    """The most bytes alive in each of COLUMNS equal spans of an inference."""
    marks: list[tuple[int, int]]
    """A few columns, each with the number of the layer that starts there."""
    loops: list[tuple[int, int]]
    """The first and the end column of each stretch that runs row by row."""


def arena_chart(device: Device, cycles: Mapping[int, int]) -> ArenaChart | None:
    """`cycles` are by layer number, and shared evenly among that layer's calls."""
    calls = [
        (group.steps[index].layer.number, alive_bytes, group.steps[index] in looped)
        for group in device.schedules.values()
        for looped in [{stage.step for loop in group.loops for stage in loop.stages}]
        for index, alive_bytes in group.usage
    ]
    if not calls:
        return None
    counts = Counter(number for number, _, _ in calls)
    ends = np.cumsum([max(cycles.get(number, 0), 1) / counts[number] for number, _, _ in calls])
    edges = np.concatenate([[0], ends / ends[-1] * COLUMNS]).astype(int).clip(max=COLUMNS - 1)
    heights, is_looped = np.zeros(COLUMNS, np.int64), np.zeros(COLUMNS + 2, bool)
    marks: list[tuple[int, int]] = []
    for (number, alive_bytes, in_loop), first, last in zip(
        calls, edges.tolist(), edges[1:].tolist(), strict=False
    ):
        heights[first : last + 1] = np.maximum(heights[first : last + 1], alive_bytes)
        is_looped[first + 1 : last + 2] = in_loop
        if not marks or (
            marks[-1][0] + MARK_COLUMNS <= first <= COLUMNS - MARK_COLUMNS and number > marks[-1][1]
        ):
            marks.append((first, number))
    changes = np.flatnonzero(np.diff(is_looped)).tolist()
    return ArenaChart(heights.tolist(), marks, list(zip(changes[::2], changes[1::2], strict=True)))
