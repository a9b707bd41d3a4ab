"""What the packed kernels share."""

from dataclasses import dataclass

import numpy as np

from mcusplit.compiler.kernels import arguments as takes
from mcusplit.compiler.kernels.folded import Folded, Sums, fold_for_c
from mcusplit.ir.graph import Array
from mcusplit.ir.ops.convolution import Convolution

LANES = 4
# Enough for the host too, which runs these kernels in tests.
POINTER_BYTES = 8
PARAMETERS = (
    takes.output(),
    takes.source(),
    takes.constant("weights"),
    takes.constant("constants"),
    takes.scratch(),
)


@dataclass(frozen=True, eq=False)
class Ending:
    description: Folded
    constants: Array
    """[channel, word]"""


def fold(conv: Convolution, excess: Array | int = 0) -> Ending | None:
    """For mcs_folded.h, and sums that come out too large by `excess`."""
    folded = fold_for_c(conv.finish, Sums.of(conv))
    if folded is None:
        return None
    description, constants = folded
    constants[:, 0] -= excess
    return Ending(description, constants.astype(np.int32))


def whole_words(size_bytes: int) -> int:
    return size_bytes + -size_bytes % 4


def padding_bytes(conv: Convolution, count: int) -> int:
    return whole_words(count) if conv.window.is_padded else 0
