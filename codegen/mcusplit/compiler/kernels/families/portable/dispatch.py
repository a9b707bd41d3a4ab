"""The portable calls for any operation. Each module registers those for its own."""

import functools

from mcusplit.compiler.kernels.step import Call
from mcusplit.ir.ops import Operation


@functools.singledispatch
def calls(operation: Operation) -> list[Call]:
    raise NotImplementedError(type(operation))
