"""The largest values along the last axis, with their places."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcusplit.ir.graph import FLOAT32, INT8, INT16, INT32, UINT8, Array, Layer
from mcusplit.ir.ops.base import (
    Operation,
    integers,
    operands,
    require,
    require_shape,
    require_type,
)
from mcusplit.ir.ops.boxes import best_first


@dataclass(frozen=True, eq=False)
class Top(Operation):
    def run(self, *values: Array) -> Sequence[Array]:
        places = best_first(values[0].astype(FLOAT32))[..., : self.output.shape[-1]]
        return [np.take_along_axis(values[0], places, -1), places]


def top(layer: Layer) -> Top:
    source, count, values, places = operands(layer, 2, outputs=2)
    (picks,) = integers(count, "counts", 1)
    require_type([source, values], (INT8, UINT8, INT16, FLOAT32))
    require_type([places], [INT32])
    require(source.shape and 0 < picks <= source.shape[-1], f"cannot pick {picks} values")
    for output in (values, places):
        require_shape(output, (*source.shape[:-1], picks))
    return Top((source,), (values, places))
