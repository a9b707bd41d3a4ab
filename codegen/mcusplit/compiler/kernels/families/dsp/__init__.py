"""The int8 kernels for Arm's DSP extension, where they are exact for the layer."""

from mcusplit.compiler.kernels import layout
from mcusplit.compiler.kernels.effort import Allowance
from mcusplit.compiler.kernels.families import dsp_wide
from mcusplit.compiler.kernels.families.dsp.compressed import ConvDspLut, expanding_call
from mcusplit.compiler.kernels.families.dsp.convolution import ConvDsp, dot_call, suits_dot
from mcusplit.compiler.kernels.families.dsp.depthwise import DepthwiseDsp, suits_taps, taps_call
from mcusplit.compiler.kernels.families.dsp.sliding import SlidingDsp, sliding_call
from mcusplit.compiler.kernels.families.dsp.transposed import TransposedDsp, transposed_call
from mcusplit.compiler.kernels.families.dsp.winograd import WinogradDsp, winograd_call
from mcusplit.compiler.kernels.families.packed.common import LANES
from mcusplit.compiler.kernels.families.packed.pairs import pairs_call
from mcusplit.compiler.kernels.family import Family
from mcusplit.compiler.kernels.folded import Sums, fold_finish
from mcusplit.compiler.kernels.phases import is_transposed
from mcusplit.compiler.kernels.step import Call
from mcusplit.ir.graph.lut import Lut
from mcusplit.ir.ops import Operation
from mcusplit.ir.ops.convolution import Convolution


def call(operation: Operation, allowance: Allowance | None = None) -> Call | None:
    return (
        _convolution_call(operation, allowance) if layout.is_int8_convolution(operation) else None
    )


def _convolution_call(conv: Convolution, allowance: Allowance | None) -> Call | None:
    suits = suits_dot(conv) or suits_taps(conv)
    finish = fold_finish(conv.finish, Sums.of(conv)) if suits else None
    if finish is None:
        return None
    if conv.groups > 1:
        return (sliding_call(conv, finish, allowance) if allowance else None) or taps_call(
            conv, finish
        )
    special = None
    if allowance and is_transposed(conv):
        special = transposed_call(conv)
    elif allowance and allowance.is_lavish:
        special = winograd_call(conv, finish, allowance)
    return special or dot_call(conv, finish, allowance)


def compressed_call(conv: Convolution, lut: Lut, allowance: Allowance | None) -> Call | None:
    if allowance and suits_dot(conv) and (paired := pairs_call(conv, lut, LANES)):
        return paired
    finish = fold_finish(conv.finish, Sums.of(conv)) if suits_dot(conv) else None
    return expanding_call(conv, finish, lut) if finish else None


KERNELS = (ConvDsp, ConvDspLut, DepthwiseDsp, SlidingDsp, TransposedDsp, WinogradDsp)
FAMILY = Family("dsp", KERNELS, call, dsp_wide.FAMILY, compressed_call, faster_call=call)
