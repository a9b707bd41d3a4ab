"""What one call of a kernel touches of one tensor. The scheduler and the replay checker each work out
the bytes from these in their own way."""

from dataclasses import dataclass
from fractions import Fraction

from mcusplit.ir.ops.window import Axis


@dataclass(frozen=True)
class OwnRow:
    """The tensor has a row for each call."""


@dataclass(frozen=True)
class Walked:
    """The first two axes count the calls. Strides are in elements."""

    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    further: tuple[tuple[int, int], ...] = ()
    """The size and stride of axes that are walked again from every place."""


@dataclass(frozen=True)
class Tapped:
    """The rows under a window, in each image of a batch."""

    axis: Axis


@dataclass(frozen=True)
class Listed:
    """Equally many rows for each output row, in each image of a batch."""

    rows: tuple[tuple[int, ...], ...]
    """Negative for an output row that reads none."""
    input_rows: int
    advance: Fraction
    """From one output row to the next, on average."""


@dataclass(frozen=True)
class Completed:
    """Calls count the input's rows, and the last under a window writes that window's row."""

    axis: Axis


Footprint = OwnRow | Walked | Tapped | Listed | Completed
