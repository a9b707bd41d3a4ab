"""A board with its groups, and the memory that they are expected to take."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from mcusplit.compiler.costs import Duration, Item, load_costs
from mcusplit.compiler.schedule import ARENA_ALIGNMENT_BYTES, Schedule
from mcusplit.ir.graph import Graph, Layer, Tensor
from mcusplit.target.board import Board, twin_of

if TYPE_CHECKING:
    from mcusplit.compiler.backends.backend import Backend

INTERFACE_RAM_BYTES = 12
STATE_ALIGNMENT_BYTES = 8


@dataclass(frozen=True)
class Needs:
    """Exact for constants and the arena, and on the high side for the rest."""

    constant_bytes: int
    code_bytes: int
    arena_bytes: int
    static_bytes: int
    """Other RAM, such as state."""


@dataclass(frozen=True, eq=False)
class Device(ABC):
    backend: "Backend[Any]"
    board: Board
    graphs: Mapping[int, Graph]
    """Its groups, by their place in the whole model's run order."""

    @abstractmethod
    def _needs(self) -> Needs: ...

    def _layers(self) -> Iterator[Layer]:
        return (layer for graph in self.graphs.values() for layer in graph.layers)

    def flash_floor(self) -> tuple[Layer, int]:
        """The layer that takes the most, and how many bytes."""
        return max(((x, x.weight_bytes) for x in self._layers()), key=lambda floor: floor[1])

    def ram_floor(self) -> tuple[Layer, int]:
        floors = (
            (x, sum(t.size_bytes for t in (*x.activations, *x.outputs))) for x in self._layers()
        )
        return max(floors, key=lambda floor: floor[1])

    @property
    def schedules(self) -> Mapping[int, Schedule]:
        """By group; none where a runtime plans for itself."""
        return {}

    def _alignment_bytes(self, least_bytes: int) -> int:
        return max([least_bytes, *(each.alignment_bytes for each in self.schedules.values())])

    @property
    def arena_alignment_bytes(self) -> int:
        return self._alignment_bytes(ARENA_ALIGNMENT_BYTES)

    @property
    def state_alignment_bytes(self) -> int:
        return self._alignment_bytes(STATE_ALIGNMENT_BYTES)

    def states(self) -> list[Tensor]:
        return [state for graph in self.graphs.values() for state in graph.states()]

    @property
    def state_bytes(self) -> int:
        sizes = (state.size_bytes for state in self.states())
        return sum(size + -size % self.state_alignment_bytes for size in sizes)

    def traced(self, id: int) -> dict[Tensor, Layer]:
        """The tensors that a trace build reports for that group, in its order."""
        return {}

    def kept_channels(self) -> dict[Tensor, tuple[int, ...]]:
        """Those that are computed, of each tensor that has dead ones."""
        return {}

    @property
    def streams_input(self) -> bool:
        return False

    @cached_property
    def durations(self) -> Mapping[Layer, Duration]:
        """For one inference."""
        return self.backend.device_durations(self)

    @property
    def duration(self) -> Duration:
        return sum(self.durations.values(), Duration())

    def settled(self) -> "Device":
        """With whatever is too slow to find out for every trial."""
        return self

    @cached_property
    def needs(self) -> Needs:
        return self._needs()

    @property
    def arena_bytes(self) -> int:
        return max(1, self.needs.arena_bytes)

    def _interface_items(self) -> Iterator[Item]:
        costs = load_costs(self.board)
        yield costs.device_item()
        for id, graph in self.graphs.items():
            yield costs.group_item(id)
            yield from (costs.tensor_item(id, tensor) for tensor in (*graph.inputs, *graph.outputs))

    @property
    def _code_bytes(self) -> int:
        return self.board.firmware_flash_bytes + math.ceil(
            self.board.code_scale * self.needs.code_bytes
        )

    @property
    def flash_bytes(self) -> int:
        return self._code_bytes + self.needs.constant_bytes

    @property
    def _code_ram_bytes(self) -> int:
        step_bytes = self.board.code_ram_step_bytes
        return -(-self._code_bytes // step_bytes) * step_bytes if step_bytes else 0

    @property
    def _ram_bytes_beside_arena(self) -> int:
        board = self.board
        return (
            (0 if board.stack_is_apart else board.stack_bytes)
            + board.firmware_ram_bytes
            + INTERFACE_RAM_BYTES
            + self.arena_alignment_bytes
            + self.needs.static_bytes
            + self._code_ram_bytes
        )

    @property
    def arena_room_bytes(self) -> int:
        """In internal RAM."""
        return self.board.ram_bytes - self._ram_bytes_beside_arena

    @property
    def arena_in_psram(self) -> bool:
        """Only where it must be, as PSRAM is slower."""
        cold_bytes = self.arena_bytes - self.hot_arena_bytes
        return self.arena_room_bytes < self.arena_bytes and cold_bytes <= self.board.psram_bytes

    @property
    def hot_arena_bytes(self) -> int:
        """The part that stays in internal RAM, of an arena that is in two."""
        return max((each.hot.room_bytes for each in self.schedules.values()), default=0)

    @property
    def ram_bytes(self) -> int:
        return self._ram_bytes_beside_arena + (
            self.hot_arena_bytes if self.arena_in_psram else self.arena_bytes
        )

    @property
    def twin(self) -> Board | None:
        outside_bytes = self.arena_bytes - self.hot_arena_bytes if self.arena_in_psram else 0
        return twin_of(self.board, outside_bytes - self._code_ram_bytes)

    @property
    def fits(self) -> bool:
        return self.flash_bytes <= self.board.flash_bytes and self.ram_bytes <= self.board.ram_bytes
