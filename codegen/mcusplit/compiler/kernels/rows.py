"""Which bytes of its tensors each call of a step touches, and steps whose tensors lie in rows apart."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from mcusplit.compiler.kernels.arguments import Constant, Parameter
from mcusplit.compiler.kernels.footprints import (
    Completed,
    Footprint,
    Listed,
    OwnRow,
    Tapped,
    Walked,
)
from mcusplit.compiler.kernels.step import RowTable, Step
from mcusplit.compiler.kernels.walk import ROW_AXES
from mcusplit.ir.graph import Array, Tensor

# Each row takes an entry in flash for each operand, and each tap a pointer on the stack.
MAX_ROWS = 1024
MAX_TAPS = 32
NO_ROW = -1


@dataclass(frozen=True, eq=False)
class Access:
    """One tensor of a step."""

    parameter: Parameter
    tensor: Tensor
    starts_bytes: Array
    """What the kernel's pointers are to point at, or NO_ROW. See `RowTable` for the order."""
    reach_bytes: tuple[int, int]
    """The span that is touched, counted from each start."""
    advance_bytes: Fraction
    """From one call to the next, on average."""
    taps: int = 0
    stride: int = 1
    dilation: int = 1

    def touches(self, rows: int) -> tuple[Array, Array]:
        """Each call and the first byte of a span that it touches, in order of the calls."""
        taps = np.arange(self.taps or 1) * self.dilation
        starts = self.starts_bytes[np.add.outer(np.arange(rows) * self.stride, taps)]
        return np.nonzero(starts != NO_ROW)[0], starts[starts != NO_ROW] + self.reach_bytes[0]

    @property
    def span_bytes(self) -> int:
        return self.reach_bytes[1] - self.reach_bytes[0]


@dataclass(frozen=True, eq=False)
class RowForm:
    step: Step
    accesses: tuple[Access, ...]

    @staticmethod
    def of(step: Step) -> "RowForm | None":
        """None for a step that is best, or only, run whole."""
        if not 1 < step.rows <= MAX_ROWS:
            return None
        accesses = []
        for parameter, tensor in step.given():
            if isinstance(tensor, Tensor):
                footprint = step.footprint(parameter)
                if footprint is None or tensor.is_state:
                    return None
                accesses.append(_access(step, parameter, tensor, footprint))
        is_small = all(x.taps <= MAX_TAPS and x.span_bytes > 0 for x in accesses)
        return RowForm(step, tuple(accesses)) if is_small else None

    def scattered(self, offsets: Mapping[Access, Array]) -> Step:
        """The step for tensors in rows apart, given the arena offset of each of their starts."""
        kernel, tables = self.step.kernel, {}
        for access in (each for each in self.accesses if each in offsets):
            entries, name = offsets[access], access.parameter.name
            entries = entries.astype("<u2" if entries.max() < 1 << 16 else "<u4")
            table = RowTable(
                name, f"{entries.dtype}_t", access.taps, access.stride, access.dilation
            )
            kernel, tables[table] = kernel.with_rows_apart(name), Constant.of(entries)
        return replace(self.step, kernel=kernel, row_tables=tables)


def _access(step: Step, parameter: Parameter, tensor: Tensor, footprint: Footprint) -> Access:
    calls = np.arange(step.rows)

    def of_rows(rows: Array, count: int, advance: Fraction, *taps: int) -> Access:
        size = tensor.size_bytes // count
        starts = np.where(rows < 0, NO_ROW, rows * size).ravel()
        return Access(parameter, tensor, starts, (0, size), advance * size, *taps)

    match footprint:
        case OwnRow():
            return of_rows(calls, step.rows, Fraction(1))
        case Walked():
            return _walked(step, parameter, tensor, footprint)
        case Listed(lists, inputs, advance):
            (images, rows), taps = np.divmod(calls, len(lists)), len(lists[0])
            own = np.array(lists)[rows]
            used = np.where(own < 0, NO_ROW, own + (images * inputs)[:, None])
            return of_rows(used, step.rows // len(lists) * inputs, advance, taps, taps)
        case Completed(axis):
            outputs, written = np.arange(axis.output_size), np.full(step.rows, NO_ROW)
            ends = np.minimum(outputs * axis.stride - axis.padding + axis.taps, axis.input_size)
            written[ends - 1] = outputs
            period = axis.stride if axis.output_size > 1 else axis.input_size
            return of_rows(written, axis.output_size, Fraction(1, period))
        case Tapped(axis):
            images_count, outputs_count = step.rows // axis.output_size, axis.output_size
            if images_count == 1:  # Neighbouring calls share their entries.
                span = (outputs_count - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1
                places, image = np.arange(span) - axis.padding, 0 * calls[:1]
                stride, dilation = axis.stride, axis.dilation
            else:
                firsts = calls % outputs_count * axis.stride - axis.padding
                places = np.add.outer(firsts, np.arange(axis.taps) * axis.dilation)
                image, stride, dilation = calls[:, None] // outputs_count, axis.taps, 1
            rows, between = np.divmod(places, axis.spacing)
            is_inside = (rows >= 0) & (rows < axis.input_size) & (between == 0)
            rows = np.where(is_inside, image * axis.input_size + rows, NO_ROW)
            count, advance = images_count * axis.input_size, Fraction(axis.stride, axis.spacing)
            return of_rows(rows, count, advance, axis.taps, stride, dilation)


def _walked(step: Step, parameter: Parameter, tensor: Tensor, walk: Walked) -> Access:
    item_bytes, strides = tensor.dtype.itemsize, walk.strides
    outer, inner = np.divmod(np.arange(step.rows), walk.sizes[1])
    starts = step.starts_bytes[parameter.name] + item_bytes * (
        outer * strides[0] + inner * strides[1]
    )
    within_row = [*zip(walk.sizes[ROW_AXES:], strides[ROW_AXES:], strict=True), *walk.further]
    extents = [item_bytes * (size - 1) * stride for size, stride in within_row]
    reach = sum(min(x, 0) for x in extents), sum(max(x, 0) for x in extents) + item_bytes
    return Access(parameter, tensor, starts, reach, Fraction(max(0, strides[1]) * item_bytes))
