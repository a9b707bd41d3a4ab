"""The kernels for one kind of core."""

from collections.abc import Callable
from dataclasses import dataclass

from mcusplit.compiler.kernels.declaration import Kernel
from mcusplit.compiler.kernels.effort import Allowance
from mcusplit.compiler.kernels.step import Call
from mcusplit.ir.graph.lut import Lut
from mcusplit.ir.ops import Operation
from mcusplit.ir.ops.convolution import Convolution


def no_call(*_: object) -> None:
    return None


@dataclass(frozen=True, eq=False)
class Family:
    """Each module in `families` has one as its FAMILY, which a board file names in `kernels`."""

    name: str
    kernels: tuple[type[Kernel], ...]
    call: Callable[[Operation], Call | None]
    """None for an operation that it has no kernel for, or none that is exact."""
    fallback: "Family | None"
    """Which is asked next. The portable family is always last."""
    compressed_call: Callable[[Convolution, Lut, Allowance | None], Call | None] = no_call
    channel_step: int = 4
    """It is fastest with channels in multiples of this, so a few dead ones may stay."""
    is_plain_c: bool = False
    """Whether any core can run it."""
    faster_call: Callable[[Operation, Allowance], Call | None] = no_call
    """Asked before `call`, unless the board has no memory to spare."""

    def offer(self, operation: Operation, allowance: Allowance | None) -> Call | None:
        return (self.faster_call(operation, allowance) if allowance else None) or self.call(
            operation
        )

    @property
    def is_tuned(self) -> bool:
        return self.fallback is not None

    @property
    def chain(self) -> tuple["Family", ...]:
        return (self, *self.fallback.chain) if self.fallback else (self,)
