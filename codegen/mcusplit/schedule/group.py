"""The layer-by-layer schedule: each step computes all its rows before the next starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from mcusplit.graph import Graph, Layer, Tensor
from mcusplit.native import Step
from mcusplit.schedule.packing import Block, pack

# What TFLM asks of its arena, so that every back end can state the same.
ARENA_ALIGNMENT_BYTES = 16
WORD_BYTES = 4


@dataclass(frozen=True, eq=False)
class Schedule:
    graph: Graph
    steps: tuple[Step, ...]
    offsets: Mapping[Tensor | Step, int]
    """Where each tensor, and each step's scratch, starts in the arena."""
    arena_bytes: int
    busiest_layer: Layer
    """The layer with the most bytes alive, which sets the floor for the arena."""
    busiest_bytes: int


def schedule_group(graph: Graph, steps_of: Mapping[Layer, Sequence[Step]]) -> Schedule:
    """Time is counted in layers; a layer's steps all see the same tensors alive."""
    end = len(graph.layers) - 1
    last_use = {t: time for time, layer in enumerate(graph.layers) for t in layer.activations}
    last_use |= dict.fromkeys(graph.outputs, end + 1)
    for layer in reversed(graph.layers):
        if not steps_of[layer]:  # Another name for its input, which must then live as long.
            source = layer.activations[0]
            last_use[source] = max(last_use[source], last_use.get(layer.outputs[0], 0))

    blocks: dict[Tensor | Step, Block] = {
        t: Block(t.size_bytes, 0, last_use[t]) for t in graph.inputs
    }
    for time, layer in enumerate(graph.layers):
        if not steps_of[layer]:
            blocks[layer.outputs[0]] = blocks[layer.activations[0]]
        for step in steps_of[layer]:
            if step.output not in blocks:
                spent = [blocks[t] for t in step.may_overwrite if t in blocks]
                spent = [block for block in spent if block.last_step == time]
                block = spent[0] if spent else Block(step.output.size_bytes, time, time)
                block.last_step = last_use.get(step.output, time)
                blocks[step.output] = block
            if step.scratch_bytes:
                blocks[step] = Block(step.scratch_bytes, time, time)

    distinct = list(dict.fromkeys(blocks.values()))
    alignment_bytes = max(
        [WORD_BYTES, *(t.dtype.itemsize for t in blocks if isinstance(t, Tensor))]
    )
    offsets = pack(distinct, alignment_bytes)
    alive_bytes = _alive_bytes(distinct, len(graph.layers))
    busiest = alive_bytes.index(max(alive_bytes))
    return Schedule(
        graph,
        tuple(step for layer in graph.layers for step in steps_of[layer]),
        {owner: offsets[block] for owner, block in blocks.items()},
        max((offsets[block] + block.size_bytes for block in distinct), default=0),
        graph.layers[busiest],
        alive_bytes[busiest],
    )


def _alive_bytes(blocks: list[Block], layer_count: int) -> list[int]:
    changes = [0] * (layer_count + 2)
    for block in blocks:
        changes[block.first_step] += block.size_bytes
        changes[block.last_step + 1] -= block.size_bytes
    return list(accumulate(changes))[:layer_count]
