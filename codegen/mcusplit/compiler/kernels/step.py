"""Calls to kernels, as data."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mcusplit.compiler.kernels.arguments import (
    Argument,
    Constant,
    Parameter,
    Role,
    Scratch,
    space_of,
)
from mcusplit.compiler.kernels.declaration import Kernel
from mcusplit.compiler.kernels.footprints import Footprint
from mcusplit.ir.graph import Array, Layer, Tensor
from mcusplit.ir.ops.view import View

Arguments = Mapping[str, Tensor | View | Array | Scratch | None]


@dataclass(frozen=True)
class RowTable:
    """How a kernel finds the rows of an operand that lie apart, in a table of their offsets."""

    parameter: str
    entry_type: str
    taps: int
    """How many rows a call lists; 0 where it takes one, with no list."""
    stride: int
    dilation: int
    """Call r reads the entries r * stride + tap * dilation."""


@dataclass(frozen=True)
class Sharing:
    """Two cores each compute a part of every call: half of its blocks, or else half of its rows."""

    blocks: int
    """1 where they share the rows."""
    scratch_offset: int
    """Of the second core's."""


@dataclass(frozen=True)
class Function:
    """The C function that runs a kernel over a range of rows. Steps that are alike share it."""

    kernel: Kernel
    row_tables: tuple[RowTable, ...] = ()
    sharing: Sharing | None = None


@dataclass(frozen=True, eq=False)
class Block:
    """Neighbouring steps that are repeated, or that run only on a condition."""

    held: tuple[Tensor, ...]
    """What comes from outside or goes there, and so must be in its place from start to end."""
    passes: int = 1
    condition: Tensor | None = None
    runs_if: bool = True


@dataclass(frozen=True, eq=False)
class Step:
    layer: Layer
    kernel: Kernel
    rows: int
    arguments: Mapping[str, Argument]
    """By the names of the kernel's parameters, and in their order."""
    starts_bytes: Mapping[str, int]
    """How far into each argument the kernel starts."""
    may_overwrite: tuple[Tensor, ...]
    """Inputs that the output can share its memory with."""
    row_tables: Mapping[RowTable, Constant] = field(default_factory=dict)
    sharing: Sharing | None = None
    blocks: tuple[Block, ...] = ()
    """Those that it lies in, the outermost first."""
    advances_bytes: Mapping[str, int] = field(default_factory=dict)
    """How much farther into an argument it starts with each pass of its innermost block."""

    @property
    def passes(self) -> int:
        return math.prod(block.passes for block in self.blocks)

    @cached_property
    def touched(self) -> list[Tensor]:
        """All that needs a place in the arena while it runs."""
        return [*self.inputs, *self.outputs, *(t for block in self.blocks for t in block.held)]

    @cached_property
    def function(self) -> Function:
        return Function(self.kernel, tuple(self.row_tables), self.sharing)

    def given(self) -> Iterator[tuple[Parameter, Argument]]:
        return zip(self.kernel.parameters, self.arguments.values(), strict=True)

    def footprint(self, parameter: Parameter) -> Footprint | None:
        return self.kernel.footprint(parameter.name, self.arguments)

    def row_table(self, parameter: Parameter) -> RowTable | None:
        return next((each for each in self.row_tables if each.parameter == parameter.name), None)

    @cached_property
    def scratch_bytes(self) -> int:
        return sum(x.size_bytes for x in self.arguments.values() if isinstance(x, Scratch))

    @property
    def longer_share(self) -> float:
        """Of its work, for the core that has more."""
        parts = (
            1 if not self.sharing else self.sharing.blocks if self.sharing.blocks > 1 else self.rows
        )
        return -(-parts // 2) / parts

    @property
    def keeps_scratch(self) -> bool:
        """From one call to the next."""
        return any(each.role == Role.ADDS_UP_IN for each in self.kernel.parameters)

    @property
    def constants(self) -> list[Constant]:
        everything = (*self.arguments.values(), *self.row_tables.values())
        return [each for each in everything if isinstance(each, Constant)]

    @cached_property
    def inputs(self) -> list[Tensor]:
        """Those in the arena, as for `outputs`."""
        return self._activations(Role.READS)

    @cached_property
    def outputs(self) -> list[Tensor]:
        return self._activations(Role.WRITES)

    def _activations(self, role: Role) -> list[Tensor]:
        return [
            argument
            for parameter, argument in self.given()
            if parameter.role == role and isinstance(argument, Tensor) and argument.is_activation
        ]


@dataclass(frozen=True, eq=False)
class Alias:
    """The output is the source under another name, so there is nothing to run."""

    layer: Layer
    source: Tensor
    output: Tensor


Action = Step | Alias


@dataclass(frozen=True)
class Call:
    """A step before it is tied to its layer, in the form that is easiest to write."""

    kernel: Kernel
    rows: int
    arguments: Arguments
    may_overwrite: tuple[Tensor, ...] = ()

    def for_layer(self, layer: Layer) -> Step:
        parameters = self.kernel.parameters
        if self.arguments.keys() != {each.name for each in parameters}:
            raise TypeError(f"{self.kernel.name} was given {list(self.arguments)}")
        arguments, starts_bytes = {}, {}
        for parameter in parameters:
            given, start_bytes = self.arguments[parameter.name], 0
            if isinstance(given, View):
                start_bytes = given.start * given.tensor.dtype.itemsize
                given = given.tensor
            arguments[parameter.name] = self._accepted(parameter, given)
            starts_bytes[parameter.name] = start_bytes
        return Step(layer, self.kernel, self.rows, arguments, starts_bytes, self.may_overwrite)

    def _accepted(self, parameter: Parameter, given: Tensor | Array | Scratch | None) -> Argument:
        stored = given.data if isinstance(given, Tensor) and given.data is not None else given
        argument = (
            Constant.of(stored, parameter.alignment_bytes)
            if isinstance(stored, np.ndarray)
            else stored
        )
        if not (space_of(argument) in parameter.spaces if argument else parameter.is_optional):
            raise TypeError(f"{self.kernel.name} cannot take {argument} for its {parameter.name}")
        return argument
