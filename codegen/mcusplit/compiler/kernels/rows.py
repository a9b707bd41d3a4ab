"""Which bytes of its tensors each call of a step touches, and steps whose tensors lie in rows apart."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from mcusplit.compiler.kernels import describe
from mcusplit.compiler.kernels.step import Call, Constant, Lookup, Step, fields
from mcusplit.compiler.kernels.walk import INNER_AXES, ROW_AXES, row_count
from mcusplit.ir.graph import Array, Layer, Tensor

# Each row takes an entry in flash for each operand, and each tap a pointer on the stack.
MAX_ROWS = 1024
MAX_TAPS = 32
NO_ROW = -1
_ROW_KERNELS = ("binary", "binary_helium", "unary", "copy", "normalize", "pull", "reduce", "resize")


@dataclass(frozen=True, eq=False)
class Access:
    """One tensor of a step."""

    position: int
    """Among the arguments."""
    tensor: Tensor
    path: str
    """Of its mcs_operand_t in the description."""
    starts_bytes: Array
    """What the kernel's pointers are to point at, or NO_ROW. See `Lookup` for the order."""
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
        members = step.kernel.description.members()
        window = next((p.removesuffix("batches") for p in members if p.endswith(".batches")), "")
        tensors = {i: x for i, x in enumerate(step.arguments) if isinstance(x, Tensor)}
        is_known = window or step.kernel.name in _ROW_KERNELS
        has_state = any(tensor.is_state for tensor in tensors.values())
        if not is_known or has_state or not 1 < step.rows <= MAX_ROWS:
            return None
        accesses = [_access(step, members, window, *each) for each in tensors.items()]
        is_small = all(x.taps <= MAX_TAPS and x.span_bytes > 0 for x in accesses)
        return RowForm(step, tuple(accesses)) if is_small else None

    def scattered(self, offsets: Mapping[Access, Array]) -> Step:
        """The step for tensors in rows apart, given the arena offset of each of their starts."""
        kernel, places = self.step.kernel, {}
        for access, entries in offsets.items():
            table = entries.astype("<u2" if entries.max() < 1 << 16 else "<u4")
            places[access.position] = Constant.of(table)
            _, name = kernel.parameters[access.position]
            lookup = Lookup(name, f"{table.dtype}_t", access.taps, access.stride, access.dilation)
            description = kernel.description.with_member(f"{access.path}.is_by_row", True)
            kernel = replace(kernel, description=description, lookups=(*kernel.lookups, lookup))
        return replace(self.step, kernel=kernel, places=places)


def pull_step(tensor: Tensor, reader: Layer) -> Step:
    """Fills a streamed input."""
    rows = row_count(tensor)
    description = fields(output=describe.operand(tensor), depth=tensor.elements // rows)
    return Call("pull", description, rows, tensor, {}).for_layer(reader)


def _access(
    step: Step, members: dict[str, Any], window: str, position: int, tensor: Tensor
) -> Access:
    (_, name), calls = step.kernel.parameters[position], np.arange(step.rows)
    if members["sizes.0"]:
        return _walked(step, members, position, tensor)

    def of_rows(rows: Array, count: int, advance: Fraction, *taps: int) -> Access:
        size = tensor.size_bytes // count
        starts = np.where(rows < 0, NO_ROW, rows * size).ravel()
        return Access(position, tensor, window + name, starts, (0, size), advance * size, *taps)

    if step.kernel.name == "resize" and name == "input":
        inputs, outputs, table = (
            members["input_height"],
            members["output_height"],
            step.constants[0],
        )
        pairs = (
            table.values.reshape(-1, 3)[calls % outputs, :2] + (calls // outputs * inputs)[:, None]
        )
        return of_rows(pairs, step.rows // outputs * inputs, Fraction(inputs, outputs), 2, 2)
    accumulates = step.kernel.accumulates
    if not window or name == ("input" if accumulates else "output"):
        return of_rows(calls, step.rows, Fraction(1))

    inputs, outputs, taps, stride, dilation, padding, spacing = (
        members[f"{window}rows.{each}"]
        for each in (
            "input_size",
            "output_size",
            "taps",
            "stride",
            "dilation",
            "padding",
            "spacing",
        )
    )
    if accumulates:
        written = np.full(step.rows, NO_ROW)
        written[np.minimum(np.arange(outputs) * stride - padding + taps, inputs) - 1] = range(
            outputs
        )
        return of_rows(written, outputs, Fraction(1, stride if outputs > 1 else inputs))
    advance, images = Fraction(stride, spacing), step.rows // outputs
    if images == 1:  # Neighbouring calls share their entries.
        places, image = (
            np.arange((outputs - 1) * stride + (taps - 1) * dilation + 1) - padding,
            0 * calls[:1],
        )
    else:
        places = np.add.outer(calls % outputs * stride - padding, np.arange(taps) * dilation)
        image, stride, dilation = calls[:, None] // outputs, taps, 1
    is_inside = (places >= 0) & (places < inputs * spacing) & (places % spacing == 0)
    rows = np.where(is_inside, image * inputs + places // spacing, NO_ROW)
    return of_rows(rows, images * inputs, advance, taps, stride, dilation)


def _walked(step: Step, members: dict[str, Any], position: int, tensor: Tensor) -> Access:
    (_, name), item_bytes = step.kernel.parameters[position], tensor.dtype.itemsize

    def axes(path: str) -> Array:
        return np.array([members[f"{path}.{axis}"] for axis in range(ROW_AXES + INNER_AXES)])

    sizes, strides = axes("sizes"), axes(f"{name}.strides")
    outer, inner = np.divmod(np.arange(step.rows), sizes[1])
    starts = step.starts_bytes[position] + item_bytes * (outer * strides[0] + inner * strides[1])
    extents = (item_bytes * (sizes - 1) * strides)[ROW_AXES:]
    if step.kernel.name == "reduce" and name == "input":
        reduced_sizes, reduced_strides = axes("reduced_sizes"), axes("reduced.strides")
        extents = np.append(extents, item_bytes * (reduced_sizes - 1) * reduced_strides)
    reach = int(extents.clip(max=0).sum()), int(extents.clip(min=0).sum()) + item_bytes
    advance = Fraction(max(0, int(strides[1])) * item_bytes)
    return Access(position, tensor, f"{name}.operand", starts, reach, advance)
