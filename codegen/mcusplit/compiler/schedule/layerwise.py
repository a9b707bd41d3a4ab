"""The layer-by-layer schedule: each step computes all its rows before the next starts."""

from collections import Counter
from collections.abc import Collection
from itertools import accumulate

import numpy as np

from mcusplit.compiler.kernels import Step, reset_steps
from mcusplit.compiler.schedule.buffers import Buffer, Buffers
from mcusplit.compiler.schedule.hot import SCRATCH_PASSES, HotPart, pack_hottest_first
from mcusplit.compiler.schedule.model import Schedule
from mcusplit.compiler.schedule.packing import Block, pack
from mcusplit.compiler.schedule.row_packing import Strip
from mcusplit.ir.graph import Tensor


def schedule_layerwise(buffers: Buffers, hot_bytes: int = 0) -> Schedule:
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
    if hot_bytes:
        passes = Counter({blocks[step]: SCRATCH_PASSES for step in steps if step in blocks})
        for buffer, count in buffers.passes().items():
            passes[held[buffer]] += count
        offsets, hot = _in_two({x: passes[x] for x in distinct}, hot_bytes, buffers.alignment_bytes)
    else:
        offsets, hot = pack(distinct, buffers.alignment_bytes), HotPart()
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
        hot=hot,
    )


def _in_two(
    passes: dict[Block, int], hot_bytes: int, alignment_bytes: int
) -> tuple[dict[Block, int], HotPart]:
    blocks = {
        Strip(np.array([0, x.size_bytes]), np.array([x.first_step]), np.array([x.last_step])): x
        for x in passes
    }

    def pack_rest(strips: Collection[Strip]) -> dict[Strip, int]:
        offsets = pack([blocks[strip] for strip in strips], alignment_bytes)
        return {strip: offsets[blocks[strip]] for strip in strips}

    counts = {strip: passes[block] for strip, block in blocks.items()}
    offsets, hot = pack_hottest_first(counts, hot_bytes, alignment_bytes, pack_rest)
    return {blocks[strip]: offset for strip, offset in offsets.items()}, hot


def _alive_bytes(blocks: list[Block], step_count: int) -> list[int]:
    changes = [0] * (step_count + 2)
    for block in blocks:
        changes[block.first_step] += block.size_bytes
        changes[block.last_step + 1] -= block.size_bytes
    return list(accumulate(changes))[:step_count]
