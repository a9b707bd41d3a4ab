"""Operators that run other layers, which they hold as bodies.

A LOOP takes, in this order, the starting values of its states, the sequences that it goes through, and
anything else that its body reads; the body takes the states, one step of each sequence, and the rest. The
body gives the next states and then one step of each result; the loop gives the last states and the whole
results. Steps lie one after another in a sequence, whatever its shape. Its options are `steps`, the
numbers of `states` and `sequences`, and `backwards`, with a flag for each sequence and each result.

An IF takes a condition and then the inputs of its two bodies.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mcusplit.ir.graph import BOOL, Array, Graph, Layer, Tensor
from mcusplit.ir.ops.base import (
    STORAGE_TYPES,
    Domain,
    Operation,
    Unsupported,
    option,
    require,
    require_type,
)
from mcusplit.ir.ops.running import Operations, OutOfDomainError, run_in_order, value_of

Interpreter = Callable[[Layer], Operation]
Values = dict[Tensor, Array]


@dataclass(frozen=True, eq=False)
class Body:
    graph: Graph
    operations: Operations

    @staticmethod
    def of(graph: Graph, interpret: Interpreter) -> "Body":
        require(not graph.states(), "keeps state between inferences inside its body")
        operations = {}
        for layer in graph.layers:
            try:
                operations[layer] = interpret(layer)
            except Unsupported as problem:
                raise Unsupported(f"holds a {layer.operator} that {problem}") from None
        return Body(graph, operations)

    @property
    def macs(self) -> int:
        return sum(operation.macs for operation in self.operations.values())

    def run(self, inputs: Sequence[Array], estimates: bool) -> Values:
        """Gives the inputs too, and all that its layers write."""
        pairs = zip(self.graph.inputs, inputs, strict=True)
        values = {tensor: array.reshape(tensor.shape) for tensor, array in pairs}
        return run_in_order(self.operations, values, estimates=estimates)

    def results(self, values: Values) -> list[Array]:
        return [value_of(tensor, values) for tensor in self.graph.outputs]


@dataclass(frozen=True, eq=False)
class Nested(Operation):
    """As it stands, it runs its only body once."""

    bodies: tuple[Body, ...]

    def passes(self, *values: Array, estimates: bool = False) -> Iterator[tuple[Body, Values]]:
        """Each time that a body runs, with what it computes."""
        yield self.bodies[0], self.bodies[0].run(values, estimates)

    def trials(self, *values: Array) -> Iterator[tuple[Body, list[Values]]]:
        """For every body, what it computes each time."""
        yield self.bodies[0], [found for _, found in self.passes(*values, estimates=True)]

    def copies(self) -> Iterator[tuple[Tensor, Tensor]]:
        """The pairs of tensors between which values pass as they are stored."""
        for body in self.bodies:
            given = self.sources[len(self.sources) - len(body.graph.inputs) :]
            yield from zip(given, body.graph.inputs, strict=True)
            yield from zip(body.graph.outputs, self.outputs, strict=True)

    def _outputs(self, *values: Array, estimates: bool) -> Sequence[Array]:
        ((body, found),) = self.passes(*values, estimates=estimates)
        return body.results(found)

    def run(self, *values: Array) -> Sequence[Array]:
        return self._outputs(*values, estimates=False)

    def estimate(self, *values: Array) -> Sequence[Array]:
        return self._outputs(*values, estimates=True)

    @property
    def macs(self) -> int:
        return max(body.macs for body in self.bodies)

    @property
    def sampling_domains(self) -> list[Domain]:
        inner = (each for body in self.bodies for each in body.operations.values())
        return [domain for operation in inner for domain in operation.sampling_domains]


@dataclass(frozen=True, eq=False)
class Choice(Nested):
    def passes(self, *values: Array, estimates: bool = False) -> Iterator[tuple[Body, Values]]:
        body = self.bodies[not values[0].item()]
        yield body, body.run(values[1:], estimates)

    def trials(self, *values: Array) -> Iterator[tuple[Body, list[Values]]]:
        for body in self.bodies:
            found = {t: np.zeros(t.shape, t.dtype) for t in body.graph.tensors() if t.is_activation}
            with contextlib.suppress(OutOfDomainError):
                found |= body.run(values[1:], estimates=True)
            yield body, [{t: np.nan_to_num(x, posinf=0, neginf=0) for t, x in found.items()}]


@dataclass(frozen=True, eq=False)
class Loop(Nested):
    steps: int
    states: int
    sequences: int
    backwards: tuple[bool, ...]

    def passes(self, *values: Array, estimates: bool = False) -> Iterator[tuple[Body, Values]]:
        (body,), end = self.bodies, self.states + self.sequences
        states = list(values[: self.states])
        sequences = [
            each.reshape(self.steps, -1)[:: -1 if is_backwards else 1]
            for each, is_backwards in zip(values[self.states : end], self.backwards, strict=False)
        ]
        for step in range(self.steps):
            found = body.run([*states, *(x[step] for x in sequences), *values[end:]], estimates)
            states = body.results(found)[: self.states]
            yield body, found

    def copies(self) -> Iterator[tuple[Tensor, Tensor]]:
        yield from super().copies()
        yield from zip(self.bodies[0].graph.inputs[: self.states], self.outputs, strict=False)

    def _outputs(self, *values: Array, estimates: bool) -> Sequence[Array]:
        steps = [body.results(found) for body, found in self.passes(*values, estimates=estimates)]
        results = [
            np.stack([each[place] for each in steps][:: -1 if is_backwards else 1])
            for place, is_backwards in enumerate(self.backwards[self.sequences :], self.states)
        ]
        return [*steps[-1][: self.states], *results]

    @property
    def macs(self) -> int:
        return self.steps * self.bodies[0].macs


def _parts(
    layer: Layer, interpret: Interpreter, count: int
) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...], tuple[Body, ...]]:
    sources = tuple(tensor for tensor in layer.inputs if tensor)
    require(len(layer.bodies) == count, "has bodies that use variables, or that do not exist")
    require(len(sources) == len(layer.inputs) and layer.outputs, "lacks an input or an output")
    return sources, layer.outputs, tuple(Body.of(each, interpret) for each in layer.bodies)


def _require_alike(outer: Sequence[Tensor], inner: Sequence[Tensor], counts: Sequence[int]) -> None:
    require(len(outer) == len(inner), "has other inputs or outputs than its body")
    for whole, part, count in zip(outer, inner, counts, strict=False):
        require_type([whole, part], STORAGE_TYPES)
        require(
            whole.elements == count * part.elements > 0,
            f"needs {whole.name!r} to have {count * part.elements} values, to suit its body",
        )


def choice(layer: Layer, interpret: Interpreter) -> Choice:
    sources, outputs, bodies = _parts(layer, interpret, 2)
    require(
        sources and (sources[0].dtype, sources[0].elements) == (BOOL, 1), "needs one bool first"
    )
    for body in bodies:
        _require_alike(sources[1:], body.graph.inputs, [1] * len(sources))
        _require_alike(outputs, body.graph.outputs, [1] * len(outputs))
    return Choice(sources, outputs, bodies)


def loop(layer: Layer, interpret: Interpreter) -> Loop:
    sources, outputs, (body,) = _parts(layer, interpret, 1)
    steps, states, sequences = (option(layer, name) for name in ("steps", "states", "sequences"))
    counts = [1] * states + [steps] * sequences + [1] * len(sources)
    _require_alike(sources, body.graph.inputs, counts)
    _require_alike(outputs, body.graph.outputs, [1] * states + [steps] * len(outputs))
    _require_alike(sources[:states], outputs[:states], counts)
    for pair in zip(body.graph.inputs[:states], body.graph.outputs, strict=False):
        require(len({(t.scale, t.zero_point) for t in pair}) == 1, "changes the scale of a state")
    return Loop(sources, outputs, (body,), steps, states, sequences, option(layer, "backwards"))


def with_inner(operations: Operations) -> dict[Layer, Operation]:
    """Those in the bodies of each loop or branch come before it."""
    found: dict[Layer, Operation] = {}
    for layer, operation in operations.items():
        for body in operation.bodies if layer.bodies and isinstance(operation, Nested) else ():
            found |= with_inner(body.operations)
        found[layer] = operation
    return found


def inner_values(operations: Operations, values: Values) -> Values:
    """What each tensor in a body held, for a run that gave these values; with axes in front for the
    passes. A branch that was not taken runs too, and what it is not defined for counts as 0."""
    found: Values = {}
    for layer, operation in operations.items():
        if not layer.bodies or not isinstance(operation, Nested):
            continue
        given = [value_of(tensor, values) for tensor in operation.sources]
        for body, passes in operation.trials(*given):
            passes = [each | inner_values(body.operations, each) for each in passes]
            found |= {tensor: np.stack([each[tensor] for each in passes]) for tensor in passes[0]}
    return found


def mean_pass(tensor: Tensor, passes: Array) -> Array:
    return passes if passes.shape == tensor.shape else passes.reshape(-1, *tensor.shape).mean(0)
