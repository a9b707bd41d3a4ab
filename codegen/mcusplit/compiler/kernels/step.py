"""Calls to the C kernels in firmware/kernels, as data."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mcusplit.ir.graph import Array, Layer, Tensor
from mcusplit.ir.ops.view import View

LOADED_ARGUMENTS = ("indices", "tables", "constants", "scratch")
WRITTEN_ARGUMENTS = ("output", "scratch", "state", "hidden", "cells", "sums")


@dataclass(frozen=True)
class Fields:
    """The members of a C structure. Those left out are zero; a string is an MCS_ constant."""

    items: tuple[tuple[str, Hashable], ...]

    def leaves(self, prefix: str = "") -> Iterator[tuple[str, Hashable]]:
        """Each plain member, by a path such as `window.rows.taps` or `sizes.2`."""
        for name, value in self.items:
            if isinstance(value, tuple):
                value = Fields(tuple((str(index), each) for index, each in enumerate(value)))
            if isinstance(value, Fields):
                yield from value.leaves(f"{prefix}{name}.")
            else:
                yield prefix + name, value

    def members(self) -> dict[str, Any]:
        """The leaves, with 0 for any other path."""
        return defaultdict(int, self.leaves())

    def with_member(self, path: str, value: Hashable) -> "Fields":
        name, _, rest = path.partition(".")
        items = dict(self.items)
        if rest:
            inner = items[name]
            assert isinstance(inner, Fields)
            value = inner.with_member(rest, value)
        return Fields(tuple((items | {name: value}).items()))


def fields(**values: Hashable) -> Fields:
    empty = (None, 0, Fields(()))
    return Fields(
        tuple((k, v) for k, v in values.items() if isinstance(v, np.dtype) or v not in empty)
    )


@dataclass(frozen=True)
class Routine:
    """An assembly function, rendered from templates/native/<template>.j2 with these settings."""

    template: str
    settings: tuple[tuple[str, int], ...]
    parameters: tuple[str, ...]
    code_bytes: int


@dataclass(frozen=True)
class Constant:
    """An array in flash. Equal arrays are stored once."""

    content: bytes = field(repr=False)
    type_code: str

    @staticmethod
    def of(values: Array) -> "Constant":
        return Constant(values.tobytes(), values.dtype.str)

    @property
    def values(self) -> Array:
        return np.frombuffer(self.content, self.type_code)

    @property
    def alignment_bytes(self) -> int:
        return max(4, self.values.itemsize)


@dataclass(frozen=True)
class Scratch:
    size_bytes: int
    lasts: bool = False
    """Whether it carries values from one row to the next."""


@dataclass(frozen=True)
class Lookup:
    """How a kernel finds the rows of an operand that lie apart, in a table of their offsets."""

    parameter: str
    entry_type: str
    taps: int
    """How many rows a call lists; 0 where it takes one, with no list."""
    stride: int
    dilation: int
    """Call r reads the entries r * stride + tap * dilation."""


Argument = Tensor | Constant | Scratch | None
Arguments = Mapping[str, Tensor | View | Array | Scratch | None]


@dataclass(frozen=True)
class Kernel:
    """mcs_<name>_row, specialised for one description. Layers that are alike share it."""

    name: str
    description: Fields
    parameters: tuple[tuple[str, str], ...]
    """C type and name of each."""
    lookups: tuple[Lookup, ...] = ()

    @property
    def is_check(self) -> bool:
        """It writes nothing, and returns whether the inference may go on."""
        return self.parameters[0][1] != "output"

    @property
    def pulls_input(self) -> bool:
        return self.name == "pull"

    @property
    def accumulates(self) -> bool:
        """It adds each row of its input to sums, and writes its output after the last."""
        return self.name == "accumulate"

    @property
    def may_fail(self) -> bool:
        return self.is_check or self.pulls_input

    def routines(self) -> Iterator[Routine]:
        return (value for _, value in self.description.leaves() if isinstance(value, Routine))

    @property
    def loading_parameters(self) -> list[str]:
        """Those of mcs_<name>_load, where the kernel expands its weights block by block."""
        names = [name for _, name in self.parameters if name in LOADED_ARGUMENTS]
        return names if "tables" in names else []


@dataclass(frozen=True, eq=False)
class Step:
    layer: Layer
    kernel: Kernel
    rows: int
    arguments: tuple[Argument, ...]
    starts_bytes: tuple[int, ...]
    """How far into each argument the kernel starts."""
    may_overwrite: tuple[Tensor, ...]
    """Inputs that the output can share its memory with."""
    places: Mapping[int, Constant] = field(default_factory=dict)
    """The table of each of the kernel's lookups, by the argument's position."""

    @property
    def scratch_bytes(self) -> int:
        return sum(each.size_bytes for each in self.arguments if isinstance(each, Scratch))

    @property
    def constants(self) -> list[Constant]:
        return [x for x in (*self.arguments, *self.places.values()) if isinstance(x, Constant)]

    @property
    def inputs(self) -> list[Tensor]:
        """Those in the arena, as for `outputs`."""
        return _activations(self.arguments[not self.kernel.is_check :])

    @property
    def outputs(self) -> list[Tensor]:
        return _activations(self.arguments[: not self.kernel.is_check])


def _activations(arguments: tuple[Argument, ...]) -> list[Tensor]:
    return [each for each in arguments if isinstance(each, Tensor) and each.is_activation]


@dataclass(frozen=True, eq=False)
class Alias:
    """The output is the source under another name, so there is nothing to run."""

    layer: Layer
    source: Tensor
    output: Tensor


@dataclass(frozen=True)
class Call:
    """A step before it is tied to its layer, in the form that is easiest to write."""

    name: str
    description: Fields
    rows: int
    output: Tensor | View | None
    arguments: Arguments
    may_overwrite: tuple[Tensor, ...] = ()

    def for_layer(self, layer: Layer) -> Step:
        parameters, starts_bytes = [], []
        arguments: list[Argument] = []
        for name, given in {
            **({"output": self.output} if self.output else {}),
            **self.arguments,
        }.items():
            starts_bytes.append(
                given.start * given.tensor.dtype.itemsize if isinstance(given, View) else 0
            )
            value = given.tensor if isinstance(given, View) else given
            stored = value.data if isinstance(value, Tensor) and value.data is not None else value
            arguments.append(Constant.of(stored) if isinstance(stored, np.ndarray) else stored)
            is_written = name in WRITTEN_ARGUMENTS
            parameters.append(("uint8_t *" if is_written else "mcs_source_t ", name))
        kernel = Kernel(self.name, self.description, tuple(parameters))
        return Step(
            layer, kernel, self.rows, tuple(arguments), tuple(starts_bytes), self.may_overwrite
        )
