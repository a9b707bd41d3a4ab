"""How long a board's kernels take, alone and taking turns in a loop."""

import functools
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from mcusplit.compiler.costs.flash import Flash, refetched
from mcusplit.compiler.costs.model import CostModel, load_costs
from mcusplit.compiler.kernels import Kernel, Step, Terms
from mcusplit.compiler.schedule.model import Loop, Schedule
from mcusplit.target.board import Board, Timing

# Of testing whether a stage is due, finding its rows and calling it.
ROW_CALL_INSTRUCTIONS = 60
# An estimate for waking a FreeRTOS task on the other core, and being woken by it.
FORK_CYCLES = 4000
# What the twins count for that, whose cores take turns.
FORK_INSTRUCTIONS = 100
# The share of a kernel's code that one call runs.
RUN_CODE_SHARE = 0.8
# A smaller cache holds no kernel's inner loop.
LEAST_CODE_CACHE_BYTES = 128
BYTES_PER_INSTRUCTION = {"cortex-m0plus": 2, "cortex-m4": 3.6}


@dataclass(frozen=True)
class Duration:
    instructions: int = 0
    cycles: int = 0

    def __add__(self, other: "Duration") -> "Duration":
        return Duration(self.instructions + other.instructions, self.cycles + other.cycles)

    def times(self, factor: float) -> "Duration":
        return Duration(round(factor * self.instructions), round(factor * self.cycles))


@dataclass(frozen=True)
class Load:
    """All that the time of a step depends on, where the caches start empty."""

    kernel: Kernel
    rows: int
    constant_bytes: int
    calls: int = 1

    @staticmethod
    def of(step: Step, calls: int = 1) -> "Load":
        constant_bytes = sum(
            len(x.content) for x in step.constants if x not in step.row_tables.values()
        )
        return Load(step.kernel, step.rows, constant_bytes, calls)

    @property
    def work(self) -> Terms:
        terms, repeated = self.kernel.work(self.rows), self.kernel.work_in_every_call()
        return {x: count + (self.calls - 1) * repeated.get(x, 0) for x, count in terms.items()}

    @property
    def reading(self) -> Terms:
        """The terms that the fetches of constants are fitted against."""
        return self.work | {"constant_bytes": self.calls * self.constant_bytes}


def weighed(rates: Terms, terms: Terms) -> float:
    return sum(rates.get(name, 0) * count for name, count in terms.items())


def _shared(step: Step, calls: int, alone: Duration) -> Duration:
    if not step.sharing:
        return alone
    return alone.times(step.longer_share) + Duration(FORK_INSTRUCTIONS, FORK_CYCLES).times(calls)


class SpeedModel:
    def __init__(
        self, costs: CostModel, timing: Timing | None, cycles_per_instruction: float
    ) -> None:
        self._costs, self._cycles_per_instruction = costs, cycles_per_instruction
        self._has_timing = timing is not None
        self._flash = Flash(timing) if timing and timing.flash_wait_cycles else None
        # Every run of layers asks about the same steps.
        self.whole = functools.lru_cache(1 << 12)(self._whole)

    def durations(self, schedule: Schedule) -> Iterator[tuple[Step, Duration]]:
        for phase in schedule.phases:
            if isinstance(phase, Loop):
                lost = self._lost(phase)
                for stage in phase.stages:
                    step = stage.step
                    yield step, self._in_loop(step, lost[step, "code"], lost[step, "constants"])
            else:
                yield phase, self.whole(phase)

    def loop_overhead(self, step: Step, row_form: Step) -> int:
        """How many more cycles the step takes in this form, among others that empty the caches."""
        in_loop = self._in_loop(row_form, row_form.rows - 1, row_form.rows - 1)
        return max(in_loop.cycles - self.whole(step).cycles, row_form.rows)

    def _whole(self, step: Step) -> Duration:
        return _shared(step, 1, self._duration(Load.of(step), 0, 1, 1)).times(step.passes)

    def _in_loop(self, step: Step, code_losses: int, constant_losses: int) -> Duration:
        calling = step.rows * ROW_CALL_INSTRUCTIONS
        load = Load.of(step, step.rows)
        alone = self._duration(load, calling, 1 + code_losses, 1 + constant_losses)
        return _shared(step, step.rows, alone)

    def _duration(self, load: Load, calling: int, code_reads: int, constant_reads: int) -> Duration:
        """`calling` is in instructions. The reads count how often each starts outside the cache."""
        cycles = calling * self._cycles_per_instruction
        if not (work := load.work):
            return Duration(calling, round(cycles))
        rates = self._costs.rates(load.kernel)
        instructions = weighed(rates.work, work)
        if self._has_timing and rates.cycles:
            cycles += weighed(rates.cycles, work)
        else:
            cycles += instructions * self._cycles_per_instruction
        if flash := self._flash:
            code_bytes = self._costs.code_bytes(load.kernel)
            code = code_reads * RUN_CODE_SHARE * code_bytes + weighed(rates.code_fetches, work)
            if flash.code_cache_bytes < LEAST_CODE_CACHE_BYTES:
                code = (instructions + calling) * BYTES_PER_INSTRUCTION[flash.timing.core]
            constants: float = constant_reads * load.constant_bytes
            if not flash.holds(load.constant_bytes, code_bytes):
                constants = max(constants, weighed(rates.constant_fetches, load.reading))
            cycles += code * flash.cycles_per_code_byte + constants * flash.cycles_per_constant_byte
        return Duration(round(instructions) + calling, round(cycles))

    def _lost(self, loop: Loop) -> Counter[Hashable]:
        """How often the other stages have pushed each one's code, or its constants, out of the cache."""
        if not (flash := self._flash):
            return Counter()
        code = {
            x.step: round(RUN_CODE_SHARE * self._costs.code_bytes(x.step.kernel))
            for x in loop.stages
        }
        constants = {x.step: Load.of(x.step).constant_bytes for x in loop.stages}
        calls = sorted(
            (stage.delay + row * stage.period, place)
            for place, stage in enumerate(loop.stages)
            for row in range(stage.step.rows)
        )
        steps = [loop.stages[place].step for _, place in calls]
        caches = [
            (flash.code_cache_bytes, {"code": code}),
            (flash.timing.cache_bytes, {"constants": constants}),
        ]
        if flash.shares_cache:
            caches = [(flash.code_cache_bytes, {"code": code, "constants": constants})]
        return Counter(
            key
            for cache_bytes, parts in caches
            for key in refetched(
                (((step, part), sizes[step]) for step in steps for part, sizes in parts.items()),
                cache_bytes,
            )
        )


_cached_speed = functools.cache(SpeedModel)


def load_speed(board: Board) -> SpeedModel:
    return _cached_speed(load_costs(board), board.timing, board.cycles_per_instruction)
