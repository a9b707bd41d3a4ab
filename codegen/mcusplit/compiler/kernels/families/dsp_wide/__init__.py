"""Kernels for Arm's DSP extension beyond int8 convolutions: int16 layers, LSTM and matrix products."""

from mcusplit.compiler.kernels.effort import Allowance
from mcusplit.compiler.kernels.families import packed
from mcusplit.compiler.kernels.families.dsp_wide.convolution import ConvWide, convolution_call
from mcusplit.compiler.kernels.families.dsp_wide.depthwise import DepthwiseWide, depthwise_call
from mcusplit.compiler.kernels.families.dsp_wide.matmul import MatMulWide, matmul_call
from mcusplit.compiler.kernels.families.dsp_wide.recurrent import LstmWide, lstm_call
from mcusplit.compiler.kernels.family import Family, no_call
from mcusplit.compiler.kernels.phases import is_transposed
from mcusplit.compiler.kernels.step import Call
from mcusplit.ir.graph import FLOAT32, INT16
from mcusplit.ir.ops import Operation
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.matmul import MatMul
from mcusplit.ir.ops.recurrent import Lstm


def call(operation: Operation, _: Allowance) -> Call | None:
    if not isinstance(operation, Convolution | Lstm | MatMul) or operation.output.dtype == FLOAT32:
        return None
    # The routines take int16 values as they are stored, and leave out the padding.
    if any(t.dtype == INT16 and t.zero_point for t in (*operation.sources, operation.output)):
        return None
    if isinstance(operation, Lstm):
        return lstm_call(operation)
    if isinstance(operation, MatMul):
        return matmul_call(operation)
    if operation.output.dtype != INT16 or is_transposed(operation):
        return None
    return convolution_call(operation) if operation.groups == 1 else depthwise_call(operation)


KERNELS = (ConvWide, DepthwiseWide, LstmWide, MatMulWide)
FAMILY = Family("dsp_wide", KERNELS, no_call, packed.FAMILY, faster_call=call)
