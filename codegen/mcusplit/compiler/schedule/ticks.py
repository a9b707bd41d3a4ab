"""When each step of a loop computes its rows, so that none comes before what it reads."""

import math
from fractions import Fraction

import numpy as np

from mcusplit.compiler.schedule.pieces import Pieces

MAX_STAGES = 64
MAX_PERIOD = 1 << 14


class Ticks:
    """A period suits a step in any loop, so it is found once, as are the gaps between steps."""

    def __init__(self, pieces: Pieces) -> None:
        self.periods = _periods(pieces)
        self._after: list[dict[int, int]] = [{} for _ in pieces.forms]
        """How much later than each earlier step a step must start."""
        for touches in pieces.of_buffer.values():
            for earlier in (touch for touch in touches if touch.writes):
                finished = earlier.last_calls * self.periods[earlier.step]
                for later in (x for x in touches if 0 < x.step - earlier.step < MAX_STAGES):
                    gap = (finished - later.first_calls * self.periods[later.step]).max()
                    if np.isfinite(gap):
                        gaps = self._after[later.step]
                        gaps[earlier.step] = max(int(gap), gaps.get(earlier.step, int(gap)))

    def choices(self, steps: range) -> list[dict[int, int]]:
        """Delays that start every step as soon as it can, and as late. They differ on branches: a
        step that runs early holds its outputs for longer, and one that runs late its inputs."""
        early: dict[int, int] = {}
        sources = set()
        for step in steps:
            bounds = [early[x] + gap for x, gap in self._after[step].items() if x in early]
            early[step] = max(bounds, default=0)
            sources |= set() if bounds else {step}
        soon, late = (self._postponed(early, each) for each in (sources, set(steps)))
        return [soon] if soon == late else [soon, late]

    def _postponed(self, early: dict[int, int], movable: set[int]) -> dict[int, int]:
        delays, latest = dict(early), dict[int, int]()
        for step in reversed(early):
            if step in movable:
                delays[step] = latest.get(step, early[step])
            for earlier, gap in self._after[step].items():
                latest[earlier] = min(delays[step] - gap, latest.get(earlier, delays[step] - gap))
        first = min(delays.values())
        return {step: delay - first for step, delay in delays.items()}


def _periods(pieces: Pieces) -> list[int]:
    """Ticks for each row, such that a tensor is read as fast as it is written. Where paths disagree
    the first counts, which costs memory and not correctness."""
    periods: dict[int, int] = {}
    for root in range(len(pieces.forms)):
        if root in periods:
            continue
        shares, waiting = {root: Fraction(1)}, [root]
        for step in waiting:
            for own in pieces.of_step[step]:
                if len(own.first_calls) == 1 or not own.access.advance_bytes:
                    continue
                for other in pieces.of_buffer[own.buffer]:
                    if other.step not in shares and other.access.advance_bytes:
                        ratio = other.access.advance_bytes / own.access.advance_bytes
                        shares[other.step] = shares[step] * ratio
                        waiting.append(other.step)
        unit = min(shares.values())
        scale = math.lcm(*((share / unit).denominator for share in shares.values()))
        scale = min(scale, MAX_STAGES)
        periods |= {x: min(round(share / unit * scale), MAX_PERIOD) for x, share in shares.items()}
    return [periods[step] for step in range(len(pieces.forms))]
