"""TFLite_Detection_PostProcess, with which TensorFlow's SSD models end."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcusplit.ir.graph import FLOAT32, Array, Layer
from mcusplit.ir.ops.base import (
    Operation,
    amount_option,
    constant,
    count_option,
    operands,
    option,
    require,
    require_shape,
    require_type,
)
from mcusplit.ir.ops.boxes import MOST_BOXES, ByAnchor, best_first, overlaps

POSTPROCESS = "TFLite_Detection_PostProcess"
USUAL_BOXES_OF_A_CLASS = 100
MOST_CLASSES = 32767


@dataclass(frozen=True, eq=False)
class Postprocess(Operation):
    """Its outputs are the boxes as y, x, y, x; their classes; their scores; and how many there are.
    The rows after those are zeros, where TFLM may leave what its memory held."""

    encodings: ByAnchor
    scores: ByAnchor
    anchors: Array
    classes: int
    most_of_a_class: int | None
    """None where an anchor has only its best class, and hides those of any other."""
    divisors: tuple[float, ...]
    overlap: float
    threshold: float

    def run(self, *values: Array) -> Sequence[Array]:
        scores = self.scores.real(values[1], len(self.anchors), range(self.classes))
        if self.most_of_a_class:
            classes, anchors = np.nonzero(self.threshold <= scores.T)
        else:
            anchors = np.flatnonzero(scores.max(1) >= self.threshold)
            classes = scores.argmax(1)[anchors]
        found = np.column_stack(
            [self._boxes(values[0])[anchors], classes.astype(FLOAT32), scores[anchors, classes]]
        )
        waiting, kept, count = (
            found[best_first(found[:, 5])],
            np.zeros((self.output.shape[1], 6), FLOAT32),
            0,
        )
        while len(waiting) and count < len(kept):
            kept[count], waiting, count = waiting[0], waiting[1:], count + 1
            box = kept[count - 1]
            is_full = np.sum(kept[:count, 4] == box[4]) == self.most_of_a_class
            is_rival = (waiting[:, 4] == box[4]) | (not self.most_of_a_class)
            waiting = waiting[~(is_rival & (is_full | (overlaps(waiting, box) > self.overlap)))]
        return [kept[:, :4], kept[:, 4], kept[:, 5], np.array(count)]

    def _boxes(self, stored: Array) -> Array:
        shares = self.encodings.real(stored, len(self.anchors), range(4)) / np.array(self.divisors)
        places, sizes = np.hsplit(self.anchors, 2)
        centres = (shares[:, :2] * sizes + places).astype(FLOAT32)
        halves = (0.5 * np.exp(shares[:, 2:].clip(-80, 80)) * sizes).astype(FLOAT32)
        return np.hstack([centres - halves, centres + halves])


def postprocess(layer: Layer) -> Postprocess:
    encodings, scores, anchors, *outputs = operands(layer, 3, outputs=4)
    count, classes = (anchors.shape or (0,))[0], count_option(layer, "num_classes", 1)
    most, threshold = count_option(layer, "max_detections", 1), option(layer, "nms_score_threshold")
    require(
        option(layer, "max_classes_per_detection") == 1,
        "gives several classes for a box, which TFLM writes to the wrong places: export it with "
        "max_classes_per_detection=1",
    )
    require(
        anchors.shape == (count, 4)
        and len(encodings.shape) == len(scores.shape) == 3
        and encodings.shape[:2] == scores.shape[:2] == (1, count)
        and encodings.shape[2] >= 4
        and scores.shape[2] - classes in (0, 1),
        "has inputs that do not suit its anchors and classes",
    )
    require_type(outputs, [FLOAT32])
    for tensor, shape in zip(outputs, [(1, most, 4), (1, most), (1, most), (1,)], strict=True):
        require_shape(tensor, shape)
    per_class = amount_option(layer, "detections_per_class", USUAL_BOXES_OF_A_CLASS)
    stored_anchors = ByAnchor(anchors, 0, 4)
    stored_anchors.require_room(count, range(4))
    found = Postprocess(
        (encodings, scores),
        tuple(outputs),
        ByAnchor(encodings, 0, encodings.shape[2]),
        ByAnchor(scores, scores.shape[2] - classes, scores.shape[2]),
        stored_anchors.real(constant(anchors, "anchors"), count, range(4)),
        classes,
        int(per_class) if option(layer, "use_regular_nms", False) else None,
        tuple(amount_option(layer, f"{name}_scale") for name in "yxhw"),
        amount_option(layer, "nms_iou_threshold"),
        float(np.float32(threshold)),
    )
    require(
        most <= MOST_BOXES
        and classes <= MOST_CLASSES
        and min(found.divisors) > 0
        and 0 < found.overlap <= 1
        and abs(threshold) < 1e30
        and (found.most_of_a_class is None or 0 < per_class < 1 << 31),
        "has unsuitable settings",
    )
    found.encodings.require_room(count, range(4))
    found.scores.require_room(count, range(classes))
    return found
