"""A board with its groups, and the memory that they are expected to take."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from mcusplit.board import Board
from mcusplit.graph import Tensor
from mcusplit.native import Constant, Kernel, Routine, Step
from mcusplit.schedule import ARENA_ALIGNMENT_BYTES, Schedule

# Code sizes for the generated C interface, measured on Cortex-M4 and rounded up.
INTERFACE_BYTES = 320
TENSOR_DESCRIPTION_BYTES = 64
CALL_BYTES = 40
INTERFACE_RAM_BYTES = 12
LIBM_BYTES = 3500
LIBM_RAM_BYTES = 112
STATE_ALIGNMENT_BYTES = 8


@dataclass(frozen=True, eq=False)
class Device:
    board: Board
    groups: Mapping[int, Schedule]
    """By their place in the whole model's run order."""

    def steps(self) -> Iterator[Step]:
        return (
            step for group in self.groups.values() for step in (*group.steps, *group.reset_steps)
        )

    @property
    def arena_bytes(self) -> int:
        """Groups take turns in one arena."""
        return max(1, *(group.arena_bytes for group in self.groups.values()))

    def states(self) -> list[Tensor]:
        return [state for group in self.groups.values() for state in group.graph.states()]

    @property
    def state_bytes(self) -> int:
        return sum(
            state.size_bytes + -state.size_bytes % STATE_ALIGNMENT_BYTES for state in self.states()
        )

    @cached_property
    def flash_bytes(self) -> int:
        """Exact for constants, and an estimate on the high side for code."""
        tensors = sum(len(g.graph.inputs) + len(g.graph.outputs) for g in self.groups.values())
        interface_bytes = INTERFACE_BYTES + tensors * TENSOR_DESCRIPTION_BYTES
        return (
            self.board.build.firmware_flash_bytes + interface_bytes + _flash_bytes([*self.steps()])
        )

    @property
    def ram_bytes(self) -> int:
        build = self.board.build
        fixed_bytes = build.stack_bytes + build.firmware_ram_bytes + INTERFACE_RAM_BYTES
        return (
            fixed_bytes
            + ARENA_ALIGNMENT_BYTES
            + self.arena_bytes
            + self.state_bytes
            + LIBM_RAM_BYTES * _uses_libm(self.steps())
        )

    def shortages(self) -> list[str]:
        """A sentence for each kind of memory that is too small."""
        found = []
        if self.flash_bytes > self.board.flash_bytes:
            text = _shortage("flash", self.flash_bytes, self.board.flash_bytes)
            if largest := max(self.steps(), key=lambda step: _flash_bytes([step]), default=None):
                text += f"; {largest.layer.label} sets the floor at {_flash_bytes([largest]):,}"
            found.append(text)
        if self.ram_bytes > self.board.ram_bytes:
            group = max(self.groups.values(), key=lambda group: group.busiest_bytes)
            found.append(
                f"{_shortage('RAM', self.ram_bytes, self.board.ram_bytes)}; "
                f"{group.busiest_layer.label} sets the floor at {group.busiest_bytes:,}"
            )
        return found


def _shortage(memory: str, needed_bytes: int, available_bytes: int) -> str:
    return f"needs {needed_bytes:,} bytes of {memory} and has {available_bytes:,}"


def _flash_bytes(steps: Sequence[Step]) -> int:
    constants: set[Constant] = {constant for step in steps for constant in step.constants}
    kernels: set[Kernel] = {step.kernel for step in steps}
    routines: set[Routine] = {routine for kernel in kernels for routine in kernel.routines()}
    return (
        sum(len(each.content) + -len(each.content) % each.alignment_bytes for each in constants)
        + sum(kernel.code_bytes for kernel in kernels)
        + sum(routine.code_bytes for routine in routines)
        + len(steps) * CALL_BYTES
        + LIBM_BYTES * _uses_libm(steps)
    )


def _uses_libm(steps: Iterable[Step]) -> bool:
    return any(step.kernel.uses_libm for step in steps)
