"""The best boxes of one of a detector's heads, as firmware/kernels/mcs_candidates.h lists them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from mcusplit.ir.graph import FLOAT32, INT32, Array, Layer
from mcusplit.ir.ops.base import (
    Operation,
    amount_option,
    choice_option,
    constant,
    count_option,
    operands,
    option,
    require,
    require_type,
)
from mcusplit.ir.ops.boxes import (
    BOX_VALUES,
    CLASS,
    FURTHER_BOXES,
    MOST_BOXES,
    NO_BOX,
    ByAnchor,
    best_first,
)

CANDIDATES = "CANDIDATES"
BoxCoding = Literal[
    "centres",  # A centre and a size, in units of the anchor's size.
    "corners",
    "exponents",  # SSD: the size is a logarithm.
    "sigmoids",  # YOLOv2 and v3: so it is, and the centre is a logit of its place in the cell.
    "doubled_sigmoids",  # YOLOv5
    "distances",  # YOLOv8: from the anchor to each side, as the mean of a softmax over bins.
    "cells",  # FOMO: the anchor itself.
]
ScoreCoding = Literal["plain", "sigmoid", "softmax", "numbered"]
"""With the last, the value after the one score is the class."""
single = np.float32


def _exp(powers: Array) -> Array:
    x = powers.clip(-30, 30)
    doublings = (x * 1.442695 + 128.5).astype(INT32) - 128
    rest = x - doublings.astype(FLOAT32) * 0.693359375 + doublings.astype(FLOAT32) * 2.1219444e-4
    terms = single(1) / np.array([720, 120, 24, 6, 2, 1, 1], FLOAT32)
    return np.asarray(np.ldexp(np.polyval(terms, rest), doublings))


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + _exp(-x)))


def _softmax_sums(values: Array) -> tuple[Array, Array]:
    """Of the last axis, in order: the shares, and those times their places."""
    shares = _exp(values - values.max(-1, keepdims=True))
    moments = shares * np.arange(values.shape[-1], dtype=FLOAT32)
    return shares.cumsum(-1)[..., -1], moments.cumsum(-1)[..., -1]


@dataclass(frozen=True, eq=False)
class Candidates(Operation):
    boxes: ByAnchor
    scores: ByAnchor
    box_coding: BoxCoding
    score_coding: ScoreCoding
    rows: int
    columns: int
    shapes: Array
    """The x, y, width and height of each anchor of a cell."""
    classes: int
    bins: int
    has_objectness: bool
    is_y_first: bool
    cell: tuple[float, float]
    centre_gain: float
    size_gain: float
    threshold: float

    @property
    def anchors(self) -> int:
        return self.rows * self.columns * len(self.shapes)

    @property
    def score_values(self) -> range:
        return range(-self.has_objectness, self.classes + (self.score_coding == "numbered"))

    def run(self, *values: Array) -> Sequence[Array]:
        scores, classes = self._scored(values[1])
        found = np.column_stack([self._decoded(values[0]), scores, classes.astype(FLOAT32)])
        passing = found[scores > single(self.threshold)]
        listed = np.zeros(self.output.shape, FLOAT32)
        listed[:, CLASS] = NO_BOX
        best = passing[best_first(passing[:, CLASS - 1])[: len(listed)]]
        listed[: len(best)] = best
        listed[-1, CLASS] = FURTHER_BOXES if len(best) == len(listed) else NO_BOX
        return [listed]

    def _scored(self, stored: Array) -> tuple[Array, Array]:
        every = self.scores.real(stored, self.anchors, self.score_values)
        own = every[:, int(self.has_objectness) :][:, : self.classes]
        is_logit = self.score_coding in ("sigmoid", "softmax")
        scores, classes = _sigmoid(own.max(1)) if is_logit else own.max(1), own.argmax(1)
        if self.score_coding == "softmax":
            scores = 1 / _softmax_sums(own)[0]
        if self.score_coding == "numbered":
            classes = (every[:, -1].clip(0, 65535) + 0.5).astype(INT32)
        if self.has_objectness:
            objectness = _sigmoid(every[:, 0]) if is_logit else every[:, 0]
            scores = np.where(objectness > single(self.threshold), objectness * scores, 0)
        return scores, classes

    def _decoded(self, stored: Array) -> Array:
        coding, step = self.box_coding, np.array(self.cell, FLOAT32)
        y, x, shape = np.unravel_index(
            range(self.anchors), (self.rows, self.columns, len(self.shapes))
        )
        origins = np.stack([x, y], 1).astype(FLOAT32) * step + self.shapes[shape, :2]
        units = self.shapes[shape, 2:]
        if coding == "cells":
            return np.hstack([origins, origins + units])
        values = self.boxes.real(stored, self.anchors, range(4 * self.bins))
        if self.bins > 1:
            sums, moments = _softmax_sums(values.reshape(-1, 4, self.bins))
            values = moments / sums
        first, second = np.hsplit(values[:, [1, 0, 3, 2]] if self.is_y_first else values, 2)
        if coding in ("corners", "distances"):
            first = -first if coding == "distances" else first
            return np.hstack([origins + first * units, origins + second * units])
        centres, sizes = first * single(self.centre_gain) * units, second * single(self.size_gain)
        if coding == "doubled_sigmoids":
            centres, sizes = (2 * _sigmoid(first) - 0.5) * step, np.square(2 * _sigmoid(second))
        elif coding != "centres":
            centres, sizes = (
                _sigmoid(first) * step if coding == "sigmoids" else centres,
                _exp(sizes),
            )
        halves = sizes * units * 0.5
        return np.hstack([origins + centres - halves, origins + centres + halves])


def candidates(layer: Layer) -> Candidates:
    boxes, scores, shapes, output = operands(layer, 3)
    require_type([shapes, output], [FLOAT32])
    require(
        shapes.shape[1:] == (4,)
        and output.shape[1:] == (BOX_VALUES,)
        and output.shape[0] <= MOST_BOXES + 1,
        "has lists of another shape",
    )
    views = (
        ByAnchor(tensor, *(count_option(layer, f"{name}_{x}") for x in ("start", "step", "stride")))
        for name, tensor in (("box", boxes), ("score", scores))
    )
    found = Candidates(
        (boxes, scores),
        (output,),
        next(views),
        next(views),
        choice_option(layer, "box_coding", get_args(BoxCoding)),
        choice_option(layer, "score_coding", get_args(ScoreCoding)),
        count_option(layer, "rows", 1),
        count_option(layer, "columns", 1),
        constant(shapes, "anchors"),
        count_option(layer, "classes", 1),
        count_option(layer, "bins", 1),
        bool(option(layer, "has_objectness", False)),
        bool(option(layer, "is_y_first", False)),
        (amount_option(layer, "cell_width"), amount_option(layer, "cell_height")),
        *(amount_option(layer, name) for name in ("centre_gain", "size_gain", "threshold")),
    )
    require(
        found.threshold < 1
        and max(found.anchors * found.classes, found.bins) <= max(scores.elements, boxes.elements)
        and (found.has_objectness or found.score_coding != "softmax"),
        "has unsuitable settings",
    )
    found.boxes.require_room(
        found.anchors, range(1 if found.box_coding == "cells" else 4 * found.bins)
    )
    found.scores.require_room(found.anchors, found.score_values)
    return found
