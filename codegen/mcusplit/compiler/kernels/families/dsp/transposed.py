"""Transposed convolutions, a phase at a time."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from mcusplit.compiler.kernels.arguments import Scratch
from mcusplit.compiler.kernels.declaration import Terms
from mcusplit.compiler.kernels.families.dsp import streams
from mcusplit.compiler.kernels.families.dsp.convolution import (
    MAX_OFFSET_BYTES,
    PARAMETERS,
    USUAL_MULTIPLIES,
    staging_work,
)
from mcusplit.compiler.kernels.families.dsp.dot_routine import DotRoutine, Tile, Weights
from mcusplit.compiler.kernels.folded import Sums, fold_finish
from mcusplit.compiler.kernels.phases import phases_of, weights_by_phase
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.structs import Bounds, Images
from mcusplit.compiler.kernels.windows import Counts, WindowKernel, images_of, window_call
from mcusplit.ir.ops.convolution import Convolution

# Loading and unpacking a step's weights takes about as long as this many pixels, and ending a round
# as this many steps.
WEIGHT_PIXELS, ROUND_STEPS = 1.5, 0.3


@dataclass(frozen=True)
class TransposedDsp(WindowKernel):
    clamp: Bounds
    pixels: int
    whole: DotRoutine

    name = "transposed_dsp"
    parameters = PARAMETERS

    def own_work(self, counts: Counts) -> Terms:
        window, terms = self.window, Counter[str]()
        share = counts.rows / window.rows.output_size
        for (rows, down), (width, across) in product(
            phases_of(window.rows), phases_of(window.columns)
        ):
            tiles = share * rows * -(-width // self.pixels)
            steps = _steps(down * across * counts.inputs, self.whole.round_steps)
            terms.update(self.whole.work(tiles, steps))
            terms.update(
                staging_work(window, tiles * down * across, self.pixels) | {"tiles": tiles}
            )
        clamped = counts.outputs if self.clamp.narrows_int8 else 0
        return {**terms, "clamped": clamped, "pixels": 0, "outputs": 0}


def _steps(depth: int, round_steps: int) -> int:
    """Whole rounds, of which even a phase with no taps takes one."""
    return round_steps * max(1, -(-depth // (2 * round_steps)))


def _best_pixels(window: Images) -> int:
    widths = [width for width, _ in phases_of(window.columns) if width]
    pixel_bytes = window.columns.spacing * window.output_channels
    return min(
        range(1, min(*widths, 4, 1 + (MAX_OFFSET_BYTES - 1) // pixel_bytes) + 1),
        key=lambda pixels: sum(-(-width // pixels) for width in widths) * (pixels + WEIGHT_PIXELS),
    )


def transposed_call(conv: Convolution) -> Call | None:
    window, channels = images_of(conv), conv.output_channels
    across, parts = window.columns.spacing, weights_by_phase(conv)
    pixels, blocks = _best_pixels(window), streams.blocks_of(channels, 2)
    round_steps = min(
        range(1, USUAL_MULTIPLIES // 8 + 1),
        key=lambda size: sum(_steps(x[0].size, size) for x in parts) * (1 + ROUND_STEPS / size),
    )
    kinds = {streams.weights_for(part) for part in parts if part.size}
    weights = kinds.pop() if len(kinds) == 1 else Weights.BYTES
    arithmetics, phases, staged_bytes = set(), [], []
    for part in parts:
        finish = fold_finish(conv.finish, Sums.of(replace(conv, weights=part)))
        if finish is None:
            return None
        depth, endings = (
            2 * _steps(part[0].size, round_steps),
            streams.Endings.folded(finish, weights, blocks),
        )
        filters = streams.in_staged_order(
            part.reshape(channels, part[0].size), depth, by_words=conv.input_channels % 4 == 0
        )
        arithmetics.add(endings.arithmetic)
        phases.append(endings.stream(filters[blocks]))
        staged_bytes.append(2 * pixels * depth)
    if len(arithmetics) > 1:
        return None
    starts_bytes = np.cumsum([8 * len(phases), *(each.nbytes for each in phases[:-1])])
    table = np.stack([starts_bytes, staged_bytes], 1).astype("<u4")
    routine = DotRoutine(
        Tile(pixels), pixels, arithmetics.pop(), 0, round_steps, channels, across * channels
    )
    kernel = TransposedDsp(window, Bounds.of(conv.finish.clamp), pixels, routine)
    arguments: Arguments = {
        "stream": np.concatenate([table.ravel(), *phases]),
        "scratch": Scratch(max(staged_bytes)),
    }
    return window_call(kernel, conv, arguments)
