"""What a kernel takes, and what it can be given."""

import enum
from dataclasses import dataclass, field

import numpy as np

from mcusplit.ir.graph import Array, Tensor

WORD_BYTES = 4


class Role(enum.Enum):
    READS = enum.auto()
    WRITES = enum.auto()
    UPDATES = enum.auto()
    """State, which lasts from one inference to the next."""
    WORKS_IN = enum.auto()
    """Scratch, which others may use between two calls."""
    ADDS_UP_IN = enum.auto()
    """Scratch that carries values from one call to the next."""


class Space(enum.Flag):
    ARENA = enum.auto()
    FLASH = enum.auto()
    STATE = enum.auto()


@dataclass(frozen=True)
class Parameter:
    name: str
    role: Role
    spaces: Space
    """Where its argument may lie."""
    alignment_bytes: int = 1
    """Beyond the word that all have. A row has it too, where every row of its tensor would."""
    is_optional: bool = False

    @property
    def c_type(self) -> str:
        return "mcs_source_t " if self.role == Role.READS else "uint8_t *"


def output(alignment_bytes: int = 1) -> Parameter:
    return Parameter("output", Role.WRITES, Space.ARENA | Space.STATE, alignment_bytes)


def source(name: str = "input", alignment_bytes: int = 1) -> Parameter:
    """A tensor, which may be a constant."""
    return Parameter(name, Role.READS, Space.ARENA | Space.FLASH | Space.STATE, alignment_bytes)


def constant(name: str, alignment_bytes: int = 1, *, is_optional: bool = False) -> Parameter:
    return Parameter(name, Role.READS, Space.FLASH, alignment_bytes, is_optional)


def state(name: str) -> Parameter:
    return Parameter(name, Role.UPDATES, Space.STATE)


def scratch(alignment_bytes: int = 1) -> Parameter:
    return Parameter("scratch", Role.WORKS_IN, Space.ARENA, alignment_bytes)


@dataclass(frozen=True)
class Constant:
    """An array in flash. Equal arrays are stored once."""

    content: bytes = field(repr=False)
    type_code: str
    alignment_bytes: int

    @staticmethod
    def of(values: Array, alignment_bytes: int = 1) -> "Constant":
        alignment_bytes = max(WORD_BYTES, values.itemsize, alignment_bytes)
        return Constant(values.tobytes(), values.dtype.str, alignment_bytes)

    @property
    def values(self) -> Array:
        return np.frombuffer(self.content, self.type_code)


@dataclass(frozen=True)
class Scratch:
    size_bytes: int


Argument = Tensor | Constant | Scratch | None


def space_of(argument: Tensor | Constant | Scratch) -> Space:
    if isinstance(argument, Constant):
        return Space.FLASH
    return Space.STATE if isinstance(argument, Tensor) and argument.is_state else Space.ARENA
