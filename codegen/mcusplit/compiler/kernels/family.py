"""The kernels for one kind of core."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from mcusplit.compiler.kernels.arguments import Constant
from mcusplit.compiler.kernels.declaration import Kernel
from mcusplit.compiler.kernels.effort import Allowance
from mcusplit.compiler.kernels.step import Call, Step
from mcusplit.ir.graph import Array
from mcusplit.ir.graph.lut import Lut
from mcusplit.ir.ops import Operation
from mcusplit.ir.ops.convolution import Convolution


def no_call(*_: object) -> None:
    return None


@dataclass(frozen=True, eq=False)
class KnownAnswer:
    """A step whose inputs are all constants."""

    step: Step
    output: Constant

    @staticmethod
    def of(step: Step, output: Array) -> "KnownAnswer":
        return KnownAnswer(step, Constant.of(output.astype(step.outputs[0].dtype)))

    @property
    def scratch_offset(self) -> int:
        """After the output, in memory that is aligned for any kernel."""
        return len(self.output.content) + -len(self.output.content) % 16


def no_known_answers(_: Sequence[Step]) -> Iterable[KnownAnswer]:
    return ()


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
    known_answers: Callable[[Sequence[Step]], Iterable[KnownAnswer]] = no_known_answers
    """What `init` is to check, in a model with these steps."""
    macro: str = ""
    """The model defines it before it includes the kernels' headers."""
    unit: str = ""
    """What it runs on, if that is so much faster that a notice names the layers that do not."""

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
