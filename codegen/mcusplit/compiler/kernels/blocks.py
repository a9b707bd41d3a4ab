"""Kernels that take a layer's filters a block at a time, each block through all the rows of a call."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Generic, Self, TypeVar

from mcusplit.compiler.kernels.arguments import Argument
from mcusplit.compiler.kernels.declaration import Kernel
from mcusplit.compiler.kernels.footprints import Footprint
from mcusplit.compiler.kernels.windows import WindowKernel

Plain = TypeVar("Plain", bound=WindowKernel)


@dataclass(frozen=True)
class BlockKernel(Kernel, Generic[Plain]):
    conv: Plain
    blocks: int

    has_blocks = True

    def footprint(self, parameter: str, arguments: Mapping[str, Argument]) -> Footprint | None:
        return self.conv.footprint(parameter, arguments)

    def with_rows_apart(self, parameter: str) -> Self:
        return replace(self, conv=self.conv.with_rows_apart(parameter))

    def further_size_facts(self) -> list[str]:
        return self.conv.further_size_facts()
