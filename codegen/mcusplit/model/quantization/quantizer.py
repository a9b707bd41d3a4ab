"""Rewrites a float graph layer by layer. Every activation keeps its name, and becomes int8."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.base.progress import Progress, no_progress
from mcusplit.ir.graph import FLOAT32, INT16, Graph, Layer, Options, Quantization, Tensor
from mcusplit.ir.ops import Operation, interpret, interpret_all
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.recurrent import Lstm
from mcusplit.model.quantization import weights as constants
from mcusplit.model.quantization.calibration import Calibration, calibrate, finite_range
from mcusplit.model.quantization.scales import (
    FIXED_OUTPUTS,
    NeedsCalibration,
    choose_scales,
    covering,
    per_tensor,
    range_of,
    sharing_a_scale,
)
from mcusplit.model.quantization.trained import without_rounding
from mcusplit.model.samples import Samples
from mcusplit.model.simplify.fusion import CHANNEL_AXES, bias_index
from mcusplit.model.simplify.joining import rewire, with_distinct_names

__all__ = ["NeedsCalibration", "is_float", "quantize"]

# TFLM has no sound int8 form of these, so they run in float between conversions.
STAY_FLOAT = ("CAST", "DEQUANTIZE", "DIV", "EXP", "QUANTIZE", "SQRT", "SVDF")


def is_float(graph: Graph) -> bool:
    """Float inputs and outputs around an integer model do not count, nor do a few float layers in one."""
    has_integer_weights = any(t.quantization for layer in graph.layers for t in layer.weights)
    return not has_integer_weights and any(
        t.dtype == FLOAT32 for x in graph.layers for t in x.outputs if x.operator != "DEQUANTIZE"
    )


def quantize(
    graph: Graph,
    samples: Samples | None,
    *,
    keeps_state: bool = True,
    per_channel_dense: bool = True,
    progress: Progress = no_progress,
) -> Graph:
    """Without samples, every tensor needs a trained scale, or `NeedsCalibration` is raised."""
    for tensor in (t for layer in graph.layers if layer.operator != "PADV2" for t in layer.weights):
        if tensor.data is not None and not np.isfinite(tensor.data).all():
            raise InputError(
                f"The weights {tensor.name!r} hold NaN or infinity. Check the training run."
            )
    calibration = calibrate(graph, samples, keeps_state, progress) if samples else None
    graph, trained = without_rounding(graph)
    graph = replace(graph, layers=tuple(map(_as_product, graph.layers)))
    operations = interpret_all(graph)
    rewriter = _Rewriter(
        choose_scales(graph, operations, trained, calibration), calibration, per_channel_dense
    )
    layers = tuple(
        new for layer, operation in operations.items() for new in rewriter.rewrite(layer, operation)
    )
    inputs, outputs = (
        tuple(map(rewriter.counterpart, tensors)) for tensors in (graph.inputs, graph.outputs)
    )
    return with_distinct_names(replace(graph, layers=layers, inputs=inputs, outputs=outputs))


def _as_product(layer: Layer) -> Layer:
    """MUL has an int8 form in every runtime."""
    source, *others = layer.inputs or (None,)
    if not source or source.dtype != FLOAT32:
        return layer
    if layer.operator == "SQUARE":
        factor = source
    elif layer.operator == "NEG":
        factor = Tensor("minus_one", (), FLOAT32, data=np.array(-1, FLOAT32))
    elif (
        layer.operator == "DIV"
        and others[0]
        and others[0].data is not None
        and others[0].data.all()
    ):
        factor = replace(others[0], data=np.asarray(1 / others[0].data), trained=None)
    else:
        return layer
    return replace(
        layer,
        operator="MUL",
        inputs=(source, factor),
        options=Options("MulOptions", layer.options.values),
    )


class _Rewriter:
    def __init__(
        self,
        scales: dict[Tensor, Quantization],
        calibration: Calibration | None,
        per_channel_dense: bool,
    ) -> None:
        self._axes: dict[str, int | None] = dict(CHANNEL_AXES)
        if not per_channel_dense:
            self._axes["FULLY_CONNECTED"] = None
        self._calibration = calibration
        self._counterparts = {
            tensor: constants.stored(tensor, scale) for tensor, scale in scales.items()
        }
        self._weighted: dict[tuple[object, ...], tuple[Tensor, Tensor]] = {}

    def counterpart(self, tensor: Tensor) -> Tensor:
        return self._counterparts.get(tensor, tensor)

    def rewrite(self, layer: Layer, operation: Operation) -> Iterator[Layer]:
        if not any(t and t.dtype == FLOAT32 for t in (*layer.inputs, *layer.outputs)):
            yield layer
        elif (
            layer.operator in CHANNEL_AXES
            and isinstance(operation, Convolution)
            and operation.sources[0].data is None
        ):
            yield self._with_weights(layer, operation)
        elif isinstance(operation, Lstm):
            yield self._lstm(layer, operation)
        elif layer.operator in (*STAY_FLOAT, *CHANNEL_AXES):
            yield from self._in_float(layer)
        else:
            yield from self._plain(layer, operation)

    def _plain(self, layer: Layer, operation: Operation) -> Iterator[Layer]:
        shared = next(
            (
                self._counterparts[t].quantization
                for t in sharing_a_scale(layer, operation)
                if t in self._counterparts
            ),
            None,
        )
        counterparts = {
            t: self._counterparts[t]
            for t in (*layer.inputs, *layer.outputs)
            if t is not None and t in self._counterparts
        }
        for tensor in layer.weights:
            assert tensor.data is not None
            counterparts[tensor] = constants.stored(
                tensor, shared or covering(finite_range(tensor.data))
            )
        quantized, fixed = rewire(layer, counterparts), FIXED_OUTPUTS.get(layer.operator)
        output = quantized.outputs[0] if fixed else None
        if (
            fixed
            and output
            and output.quantization
            and range_of(output.quantization) != range_of(fixed)
        ):
            own = replace(output, name=f"{output.name}/fixed", quantization=fixed)
            yield replace(quantized, outputs=(own,))
            yield Layer(layer.number, "QUANTIZE", (own,), (output,))
        elif (
            layer.operator == "RESHAPE"
            and len(
                {(t.scale, t.zero_point) for t in (quantized.activations[0], *quantized.outputs)}
            )
            > 1
        ):
            yield replace(
                quantized, operator="QUANTIZE", options=Options()
            )  # See Trained.roundings.
        else:
            yield quantized

    def _in_float(self, layer: Layer) -> Iterator[Layer]:
        real = {
            t: replace(t, name=f"{t.name}/float")
            for t in (*layer.activations, *layer.outputs)
            if t in self._counterparts
        }
        for tensor in (t for t in layer.activations if t in real):
            yield Layer(layer.number, "DEQUANTIZE", (self._counterparts[tensor],), (real[tensor],))
        yield rewire(layer, real)
        for tensor in (t for t in layer.outputs if t in real):
            yield Layer(layer.number, "QUANTIZE", (real[tensor],), (self._counterparts[tensor],))

    def _with_weights(self, layer: Layer, conv: Convolution) -> Layer:
        source, weights, place = conv.sources[0], layer.inputs[1], bias_index(layer)
        assert weights is not None
        scale = self._counterparts[source].scale
        inputs = [tensor and self.counterpart(tensor) for tensor in layer.inputs[:place]]
        quantized = replace(layer, outputs=(self._counterparts[conv.output],))
        key = (weights, *layer.inputs[place:], scale)
        if key not in self._weighted:
            bias = conv.finish.bias.astype(np.float64)
            inputs[1] = rounded = constants.symmetric(
                weights, self._axes[layer.operator], bias, scale
            )
            if self._calibration and rounded.quantization:
                checked = interpret(replace(quantized, inputs=tuple(inputs)))
                assert isinstance(checked, Convolution)
                bias -= constants.rounding_drift(
                    conv, checked, rounded.quantization.scales, self._calibration.means[source]
                )
            self._weighted[key] = (
                rounded,
                constants.integer_bias(f"{weights.name}/bias", bias, rounded, scale),
            )
        inputs[1], integer_bias = self._weighted[key]
        return replace(quantized, inputs=(*inputs, integer_bias))

    def _lstm(self, layer: Layer, lstm: Lstm) -> Layer:
        source, hidden, cell = lstm.sources
        inputs = [tensor and self.counterpart(tensor) for tensor in layer.inputs]
        for gate in range(4):
            fresh, recalled, bias = (layer.inputs[first + gate] for first in (1, 5, 12))
            assert fresh and recalled and bias and bias.data is not None  # noqa: PT018
            scale = self._counterparts[source].scale
            inputs[1 + gate] = rounded = constants.symmetric(fresh, None, bias.data, scale)
            inputs[5 + gate] = constants.symmetric(
                recalled, None, np.zeros(1), self._counterparts[hidden].scale
            )
            inputs[12 + gate] = constants.integer_bias(bias.name, bias.data, rounded, scale)
        largest = max(map(abs, range_of(self._counterparts[cell].quantization or per_tensor(1))))
        integer_bits = min(max(math.ceil(math.log2(largest)), 3), 15)
        inputs[19] = replace(cell, dtype=INT16, quantization=per_tensor(2.0 ** (integer_bits - 15)))
        return replace(layer, inputs=tuple(inputs), outputs=(self._counterparts[lstm.output],))
