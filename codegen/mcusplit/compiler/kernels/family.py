"""The kernels for one kind of core."""

from collections.abc import Callable
from dataclasses import dataclass

from mcusplit.compiler.kernels.declaration import Kernel
from mcusplit.compiler.kernels.step import Call
from mcusplit.ir.graph.lut import Lut
from mcusplit.ir.ops import Operation
from mcusplit.ir.ops.convolution import Convolution


@dataclass(frozen=True, eq=False)
class Family:
    """Each module in `families` has one as its FAMILY, which a board file names in `kernels`."""

    name: str
    kernels: tuple[type[Kernel], ...]
    call: Callable[[Operation], Call | None]
    """None for an operation that it has no kernel for, or none that is exact."""
    fallback: "Family | None"
    """Which is asked next. The portable family is always last."""
    compressed_call: Callable[[Convolution, Lut], Call | None] = lambda conv, lut: None
    channel_step: int = 4
    """It is fastest with channels in multiples of this, so a few dead ones may stay."""
    is_plain_c: bool = False
    """Whether any core can run it."""

    @property
    def chain(self) -> tuple["Family", ...]:
        return (self, *self.fallback.chain) if self.fallback else (self,)
