"""Turns layers into NNoM's, as steps that the scheduler can place. See firmware/nnom/mcs_nnom.h."""

import math
from dataclasses import dataclass

import numpy as np

from mcusplit.compiler.kernels import Action, Alias, Kernel, Parameter, Terms
from mcusplit.compiler.kernels import arguments as takes
from mcusplit.compiler.kernels.families import portable
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.structs import outside_the_struct
from mcusplit.ir.graph import Layer
from mcusplit.ir.ops import Operation, nnom
from mcusplit.ir.ops.base import Clamp, axis_of, option, require
from mcusplit.ir.ops.movement import Reshape
from mcusplit.ir.ops.padding import Pad
from mcusplit.ir.ops.window import Window


class NnomLayer(Kernel):
    """Its code is the library's, and it runs whole."""

    def work(self, rows: int) -> Terms:
        return {}


@dataclass(frozen=True)
class _Window:
    input: tuple[int, ...]
    taps: tuple[int, ...]
    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    padding: tuple[int, ...]
    is_same: bool
    low: float
    high: float


@dataclass(frozen=True)
class _Conv(NnomLayer):
    window: _Window
    filters: int
    is_depthwise: bool

    name = "nnom_conv"
    parameters = (
        takes.output(),
        takes.source(),
        *map(takes.constant, ("weights", "biases", "bias_shifts", "output_shifts")),
    )


@dataclass(frozen=True)
class _Pool(NnomLayer):
    window: _Window
    takes_maximum: bool

    name = "nnom_pool"
    parameters = (takes.output(), takes.source())


@dataclass(frozen=True)
class _Merge(NnomLayer):
    function: str
    input: tuple[int, ...]
    shift: int
    low: float
    high: float

    name = "nnom_merge"
    parameters = (takes.output(), takes.source("left"), takes.source("right"))


@dataclass(frozen=True)
class _Pad(NnomLayer):
    input: tuple[int, ...]
    border: tuple[int, ...]

    name = "nnom_pad"
    parameters = (takes.output(), takes.source())


@dataclass(frozen=True)
class _Concat(NnomLayer):
    runs: int
    part_count: int = outside_the_struct()

    name = "nnom_concat"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (takes.output(), *(takes.source(f"part_{i}") for i in range(self.part_count)))


def nnom_actions(layer: Layer) -> list[Action]:
    operation = nnom.interpret_as_nnom(layer)
    if isinstance(operation, Reshape):
        require(operation.sources[0].is_activation, "has a constant input")
        return [Alias(layer, operation.sources[0], operation.output)]
    if layer.operator in nnom.IN_LAMBDAS:
        return [call.for_layer(layer) for call in portable.calls(operation)]
    kernel, arguments = _describe(layer, operation)
    return [Call(kernel, 1, {"output": operation.output, **arguments}).for_layer(layer)]


def _window(window: Window, channels: int, clamp: Clamp) -> _Window:
    axes = (window.rows, window.columns)
    return _Window(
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


def _describe(layer: Layer, operation: Operation) -> tuple[NnomLayer, Arguments]:
    source, output = layer.activations[0], operation.output
    if isinstance(operation, nnom.NnomConvolution):
        # Dense is a 1x1 convolution, as NNoM's own gives the last outputs the wrong biases.
        conv, is_depthwise = operation.plain, layer.operator == "DEPTHWISE_CONV_2D"
        weights = conv.weights.reshape(conv.output_channels, -1)
        convolving = _Conv(
            window=_window(conv.window, conv.input_channels, conv.finish.clamp),
            filters=conv.output_channels // conv.groups,
            is_depthwise=is_depthwise,
        )
        return convolving, {
            "input": source,
            "weights": weights.T if is_depthwise else weights,
            "biases": operation.biases.astype(np.int8),
            "bias_shifts": operation.bias_shifts.astype(np.int32),
            "output_shifts": operation.output_shifts.astype(np.int32),
        }  # fmt: skip
    if isinstance(operation, nnom.NnomPool):
        window = _window(operation.window, (output.shape or (1,))[-1], operation.clamp)
        return _Pool(window, operation.takes_maximum), {"input": source}
    if isinstance(operation, nnom.NnomMerge):
        merging = _Merge(
            function=f"NNOM_{operation.function}",
            input=_three_axes(output.shape),
            shift=operation.shift,
            low=operation.clamp.low,
            high=operation.clamp.high,
        )
        return merging, dict(zip(("left", "right"), operation.sources, strict=True))
    if isinstance(operation, Pad):
        borders = [(0, 0), *operation.borders[1:-1]][-2:]
        return _Pad(_three_axes(source.shape), (*borders[0], *borders[1])), {"input": source}
    axis = axis_of(option(layer, "axis", 0), len(output.shape))
    outer, parts = math.prod(output.shape[:axis]), [t for t in layer.inputs if t]
    require(
        max(outer, output.elements // outer) <= nnom.MAX_SIZE,
        f"joins runs of over {nnom.MAX_SIZE} values",
    )
    return _Concat(outer, len(parts)), {f"part_{i}": part for i, part in enumerate(parts)}


def _three_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    padded = (1, 1, 1, *shape)
    require(math.prod(padded[:-2]) <= nnom.MAX_SIZE, f"has over {nnom.MAX_SIZE} rows")
    return math.prod(padded[:-2]), *padded[-2:]
