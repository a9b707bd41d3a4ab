"""The layer-by-layer schedule: each step computes all its rows before the next starts."""

from itertools import accumulate

from mcusplit.compiler.kernels import Step, reset_steps
from mcusplit.compiler.schedule.buffers import Buffer, Buffers
from mcusplit.compiler.schedule.model import Schedule
from mcusplit.compiler.schedule.packing import Block, pack
from mcusplit.ir.graph import Tensor


def schedule_layerwise(buffers: Buffers) -> Schedule:
    graph, steps = buffers.graph, buffers.steps
    held: dict[Buffer, Block] = {}
    for buffer in buffers.all:
        spent = buffers.overwritten_by(buffer.first_step) if buffer.first_step >= 0 else None
        held[buffer] = (
            held[spent] if spent else Block(buffer.size_bytes, max(buffer.first_step, 0), 0)
        )
        held[buffer].last_step = max(buffer.last_step, 0)
    blocks: dict[Tensor | Step, Block] = {t: held[buffer] for t, buffer in buffers.of.items()}
    blocks |= {x: Block(x.scratch_bytes, i, i) for i, x in enumerate(steps) if x.scratch_bytes}

    distinct = list(dict.fromkeys(blocks.values()))
    offsets = pack(distinct, buffers.alignment_bytes)
    alive_bytes = _alive_bytes(distinct, max(len(steps), 1))
    busiest = alive_bytes.index(max(alive_bytes))
    return Schedule(
        graph,
        steps,
        buffers.aliases,
        tuple(reset_steps(graph.layers)),
        {owner: offsets[block] for owner, block in blocks.items()},
        max((offsets[block] + block.size_bytes for block in distinct), default=0),
        steps[busiest].layer if steps else graph.layers[0],
        alive_bytes[busiest],
        tuple(enumerate(alive_bytes[: len(steps)])),
    )


def _alive_bytes(blocks: list[Block], step_count: int) -> list[int]:
    changes = [0] * (step_count + 2)
    for block in blocks:
        changes[block.first_step] += block.size_bytes
        changes[block.last_step + 1] -= block.size_bytes
    return list(accumulate(changes))[:step_count]
