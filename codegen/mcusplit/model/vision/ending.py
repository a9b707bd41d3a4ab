"""Keeps TFLite_Detection_PostProcess out of quantising: its results need their floats."""

from dataclasses import replace

from mcusplit.ir.graph import FLOAT32, Graph, Layer
from mcusplit.ir.ops.postprocess import POSTPROCESS
from mcusplit.model.simplify.joining import rewire, with_distinct_names


def without_postprocess(graph: Graph) -> Graph | None:
    """None unless the outputs are that layer's."""
    last = graph.layers[-1]
    if last.operator != POSTPROCESS or {*last.outputs} != {*graph.outputs} or len(graph.layers) < 2:
        return None
    return replace(graph, layers=graph.layers[:-1], outputs=last.activations)


def with_postprocess(quantized: Graph, source: Graph) -> Graph | None:
    """None if quantising has given the heads another form."""
    last = source.layers[-1]
    if [t.shape for t in quantized.outputs] != [t.shape for t in last.activations]:
        return None
    real = {
        own: stored if stored.dtype == FLOAT32 else replace(own, name=f"{own.name}/float")
        for own, stored in zip(last.activations, quantized.outputs, strict=True)
    }
    pairs = zip(quantized.outputs, real.values(), strict=True)
    converting = [Layer(last.number, "DEQUANTIZE", (a,), (b,)) for a, b in pairs if a is not b]
    layers = (*quantized.layers, *converting, rewire(last, real))
    return with_distinct_names(replace(quantized, layers=layers, outputs=source.outputs))
