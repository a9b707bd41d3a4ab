"""Folds scales, offsets and activations into the float layer before them."""

from collections import Counter
from dataclasses import replace

import numpy as np

from mcusplit.ir.graph import FLOAT32, Array, Graph, Layer, Options, Tensor

CHANNEL_AXES = {"CONV_2D": 0, "DEPTHWISE_CONV_2D": 3, "FULLY_CONNECTED": 0, "TRANSPOSE_CONV": 0}
"""Which axis of each operator's weights, its second input, counts the output channels."""
_ACTIVATION_CODES = {"RELU": 1, "RELU6": 3}
_ACTIVATION = "fused_activation_function"


def bias_index(layer: Layer) -> int:
    return 3 if layer.operator == "TRANSPOSE_CONV" else 2


def fuse(graph: Graph) -> Graph:
    """The graph's outputs keep their values, so nothing is fused across a cut."""
    readers = Counter([*graph.outputs, *(t for layer in graph.layers for t in layer.inputs)])
    layers: list[Layer] = []
    places: dict[Tensor, int] = {}

    def sole_feeder(layer: Layer) -> int | None:
        sources = layer.activations
        return places.get(sources[0]) if len(sources) == 1 and readers[sources[0]] == 1 else None

    for layer in graph.layers:
        place = target = sole_feeder(layer)
        # Conv1D ends in a reshape, which changes nothing for what acts channel by channel.
        if place is not None and _keeps_channels(layers[place]):
            target = sole_feeder(layers[place])
        if place is not None and target is not None and (fused := _fused(layers[target], layer)):
            layers[target] = fused
            layers[place] = replace(layers[place], outputs=layer.outputs)
        else:
            place = len(layers)
            layers.append(layer)
        places |= dict.fromkeys(layer.outputs, place)
    return replace(graph, layers=tuple(layers))


def _keeps_channels(layer: Layer) -> bool:
    return (
        layer.operator == "RESHAPE"
        and len({t.shape[-1:] for t in (*layer.activations, *layer.outputs)}) == 1
    )


def _fused(first: Layer, second: Layer) -> Layer | None:
    if first.options.values.get(_ACTIVATION) or first.outputs[0].dtype != FLOAT32:
        return None
    if second.operator in _ACTIVATION_CODES and first.operator in (
        *CHANNEL_AXES,
        "ADD",
        "MUL",
        "SUB",
    ):
        settings = {**first.options.values, _ACTIVATION: _ACTIVATION_CODES[second.operator]}
        return replace(first, options=Options(first.options.table, settings))
    if (
        second.operator not in ("ADD", "MUL")
        or first.operator not in CHANNEL_AXES
        or not second.weights
    ):
        return None
    output, operand = first.outputs[0], second.weights[0]
    channels = output.shape[-1]
    if second.outputs[0].elements != output.elements or operand.elements not in (
        1,
        *operand.shape[-1:],
    ):
        return None
    assert operand.data is not None
    values, inputs = np.broadcast_to(operand.data.ravel(), channels), list(first.inputs)
    weights, bias = inputs[1], inputs[bias_index(first)]
    if weights is None or weights.data is None or bias is None or bias.data is None:
        return None

    def changed(tensor: Tensor, data: Array) -> Tensor:
        return Tensor(f"{tensor.name}/{second.outputs[0].name}", tensor.shape, FLOAT32, data=data)

    if second.operator == "MUL":
        if weights.trained:
            return None
        along_axis = [
            -1 if axis == CHANNEL_AXES[first.operator] else 1 for axis in range(len(weights.shape))
        ]
        inputs[1] = changed(weights, weights.data * values.reshape(along_axis))
    inputs[bias_index(first)] = changed(
        bias, bias.data * values if second.operator == "MUL" else bias.data + values
    )
    return replace(first, inputs=tuple(inputs))
