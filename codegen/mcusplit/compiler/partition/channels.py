"""Splits a layer that no board can hold into layers for some of its output channels each."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from mcusplit.ir.graph import INT32, Graph, Layer, Options, Tensor
from mcusplit.ir.ops import Operation
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.model.simplify.fusion import CHANNEL_AXES, bias_index
from mcusplit.model.simplify.pruning import take_channels


@dataclass(frozen=True)
class Part:
    """Some channels of a tensor that the reference computes whole."""

    whole: Tensor
    start: int
    end: int


def can_split(layer: Layer, operation: Operation | None) -> bool:
    if not isinstance(operation, Convolution) or layer.operator not in CHANNEL_AXES:
        return False
    is_depthwise = layer.operator == "DEPTHWISE_CONV_2D"
    return operation.sources[0].is_activation and (operation.groups == 1 or is_depthwise)


def split_by_channels(
    graph: Graph, counts: Mapping[Layer, int], channel_step: int
) -> tuple[Graph, dict[Tensor, Part]]:
    """The parts are joined again, so every later layer is unchanged."""
    parts: dict[Tensor, Part] = {}
    layers: list[Layer] = []
    for layer in graph.layers:
        layers += (
            _in_parts(layer, counts[layer], channel_step, parts) if layer in counts else [layer]
        )
    return replace(graph, layers=tuple(layers)), parts


def _channels(tensor: Tensor, axis: int, start: int, end: int) -> Tensor:
    part = take_channels(tensor, axis, np.arange(start, end))
    return replace(part, name=f"{tensor.name}[{start}:{end}]")


def _in_parts(
    layer: Layer, count: int, channel_step: int, parts: dict[Tensor, Part]
) -> Iterator[Layer]:
    (output,), source, weights = layer.outputs, layer.activations[0], layer.inputs[1]
    assert weights is not None
    channels, is_depthwise = output.shape[-1], layer.operator == "DEPTHWISE_CONV_2D"
    multiplier = channels // source.shape[-1] if is_depthwise else 1
    step = multiplier * (channel_step if channels >= multiplier * channel_step * count else 1)
    bounds = sorted({*(channels * i // count // step * step for i in range(count)), channels})
    outputs = []
    for start, end in pairwise(bounds):
        inputs = list(layer.inputs)
        inputs[1] = _channels(weights, CHANNEL_AXES[layer.operator], start, end)
        for index, bias in list(enumerate(inputs))[bias_index(layer) :]:
            inputs[index] = bias and _channels(bias, -1, start, end)
        outputs.append(part := _channels(output, -1, start, end))
        parts[part] = Part(output, start, end)
        if layer.operator == "TRANSPOSE_CONV":
            inputs[0] = _integers(f"{part.name}/shape", part.shape)
        elif is_depthwise:
            first, last = start // multiplier, end // multiplier
            inputs[0] = own = replace(_channels(source, -1, first, last), name=f"{part.name}/input")
            parts[own] = Part(source, first, last)
            sizes = (
                _integers(f"{own.name}/begin", (0, 0, 0, first)),
                _integers(f"{own.name}/size", own.shape),
            )
            yield Layer(layer.number, "SLICE", (source, *sizes), (own,))
        yield replace(layer, inputs=tuple(inputs), outputs=(part,))
    axis = Options("ConcatenationOptions", {"axis": len(output.shape) - 1})
    # TFLM joins at most ten tensors at once.
    while len(outputs) > 10:
        first, last = parts[outputs[0]].start, parts[outputs[9]].end
        parts[joined := _channels(output, -1, first, last)] = Part(output, first, last)
        yield Layer(layer.number, "CONCATENATION", tuple(outputs[:10]), (joined,), axis)
        outputs[:10] = [joined]
    yield Layer(layer.number, "CONCATENATION", tuple(outputs), (output,), axis)


def _integers(name: str, values: tuple[int, ...]) -> Tensor:
    return Tensor(name, (len(values),), INT32, data=np.array(values, INT32))
