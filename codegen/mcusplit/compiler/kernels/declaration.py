"""What every kernel says of itself. The scheduler, the replay checker, the cost model and the emitter
know kernels only by this."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from mcusplit.compiler.kernels.arguments import Argument, Parameter, Role
from mcusplit.compiler.kernels.footprints import Footprint
from mcusplit.compiler.kernels.structs import Leaf, Routine, leaves

Terms = dict[str, float]


def summed(parts: Iterable[Terms]) -> Terms:
    total = Counter[str]()
    for part in parts:
        total.update(part)
    return dict(total)


@dataclass(frozen=True)
class Kernel(ABC):
    """mcs_<name>_row of mcs_<name>.h. The members are those of mcs_<name>_t, which the compiler
    specialises it for; layers with equal kernels share that code."""

    name: ClassVar[str]
    shares_fit_of: ClassVar[str | None] = None
    """For a kernel that only some boards of a core use. It is a variant in that one's fit."""
    has_blocks: ClassVar[bool] = False
    """Whether mcs_<name>_row takes a block before the row, below the member `blocks`."""
    loading_parameters: ClassVar[tuple[str, ...]] = ()
    """Those of mcs_<name>_load, where the kernel expands its weights block by block."""
    takes_views: ClassVar[bool] = False
    """Whether all its calls together may touch only a part of a tensor."""
    pulls_input: ClassVar[bool] = False

    @property
    @abstractmethod
    def parameters(self) -> tuple[Parameter, ...]:
        """After the description and the row, in order."""

    @abstractmethod
    def work(self, rows: int) -> Terms:
        """How often each of its loops runs, which its instructions are fitted against. A kernel
        that is never timed by itself has none."""

    def work_in_every_call(self) -> Terms:
        """The terms of `work` that a loop repeats for each row."""
        return {}

    def footprint(self, parameter: str, arguments: Mapping[str, Argument]) -> Footprint | None:
        """Of a tensor, in one call. None for a kernel that only runs whole."""
        return None

    def with_rows_apart(self, parameter: str) -> Self:
        """By default, the member of the same name describes that tensor."""
        return replace(self, **{parameter: getattr(self, parameter).apart()})

    def variant_words(self) -> list[str]:
        """What else chooses among its loops, beside types and functions."""
        return []

    def further_size_facts(self) -> list[str]:
        """Those that depend on several members."""
        return []

    @property
    def separate_blocks(self) -> int:
        """Its blocks, if no two write the same byte, so that two cores can share them; or else 1."""
        return 1

    @classmethod
    def fit_name(cls) -> str:
        return cls.shares_fit_of or cls.name

    @property
    def is_check(self) -> bool:
        """It writes nothing, and returns whether the inference may go on."""
        return all(each.role != Role.WRITES for each in self.parameters)

    @property
    def may_fail(self) -> bool:
        return self.is_check or self.pulls_input

    @cached_property
    def leaves(self) -> tuple[Leaf, ...]:
        return tuple(leaves(self))

    @property
    def routines(self) -> list[Routine]:
        return [leaf.value for leaf in self.leaves if isinstance(leaf.value, Routine)]

    @property
    def variant(self) -> str:
        """Kernels of one variant differ only in their sizes."""
        named = (str(x.value) for x in self.leaves if isinstance(x.value, str | np.dtype))
        return " ".join([self.name, *named, *self.variant_words()])

    def size_facts(self) -> list[str]:
        """Those that decide which loops and branches the compiler keeps."""
        facts = ["always", self.variant, *self.further_size_facts()]
        for leaf in self.leaves:
            if isinstance(leaf.value, bool | Routine):
                facts.append(leaf.path)
            elif isinstance(leaf.value, int) and leaf.is_plain:
                facts.append(f"{leaf.path} {'extreme' if leaf.value in (-128, 127) else 'set'}")
            elif isinstance(leaf.value, int):
                facts += _facts_of_count(leaf.path, leaf.value)
        return facts


def _facts_of_count(path: str, count: int) -> list[str]:
    facts = exceeded(path, count, (0, 1, 2, 3, 4, 8, 16))
    if count > 4:
        facts.append(f"{path}%4={count % 4}")
        if count.bit_count() == 1:
            facts.append(f"{path} power")
    return facts


def exceeded(what: str, count: int, bounds: tuple[int, ...]) -> list[str]:
    return [f"{what}>{bound}" for bound in bounds if count > bound]
