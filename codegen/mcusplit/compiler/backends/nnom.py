"""Turns layers into NNoM's, as steps that the scheduler can place. See firmware/nnom/mcs_nnom.h."""

import math
from collections.abc import Iterator

import numpy as np

from mcusplit.compiler.costs import Item
from mcusplit.compiler.kernels import Action, Alias, Fields, Step, portable
from mcusplit.compiler.kernels.step import Arguments, Call, fields
from mcusplit.ir.graph import Layer
from mcusplit.ir.ops import Operation, nnom
from mcusplit.ir.ops.base import Clamp, axis_of, option, require
from mcusplit.ir.ops.movement import Reshape
from mcusplit.ir.ops.padding import Pad
from mcusplit.ir.ops.window import Window

PREFIX = "nnom_"
# From builds for the cores here, rounded up.
LIBRARY_BYTES = 14_000
LAYER_CODE_BYTES = 360
LAYER_RAM_BYTES = 360


def nnom_actions(layer: Layer) -> list[Action]:
    operation = nnom.interpret_as_nnom(layer)
    if isinstance(operation, Reshape):
        require(operation.sources[0].is_activation, "has a constant input")
        return [Alias(layer, operation.sources[0], operation.output)]
    if layer.operator in nnom.IN_LAMBDAS:
        return [call.for_layer(layer) for call in portable.calls(operation)]
    kind, description, arguments = _describe(layer, operation)
    call = Call(PREFIX + kind, description, 1, operation.output, arguments)
    return [call.for_layer(layer)]


def items(step: Step) -> Iterator[Item]:
    yield Item(PREFIX, code_bytes=LIBRARY_BYTES, ram_bytes=3 * LAYER_RAM_BYTES)
    yield Item(
        step, code_bytes=LAYER_CODE_BYTES, ram_bytes=LAYER_RAM_BYTES * (1 + len(step.inputs))
    )
    for constant in step.constants:
        # The formats of its weights and biases take as much as their shifts.
        copies = 1 + (constant.values.dtype == np.int32)
        yield Item((step, constant), constant_bytes=copies * len(constant.content) + 3)


def _window(window: Window, channels: int, clamp: Clamp) -> Fields:
    axes = (window.rows, window.columns)
    return fields(
        input=(*(axis.input_size for axis in axes), channels),
        taps=tuple(axis.taps for axis in axes),
        stride=tuple(axis.stride for axis in axes),
        dilation=tuple(axis.dilation for axis in axes),
        padding=tuple(axis.padding for axis in axes),
        is_same=any(
            axis.output_size
            != -(-(axis.input_size - (axis.taps - 1) * axis.dilation) // axis.stride)
            for axis in axes
        ),
        low=clamp.low,
        high=clamp.high,
    )


def _describe(layer: Layer, operation: Operation) -> tuple[str, Fields, Arguments]:
    source, output = layer.activations[0], operation.output
    if isinstance(operation, nnom.NnomConvolution):
        # Dense is a 1x1 convolution, as NNoM's own gives the last outputs the wrong biases.
        conv, is_depthwise = operation.plain, layer.operator == "DEPTHWISE_CONV_2D"
        weights = conv.weights.reshape(conv.output_channels, -1)
        description = fields(
            window=_window(conv.window, conv.input_channels, conv.finish.clamp),
            filters=conv.output_channels // conv.groups,
            is_depthwise=is_depthwise,
        )
        return "conv", description, {
            "input": source,
            "weights": weights.T if is_depthwise else weights,
            "biases": operation.biases.astype(np.int8),
            "bias_shifts": operation.bias_shifts.astype(np.int32),
            "output_shifts": operation.output_shifts.astype(np.int32),
        }  # fmt: skip
    if isinstance(operation, nnom.NnomPool):
        window = _window(operation.window, (output.shape or (1,))[-1], operation.clamp)
        return (
            "pool",
            fields(window=window, takes_maximum=operation.takes_maximum),
            {"input": source},
        )
    if isinstance(operation, nnom.NnomMerge):
        description = fields(
            function=f"NNOM_{operation.function}",
            input=_three_axes(output.shape),
            shift=operation.shift,
            low=operation.clamp.low,
            high=operation.clamp.high,
        )
        return "merge", description, dict(zip(("left", "right"), operation.sources, strict=True))
    if isinstance(operation, Pad):
        borders = [(0, 0), *operation.borders[1:-1]][-2:]
        description = fields(input=_three_axes(source.shape), border=(*borders[0], *borders[1]))
        return "pad", description, {"input": source}
    axis = axis_of(option(layer, "axis", 0), len(output.shape))
    outer, parts = math.prod(output.shape[:axis]), [t for t in layer.inputs if t]
    require(
        max(outer, output.elements // outer) <= nnom.MAX_SIZE,
        f"joins runs of over {nnom.MAX_SIZE} values",
    )
    return "concat", fields(runs=outer), {f"part_{i}": part for i, part in enumerate(parts)}


def _three_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    padded = (1, 1, 1, *shape)
    require(math.prod(padded[:-2]) <= nnom.MAX_SIZE, f"has over {nnom.MAX_SIZE} rows")
    return math.prod(padded[:-2]), *padded[-2:]
