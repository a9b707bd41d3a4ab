"""A device whose steps and buffers are planned here: the native back end, and NNoM."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from mcusplit.compiler.backends.device import Device, Needs
from mcusplit.compiler.costs import Item, Ledger, load_costs
from mcusplit.compiler.kernels import Effort, KnownAnswer, Step, family_named
from mcusplit.compiler.schedule import Schedule, check_schedule
from mcusplit.ir.graph import Layer, Tensor
from mcusplit.model.simplify import Origin

STREAM_CODE_BYTES = 160
KNOWN_ANSWER_CODE_BYTES = 96
TWO_PARTS_CODE_BYTES = 256
# The twins' cores take turns on one stack.
SECOND_STACK_BYTES = 3072


@dataclass(frozen=True, eq=False)
class ScheduledDevice(Device):
    groups: Mapping[int, Schedule]
    origins: Mapping[Tensor, Origin] = field(default_factory=dict)
    """Of the tensors that have lost dead channels."""
    effort: Effort = field(default_factory=Effort)

    @property
    def schedules(self) -> Mapping[int, Schedule]:
        return self.groups

    def step_items(self, steps: Iterable[Step]) -> Iterator[Item]:
        return (item for step in steps for item in load_costs(self.board).items(step))

    def steps(self) -> Iterator[Step]:
        return (
            step for group in self.groups.values() for step in (*group.steps, *group.reset_steps)
        )

    @cached_property
    def known_answers(self) -> list[KnownAnswer]:
        """What `init` checks."""
        return list(family_named(self.board.kernels).known_answers(list(self.steps())))

    def states(self) -> list[Tensor]:
        """A shift register has room for its new rows too, under the same name."""
        used = (
            x for step in self.steps() for x in step.arguments.values() if isinstance(x, Tensor)
        )
        rooms = {t.name: t for t in sorted(used, key=lambda t: t.size_bytes) if t.is_state}
        return [rooms.get(state.name, state) for state in super().states()]

    def traced(self, id: int) -> dict[Tensor, Layer]:
        return {
            self.origins[tensor].whole if tensor in self.origins else tensor: step.layer
            for tensor, step in self.groups[id].last_writers.items()
        }

    def kept_channels(self) -> dict[Tensor, tuple[int, ...]]:
        return {origin.whole: origin.channels for origin in self.origins.values()}

    @property
    def streams_input(self) -> bool:
        return any(group.pull for group in self.groups.values())

    @property
    def has_tuned_kernels(self) -> bool:
        return family_named(self.board.kernels).is_tuned

    def settled(self) -> "ScheduledDevice":
        for group in self.groups.values():
            check_schedule(group)
        return self

    def _needs(self) -> Needs:
        costs = load_costs(self.board)
        looped = (x.step for g in self.groups.values() for loop in g.loops for x in loop.stages)
        has_second_stack = not self.board.emulator and any(x.sharing for x in self.steps())
        ledger = Ledger.of(
            [
                *self._interface_items(),
                *self.step_items(self.steps()),
                *self.step_items(each.step for each in self.known_answers),
                *(
                    Item(x, len(x.output.content), KNOWN_ANSWER_CODE_BYTES)
                    for x in self.known_answers
                ),
                *map(costs.loop_item, looped),
                Item("two parts", code_bytes=TWO_PARTS_CODE_BYTES if self.hot_arena_bytes else 0),
                Item("second stack", ram_bytes=SECOND_STACK_BYTES if has_second_stack else 0),
                Item("stream", code_bytes=STREAM_CODE_BYTES if self.streams_input else 0),
            ]
        )
        # Groups take turns in one arena.
        arena_bytes = max(group.arena_bytes for group in self.groups.values())
        return Needs(
            ledger.constant_bytes,
            ledger.code_bytes,
            arena_bytes,
            ledger.ram_bytes + self.state_bytes,
        )

    def flash_floor(self) -> tuple[Layer, int]:
        ledgers = ((step.layer, Ledger.of(self.step_items([step]))) for step in self.steps())
        floors = ((layer, each.constant_bytes + each.code_bytes) for layer, each in ledgers)
        return max(floors, key=lambda floor: floor[1], default=(self.ram_floor()[0], 0))

    def ram_floor(self) -> tuple[Layer, int]:
        group = max(self.groups.values(), key=lambda group: group.busiest_bytes)
        return group.busiest_layer, group.busiest_bytes
