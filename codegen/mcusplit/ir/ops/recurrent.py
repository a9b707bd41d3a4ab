"""Layers with state: LSTM and SVDF."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mcusplit.ir.graph import FLOAT32, INT8, INT16, INT32, INT64, Array, DType, Layer, Tensor
from mcusplit.ir.ops.base import (
    Clamp,
    Operation,
    Unsupported,
    centred,
    constant,
    operands,
    option,
    optional_input,
    require,
    require_arithmetic,
    require_shape,
    require_type,
    scaling_for,
)
from mcusplit.ir.ops.finish import Finish, largest_shift_for
from mcusplit.ir.ops.fixedpoint import Scaling, wrap_int32
from mcusplit.ir.ops.matmul import sum_of_products
from mcusplit.ir.ops.transcendental import logistic_int16, tanh_int16
from mcusplit.ir.ops.unary import REAL_FUNCTIONS

_TANH_ACTIVATION = 4
GATE_FRACTION_BITS = 12
INT16_RANGE = Clamp(-32768, 32767)


@dataclass(frozen=True, eq=False)
class Projection:
    """A dense layer inside a recurrent one."""

    weights: Array
    finish: Finish

    def apply(self, values: Array, tensor: Tensor) -> Array:
        if tensor.dtype == FLOAT32:
            return self.finish.apply(sum_of_products(values[:, None, :], self.weights))
        return self.finish.apply(centred(values, tensor) @ self.weights.T.astype(np.int64))


@dataclass(frozen=True, eq=False)
class Lstm(Operation):
    """Sources: the input, the hidden state and the cell. Gates: input, forget, cell, output."""

    from_input: Projection
    from_hidden: Projection
    time_major: bool
    cell_limit: Clamp
    cell_bits: int = 0
    """How many bits more than a gate's input the cell has before its point."""
    kept_scaling: Scaling | None = None
    added_scaling: Scaling | None = None
    hidden_scaling: Scaling | None = None

    @property
    def macs(self) -> int:
        return math.prod(self.output.shape[:2]) * (
            self.from_input.weights.size + self.from_hidden.weights.size
        )

    def run(self, *values: Array) -> list[Array]:
        outputs = [hidden.copy() for hidden, _ in self._steps(*values)]
        return [np.stack(outputs, 0 if self.time_major else 1)]

    def cell_history(self, inputs: Array, last_cell: Array) -> Array:
        """Every value that the cell takes from a fresh start, and this one too, for calibration."""
        starts = (state.starting_values for state in self.sources[1:])
        return np.concatenate(
            [last_cell.ravel(), *(cell.flatten() for _, cell in self._steps(inputs, *starts))]
        )

    def _steps(self, *values: Array) -> Iterator[tuple[Array, Array]]:
        sequence = values[0] if self.time_major else values[0].swapaxes(0, 1)
        hidden, cell = (state.reshape(sequence.shape[1], -1) for state in values[1:])
        for step in sequence:
            gates = self.from_input.apply(step, self.sources[0]) + self.from_hidden.apply(
                hidden, self.sources[1]
            )
            update = self._real_update if self.output.dtype == FLOAT32 else self._integer_update
            cell[...], hidden[...] = update(gates, cell)
            yield hidden, cell

    def _real_update(self, gates: Array, cell: Array) -> tuple[Array, Array]:
        logistic, tanh = REAL_FUNCTIONS["LOGISTIC"], REAL_FUNCTIONS["TANH"]
        admit, keep, fresh, emit = np.split(gates, 4, 1)
        cell = self.cell_limit.apply(logistic(keep) * cell + logistic(admit) * tanh(fresh))
        return cell, tanh(cell) * logistic(emit)

    def _integer_update(self, gates: Array, cell: Array) -> tuple[Array, Array]:
        assert self.kept_scaling and self.added_scaling and self.hidden_scaling  # noqa: PT018
        admit, keep, fresh, emit = np.split(3 * INT16_RANGE.apply(gates), 4, 1)
        kept = INT16_RANGE.apply(self.kept_scaling.apply(logistic_int16(keep) * cell))
        added = INT16_RANGE.apply(
            self.added_scaling.apply(logistic_int16(admit) * tanh_int16(fresh))
        )
        cell = self.cell_limit.apply(kept + added)
        down = max(-self.cell_bits, 0)
        squashed = tanh_int16(((3 * cell << max(self.cell_bits, 0)) + (1 << down >> 1)) >> down)
        steps = self.hidden_scaling.apply(squashed * logistic_int16(emit))
        return cell, Clamp.of(self.output).apply(steps + self.sources[1].zero_point)


def _present(layer: Layer, indices: range, role: str) -> list[Tensor]:
    tensors = [tensor for index in indices if (tensor := optional_input(layer, index))]
    require(len(tensors) == len(indices), f"lacks some of its {role}")
    return tensors


def _require_state(state: Tensor, elements: int, types: list[DType]) -> None:
    require(
        state.is_state and state.elements == elements,
        f"needs {state.name!r} to be state of {elements} values",
    )
    require_arithmetic([state], types)


def _matrix(weights: Tensor, shape: tuple[int, int], types: list[DType]) -> Array:
    require_arithmetic([weights], types)
    require_shape(weights, shape)
    require(weights.zero_point == 0, "has weights whose zero point is not 0")
    return constant(weights, "weights")


def _gate_projection(
    source: Tensor, gates: list[Tensor], depth: int, units: int, bias: Array
) -> Projection:
    is_real = source.dtype == FLOAT32
    weights = np.vstack(
        [_matrix(gate, (units, depth), [FLOAT32 if is_real else INT8]) for gate in gates]
    )
    if is_real:
        return Projection(weights, Finish(bias, None, 0, Clamp.of(source)))
    factors = np.repeat(
        [source.scale * gate.scale * 2**GATE_FRACTION_BITS for gate in gates], units
    )
    return Projection(
        weights, Finish(bias, scaling_for(factors, largest_shift_for(bias.dtype)), 0, INT16_RANGE)
    )


def lstm(layer: Layer) -> Lstm:
    source, output = operands(layer, 1, optional=23)
    if any(optional_input(layer, index) for index in (9, 10, 11, 16, 17, 20, 21, 22, 23)):
        raise Unsupported("has peepholes, a projection or layer normalisation")
    require(
        option(layer, "fused_activation_function") == _TANH_ACTIVATION,
        "has another activation than tanh",
    )
    weights, biases = (
        _present(layer, range(1, 9), "weights"),
        _present(layer, range(12, 16), "biases"),
    )
    hidden, cell = _present(layer, range(18, 20), "state")
    dtype = require_arithmetic([source, output])
    require(len(source.shape) == 3 and hidden is not cell, "needs a 3-D input and two states")
    time_major, units = option(layer, "time_major", False), biases[0].elements
    require_shape(output, (*source.shape[:2], units))
    _require_state(hidden, source.shape[time_major] * units, [dtype])
    _require_state(cell, hidden.elements, [FLOAT32 if dtype == FLOAT32 else INT16])
    require_type(biases, [{INT8: INT32, INT16: INT64}.get(dtype, FLOAT32)])
    for each in biases:
        require_shape(each, (units,))
    bias = np.concatenate([constant(each, "biases") for each in biases])
    common = (
        (source, hidden, cell),
        (output,),
        _gate_projection(source, weights[:4], source.shape[2], units, bias),
        _gate_projection(hidden, weights[4:], units, units, np.zeros_like(bias)),
        time_major,
    )
    clip = option(layer, "cell_clip", 0.0)
    if dtype == FLOAT32:
        return Lstm(*common, Clamp.of(cell, -clip, clip) if clip > 0 else Clamp.of(cell))
    limit = int(min(clip / cell.scale, 32767)) if clip > 0 else 0
    cell_bits = round(math.log2(cell.scale)) + GATE_FRACTION_BITS
    require(abs(cell_bits) <= 14, "has a cell scale that is out of range")
    return Lstm(
        *common,
        Clamp(-limit, limit) if clip > 0 else INT16_RANGE,
        cell_bits,
        Scaling.of(2.0**-15),
        scaling_for(2.0**-30 / cell.scale),
        scaling_for(2.0**-30 / hidden.scale),
    )


@dataclass(frozen=True, eq=False)
class Svdf(Operation):
    """Sources: the input, and the state of each filter's latest results."""

    features: Projection
    time_weights: Array
    """[filter, age]; a unit's filters are neighbours."""
    finish: Finish

    @property
    def macs(self) -> int:
        return self.output.shape[0] * (self.features.weights.size + self.time_weights.size)

    def run(self, *values: Array) -> list[Array]:
        source, state = self.sources
        history = values[1].reshape(source.shape[0], *self.time_weights.shape)
        history[..., :-1] = history[..., 1:].copy()
        history[..., -1] = self.features.apply(values[0], source) + state.zero_point
        if source.dtype == FLOAT32:
            sums = sum_of_products(history, self.time_weights)
        else:
            sums = wrap_int32((centred(history, state) * self.time_weights).sum(-1))
        return [self.finish.apply(sums.reshape(*self.output.shape, -1).sum(-1))]


def svdf(layer: Layer) -> Svdf:
    source, feature_weights, time_weights, output = operands(layer, 3, optional=2)
    (state,), bias = _present(layer, range(4, 5), "state"), optional_input(layer, 3)
    is_real = require_arithmetic([source, output], (INT8, FLOAT32)) == FLOAT32
    require(len(source.shape) == len(time_weights.shape) == 2, "needs a 2-D input and 2-D weights")
    (batches, depth), (filters, memory), rank = (
        source.shape,
        time_weights.shape,
        option(layer, "rank"),
    )
    require(rank > 0 and filters % rank == 0, "has a rank that does not divide its filters")
    require_shape(output, (batches, filters // rank))
    _require_state(state, batches * filters * memory, [FLOAT32] if is_real else [INT8, INT16])
    features = _matrix(feature_weights, (filters, depth), [source.dtype])
    times = _matrix(time_weights, (filters, memory), [state.dtype])
    sum_type = FLOAT32 if is_real else INT32
    offsets = np.zeros(filters // rank, sum_type)
    if bias:
        require_type([bias], [sum_type])
        require_shape(bias, offsets.shape)
        offsets = constant(bias, "biases")
    if is_real:
        first, second = (
            Finish(np.zeros(filters, sum_type), None, 0, Clamp.of(state)),
            Finish(offsets, None, 0, Clamp.fused(layer, output)),
        )
    else:  # TFLM leaves the activation to the output's range.
        first = Finish(
            np.zeros(filters, sum_type),
            scaling_for(source.scale * feature_weights.scale / state.scale),
            0,
            Clamp.of(state),
        )
        second = Finish(
            offsets,
            scaling_for(state.scale * time_weights.scale / output.scale),
            output.zero_point,
            Clamp.of(output),
        )
    return Svdf((source, state), (output,), Projection(features, first), times, second)
