"""The packed kernels for the ESP32's and the S3's scalar core, with the loops of
firmware/kernels/mcs_lx6.h, and dense layers on MAC16."""

from dataclasses import dataclass, replace

import numpy as np

from mcusplit.compiler.kernels import layout
from mcusplit.compiler.kernels.arguments import Scratch
from mcusplit.compiler.kernels.declaration import Terms
from mcusplit.compiler.kernels.effort import Allowance
from mcusplit.compiler.kernels.families import packed
from mcusplit.compiler.kernels.families.packed.common import LANES, PARAMETERS, fold
from mcusplit.compiler.kernels.folded import Folded
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.windows import Counts, WindowKernel, images_of, window_call
from mcusplit.ir.ops import Operation

ROUND_WEIGHTS = 16
# The other kernels stage about so much too.
FREE_SCRATCH_BYTES = 1280
FEWEST_FILTERS = 4


@dataclass(frozen=True)
class DenseMac16(WindowKernel):
    finish: Folded
    rounds: int
    blocks: int

    name = "dense_mac16"
    parameters = PARAMETERS
    has_blocks = True

    @property
    def separate_blocks(self) -> int:
        return self.blocks

    def own_work(self, counts: Counts) -> Terms:
        staged = counts.rows * self.blocks * counts.inputs
        return self.finish.work(counts.outputs) | {"staged": staged, "rounds": counts.outputs * self.rounds}


def faster_call(operation: Operation, allowance: Allowance) -> Call | None:
    return _dense_call(operation, allowance) or packed.call(LANES, operation, allowance)


def _dense_call(conv: Operation, allowance: Allowance) -> Call | None:
    if not layout.is_int8_convolution(conv):
        return None
    window, weights = conv.window, layout.padded(layout.filters_of(conv), ROUND_WEIGHTS)
    is_dense = window.taps == window.columns.output_size == conv.groups == 1 and not window.is_padded
    staged_bytes = 2 * weights.shape[1]
    has_room = staged_bytes <= FREE_SCRATCH_BYTES + allowance.scratch_bytes + allowance.idle_bytes
    suits = is_dense and len(weights) >= FEWEST_FILTERS and (has_room or allowance.is_lavish)
    if not suits or not (ending := fold(conv, -127 * weights[:, 1::2].sum(1))):
        return None
    weights[:, ::2] += 128
    blocks = 2 if allowance.wants_halves and len(weights) % 2 == 0 else 1
    kernel = DenseMac16(images_of(conv), ending.description, weights.shape[1] // ROUND_WEIGHTS, blocks)
    arguments: Arguments = {
        "weights": weights.astype(np.uint8).view("<u4").ravel(),
        "constants": ending.constants.ravel(),
        "scratch": Scratch(staged_bytes),
    }
    return window_call(kernel, conv, arguments)


FAMILY = replace(
    packed.family_with("lx6", LANES, is_plain_c=False),
    kernels=(*packed.KERNELS, DenseMac16),
    fallback=packed.FAMILY,
    faster_call=faster_call,
    macro="MCS_LX6",
)
