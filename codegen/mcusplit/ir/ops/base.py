"""The form that every operator takes, and the checks that they share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from mcusplit.ir.graph import (
    BOOL,
    FLOAT32,
    INT8,
    INT16,
    INT32,
    INT64,
    UINT8,
    UINT32,
    Array,
    DType,
    Layer,
    Tensor,
)
from mcusplit.ir.ops.fixedpoint import Scaling, round_half_away

ARITHMETIC_TYPES = (INT8, INT16, FLOAT32)
STORAGE_TYPES = (INT8, INT16, FLOAT32, UINT8, INT32, INT64, BOOL, UINT32)
ACTIVATION_BOUNDS = {0: (-np.inf, np.inf), 1: (0, np.inf), 2: (-1, 1), 3: (0, 6)}
_Choice = TypeVar("_Choice")


class Unsupported(Exception):
    """Why one layer cannot run, as a phrase that follows the layer's name."""


class WrongShape(Unsupported):
    def __init__(self, tensor: Tensor, expected: tuple[int, ...]) -> None:
        super().__init__(
            f"needs tensor {tensor.name!r} to have shape {expected}, not {tensor.shape}"
        )
        self.tensor, self.expected = tensor, expected


@dataclass(frozen=True)
class Domain:
    """The stored values of a tensor that an operator is defined for."""

    tensor: Tensor
    low: float = -np.inf
    high: float = np.inf
    excluded: float | None = None

    def holds(self, values: Array) -> bool:
        return not ((values < self.low) | (values > self.high) | (values == self.excluded)).any()


@dataclass(frozen=True, eq=False)
class Operation(ABC):
    """A checked layer, with everything that can be worked out ahead of time."""

    sources: tuple[Tensor, ...]
    """The inputs that are read as data; the rest of the layer's inputs have become fields."""
    outputs: tuple[Tensor, ...]

    @abstractmethod
    def run(self, *values: Array) -> Sequence[Array]:
        """The outputs for these values of `sources`; the caller sets their shape and type.

        State is among the sources, and is changed in place.
        """

    def estimate(self, *values: Array) -> Sequence[Array]:
        """As `run`, but floats may be added in whatever order is fastest."""
        return self.run(*values)

    @property
    def domain(self) -> Domain | None:
        return None

    @property
    def sampling_domains(self) -> list[Domain]:
        """Where seeded inputs should lie, to have a fair chance of being inside every domain."""
        return [self.domain] if self.domain else []

    @property
    def data_type(self) -> DType:
        return self.sources[0].dtype

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    @property
    def macs(self) -> int:
        return 0


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Unsupported(problem)


def operands(layer: Layer, count: int, optional: int = 0, outputs: int = 1) -> tuple[Tensor, ...]:
    """The first `count` inputs and then the outputs."""
    required = [tensor for tensor in layer.inputs[:count] if tensor is not None]
    require(
        len(required) == count
        and len(layer.inputs) <= count + optional
        and len(layer.outputs) == outputs,
        f"has {len(layer.inputs)} inputs and {len(layer.outputs)} outputs, not {count} and {outputs}",
    )
    return (*required, *layer.outputs)


def optional_input(layer: Layer, index: int) -> Tensor | None:
    return layer.inputs[index] if index < len(layer.inputs) else None


def option(layer: Layer, name: str, default: Any = None) -> Any:
    value = layer.options.values.get(name, default)
    require(value is not None, f"lacks its {name} setting")
    return value


def count_option(layer: Layer, name: str, least: int = 0) -> int:
    count = option(layer, name)
    require(isinstance(count, int) and least <= count < 1 << 31, f"has an unsuitable {name}")
    return int(count)


def amount_option(layer: Layer, name: str, default: float = 0) -> float:
    amount = option(layer, name, default)
    require(isinstance(amount, int | float) and 0 <= amount < 1e30, f"has an unsuitable {name}")
    return float(np.float32(amount))


def choice_option(layer: Layer, name: str, choices: Sequence[_Choice]) -> _Choice:
    """One that is stored as its place among the choices."""
    require(count_option(layer, name) < len(choices), f"has an unknown {name}")
    return choices[count_option(layer, name)]


def constant(tensor: Tensor, role: str) -> Array:
    if tensor.data is None:
        raise Unsupported(f"needs constant {role}, but they are computed at run time")
    return tensor.data


def require_type(tensors: Sequence[Tensor], allowed: Sequence[DType]) -> DType:
    """The one type that all the tensors share."""
    found = list(dict.fromkeys(tensor.dtype for tensor in tensors))
    if len(found) > 1:
        raise Unsupported(f"mixes the types {' and '.join(map(str, found))}")
    if found[0] not in allowed:
        raise Unsupported(
            f"has a {found[0]} tensor where it takes {' or '.join(map(str, allowed))}"
        )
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
    if tensor.shape != tuple(expected):
        raise WrongShape(tensor, tuple(int(size) for size in expected))


def integers(tensor: Tensor, role: str, count: int | None = None) -> list[int]:
    """The values of a constant that gives sizes or axes."""
    require_type([tensor], (INT32, INT64))
    require(count in (None, tensor.elements), f"has {tensor.elements} {role}, not {count}")
    require(tensor.elements <= 1 << 16, f"has too many {role}")
    return [int(value) for value in constant(tensor, role).ravel()]


def axis_of(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"names axis {axis} of a tensor with {rank}")
    return axis % rank


def scaling_for(factor: ArrayLike, largest_shift: int = 30) -> Scaling:
    require(np.isfinite(factor).all(), "has scales that are too far apart")
    scaling = Scaling.of(factor)
    require(
        scaling.shift.max() <= largest_shift,
        "has an output scale that is far too small for its inputs",
    )
    return scaling


@dataclass(frozen=True)
class Clamp:
    """The bounds of a fused activation, in stored values: floats for a float tensor only."""

    low: float
    high: float

    @staticmethod
    def fused(layer: Layer, output: Tensor) -> "Clamp":
        code = option(layer, "fused_activation_function", 0)
        require(code in ACTIVATION_BOUNDS, "has a fused activation that is not a form of ReLU")
        return Clamp.of(output, *ACTIVATION_BOUNDS[code])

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


def broadcast_shape(*shapes: Sequence[int]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " with ".join(str(tuple(shape)) for shape in shapes)
        raise Unsupported(f"cannot broadcast {listed}") from None


def centred(values: Array, tensor: Tensor) -> Array:
    """Stored integers less their zero point, with room to compute in."""
    return np.asarray(values.astype(np.int64) - tensor.zero_point)
