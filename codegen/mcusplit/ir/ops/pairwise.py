"""Comparisons, logic, choices between two tensors, and arithmetic on numbers with no scale."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mcusplit.ir.graph import BOOL, FLOAT32, INT8, INT32, INT64, Array, DType, Layer
from mcusplit.ir.ops.base import (
    STORAGE_TYPES,
    Domain,
    Operation,
    broadcast_shape,
    centred,
    operands,
    option,
    require,
    require_arithmetic,
    require_shape,
    require_type,
    scaling_for,
)
from mcusplit.ir.ops.fixedpoint import Scaling
from mcusplit.ir.ops.movement import require_same_scale
from mcusplit.ir.ops.transcendental import as_single

COMPARED_HEADROOM_BITS = 8
PLAIN_INTEGERS = (INT32, INT64)
COMPARISONS: dict[str, Callable[[Array, Array], Array]] = {
    "EQUAL": np.equal,
    "GREATER": np.greater,
    "GREATER_EQUAL": np.greater_equal,
    "LESS": np.less,
    "LESS_EQUAL": np.less_equal,
    "NOT_EQUAL": np.not_equal,
}
_LOGIC: dict[str, Callable[[Array, Array], Array]] = {
    "LOGICAL_AND": np.logical_and,
    "LOGICAL_OR": np.logical_or,
}
_FUNCTIONS: dict[str, Callable[[Array, Array], Array]] = {
    **COMPARISONS,
    **_LOGIC,
    "ADD": np.add,
    "DIV": lambda left, right: (left - np.fmod(left, right)) // right,
    "FLOOR_DIV": np.floor_divide,
    "FLOOR_MOD": np.mod,
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
    "MUL": np.multiply,
    "POW": lambda left, right: as_single(lambda x: x ** right.astype(np.float64))(left),
    "SUB": np.subtract,
}


@dataclass(frozen=True, eq=False)
class Pairwise(Operation):
    function: str
    scalings: tuple[Scaling, ...] = ()
    """Of quantised operands, which are raised by the headroom first."""

    @property
    def domain(self) -> Domain | None:
        base, second = self.sources
        if self.function == "POW":
            is_whole = second.data is not None and not (second.data % 1).any()
            return None if is_whole else Domain(base, 0, excluded=0)
        return (
            Domain(second, excluded=0) if "DIV" in self.function or "MOD" in self.function else None
        )

    def run(self, *values: Array) -> list[Array]:
        if self.scalings:
            values = tuple(
                scaling.apply(centred(each, tensor) << COMPARED_HEADROOM_BITS)
                for scaling, each, tensor in zip(self.scalings, values, self.sources, strict=True)
            )
        return [_FUNCTIONS[self.function](*values)]


def pairwise(layer: Layer) -> Pairwise:
    left, right, output = operands(layer, 2)
    function = layer.operator
    require_shape(output, broadcast_shape(left.shape, right.shape))
    require(not option(layer, "fused_activation_function", 0), "has a fused activation")
    common = ((left, right), (output,), function)
    if function not in COMPARISONS:
        kinds = {"POW": [FLOAT32]} | {name: [BOOL] for name in _LOGIC}
        require_type([left, right, output], kinds.get(function, [FLOAT32, *PLAIN_INTEGERS]))
        return Pairwise(*common)
    require_type([output], [BOOL])
    if require_type([left, right], (FLOAT32, INT8, *PLAIN_INTEGERS, BOOL)) != INT8:
        return Pairwise(*common)
    require_arithmetic([left, right])
    return Pairwise(*common, tuple(scaling_for(t.scale, largest_shift=14) for t in (left, right)))


@dataclass(frozen=True, eq=False)
class Select(Operation):
    """Sources: the condition, and the values for where it holds and where it does not."""

    condition_shape: tuple[int, ...]

    @property
    def data_type(self) -> DType:
        return self.output.dtype

    def run(self, *values: Array) -> list[Array]:
        return [np.where(values[0].reshape(self.condition_shape), *values[1:])]


def select(layer: Layer) -> Select:
    condition, first, second, output = operands(layer, 3)
    require_type([condition], [BOOL])
    require_type([first, second, output], STORAGE_TYPES)
    require_same_scale([first, second, output])
    shape = condition.shape
    if layer.operator == "SELECT" and len(shape) == 1:  # It chooses whole rows.
        shape += (1,) * (len(first.shape) - 1)
    require_shape(output, broadcast_shape(shape, first.shape, second.shape))
    return Select((condition, first, second), (output,), shape)
