"""Shares steps between two cores, where that saves more time than the second takes to start."""

import functools
from dataclasses import replace

from mcusplit.compiler.costs.speed import FORK_CYCLES, SpeedModel
from mcusplit.compiler.kernels import Lowering, Role, RowForm, Scratch, Sharing, Step
from mcusplit.compiler.schedule import ARENA_ALIGNMENT_BYTES
from mcusplit.ir.graph import Tensor


class Sharer:
    def __init__(self, lowering: Lowering, speed: SpeedModel) -> None:
        self._lowering, self._speed = lowering, speed
        self._originals: dict[Step, Step] = {}
        self.whole = functools.cache(self._whole)
        self.row_form = functools.cache(self._row_form)

    def _whole(self, step: Step) -> Step:
        shared = self._shared(step, calls=1)
        self._originals[shared] = step
        return shared

    def _row_form(self, step: Step) -> RowForm | None:
        form = self._lowering.row_form(self._originals.get(step, step))
        return replace(form, step=self._shared(form.step, form.step.rows)) if form else None

    def _shared(self, step: Step, calls: int) -> Step:
        if not _has_independent_rows(step):
            return step
        offset = step.scratch_bytes + -step.scratch_bytes % ARENA_ALIGNMENT_BYTES
        both = Scratch(offset + step.scratch_bytes)
        arguments = {k: both if isinstance(x, Scratch) else x for k, x in step.arguments.items()}
        blocks = step.kernel.separate_blocks
        ways = [blocks] * (blocks > 1) + [1] * (step.rows > calls)
        shared = (replace(step, arguments=arguments, sharing=Sharing(x, offset)) for x in ways)
        best = min(shared, key=lambda each: each.longer_share, default=step)
        saved_cycles = self._speed.whole(step).cycles * (1 - best.longer_share)
        return best if saved_cycles > step.passes * calls * FORK_CYCLES else step


def _has_independent_rows(step: Step) -> bool:
    """As those of a step that could run in a loop, and keeps nothing from one to the next."""
    return not step.kernel.may_fail and all(
        parameter.role in (Role.READS, Role.WRITES, Role.WORKS_IN)
        and not (isinstance(argument, Tensor) and step.footprint(parameter) is None)
        for parameter, argument in step.given()
    )
