"""The form that every operator takes, and the checks that they share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcusplit.graph import FLOAT32, INT8, INT16, Array, DType, Layer, Tensor
from mcusplit.ops.fixedpoint import round_half_away

ARITHMETIC_TYPES = (INT8, INT16, FLOAT32)
_ACTIVATION_BOUNDS = {0: (-np.inf, np.inf), 1: (0, np.inf), 2: (-1, 1), 3: (0, 6)}


class Unsupported(Exception):
    """Why one layer cannot run, as a phrase that follows the layer's name."""


@dataclass(frozen=True, eq=False)
class Operation(ABC):
    """A checked layer, with everything that can be worked out ahead of time."""

    sources: tuple[Tensor, ...]
    """The inputs that are read as data; the rest of the layer's inputs have become fields."""
    outputs: tuple[Tensor, ...]

    @abstractmethod
    def run(self, *values: Array) -> Sequence[Array]:
        """The outputs for these values of `sources`; the caller sets their shape and type."""

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    @property
    def macs(self) -> int:
        return 0


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Unsupported(problem)


def operands(layer: Layer, count: int, optional: int = 0) -> tuple[Tensor, ...]:
    """The first `count` inputs and then the only output."""
    required = [tensor for tensor in layer.inputs[:count] if tensor is not None]
    require(
        len(required) == count
        and len(layer.inputs) <= count + optional
        and len(layer.outputs) == 1,
        f"has {len(layer.inputs)} inputs and {len(layer.outputs)} outputs, not {count} and 1",
    )
    return (*required, layer.outputs[0])


def optional_input(layer: Layer, index: int) -> Tensor | None:
    return layer.inputs[index] if index < len(layer.inputs) else None


def option(layer: Layer, name: str, default: Any = None) -> Any:
    value = layer.options.values.get(name, default)
    require(value is not None, f"lacks its {name} setting")
    return value


def constant(tensor: Tensor, role: str) -> Array:
    if tensor.data is None:
        raise Unsupported(f"needs constant {role}, but they are computed at run time")
    return tensor.data


def require_type(tensors: Sequence[Tensor], allowed: Sequence[DType]) -> DType:
    """The one type that all the tensors share."""
    found = list(dict.fromkeys(tensor.dtype for tensor in tensors))
    require(len(found) == 1, f"mixes the types {' and '.join(map(str, found))}")
    require(found[0] in allowed, f"is {found[0]}, but runs only as {', '.join(map(str, allowed))}")
    return found[0]


def require_arithmetic(
    tensors: Sequence[Tensor], allowed: Sequence[DType] = ARITHMETIC_TYPES
) -> DType:
    """As `require_type`, and integers must stand for real numbers."""
    dtype = require_type(tensors, allowed)
    for tensor in tensors if dtype != FLOAT32 else ():
        require(
            tensor.quantization and tensor.quantization.scales.size == 1,
            f"needs one scale on tensor {tensor.name!r}",
        )
        require(dtype != INT16 or tensor.zero_point == 0, "has an int16 zero point other than 0")
    return dtype


def require_shape(tensor: Tensor, expected: Sequence[int]) -> None:
    require(
        tensor.shape == tuple(expected),
        f"needs tensor {tensor.name!r} to have shape {tuple(expected)}, not {tensor.shape}",
    )


@dataclass(frozen=True)
class Clamp:
    """The bounds of a fused activation, in stored values."""

    low: float
    high: float

    @staticmethod
    def fused(layer: Layer, output: Tensor) -> "Clamp":
        code = option(layer, "fused_activation_function", 0)
        require(code in _ACTIVATION_BOUNDS, "has a fused activation that is not a form of ReLU")
        return Clamp.of(output, *_ACTIVATION_BOUNDS[code])

    @staticmethod
    def of(output: Tensor, low: float = -np.inf, high: float = np.inf) -> "Clamp":
        if output.dtype == FLOAT32:
            largest = float(np.finfo(np.float32).max)
            return Clamp(float(max(low, -largest)), float(min(high, largest)))
        with np.errstate(over="ignore"):
            steps = np.array([low, high], np.float32) / np.float32(output.scale or 1)
        limits = np.iinfo(output.dtype)
        bounds = np.clip(round_half_away(steps) + output.zero_point, limits.min, limits.max)
        return Clamp(int(bounds[0]), int(bounds[1]))

    def apply(self, values: Array) -> Array:
        return np.asarray(np.clip(values, self.low, self.high))
