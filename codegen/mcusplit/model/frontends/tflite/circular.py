"""Turns TFLM's CIRCULAR_BUFFER, which keeps its latest inputs, into state and plain layers."""

from dataclasses import replace

from mcusplit.ir.graph import Graph, Layer
from mcusplit.ir.graph.sketch import Sketch
from mcusplit.model.frontends.tflite.custom import settings_of

CIRCULAR_BUFFER = "CIRCULAR_BUFFER"
# With no setting, TFLM lets every inference go on past buffers of these lengths alone.
_UNSTRIDED_SLOTS = (5, 13, 25)


def with_shift_registers(graph: Graph) -> Graph:
    return replace(graph, layers=tuple(x for layer in graph.layers for x in _shifting(layer)))


def _shifting(layer: Layer) -> list[Layer]:
    if layer.operator != CIRCULAR_BUFFER or len(layer.inputs) != 1 or len(layer.outputs) != 1:
        return [layer]
    (latest,), (output,) = layer.inputs, layer.outputs
    if not latest or len(output.shape) != 4 or latest.shape != (1, 1, *output.shape[2:]):
        return [layer]
    slots = output.shape[1]
    if slots < 2 or (settings_of(layer).get("cycles_max") or 2 - (slots in _UNSTRIDED_SLOTS)) != 1:
        return [layer]
    sketch = Sketch(output.name, layer.number)
    stored = sketch.rename(latest, sketch.like(output, latest.shape))
    sketch.rename(sketch.after_earlier(stored, 1, slots - 1), output)
    return sketch.layers
