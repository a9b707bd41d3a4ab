"""Writes a LOOP as TFLite's WHILE, with operators that every port of TFLM has."""

from dataclasses import replace

import numpy as np

from mcusplit.ir.graph import BOOL, INT32, Graph, Layer, Tensor
from mcusplit.ir.graph.sketch import Sketch


def as_while(loop: Layer) -> list[Layer]:
    """It carries a count, the loop's own inputs, and then its results, which shift a step each time."""
    if loop.operator != "LOOP":
        return [loop]
    (body,), settings, name = loop.bodies, loop.options.values, loop.outputs[0].name
    steps, states, backwards = settings["steps"], settings["states"], settings["backwards"]
    end = states + settings["sequences"]
    outer, inner, test = (Sketch(f"{name}/{x}", loop.number) for x in ("loop", "body", "test"))

    def in_steps(tensor: Tensor) -> tuple[int, int]:
        return steps, tensor.elements // steps

    given = [tensor for tensor in loop.inputs if tensor]
    shapes = [
        in_steps(given[i]) if states <= i < end else t.shape for i, t in enumerate(body.inputs)
    ]
    starts = [outer.constant([0]), *map(outer.reshape, given, shapes)]
    for result in loop.outputs[states:]:
        empty = np.zeros(in_steps(result), result.dtype)
        starts.append(replace(outer.like(result, empty.shape), data=empty))

    inputs = [inner.like(tensor) for tensor in starts]
    inputs[1 : 1 + states], inputs[1 + end : 1 + len(given)] = (
        body.inputs[:states],
        body.inputs[end:],
    )
    for whole, part, is_backwards in zip(
        inputs[1 + states :], body.inputs[states:end], backwards, strict=False
    ):
        step = inner.apply("MUL", inputs[0], [-1 if is_backwards else 1, 0])
        first = inner.apply("ADD", step, [steps - 1, 0]) if is_backwards else step
        row = inner.like(whole, (1, part.elements))
        inner.rename(inner.add("SLICE", [whole, first, inner.constant(row.shape)], row), part)
    inner.layers += body.layers
    outputs = [inner.apply("ADD", inputs[0], 1)]
    outputs += (
        inner.reshape(a, b.shape)
        for a, b in zip(body.outputs, starts[1 : 1 + states], strict=False)
    )
    outputs += inputs[1 + states : 1 + len(given)]
    results = zip(
        inputs[1 + len(given) :], body.outputs[states:], backwards[end - states :], strict=True
    )
    for whole, part, is_backwards in results:
        row = inner.reshape(part, (1, part.elements))
        if steps > 1:
            kept = inner.part(whole, 0, 0 if is_backwards else 1, steps - 1)
            row = inner.join([row, kept] if is_backwards else [kept, row], 0)
        outputs.append(row)

    tested = [test.like(tensor) for tensor in starts]
    goes_on = test.add("LESS", [tested[0], test.constant([steps], INT32)], test.tensor([1], BOOL))
    bodies = (
        Graph(f"{name}/test", tuple(test.layers), tuple(tested), (goes_on,)),
        Graph(f"{name}/body", tuple(inner.layers), tuple(inputs), tuple(outputs)),
    )
    ends = [outer.like(tensor) for tensor in starts]
    outer.layers.append(Layer(loop.number, "WHILE", tuple(starts), tuple(ends), bodies=bodies))
    for last, output in zip(
        (*ends[1 : 1 + states], *ends[1 + len(given) :]), loop.outputs, strict=True
    ):
        outer.rename(last, output)
    return outer.layers
