"""Finds a group's smallest schedule, or its fastest within a budget."""

from collections.abc import Callable, Collection, Iterator
from functools import cached_property, partial

from mcusplit.compiler.kernels import RowForm, Step
from mcusplit.compiler.schedule.buffers import Buffers
from mcusplit.compiler.schedule.fused import schedule_fused
from mcusplit.compiler.schedule.fusion import Fusion, Stretch, peak_bytes
from mcusplit.compiler.schedule.layerwise import schedule_layerwise
from mcusplit.compiler.schedule.model import Schedule
from mcusplit.compiler.schedule.order import leanest_order
from mcusplit.compiler.schedule.pieces import Pieces
from mcusplit.ir.graph import Tensor

# Packing leaves gaps, so a choice that fits by its count of live bytes may not. The count is then
# held lower, this many times.
TIGHTENINGS = 3
# Whole tensors near the limit pack badly; rows fill any gap.
ROOMY_SHARES = (0.6, 0.3)
# Another choice is packed only if the best so far wastes more than this share.
GOOD_WASTE = 0.01


class Fitter:
    def __init__(
        self,
        buffers: Buffers,
        row_form: Callable[[Step], RowForm | None],
        overhead: Callable[[Step, Step], int],
    ) -> None:
        """`overhead` gives the cycles that a step costs more in its row form."""
        self._buffers, self._row_form, self._overhead = buffers, row_form, overhead
        self._makers: dict[Schedule, Callable[[int], Schedule]] = {}

    def with_hot_part(self, schedule: Schedule, hot_bytes: int) -> Schedule:
        """One of its own schedules, packed again for an arena in two parts."""
        return self._makers[schedule](hot_bytes)

    def _made(self, maker: Callable[..., Schedule], *arguments: object) -> Schedule:
        schedule = maker(*arguments)
        self._makers[schedule] = partial(maker, *arguments)
        return schedule

    @cached_property
    def layerwise(self) -> Schedule:
        return self._made(schedule_layerwise, self._buffers)

    def fastest(self, budget_bytes: float) -> Schedule:
        """The smallest, where none is within the budget."""
        if self.layerwise.arena_bytes <= budget_bytes:
            return self.layerwise
        fitting = (
            x
            for x in (*self._plain, *self._tightened(int(budget_bytes)))
            if x.arena_bytes <= budget_bytes
        )
        return min(fitting, key=lambda each: each.extra_cycles, default=None) or self.smallest

    @cached_property
    def smallest(self) -> Schedule:
        found = list(self._plain)
        for fusion in self._fusions:
            choices = [fusion.smallest()]
            floor_bytes = peak_bytes(choices[0])
            for share in (None, *ROOMY_SHARES):
                if (
                    min(each.arena_bytes for each in found)
                    <= (1 + (GOOD_WASTE if share else 0)) * floor_bytes
                ):
                    break
                choice = fusion.fastest(floor_bytes, share * floor_bytes) if share else choices[0]
                if choice and _has_loops(choice) and (not share or choice not in choices):
                    choices.append(choice)
                    found.append(self._made(schedule_fused, fusion, choice, floor_bytes))
        return min(found, key=lambda each: (each.arena_bytes, each.extra_cycles))

    def may_fit(self, budget_bytes: int, free: Collection[Tensor]) -> bool:
        """Whether few enough bytes can be alive, if those of the `free` tensors do not count."""
        return any(
            self._fusion(each, free).fastest(budget_bytes) is not None for each in self._orders
        )

    def _tightened(self, budget_bytes: int) -> Iterator[Schedule]:
        for fusion in self._fusions:
            target_bytes = budget_bytes
            for _ in range(TIGHTENINGS):
                if not (stretches := fusion.fastest(target_bytes)):
                    break
                yield (schedule := self._made(schedule_fused, fusion, stretches, budget_bytes))
                if schedule.arena_bytes <= budget_bytes:
                    break
                target_bytes = peak_bytes(stretches) - (schedule.arena_bytes - budget_bytes)

    @cached_property
    def _orders(self) -> list[Buffers]:
        actions = leanest_order(self._buffers)
        return [self._buffers, *([Buffers(self._buffers.graph, actions)] if actions else [])]

    @cached_property
    def _plain(self) -> list[Schedule]:
        return [self.layerwise, *(self._made(schedule_layerwise, x) for x in self._orders[1:])]

    @cached_property
    def _fusions(self) -> list[Fusion]:
        return [self._fusion(each, ()) for each in self._orders]

    def _fusion(self, buffers: Buffers, free: Collection[Tensor]) -> Fusion:
        forms = [self._row_form(step) for step in buffers.steps]
        overheads = [
            self._overhead(step, form.step) if form else 0
            for step, form in zip(buffers.steps, forms, strict=True)
        ]
        uncounted = {buffers.of[tensor] for tensor in free if tensor in buffers.of}
        return Fusion(Pieces(buffers, forms), overheads, uncounted)


def _has_loops(stretches: list[Stretch]) -> bool:
    return any(stretch.delays for stretch in stretches)
