"""C structures as frozen dataclasses, with their members in the same order; and those that several
kernels share. A string stands for an MCS_ constant."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from mcusplit.ir.graph import Array, DType, Tensor
from mcusplit.ir.ops.base import Clamp
from mcusplit.ir.ops.finish import Finish
from mcusplit.ir.ops.fixedpoint import Scaling
from mcusplit.ir.ops.window import Axis, Window

INSTRUCTION_BYTES = 4


def plain_number() -> Any:
    """For a member that becomes a constant in the code, and does not change the code's shape."""
    return field(default=0, metadata={"is_plain": True})


def outside_the_struct() -> Any:
    """For a field that C does not get."""
    return field(default=0, metadata={"is_hidden": True})


@dataclass(frozen=True)
class Routine(ABC):
    """An assembly function. Its members are the settings of templates/native/<template>.j2."""

    template: ClassVar[str]
    parameters: ClassVar[tuple[str, ...]]
    """As C declares them."""

    @property
    @abstractmethod
    def instructions(self) -> int:
        """About how many it is written in."""

    @property
    def written(self) -> str | None:
        """The assembly of a routine that has no template."""
        return None

    @property
    def code_bytes(self) -> int:
        return self.instructions * INSTRUCTION_BYTES


def is_struct(value: object) -> bool:
    return is_dataclass(value) and not isinstance(value, Routine)


def members(struct: Any) -> dict[str, Any]:
    """Without those that are zero, which C fills in."""
    names = (each.name for each in fields(struct) if "is_hidden" not in each.metadata)
    return {
        name: value
        for name, value in ((name, getattr(struct, name)) for name in names)
        if isinstance(value, np.dtype) or (members(value) if is_struct(value) else value)
    }


@dataclass(frozen=True)
class Leaf:
    path: str
    """Such as `window.rows.taps` or `sizes.2`."""
    value: object
    is_plain: bool = False


def leaves(struct: Any, prefix: str = "") -> Iterator[Leaf]:
    plain = {each.name for each in fields(struct) if "is_plain" in each.metadata}
    for name, value in members(struct).items():
        if is_struct(value):
            yield from leaves(value, f"{prefix}{name}.")
        elif isinstance(value, tuple):
            yield from (Leaf(f"{prefix}{name}.{index}", each) for index, each in enumerate(value))
        else:
            yield Leaf(prefix + name, value, name in plain)


@dataclass(frozen=True)
class Operand:
    type: DType
    zero_point: int = plain_number()
    is_by_row: bool = False
    is_constant: bool = False

    @staticmethod
    def of(tensor: Tensor) -> "Operand":
        return Operand(tensor.dtype, tensor.zero_point, is_constant=tensor.data is not None)

    def apart(self) -> Self:
        """For a tensor whose rows do not lie together."""
        return replace(self, is_by_row=True)


@dataclass(frozen=True)
class Strided:
    operand: Operand
    strides: tuple[int, ...]

    def apart(self) -> Self:
        return replace(self, operand=self.operand.apart())


@dataclass(frozen=True)
class Bounds:
    """mcs_clamp_t"""

    low: int = plain_number()
    high: int = plain_number()
    real_low: float = 0
    real_high: float = 0

    @staticmethod
    def of(clamp: Clamp) -> "Bounds":
        if isinstance(clamp.low, float):
            return Bounds(real_low=clamp.low, real_high=clamp.high)
        return Bounds(clamp.low, int(clamp.high))

    @property
    def narrows_int8(self) -> bool:
        return self.low > -128 or self.high < 127


@dataclass(frozen=True)
class Factor:
    """mcs_scaling_t"""

    multiplier: int = plain_number()
    shift: int = plain_number()

    @staticmethod
    def of(scaling: Scaling | None) -> "Factor":
        return Factor(scaling.multiplier.item(), scaling.shift.item()) if scaling else Factor()


@dataclass(frozen=True)
class Images:
    """mcs_window_t"""

    input: Operand
    output: Operand
    batches: int
    input_channels: int
    output_channels: int
    rows: Axis
    columns: Axis

    @staticmethod
    def of(window: Window, source: Tensor, output: Tensor) -> "Images":
        return Images(
            Operand.of(source),
            Operand.of(output),
            window.batches,
            source.elements
            // (window.batches * window.rows.input_size * window.columns.input_size),
            output.elements // (window.output_rows * window.columns.output_size),
            window.rows,
            window.columns,
        )

    @cached_property
    def sliding(self) -> Window:
        return Window(self.batches, self.rows, self.columns)


@dataclass(frozen=True)
class Ending:
    """mcs_finish_t"""

    sum_type: DType
    has_biases: bool
    per_channel: bool
    scaling: Factor
    zero_point: int = plain_number()
    clamp: Bounds = Bounds()


def ending(finish: Finish, channel_step: int = 1) -> tuple[Ending, Array | None, Array | None]:
    """With its biases, and its table with the scaling of every so many channels."""
    one, table = finish.scaling, None
    if one is not None and one.shift.size > 1:
        table = np.stack([one.multiplier, one.shift], 1)[::channel_step].astype(np.int32)
        one = None
    has_biases = bool(finish.bias.any())
    described = Ending(
        finish.bias.dtype,
        has_biases,
        table is not None,
        Factor.of(one),
        finish.zero_point,
        Bounds.of(finish.clamp),
    )
    return described, finish.bias if has_biases else None, table
