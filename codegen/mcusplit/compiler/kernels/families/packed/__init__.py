"""The int8 convolutions for 32-bit cores with no vector instructions.

firmware/kernels/mcs_packed.h explains the arithmetic, whose bounds are checked here.
"""

from functools import partial

from mcusplit.compiler.kernels import layout
from mcusplit.compiler.kernels.effort import Allowance
from mcusplit.compiler.kernels.families import portable
from mcusplit.compiler.kernels.families.packed.common import LANES
from mcusplit.compiler.kernels.families.packed.compressed import ConvPackedLut, expanding_call
from mcusplit.compiler.kernels.families.packed.convolution import (
    ConvPacked,
    ConvPackedPasses,
    dot_call,
)
from mcusplit.compiler.kernels.families.packed.depthwise import DepthwisePacked, depthwise_call
from mcusplit.compiler.kernels.families.packed.pairs import DensePairsLut, pairs_call
from mcusplit.compiler.kernels.families.packed.transposed import TransposedPacked, transposed_call
from mcusplit.compiler.kernels.family import Family
from mcusplit.compiler.kernels.phases import is_transposed
from mcusplit.compiler.kernels.step import Call
from mcusplit.ir.graph.lut import Lut
from mcusplit.ir.ops import Operation
from mcusplit.ir.ops.convolution import Convolution

MAX_TAPS = 256
KERNELS = (
    ConvPacked,
    ConvPackedLut,
    ConvPackedPasses,
    DensePairsLut,
    DepthwisePacked,
    TransposedPacked,
)


def call(lanes: int, operation: Operation, allowance: Allowance | None = None) -> Call | None:
    if not layout.is_int8_convolution(operation) or operation.window.taps > MAX_TAPS:
        return None
    if layout.is_depthwise(operation):
        return depthwise_call(operation, lanes)
    phased = transposed_call(operation, lanes) if allowance and is_transposed(operation) else None
    return phased or dot_call(operation, lanes, allowance)


def _compressed_call(
    lanes: int, conv: Convolution, lut: Lut, allowance: Allowance | None
) -> Call | None:
    """The portable kernel takes less scratch."""
    if not (allowance and layout.is_int8_convolution(conv) and conv.window.taps <= MAX_TAPS):
        return None
    return pairs_call(conv, lut, lanes) or expanding_call(conv, lut, lanes, allowance)


def family_with(name: str, lanes: int, *, is_plain_c: bool) -> Family:
    """For a core whose registers hold the sums of so many channels."""
    own, compressed_call = partial(call, lanes), partial(_compressed_call, lanes)
    return Family(
        name,
        KERNELS,
        own,
        portable.FAMILY,
        compressed_call,
        is_plain_c=is_plain_c,
        faster_call=own,
    )


FAMILY = family_with("packed", LANES, is_plain_c=True)
