"""What the operators that find boxes share, as firmware/kernels/mcs_boxes.h has it."""

from dataclasses import dataclass

import numpy as np

from mcusplit.ir.graph import FLOAT32, INT8, INT16, UINT8, Array, Tensor
from mcusplit.ir.ops.base import require, require_arithmetic

SCORE, CLASS, BOX_VALUES = 4, 5, 6
"""A box in a list is its two corners, its score and its class."""
NO_BOX, FURTHER_BOXES = -1, -2
MOST_BOXES = 4096


@dataclass(frozen=True)
class ByAnchor:
    """A value of each anchor, with others after it. Places count elements."""

    tensor: Tensor
    start: int
    anchor_stride: int
    stride: int = 1

    def require_room(self, anchors: int, values: range) -> None:
        require_arithmetic([self.tensor], (INT8, UINT8, INT16, FLOAT32))
        last = self.start + (anchors - 1) * self.anchor_stride + values[-1] * self.stride
        require(
            self.start + values[0] * self.stride >= 0 and last < self.tensor.elements,
            f"reads beyond tensor {self.tensor.name!r}",
        )

    def real(self, stored: Array, anchors: int, values: range) -> Array:
        """[anchor, value]"""
        places = np.add.outer(
            np.arange(anchors) * self.anchor_stride, np.array(values) * self.stride
        )
        found = stored.ravel()[self.start + places].astype(FLOAT32)
        return np.asarray((found - self.tensor.zero_point) * np.float32(self.tensor.scale or 1))


def overlaps(boxes: Array, box: Array) -> Array:
    """Of each with one: the intersection's share of the union."""
    areas, area = ((x[..., 2] - x[..., 0]) * (x[..., 3] - x[..., 1]) for x in (boxes, box))
    sides = np.minimum(boxes[:, 2:4], box[2:4]) - np.maximum(boxes[:, :2], box[:2])
    common = sides.clip(0).prod(1)
    with np.errstate(all="ignore"):
        return np.where((areas > 0) & (area > 0), common / (areas + area - common), 0)


def best_first(scores: Array) -> Array:
    """Equals keep their order."""
    return np.argsort(-scores, kind="stable")
