"""Runs operations in NumPy, one after another."""

from collections.abc import Mapping

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.ir.graph import FLOAT32, Array, Layer, Tensor
from mcusplit.ir.ops.base import Operation

Operations = Mapping[Layer, Operation]


class OutOfDomainError(InputError):
    """An input led to a value that some layer is not defined for."""


def evaluate(
    operation: Operation, values: Mapping[Tensor, Array], *, estimates: bool = False
) -> dict[Tensor, Array]:
    run = operation.estimate if estimates else operation.run
    sources = [value_of(tensor, values) for tensor in operation.sources]
    # Float models may pass through infinities, as they do on the device.
    with np.errstate(all="ignore"):
        return {
            tensor: np.asarray(result).astype(tensor.dtype, order="C").reshape(tensor.shape)
            for tensor, result in zip(operation.outputs, run(*sources), strict=True)
        }


def value_of(tensor: Tensor, values: Mapping[Tensor, Array]) -> Array:
    return values[tensor] if tensor.data is None else tensor.data


def run_in_order(
    operations: Operations,
    values: dict[Tensor, Array],
    *,
    estimates: bool = False,
    checks_floats: bool = False,
) -> dict[Tensor, Array]:
    """Adds all that they write to `values`."""
    for layer, operation in operations.items():
        domain = operation.domain
        is_checked = (
            domain and domain.tensor in values and (checks_floats or domain.tensor.dtype != FLOAT32)
        )
        if domain and is_checked and not domain.holds(values[domain.tensor]):
            raise OutOfDomainError(
                f"An input takes {layer.label} outside its domain, such as the root of a negative "
                "number, division by zero or an index out of range. Check the inputs."
            )
        values |= evaluate(operation, values, estimates=estimates)
    return values
