"""Finds the tensors whose 8 bits harm the answers, by rounding each alone in the float graph."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcusplit.base.progress import Progress
from mcusplit.ir.graph import Array, Layer, Tensor
from mcusplit.ir.ops import Operation
from mcusplit.ir.ops.binary import Binary
from mcusplit.ir.ops.control import Nested, with_inner
from mcusplit.ir.ops.running import evaluate
from mcusplit.model.quantization.answers import Answer, endings
from mcusplit.model.quantization.formats import Format, covering, finite_range
from mcusplit.model.quantization.quantizer import Quantizer
from mcusplit.model.samples import Samples

# Beyond this, neighbours are rounded together, so that time grows only as the model does.
MOST_PROBES = 128
# What a layer's output costs beside its products, in products for each value.
WORK_PER_VALUE = 8


@dataclass(frozen=True, eq=False)
class Probe:
    tensors: list[Tensor]
    harm: float


def probe_tensors(
    quantizer: Quantizer,
    formats: Mapping[Tensor, Format],
    samples: Samples,
    loss: Callable[[int, Sequence[Answer]], float],
    progress: Progress,
) -> list[Probe]:
    """The most harmful first."""
    classes = [x for x in quantizer.classes if any(t.is_activation for t in x)]
    size = -(-len(classes) // MOST_PROBES)
    sets = [
        [tensor for members in classes[at : at + size] for tensor in members]
        for at in range(0, len(classes), size)
    ]
    ends, harms = endings(quantizer.graph), np.zeros(len(sets))
    for index, sample in enumerate(samples):
        exact = _run(quantizer, dict(sample), {}, None)
        least = loss(index, [end.answer(exact) for end in ends])
        for place, tensors in enumerate(sets):
            rounded = {tensor: formats[tensor] for tensor in tensors}
            values = _run(quantizer, dict(exact), rounded, set())
            harms[place] += loss(index, [end.answer(values) for end in ends]) - least
        progress("Finding the sensitive layers", index + 1, samples.count)
    probes = map(Probe, sets, harms / samples.count)
    return sorted(probes, key=lambda probe: -probe.harm)


def _run(
    quantizer: Quantizer,
    values: dict[Tensor, Array],
    rounded: Mapping[Tensor, Format],
    changed: set[Tensor] | None,
) -> dict[Tensor, Array]:
    """From a fresh state. With `changed`, only what the rounding reaches is worked out again."""

    def take(tensor: Tensor, array: Array) -> None:
        values[tensor] = rounded[tensor].rounded(array) if tensor in rounded else array
        if changed is not None:
            changed.add(tensor)

    values |= {state: state.starting_values.copy() for state in quantizer.graph.states()}
    for tensor in (tensor for tensor in quantizer.graph.inputs if tensor in rounded):
        take(tensor, values[tensor])
    for layer, operation in quantizer.operations.items():
        written = (t for x in with_inner({layer: operation}) for t in x.outputs)
        is_rounded = any(tensor in rounded for tensor in written)
        if changed is None or is_rounded or layer.states or changed.intersection(layer.activations):
            step = _with_rounded_constants(operation) if is_rounded else operation
            step = _rounding_inside(step, rounded) if is_rounded and layer.bodies else step
            for tensor, array in evaluate(step, values, estimates=True).items():
                take(tensor, array)
    return values


@dataclass(frozen=True, eq=False)
class _Rounded(Operation):
    exact: Operation
    formats: Mapping[Tensor, Format]

    def run(self, *values: Array) -> Sequence[Array]:
        results = zip(self.outputs, self.exact.estimate(*values), strict=True)
        return [self.formats[t].rounded(x) if t in self.formats else x for t, x in results]


def _rounding_inside(operation: Operation, formats: Mapping[Tensor, Format]) -> Operation:
    def rounding(each: Operation) -> Operation:
        return _Rounded(each.sources, each.outputs, _rounding_inside(each, formats), formats)

    if not isinstance(operation, Nested):
        return operation
    bodies = (
        replace(body, operations={x: rounding(each) for x, each in body.operations.items()})
        for body in operation.bodies
    )
    return replace(operation, bodies=tuple(bodies))


def _with_rounded_constants(operation: Operation) -> Operation:
    """The operand of an elementwise layer has the layer's width."""
    if not isinstance(operation, Binary):
        return operation
    sources = (
        t if t.data is None else replace(t, data=covering(finite_range(t.data)).rounded(t.data))
        for t in operation.sources
    )
    return replace(operation, sources=tuple(sources))


def widening_order(quantizer: Quantizer, probes: Sequence[Probe]) -> list[Probe]:
    """Each in turn takes away the most harm for the work that it moves to int16."""
    touching: dict[Tensor, set[Layer]] = {}
    work = {}
    for layer, operation in quantizer.all_operations.items():
        values = sum(tensor.elements for tensor in (*layer.activations, *layer.outputs))
        work[layer] = 0 if layer.operator == "RESHAPE" else operation.macs + WORK_PER_VALUE * values
        for tensor in quantizer.variables(layer):
            touching.setdefault(tensor, set()).add(layer)
    left = {x: {layer for t in x.tensors for layer in touching.get(t, ())} for x in probes}
    order = []
    while left:
        order.append(max(left, key=lambda x: x.harm / (1 + sum(map(work.__getitem__, left[x])))))
        widened = left.pop(order[-1])
        left = {probe: layers - widened for probe, layers in left.items()}
    return order
