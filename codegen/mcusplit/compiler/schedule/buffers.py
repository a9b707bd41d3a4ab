"""The memory that a group's tensors need, and for how many of its steps."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from mcusplit.compiler.kernels import Action, Alias, Constant, Step
from mcusplit.compiler.kernels.arguments import WORD_BYTES
from mcusplit.ir.graph import Graph, Tensor


@dataclass(eq=False)
class Buffer:
    """A tensor under all its names."""

    size_bytes: int
    first_step: int
    """-1 where the caller fills it."""
    last_step: int
    """One past the last where the caller reads it."""


class Buffers:
    def __init__(self, graph: Graph, actions: Sequence[Action]) -> None:
        self.graph, self.actions = graph, actions
        self.steps = tuple(action for action in actions if isinstance(action, Step))
        self.aliases = tuple(action for action in actions if isinstance(action, Alias))
        written = {tensor for step in self.steps for tensor in step.outputs}
        self.of: dict[Tensor, Buffer] = {
            tensor: Buffer(tensor.size_bytes, -1, -1)
            for tensor in graph.inputs
            if tensor not in written
        }
        index = 0
        for action in actions:
            if isinstance(action, Alias):
                self.of[action.output] = self.of[action.source]
                continue
            for tensor in action.touched:
                self.of.setdefault(
                    tensor, Buffer(tensor.size_bytes, index, index)
                ).last_step = index
            index += 1
        for tensor in (each for each in graph.outputs if each in self.of):
            self.of[tensor].last_step = index
        self.all = list(dict.fromkeys(self.of.values()))
        asked = (
            parameter.alignment_bytes
            for step in self.steps
            for parameter, argument in step.given()
            if not isinstance(argument, Constant)
        )
        self.alignment_bytes = max([WORD_BYTES, *asked, *(t.dtype.itemsize for t in self.of)])

    def touched_by(self, step: Step) -> list[Buffer]:
        return list(dict.fromkeys(self.of[tensor] for tensor in step.touched))

    def passes(self) -> Counter[Buffer]:
        """How often each is gone over. A kernel reads its input again for each block."""
        counts = Counter[Buffer]()
        for step in self.steps:
            counts.update(self.touched_by(step))
            for tensor in step.inputs:
                counts[self.of[tensor]] += getattr(step.kernel, "blocks", 1) - 1
        return counts

    def overwritten_by(self, index: int) -> Buffer | None:
        """An input that this step is the last to read, and can write its output over."""
        inputs = (self.of[t] for t in self.steps[index].may_overwrite if t in self.of)
        return next((buffer for buffer in inputs if buffer.last_step == index), None)
