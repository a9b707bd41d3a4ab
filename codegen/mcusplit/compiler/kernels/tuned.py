"""The tuned kernels that each kind of core tries, best first."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from mcusplit.compiler.kernels import dsp, helium, packed
from mcusplit.compiler.kernels.compressed import compressed_call
from mcusplit.compiler.kernels.step import Call
from mcusplit.ir.graph import INT8, Layer
from mcusplit.ir.ops import Operation
from mcusplit.ir.ops.binary import Binary
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.pooling import Pool

_Kind = TypeVar("_Kind", bound=Operation)
_Choices = Mapping[str, Sequence[Callable[[_Kind], Call | None]]]

_CONVOLUTIONS: _Choices[Convolution] = {
    "packed": (packed.convolution_call,),
    "armv6m": (partial(packed.convolution_call, lanes=1),),
    "dsp": (dsp.convolution_call, packed.convolution_call),
    "helium": (helium.convolution_call, dsp.convolution_call, packed.convolution_call),
}


def tuned_call(layer: Layer, operation: Operation, kernels: str) -> Call | None:
    """None where the portable kernel is to run. `kernels` is the board's setting."""
    if isinstance(operation, Convolution) and layer.operator in dsp.TUNED_OPERATORS:
        weights = layer.inputs[1]
        bits = weights.index_bits if weights else 0
        compressed = compressed_call(operation, bits, kernels) if bits else None
        return compressed or _first_call(_CONVOLUTIONS, operation, kernels)
    if kernels != "helium" or not operation.outputs or operation.output.dtype != INT8:
        return None
    if isinstance(operation, Binary):
        return helium.binary_call(operation)
    return helium.pool_call(operation) if isinstance(operation, Pool) else None


def _first_call(choices: _Choices[_Kind], operation: _Kind, kernels: str) -> Call | None:
    if operation.output.dtype != INT8:
        return None
    return next(filter(None, (make(operation) for make in choices.get(kernels, ()))), None)
