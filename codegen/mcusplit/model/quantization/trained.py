"""Finds the scales that training gave a float graph, as pairs of QUANTIZE and DEQUANTIZE."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from mcusplit.ir.graph import FLOAT32, INT8, INT16, UINT8, Graph, Layer, Tensor
from mcusplit.model.quantization.formats import Format
from mcusplit.model.samples.given import to_real
from mcusplit.model.simplify.joining import rename, rewire

_MOVING = (
    *(
        "CONCATENATION",
        "GATHER",
        "MAX_POOL_2D",
        "MIRROR_PAD",
        "PAD",
        "PADV2",
        "REDUCE_MAX",
        "RESHAPE",
    ),
    *("RESIZE_NEAREST_NEIGHBOR", "SLICE", "SPLIT", "SPLIT_V", "STRIDED_SLICE", "TRANSPOSE"),
)


@dataclass(frozen=True)
class Trained:
    formats: dict[Tensor, Format] = field(default_factory=dict)
    roundings: dict[Layer, bool] = field(default_factory=dict)
    """The reshapes that stand for the pairs, each with whether its two sides may share a scale.

    Where they end up not sharing one, the reshape becomes a QUANTIZE. A pair also clamps, and
    exporters drop a ReLU for that, so a trained scale must never be widened.
    """


def _format_of(tensor: Tensor) -> Format | None:
    if tensor.quantization is None:
        return None
    if tensor.dtype == UINT8:
        return Format(tensor.scale, tensor.zero_point - 128)
    return Format.of(tensor) if tensor.dtype in (INT8, INT16) else None


def _only_moves(layer: Layer, real: Mapping[Tensor, Tensor]) -> bool:
    """Then it does the same to the real values as to the stored ones."""
    variables, constants = (*layer.activations, *layer.outputs), layer.weights
    return (
        layer.operator in _MOVING
        and all(tensor in real for tensor in layer.activations)
        and len({_format_of(t) for t in (*variables, *constants) if t.dtype == variables[0].dtype})
        == 1
    )


def without_rounding(graph: Graph) -> tuple[Graph, Trained]:
    readers = Counter(
        [
            *graph.outputs,
            *(t for x in graph.layers if x.operator != "QUANTIZE" for t in x.activations),
        ]
    )
    formats: dict[Tensor, Format] = {}
    real: dict[Tensor, Tensor] = {}
    layers, before, after = [], {}, {}
    for layer in graph.layers:
        source, output = (*layer.activations, None)[0], (*layer.outputs, None)[0]
        rounds = layer.operator == "QUANTIZE" and source and source.dtype == FLOAT32
        if source and output and rounds and (format := _format_of(output)):
            real[output] = Tensor(output.name, output.shape, FLOAT32)
            formats[real[output]] = format
            layers.append(rewire(replace(rename(source, output), number=layer.number), real))
            before[layers[-1]] = not readers[source]  # Other readers need the values unclamped.
        elif source and output and layer.operator == "DEQUANTIZE" and source in real:
            layers.append(rewire(replace(rename(source, output), number=layer.number), real))
            after[layers[-1]] = True
        elif source in real and _only_moves(layer, real):
            real |= {t: Tensor(t.name, t.shape, FLOAT32) for t in layer.outputs}
            formats |= {real[t]: formats[real[source]] for t in layer.outputs}
            constants = {
                t: Tensor(t.name, t.shape, FLOAT32, data=to_real(t, t.data).astype(FLOAT32))
                for t in layer.weights
                if t.quantization and t.data is not None
            }
            layers.append(rewire(layer, real | constants))
        else:
            layers.append(layer)
    if any(
        t in real for t in (*graph.outputs, *(t for layer in layers for t in layer.activations))
    ):
        return graph, Trained()  # Integer layers read these, so the pairs are real.
    return replace(graph, layers=tuple(layers)), Trained(formats, before | after)
