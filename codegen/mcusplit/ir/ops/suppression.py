"""From candidates to a detector's boxes, as firmware/kernels/mcs_suppress.h does it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcusplit.ir.graph import FLOAT32, INT32, Array, Layer
from mcusplit.ir.ops.base import (
    Operation,
    amount_option,
    constant,
    operands,
    option,
    require,
    require_shape,
    require_type,
)
from mcusplit.ir.ops.boxes import (
    BOX_VALUES,
    CLASS,
    FURTHER_BOXES,
    MOST_BOXES,
    NO_BOX,
    SCORE,
    best_first,
    overlaps,
)

SUPPRESSION = "SUPPRESSION"


@dataclass(frozen=True, eq=False)
class Suppression(Operation):
    joins: bool
    """Cells of one class that touch become one box, and nothing is suppressed."""
    ignores_classes: bool
    overlap: float
    mapping: Array
    """[gain, offset or end; x or y], into the picture's own pixels."""

    def run(self, *values: Array) -> Sequence[Array]:
        listed = values[0][values[0][:, CLASS] != NO_BOX]
        waiting, kept, count = (
            listed[best_first(listed[:, SCORE])],
            np.zeros(self.output.shape, FLOAT32),
            0,
        )
        while len(waiting) and waiting[0, CLASS] != FURTHER_BOXES and count < len(kept):
            kept[count] = waiting[0]
            is_spent = self._joined(waiting) if self.joins else self._hidden(waiting)
            if self.joins:
                kept[count, :4] = *waiting[is_spent, :2].min(0), *waiting[is_spent, 2:4].max(0)
            waiting, count = waiting[~is_spent], count + 1
        gains, offsets, ends = np.tile(self.mapping, 2)
        kept[:count, :4] = np.fmin(np.fmax(kept[:count, :4] * gains + offsets, 0), ends)
        return [kept, np.array([count, len(waiting) > 0])]

    def _hidden(self, waiting: Array) -> Array:
        """The first, and those that it hides."""
        classes = waiting[:, CLASS]
        is_rival = classes >= 0 if self.ignores_classes else classes == classes[0]
        is_hidden = is_rival & (overlaps(waiting, waiting[0]) > np.float32(self.overlap))
        return np.asarray(is_hidden | (np.arange(len(waiting)) == 0))

    def _joined(self, waiting: Array) -> Array:
        members, is_alike = [0], waiting[:, CLASS] == waiting[0, CLASS]
        for member in members:
            cell = waiting[member]
            touches = (waiting[:, :2] <= cell[2:4]).all(1) & (waiting[:, 2:4] >= cell[:2]).all(1)
            members += {*np.flatnonzero(is_alike & touches).tolist()} - {*members}
        return np.isin(range(len(waiting)), members)


def suppression(layer: Layer) -> Suppression:
    listed, mapping, boxes, counts = operands(layer, 2, outputs=2)
    require_type([listed, mapping, boxes], [FLOAT32])
    require_type([counts], [INT32])
    require_shape(mapping, (3, 2))
    require_shape(counts, (2,))
    require(
        listed.is_activation
        and listed.shape[1:] == boxes.shape[1:] == (BOX_VALUES,)
        and boxes.shape[0] <= MOST_BOXES
        and listed.shape[0] <= 16 * MOST_BOXES,
        "has lists of another shape",
    )
    return Suppression(
        (listed,),
        (boxes, counts),
        bool(option(layer, "joins", False)),
        bool(option(layer, "ignores_classes", False)),
        amount_option(layer, "overlap"),
        constant(mapping, "gains"),
    )
