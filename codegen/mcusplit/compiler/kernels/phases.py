"""Transposed convolutions, as one plain convolution for each phase.

A phase is the outputs whose first real input lies under the same tap. They use only that tap and
every `spacing`-th after it, so nothing is multiplied by the gaps.
"""

from itertools import product

from mcusplit.ir.graph import Array
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.window import Axis


def is_transposed(conv: Convolution) -> bool:
    return max(conv.window.rows.spacing, conv.window.columns.spacing) > 1


def phases_of(axis: Axis) -> list[tuple[int, int]]:
    """The count of outputs and of taps, by first tap."""
    return [
        (
            len(range((axis.padding - first) % axis.spacing, axis.output_size, axis.spacing)),
            len(range(first, axis.taps, axis.spacing)),
        )
        for first in range(axis.spacing)
    ]


def weights_by_phase(conv: Convolution) -> list[Array]:
    down, across = conv.window.rows.spacing, conv.window.columns.spacing
    return [conv.weights[:, y::down, x::across] for y, x in product(range(down), range(across))]
