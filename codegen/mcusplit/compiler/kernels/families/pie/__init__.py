"""The int8 kernels for the ESP32-S3's vector unit, where they are exact for the layer.

None relies on saturation, about which the sources disagree. They take a little more memory than the
scalar ones, so a board with none to spare gets those.
"""

from functools import partial

from mcusplit.compiler.kernels.effort import Allowance
from mcusplit.compiler.kernels.families import lx6
from mcusplit.compiler.kernels.families.pie.binary import BinaryPie, binary_call
from mcusplit.compiler.kernels.families.pie.checks import known_answers
from mcusplit.compiler.kernels.families.pie.compressed import WindowPieLut, compressed_call
from mcusplit.compiler.kernels.families.pie.convolution import Arranger
from mcusplit.compiler.kernels.families.pie.kernels import PoolPie, WindowPie
from mcusplit.compiler.kernels.families.pie.pooling import pool_call
from mcusplit.compiler.kernels.family import Family, no_call
from mcusplit.compiler.kernels.step import Call
from mcusplit.compiler.kernels.windows import images_of
from mcusplit.ir.graph import INT8
from mcusplit.ir.ops import Operation
from mcusplit.ir.ops.binary import Binary
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.pooling import Pool


def faster_call(operation: Operation, allowance: Allowance) -> Call | None:
    if not operation.outputs or operation.outputs[0].dtype != INT8:
        return None
    if isinstance(operation, Binary):
        return binary_call(operation)
    if isinstance(operation, Pool):
        return pool_call(operation)
    if isinstance(operation, Convolution) and (layout := Arranger(operation, allowance).best()):
        return layout.call(operation, images_of(operation))
    return None


FAMILY = Family(
    "pie",
    (BinaryPie, PoolPie, WindowPie, WindowPieLut),
    no_call,
    lx6.FAMILY,
    compressed_call,
    faster_call=faster_call,
    known_answers=partial(known_answers, partial(faster_call, allowance=Allowance())),
    unit="the vector unit",
)
