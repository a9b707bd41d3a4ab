"""The packed kernels for the ESP32's and the S3's scalar core, with the loops of
firmware/kernels/mcs_lx6.h, and dense and depthwise layers on MAC16.

MAC16 serves only where it would save cycles too at 1.5 for each product, the worst that has been
published. Convolutions share each load between twelve products without it, so there it would not.
"""

from dataclasses import astuple, dataclass, replace

import numpy as np

from mcusplit.compiler.kernels import arguments as takes
from mcusplit.compiler.kernels import layout
from mcusplit.compiler.kernels.arguments import Scratch
from mcusplit.compiler.kernels.declaration import Terms
from mcusplit.compiler.kernels.effort import Allowance
from mcusplit.compiler.kernels.families import packed
from mcusplit.compiler.kernels.families.packed.common import LANES, PARAMETERS, fold, padding_bytes
from mcusplit.compiler.kernels.folded import Folded
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.structs import Routine, plain_number
from mcusplit.compiler.kernels.windows import Counts, WindowKernel, images_of, window_call
from mcusplit.ir.ops import Operation
from mcusplit.ir.ops.convolution import Convolution

FLASH_CACHE_BYTES = 32 << 10
ROUND_WEIGHTS = 16
# The other kernels stage about so much too.
FREE_SCRATCH_BYTES = 1280
FEWEST_FILTERS = 4
# Each takes a register.
MAX_TAPS = 9
MAX_CHANNELS = 8188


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
        return self.finish.work(counts.outputs) | {
            "staged": staged,
            "rounds": counts.outputs * self.rounds,
        }


@dataclass(frozen=True)
class TapsRoutine(Routine):
    taps: int
    rounds: int
    signed: bool
    low: int
    high: int

    template = "lx6_taps"
    parameters = (
        "mcs_source_t stream",
        "const mcs_tap_t *taps",
        "uint8_t *output",
        "mcs_index_t offset",
    )

    @property
    def round_instructions(self) -> int:
        ending = 12 + 2 * self.signed + 3 * ((self.low, self.high) != (-128, 127))
        return LANES * (3 * self.taps + -(-self.taps // 2) + ending) + self.taps + 7

    @property
    def instructions(self) -> int:
        return self.round_instructions + 2 * self.taps


@dataclass(frozen=True)
class DepthwiseMac16(WindowKernel):
    blocks: int
    pixel: TapsRoutine
    block_bytes: int = plain_number()

    name = "depthwise_mac16"
    parameters = (takes.output(), takes.source(), takes.constant("stream"), takes.scratch())
    has_blocks = True

    @property
    def separate_blocks(self) -> int:
        return self.blocks

    def own_work(self, counts: Counts) -> Terms:
        steps = self.pixel.rounds * self.pixel.round_instructions + 2 * counts.taps
        once = counts.pointing_work | {
            "pixels": counts.pixels,
            "routine_steps": counts.pixels * steps,
        }
        return {name: self.blocks * count for name, count in once.items()} | {"outputs": 0}


def faster_call(operation: Operation, allowance: Allowance) -> Call | None:
    if not layout.is_int8_convolution(operation):
        return None
    allowance = replace(allowance, cache_bytes=FLASH_CACHE_BYTES)
    own = _depthwise_call if layout.is_depthwise(operation) else _dense_call
    return own(operation, allowance) or packed.call(LANES, operation, allowance)


def _depthwise_call(conv: Convolution, allowance: Allowance) -> Call | None:
    channels, taps = conv.output_channels, conv.window.taps
    suits = layout.has_one_filter_per_channel(conv) and channels % LANES == 0
    if not (suits and taps <= MAX_TAPS and channels <= MAX_CHANNELS and (ending := fold(conv))):
        return None
    finish, constants = ending.description, ending.constants
    if finish.scaling:
        constants = np.hstack([constants, np.tile(astuple(finish.scaling), (channels, 1))])
    weights = layout.words(layout.padded(layout.filters_of(conv), 2), "<i2")
    stream = np.hstack([layout.words(constants, "<i4"), weights])
    blocks = 2 if allowance.wants_halves and channels % (2 * LANES) == 0 else 1
    rounds, clamp = channels // blocks // LANES, finish.clamp
    routine = TapsRoutine(taps, rounds, finish.is_signed, clamp.low, clamp.high)
    kernel = DepthwiseMac16(images_of(conv), blocks, routine, stream.nbytes // blocks)
    scratch = Scratch(4 * taps + padding_bytes(conv, channels))
    return window_call(kernel, conv, {"stream": stream.ravel(), "scratch": scratch})


def _dense_call(conv: Convolution, allowance: Allowance) -> Call | None:
    window, weights = conv.window, layout.padded(layout.filters_of(conv), ROUND_WEIGHTS)
    is_dense = (
        window.taps == window.columns.output_size == conv.groups == 1 and not window.is_padded
    )
    staged_bytes = 2 * weights.shape[1]
    has_room = staged_bytes <= FREE_SCRATCH_BYTES + allowance.scratch_bytes + allowance.idle_bytes
    suits = is_dense and len(weights) >= FEWEST_FILTERS and (has_room or allowance.is_lavish)
    if not suits or not (ending := fold(conv, -127 * weights[:, 1::2].sum(1))):
        return None
    weights[:, ::2] += 128
    blocks = 2 if allowance.wants_halves and len(weights) % 2 == 0 else 1
    kernel = DenseMac16(
        images_of(conv), ending.description, weights.shape[1] // ROUND_WEIGHTS, blocks
    )
    arguments: Arguments = {
        "weights": weights.astype(np.uint8).view("<u4").ravel(),
        "constants": ending.constants.ravel(),
        "scratch": Scratch(staged_bytes),
    }
    return window_call(kernel, conv, arguments)


FAMILY = replace(
    packed.family_with("lx6", LANES, is_plain_c=False),
    kernels=(*packed.KERNELS, DenseMac16, DepthwiseMac16),
    fallback=packed.FAMILY,
    faster_call=faster_call,
    macro="MCS_LX6",
)
