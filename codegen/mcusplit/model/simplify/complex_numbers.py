"""Writes TFLite's RFFT2D over rows as a SPECTRUM, and what reads its complex numbers as float layers."""

from dataclasses import replace

import numpy as np

from mcusplit.ir.graph import FLOAT32, Graph, Layer, Tensor
from mcusplit.ir.graph.sketch import Sketch
from mcusplit.ir.ops.fourier import suits_transform
from mcusplit.ir.ops.spectrum import COMPLEX, SPECTRUM

_RESHAPES = ("EXPAND_DIMS", "RESHAPE", "SQUEEZE")
_PARTS = {"REAL": 0, "IMAG": 1}


def without_complex_numbers(graph: Graph) -> Graph:
    """The same graph if it has none, or does anything else with them."""
    pairs: dict[Tensor, Tensor] = {}
    layers: list[Layer] = []
    for layer in graph.layers:
        if all(tensor.dtype.kind != "c" for tensor in (*layer.activations, *layer.outputs)):
            layers.append(layer)
            continue
        if len(layer.activations) != 1 or len(layer.outputs) != 1:
            return graph
        (source,), (output,) = layer.activations, layer.outputs
        sketch = Sketch(output.name, layer.number)
        if layer.operator == "RFFT2D" and (bins := _transformed(sketch, layer)):
            pairs[output] = bins
        elif source not in pairs or source.elements != output.elements:
            return graph
        elif layer.operator in _RESHAPES:
            pairs[output] = pairs[source]
        elif layer.operator in _PARTS:
            sketch.rename(sketch.part(pairs[source], 1, _PARTS[layer.operator], 1), output)
        elif layer.operator == "COMPLEX_ABS":
            energies = sketch.reduce("SUM", sketch.apply("SQUARE", pairs[source]), [1])
            sketch.rename(sketch.apply("SQRT", energies), output)
        else:
            return graph
        layers += (replace(each, origin=layer.origin) for each in sketch.layers)
    is_done = pairs and pairs.keys().isdisjoint(graph.outputs)
    return replace(graph, layers=tuple(layers)) if is_done else graph


def _transformed(sketch: Sketch, layer: Layer) -> Tensor | None:
    """As [bins of all rows, 2]."""
    (source,), (output,), lengths = layer.activations, layer.outputs, layer.inputs[-1]
    if not lengths or lengths.data is None or lengths.shape != (2,) or source.shape[-2:-1] != (1,):
        return None
    (height, length), step = map(int, lengths.data), source.shape[-1]
    bins = length // 2 + 1
    if height != 1 or not suits_transform(length) or output.shape != (*source.shape[:-1], bins):
        return None
    rows = source.elements // max(step, 1)
    inputs = [source, sketch.constant(np.ones(min(step, length)), FLOAT32)]
    spectra = sketch.tensor((rows, 1, 2 * bins), FLOAT32)
    sketch.add(SPECTRUM, inputs, spectra, fft=length, step=step, before=0, power=COMPLEX)
    return sketch.reshape(spectra, (rows * bins, 2))
