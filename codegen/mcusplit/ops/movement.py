"""Operators that move values without changing them."""

from dataclasses import dataclass

from mcusplit.graph import Array, Layer
from mcusplit.ops.base import ARITHMETIC_TYPES, Operation, operands, require, require_type


@dataclass(frozen=True, eq=False)
class Reshape(Operation):
    """The same bytes under another shape, which the output tensor gives."""

    def run(self, *values: Array) -> list[Array]:
        return [values[0]]


def reshape(layer: Layer) -> Reshape:
    source, output = operands(layer, 1, optional=1)
    require_type([source, output], ARITHMETIC_TYPES)
    require(source.elements == output.elements, f"cannot turn {source.shape} into {output.shape}")
    return Reshape((source,), (output,))
