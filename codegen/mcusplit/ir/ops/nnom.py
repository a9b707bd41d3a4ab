"""An integer model of NNoM's arithmetic: int8 with power-of-two scales and no zero points."""

import math
from dataclasses import dataclass

import numpy as np

from mcusplit.ir.graph import INT8, Array, Layer, Tensor
from mcusplit.ir.ops.base import Clamp, Operation, Unsupported, require
from mcusplit.ir.ops.binary import Binary
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.fixedpoint import wrap_int32
from mcusplit.ir.ops.movement import Reshape
from mcusplit.ir.ops.padding import Pad
from mcusplit.ir.ops.pooling import Pool
from mcusplit.ir.ops.reduction import Reduce
from mcusplit.ir.ops.registry import interpret
from mcusplit.ir.ops.window import Axis, Window

WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
MERGES = ("ADD", "MUL", "SUB")
KEEP_THE_FORMAT = (
    "AVERAGE_POOL_2D",
    "CONCATENATION",
    "EXPAND_DIMS",
    "MAX_POOL_2D",
    "MEAN",
    "PAD",
    "RELU",
    "RELU6",
    "RESHAPE",
    "SQUEEZE",
)
# NNoM's softmax is in base 2 and ignores its input's format, so these run our own kernels.
IN_LAMBDAS = ("DEQUANTIZE", "LOGISTIC", "QUANTIZE", "SOFTMAX", "TANH")
OPERATORS = tuple(sorted((*WEIGHTED, *MERGES, *KEEP_THE_FORMAT, *IN_LAMBDAS)))
# The widths of NNoM's own fields and counters.
MAX_SIZE = 2**15 - 1
MAX_TAPS = 127
MAX_SHIFT = 30


def fraction_bits(scales: float | Array) -> Array:
    return np.asarray(np.round(-np.log2(scales)), np.int64)


def _shifted(totals: Array, bits: Array | int, clamp: Clamp) -> Array:
    return clamp.apply(wrap_int32(totals + ((1 << bits) >> 1)) >> bits)


@dataclass(frozen=True, eq=False)
class NnomConvolution(Operation):
    plain: Convolution
    biases: Array
    bias_shifts: Array
    output_shifts: Array

    def run(self, *values: Array) -> list[Array]:
        totals = self.plain.sums(values[0]).astype(np.int64) + (self.biases << self.bias_shifts)
        return [_shifted(totals, self.output_shifts, self.plain.finish.clamp)]


@dataclass(frozen=True, eq=False)
class NnomMerge(Operation):
    function: str
    shift: int
    clamp: Clamp

    def run(self, *values: Array) -> list[Array]:
        combine = {"ADD": np.add, "SUB": np.subtract, "MUL": np.multiply}[self.function]
        return [_shifted(combine(values[0].astype(np.int64), values[1]), self.shift, self.clamp)]


@dataclass(frozen=True, eq=False)
class NnomPool(Pool):
    """Its averages are truncated."""

    def run(self, *values: Array) -> list[Array]:
        image = values[0].reshape(self.window.input_shape(-1))
        totals = np.full(
            self.window.output_shape(image.shape[3]), (-128 if self.takes_maximum else 0)
        )
        counts = np.zeros(self.window.output_shape(1), np.int64)
        for _, _, fed, read in self.window.tap_regions():
            totals[fed] = (np.maximum if self.takes_maximum else np.add)(totals[fed], image[read])
            counts[fed] += 1
        return [self.clamp.apply(totals if self.takes_maximum else np.trunc(totals / counts))]


def check_structure(layer: Layer) -> Operation:
    """What must hold whatever the formats are. Returns the ordinary operation."""
    require(layer.operator in OPERATORS and layer.custom_options is None, "has no NNoM layer")
    operation = interpret(layer)
    if layer.operator in IN_LAMBDAS or isinstance(operation, Reshape):
        return operation
    tensors = (*layer.activations, operation.output)
    require(all(t.dtype == INT8 for t in tensors), "is not int8, which is all that NNoM runs")
    require(
        max(max(t.shape, default=1) for t in tensors) <= MAX_SIZE, f"has an axis over {MAX_SIZE}"
    )
    if layer.operator in WEIGHTED:
        require(isinstance(operation, Convolution), "has weights that are computed or asymmetric")
    if isinstance(operation, Convolution | Pool):
        axes = (operation.window.rows, operation.window.columns)
        require(operation.window.batches == 1, "has a batch of several images")
        require(
            all(max(axis.taps, axis.stride, axis.dilation) <= MAX_TAPS for axis in axes),
            f"has a filter size, stride or dilation over {MAX_TAPS}",
        )
        is_grouped = isinstance(operation, Convolution) and operation.groups > 1
        require(layer.operator != "CONV_2D" or not is_grouped, "is a grouped convolution")
    if layer.operator not in (*WEIGHTED, "MEAN", "PAD"):
        require(all(t and t.is_activation for t in layer.inputs), "has a constant operand")
    require(layer.activations, "has a constant input")
    if isinstance(operation, Binary):
        require(all(t.shape == operation.output.shape for t in tensors), "broadcasts")
    if isinstance(operation, Pad):
        require(
            len(operation.borders) in (3, 4)
            and operation.output.shape[0] == 1
            and not any((*operation.borders[0], *operation.borders[-1])),
            "pads other axes than rows and columns",
        )
    if isinstance(operation, Reduce):
        channels = operation.sources[0].shape[-1]
        require(
            operation.output.elements == channels
            and (channels == 1 or operation.kept.strides[-1:] == (1,))
            and operation.sources[0].elements // channels <= MAX_SIZE,
            "is not a global average",
        )
    return operation


def interpret_as_nnom(layer: Layer) -> Operation:
    """For a graph from `with_power_of_two_formats`."""
    operation = check_structure(layer)
    if layer.operator in IN_LAMBDAS or isinstance(operation, Reshape):
        return operation
    sources, output = operation.sources, operation.output
    for tensor in (*layer.activations, output):
        if tensor.zero_point or math.frexp(tensor.scale)[0] != 0.5:
            raise Unsupported(f"reads {tensor.name!r}, which cannot take a power-of-two format")
    bits = [int(fraction_bits(t.scale)) for t in (*sources, output) if t.is_activation]
    if isinstance(operation, Convolution):
        return _convolution(operation, layer.inputs[1], bits[0] - bits[-1])
    if isinstance(operation, Binary):
        shift = bits[0] + (bits[1] if operation.function == "MUL" else 0) - bits[-1]
        require(0 <= shift <= MAX_SHIFT, "has formats that are too far apart")
        return NnomMerge(sources, (output,), operation.function, shift, operation.clamp)
    if isinstance(operation, Pool):
        return NnomPool(**vars(operation))
    if layer.operator in ("MEAN", "RELU", "RELU6"):
        size = sources[0].elements // (sources[0].shape or (1,))[-1]
        require(size <= MAX_SIZE, f"has over {MAX_SIZE} pixels")
        if layer.operator == "MEAN":
            whole = Window(1, Axis(1, 1), Axis(size, 1, size))
            return NnomPool(sources, (output,), whole, False, Clamp.of(output))
        # As a pool of one value, since NNoM's own activation layer overwrites its input.
        clamp = Clamp.of(output, 0, 6 if layer.operator == "RELU6" else np.inf)
        return NnomPool(sources, (output,), Window(1, Axis(1, 1), Axis(size, size)), True, clamp)
    return operation


def bias_shifts(steps: Array) -> Array:
    """The least that bring these biases into int8."""
    return np.asarray(np.ceil(np.log2(np.maximum(np.abs(steps) / 127, 1))), np.int64)


def _convolution(conv: Convolution, weights: Tensor | None, bits_lost: int) -> NnomConvolution:
    assert weights is not None and weights.quantization is not None  # noqa: PT018
    shifts = np.broadcast_to(
        fraction_bits(weights.quantization.scales) + bits_lost, conv.output_channels
    )
    require(shifts.min() >= 0 and shifts.max() <= MAX_SHIFT, "has formats that are too far apart")
    steps = conv.finish.bias.astype(np.int64)
    raised = bias_shifts(steps)
    return NnomConvolution(conv.sources, conv.outputs, conv, steps >> raised, raised, shifts)
