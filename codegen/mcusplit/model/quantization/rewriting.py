"""Rewrites a float graph layer by layer. Every activation keeps its name, and takes its format."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mcusplit.ir.graph import FLOAT32, INT8, INT16, Array, DType, Graph, Layer, Options, Tensor
from mcusplit.ir.ops import Operation, interpret
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.recurrent import GATE_FRACTION_BITS, Lstm
from mcusplit.ir.ops.registry import CUSTOM_OPERATORS, OPERATORS, TFLM
from mcusplit.ir.ops.running import Operations
from mcusplit.model.quantization import weights as constants
from mcusplit.model.quantization.feedback import Moments
from mcusplit.model.quantization.formats import Format, covering, finite_range, fixed_output
from mcusplit.model.quantization.scales import sharing_a_scale
from mcusplit.model.quantization.wholes import REAL_FUNCTIONS, Whole
from mcusplit.model.simplify.fusion import CHANNEL_AXES, bias_index
from mcusplit.model.simplify.joining import rename, rewire

# TFLM has no sound integer form of these, so they run in float between conversions.
STAY_FLOAT = (
    *("ADD_N", "CAST", "CUMSUM", "DEQUANTIZE", "L2_POOL_2D", "QUANTIZE", "REDUCE_PROD", "SVDF"),
    *("TOPK_V2", "ZEROS_LIKE", *CUSTOM_OPERATORS, *REAL_FUNCTIONS),
)
_RELU6 = 3
# TFLM scales the sums of int16 convolutions by less than twice this.
LARGEST_INT16_FACTOR = 64


def has_int16_form(operator: str) -> bool:
    return operator == "HARD_SWISH" or (operator in OPERATORS and OPERATORS[operator].int16 == TFLM)


@dataclass(frozen=True)
class Rounding:
    """How weights become int8."""

    per_channel_dense: bool = True
    means: Mapping[Tensor, Array] = field(default_factory=dict)
    moments: Mapping[Tensor, Moments] = field(default_factory=dict)
    """Weights that have none go to their nearest step."""
    done: dict[tuple[Tensor, bytes], tuple[Tensor, Array]] = field(default_factory=dict)
    """By the weights and their scales: what they became, and what that adds to the sums."""

    def axis(self, operator: str) -> int | None:
        is_whole = operator == "FULLY_CONNECTED" and not self.per_channel_dense
        return None if is_whole else CHANNEL_AXES[operator]


class Rewriter:
    """A layer works in int16 if any of its tensors is int16, and converts those that are not."""

    def __init__(
        self,
        formats: Mapping[Tensor, Format],
        rounding: Rounding,
        operations: Operations,
        wholes: Mapping[Layer, Whole],
    ) -> None:
        """`operations` has the layers that are in none of the wholes."""
        self._rounding, self._operations, self._wholes = rounding, operations, wholes
        self._counterparts = {t: constants.in_format(t, format) for t, format in formats.items()}
        self._widened: dict[Tensor, Tensor] = {}
        self._weighted: dict[tuple[object, ...], tuple[Tensor, Tensor]] = {}

    def counterpart(self, tensor: Tensor) -> Tensor:
        return self._counterparts.get(tensor, tensor)

    def rewritten(self, graph: Graph) -> Graph:
        layers: list[Layer] = []
        for layer in graph.layers:
            if whole := self._wholes.get(layer):
                ends = whole.region.source, whole.region.output
                layers += whole.quantized(*map(self.counterpart, ends))
            elif layer.bodies:
                layers.append(self._with_bodies(layer))
            elif layer in self._operations:
                layers += self._rewrite(layer, self._operations[layer])
        inputs, outputs = (tuple(map(self.counterpart, x)) for x in (graph.inputs, graph.outputs))
        return replace(graph, layers=tuple(layers), inputs=inputs, outputs=outputs)

    def _with_bodies(self, layer: Layer) -> Layer:
        def stored(tensors: Sequence[Tensor], places: Sequence[Tensor]) -> tuple[Tensor, ...]:
            """A constant takes the format of the place that it is copied to."""
            return tuple(
                constants.in_format(t, Format.of(place))
                if t.dtype == FLOAT32 and t.data is not None
                else self.counterpart(t)
                for t, place in zip(tensors, places, strict=True)
            )

        outputs = tuple(map(self.counterpart, layer.outputs))
        bodies = [self.rewritten(body) for body in layer.bodies]
        given = [tensor for tensor in layer.inputs if tensor]
        places = [*given[: len(given) - len(bodies[0].inputs)], *bodies[0].inputs]
        return replace(
            layer,
            inputs=stored(given, places),
            outputs=outputs,
            bodies=tuple(replace(x, outputs=stored(x.outputs, outputs)) for x in bodies),
        )

    def _rewrite(self, layer: Layer, operation: Operation) -> Iterator[Layer]:
        variables = [t for t in (*layer.activations, *layer.outputs) if t in self._counterparts]
        own = {tensor: self._counterparts[tensor] for tensor in variables}
        dtype = INT16 if any(tensor.dtype == INT16 for tensor in own.values()) else INT8
        is_weighted = isinstance(operation, Convolution) and operation.sources[0].data is None
        if not any(t and t.dtype == FLOAT32 for t in (*layer.inputs, *layer.outputs)):
            yield layer
        elif (
            layer.operator in STAY_FLOAT
            or not variables
            or (layer.operator in CHANNEL_AXES and not is_weighted)
            or (dtype == INT16 and not has_int16_form(layer.operator))
        ):
            yield from self._in_float(layer)
        elif layer.operator == "RESHAPE" and len(set(map(Format.of, own.values()))) > 1:
            # See Trained.roundings.
            yield replace(rewire(layer, own), operator="QUANTIZE", options=Options())
        else:
            yield from self._converting(layer, operation, own, dtype)

    def _converting(
        self, layer: Layer, operation: Operation, own: dict[Tensor, Tensor], dtype: DType
    ) -> Iterator[Layer]:
        for tensor in (t for t in layer.activations if t in own and own[t].dtype != dtype):
            if tensor not in self._widened:
                self._widened[tensor] = _wide_twin(own[tensor])
                yield Layer(layer.number, "QUANTIZE", (own[tensor],), (self._widened[tensor],))
            own[tensor] = self._widened[tensor]
        after = []
        for tensor in (t for t in layer.outputs if t in own):
            final, fixed = own[tensor], fixed_output(layer.operator, dtype)
            if isinstance(operation, Convolution) and dtype == INT16:
                fixed = _coarse_enough(layer, own[operation.sources[0]], final)
            if fixed and fixed != Format.of(final):
                own[tensor] = constants.in_format(
                    replace(tensor, name=f"{final.name}/fixed"), fixed
                )
            elif final.dtype != dtype:
                own[tensor] = _wide_twin(final)
            if own[tensor] is not final:
                after.append(Layer(layer.number, "QUANTIZE", (own[tensor],), (final,)))
        if isinstance(operation, Convolution):
            yield self._with_weights(layer, operation, own)
        elif isinstance(operation, Lstm):
            yield self._lstm(layer, operation, own)
        elif layer.operator == "HARD_SWISH" and dtype == INT16:
            yield from _hard_swish_in_steps(rewire(layer, own))
        else:
            yield self._plain(layer, operation, own, dtype)
        yield from after

    def _plain(
        self, layer: Layer, operation: Operation, own: Mapping[Tensor, Tensor], dtype: DType
    ) -> Layer:
        tied = (t for t in sharing_a_scale(layer, operation) if t in self._counterparts)
        shared = next((Format.of(self._counterparts[tensor]) for tensor in tied), None)
        counterparts = {t: self.counterpart(t) for t in layer.states} | dict(own)
        for tensor in layer.weights:
            assert tensor.data is not None
            own_type = INT8 if layer.operator == "PRELU" else dtype
            format = shared or covering(finite_range(tensor.data), own_type)
            counterparts[tensor] = constants.in_format(tensor, format)
        return rewire(layer, counterparts)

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

    def _with_weights(self, layer: Layer, conv: Convolution, own: Mapping[Tensor, Tensor]) -> Layer:
        source, weights, place = own[conv.sources[0]], layer.inputs[1], bias_index(layer)
        assert weights is not None
        quantized = rewire(replace(layer, inputs=layer.inputs[:place]), own)
        key = (weights, *layer.inputs[place:], source.scale, source.dtype)
        if key not in self._weighted:
            bias = conv.finish.bias.astype(np.float64)
            rounded, drift = self._rounded(quantized, conv, source)
            self._weighted[key] = (
                rounded,
                constants.integer_bias(f"{weights.name}/bias", bias - drift, rounded, source),
            )
        rounded, integer_bias = self._weighted[key]
        quantized = rewire(quantized, {weights: rounded})
        return replace(quantized, inputs=(*quantized.inputs, integer_bias))

    def _rounded(self, layer: Layer, conv: Convolution, source: Tensor) -> tuple[Tensor, Array]:
        weights, how = layer.inputs[1], self._rounding
        assert weights is not None
        axis = how.axis(layer.operator)
        rounded = constants.symmetric(weights, axis, conv.finish.bias.astype(np.float64), source)
        assert rounded.quantization is not None
        scales = rounded.quantization.scales
        key = (weights, scales.tobytes())
        if key not in how.done:
            if weights in how.moments and not constants.keeps_trained(weights, axis):
                rounded = constants.with_feedback(
                    layer.operator, conv, rounded, how.moments[weights]
                )
            drift = np.zeros(())
            if conv.sources[0] in how.means:
                checked = interpret(rewire(layer, {weights: rounded}))
                assert isinstance(checked, Convolution)
                drift = constants.rounding_drift(conv, checked, scales, how.means[conv.sources[0]])
            how.done[key] = rounded, drift
        return how.done[key]

    def _lstm(self, layer: Layer, lstm: Lstm, own: Mapping[Tensor, Tensor]) -> Layer:
        source, hidden, cell = (own.get(t) or self._counterparts[t] for t in lstm.sources)
        inputs = list(layer.inputs)
        for gate in range(4):
            fresh, recalled, bias = (layer.inputs[first + gate] for first in (1, 5, 12))
            assert fresh and recalled and bias and bias.data is not None  # noqa: PT018
            inputs[1 + gate] = rounded = constants.symmetric(fresh, None, bias.data, source)
            inputs[5 + gate] = constants.symmetric(recalled, None, np.zeros(1), hidden)
            inputs[12 + gate] = constants.integer_bias(bias.name, bias.data, rounded, source)
        largest = max(map(abs, Format.of(cell).range))
        integer_bits = min(max(math.ceil(math.log2(largest)), 3), 15)
        inputs[0], inputs[18] = source, hidden
        inputs[19] = constants.in_format(
            lstm.sources[2], Format(2.0 ** (integer_bits - 15), 0, INT16)
        )
        # TFLM needs none of these, but LiteRT wants the formats of four gates and the hidden state.
        formats = [*[Format(2.0**-GATE_FRACTION_BITS, 0, INT16)] * 4, Format.of(hidden)]
        inner = tuple(
            constants.in_format(Tensor(f"{lstm.output.name}/inner_{index}", (0,), FLOAT32), format)
            for index, format in enumerate(formats)
        )
        return replace(
            layer, inputs=tuple(inputs), outputs=(own[lstm.output],), intermediates=inner
        )


def _coarse_enough(layer: Layer, source: Tensor, output: Tensor) -> Format | None:
    """What a convolution must write first, where its input is all but dead and its output is not."""
    weights = layer.inputs[1]
    assert weights is not None and weights.data is not None  # noqa: PT018
    step = weights.trained.scales.max() if weights.trained else 0
    finest = source.scale * max(step, np.abs(weights.data).max() / 127) / LARGEST_INT16_FACTOR
    wide = output if output.dtype == INT16 else _wide_twin(output)
    return Format(float(np.float32(finest)), 0, INT16) if wide.scale < finest else None


def _wide_twin(narrow: Tensor) -> Tensor:
    """It holds each of the narrow tensor's values exactly."""
    format = Format(narrow.scale / 128, 0, INT16)
    return constants.in_format(Tensor(f"{narrow.name}/int16", narrow.shape, FLOAT32), format)


def _hard_swish_in_steps(layer: Layer) -> Iterator[Layer]:
    """TFLM has it for int8 alone. The division by 6 is a change of scale, and costs nothing."""
    (source,), (output,) = layer.activations, layer.outputs

    def wide(role: str, largest: float, data: Array | None = None) -> Tensor:
        shape = source.shape if data is None else ()
        tensor = Tensor(f"{output.name}/{role}", shape, FLOAT32, data=data)
        return constants.in_format(tensor, covering((0, largest), INT16))

    three, ramp, gate = wide("three", 3, np.array(3, FLOAT32)), wide("ramp", 6), wide("gate", 1)
    clamped = Options("AddOptions", {"fused_activation_function": _RELU6})
    yield Layer(layer.number, "ADD", (source, three), (ramp,), clamped)
    yield replace(rename(ramp, gate), number=layer.number)
    yield Layer(layer.number, "MUL", (source, gate), (output,), Options("MulOptions"))
