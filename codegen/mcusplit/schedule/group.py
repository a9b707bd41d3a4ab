"""The layer-by-layer schedule: each step computes all its rows before the next starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from mcusplit.graph import Graph, Layer, Tensor
from mcusplit.native import Action, Alias, Step, reset_steps
from mcusplit.schedule.packing import Block, pack

# What TFLM asks of its arena, so that every back end can state the same.
ARENA_ALIGNMENT_BYTES = 16
WORD_BYTES = 4


@dataclass(frozen=True, eq=False)
class Schedule:
    graph: Graph
    steps: tuple[Step, ...]
    reset_steps: tuple[Step, ...]
    offsets: Mapping[Tensor | Step, int]
    """Where each tensor, and each step's scratch, starts in the arena."""
    arena_bytes: int
    busiest_layer: Layer
    """The layer with the most bytes alive, which sets the floor for the arena."""
    busiest_bytes: int

    @cached_property
    def last_writers(self) -> dict[Tensor, Step]:
        """The step that completes each tensor."""
        return {tensor: step for step in self.steps for tensor in step.outputs}

    @cached_property
    def trace_points(self) -> dict[Tensor, int]:
        return {tensor: index for index, tensor in enumerate(self.last_writers)}


def schedule_group(graph: Graph, actions: Sequence[Action]) -> Schedule:
    last_use = _last_uses(graph, actions)
    blocks: dict[Tensor | Step, Block] = {
        t: Block(t.size_bytes, 0, last_use.get(t, 0)) for t in graph.inputs
    }
    for time, action in enumerate(actions):
        if isinstance(action, Alias):
            blocks[action.output] = blocks[action.source]
            continue
        for output in (tensor for tensor in action.outputs if tensor not in blocks):
            spent = [
                blocks[t]
                for t in action.may_overwrite
                if t in blocks and blocks[t].last_step == time
            ]
            blocks[output] = spent[0] if spent else Block(output.size_bytes, time, time)
            blocks[output].last_step = last_use[output]
        if action.scratch_bytes:
            blocks[action] = Block(action.scratch_bytes, time, time)

    distinct = list(dict.fromkeys(blocks.values()))
    alignment_bytes = max(
        [WORD_BYTES, *(t.dtype.itemsize for t in blocks if isinstance(t, Tensor))]
    )
    offsets = pack(distinct, alignment_bytes)
    alive_bytes = _alive_bytes(distinct, len(actions))
    busiest = alive_bytes.index(max(alive_bytes))
    return Schedule(
        graph,
        tuple(action for action in actions if isinstance(action, Step)),
        tuple(reset_steps(graph.layers)),
        {owner: offsets[block] for owner, block in blocks.items()},
        max((offsets[block] + block.size_bytes for block in distinct), default=0),
        actions[busiest].layer,
        alive_bytes[busiest],
    )


def _last_uses(graph: Graph, actions: Sequence[Action]) -> dict[Tensor, int]:
    """When each tensor's bytes are last read or written, under any of its names."""
    last_use = dict.fromkeys(graph.outputs, len(actions))
    for time, action in reversed(list(enumerate(actions))):
        if isinstance(action, Alias):
            last_use[action.source] = max(
                last_use.get(action.source, time), last_use.get(action.output, time)
            )
        else:
            for tensor in (*action.inputs, *action.outputs):
                last_use.setdefault(tensor, time)
    return last_use


def _alive_bytes(blocks: list[Block], step_count: int) -> list[int]:
    changes = [0] * (step_count + 2)
    for block in blocks:
        changes[block.first_step] += block.size_bytes
        changes[block.last_step + 1] -= block.size_bytes
    return list(accumulate(changes))[:step_count]
