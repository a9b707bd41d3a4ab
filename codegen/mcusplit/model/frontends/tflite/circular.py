"""Turns TFLM's CIRCULAR_BUFFER, which keeps its latest inputs, into state and plain layers."""

import contextlib
from dataclasses import replace

from flatbuffers import flexbuffers

from mcusplit.ir.graph import Graph, Layer
from mcusplit.ir.graph.sketch import Sketch

CIRCULAR_BUFFER = "CIRCULAR_BUFFER"
# With no setting, TFLM lets every inference go on past buffers of these lengths alone.
_UNSTRIDED_SLOTS = (5, 13, 25)


def with_shift_registers(graph: Graph) -> Graph:
    return replace(graph, layers=tuple(x for layer in graph.layers for x in _shifting(layer)))


def _stated_cycles(layer: Layer) -> object:
    with contextlib.suppress(ValueError, TypeError, LookupError, AttributeError, RecursionError):
        return flexbuffers.GetRoot(layer.custom_options).AsMap["cycles_max"].AsInt
    return None


def _shifting(layer: Layer) -> list[Layer]:
    if layer.operator != CIRCULAR_BUFFER or len(layer.inputs) != 1 or len(layer.outputs) != 1:
        return [layer]
    (latest,), (output,) = layer.inputs, layer.outputs
    if not latest or len(output.shape) != 4 or latest.shape != (1, 1, *output.shape[2:]):
        return [layer]
    slots = output.shape[1]
    if slots < 2 or (_stated_cycles(layer) or 2 - (slots in _UNSTRIDED_SLOTS)) != 1:
        return [layer]
    sketch = Sketch(output.name, layer.number)
    state = replace(sketch.like(output, (1, slots - 1, *output.shape[2:])), is_state=True)
    earlier = sketch.add("READ_VARIABLE", [state], sketch.like(state))
    stored = sketch.rename(latest, sketch.like(output, latest.shape))
    sketch.add("CONCATENATION", [earlier, stored], output, axis=1)
    sketch.add_several("ASSIGN_VARIABLE", [state, sketch.part(output, 1, 1, slots - 1)], [])
    return sketch.layers
