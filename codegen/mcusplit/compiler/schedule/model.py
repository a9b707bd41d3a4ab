"""A group's calls in order, and where everything is in the arena."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

from mcusplit.compiler.kernels import Alias, Block, Constant, Step
from mcusplit.compiler.schedule.hot import HotPart
from mcusplit.ir.graph import Graph, Layer, Tensor

# What TFLM asks of its arena, so that every back end can state the same.
ARENA_ALIGNMENT_BYTES = 16


@dataclass(frozen=True, eq=False)
class Stage:
    """Row r of the step is computed at tick delay + r * period."""

    step: Step
    delay: int
    period: int
    whole: Step
    """The step that would compute the same outside a loop."""


@dataclass(frozen=True, eq=False)
class Loop:
    """At each tick, the stages that are due compute a row each, in this order."""

    stages: tuple[Stage, ...]
    trace: Constant
    """What a trace build reports after each call; see mcs_trace_rows."""

    @property
    def ticks(self) -> int:
        return 1 + max(each.delay + (each.step.rows - 1) * each.period for each in self.stages)


@dataclass(frozen=True, eq=False)
class Nest:
    block: Block
    parts: tuple["Step | Loop | Nest", ...]
    steps: tuple[Step, ...]
    """All that lie within it."""


def _nested(phases: Sequence[Step | Loop], depth: int) -> Iterator[Step | Loop | Nest]:
    for blocks, run in groupby(
        phases, lambda x: x.blocks[depth:][:1] if isinstance(x, Step) else ()
    ):
        if blocks:
            steps = tuple(step for step in run if isinstance(step, Step))
            yield Nest(blocks[0], tuple(_nested(steps, depth + 1)), steps)
        else:
            yield from run


@dataclass(frozen=True, eq=False)
class Schedule:
    graph: Graph
    phases: tuple[Step | Loop, ...]
    """A step outside a loop computes all its rows at once."""
    aliases: tuple[Alias, ...]
    reset_steps: tuple[Step, ...]
    offsets: Mapping[Tensor | Step, int]
    """Of each step's scratch, and of each tensor whose rows lie together."""
    arena_bytes: int
    busiest_layer: Layer
    """The layer with the most bytes alive, which sets the floor for the arena."""
    busiest_bytes: int
    usage: tuple[tuple[int, int], ...]
    """For each call in order: the position of its step, and the bytes that are alive."""
    extra_cycles: int = 0
    """What its loops are estimated to cost."""
    hot: HotPart = field(default_factory=HotPart)

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        return tuple(
            step
            for phase in self.phases
            for step in ([x.step for x in phase.stages] if isinstance(phase, Loop) else [phase])
        )

    @cached_property
    def parts(self) -> tuple[Step | Loop | Nest, ...]:
        """The phases, with the steps of each block gathered."""
        return tuple(_nested(self.phases, 0))

    @property
    def alignment_bytes(self) -> int:
        """That its kernels need of the arena, and of any state."""
        asked = (x.alignment_bytes for step in self.steps for x in step.kernel.parameters)
        return max(asked, default=1)

    @property
    def loops(self) -> list[Loop]:
        return [phase for phase in self.phases if isinstance(phase, Loop)]

    @property
    def pull(self) -> Step | None:
        """The step that asks for a streamed input."""
        return next((step for step in self.steps if step.kernel.pulls_input), None)

    @cached_property
    def last_writers(self) -> dict[Tensor, Step]:
        return last_writers(self.graph, self.steps)

    @cached_property
    def trace_points(self) -> dict[Tensor, int]:
        return {tensor: index for index, tensor in enumerate(self.last_writers)}


def last_writers(graph: Graph, steps: tuple[Step, ...]) -> dict[Tensor, Step]:
    """The step that completes each layer's output, in the order of the trace points."""
    own = {tensor for layer in graph.layers for tensor in layer.outputs}
    return {tensor: step for step in steps for tensor in step.outputs if tensor in own}
