"""A detector's mean average precision, as COCO defines it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcusplit.device.verification.predictions import Box, Prediction
from mcusplit.ir.graph import Array
from mcusplit.ir.ops.boxes import best_first, overlaps
from mcusplit.model.samples.files import picture_size

OVERLAPS, RECALLS = np.linspace(0.5, 0.95, 10), np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Precision:
    map50: float
    """For centroids, a match is one that lies in the true box."""
    map50_95: float | None
    """None for centroids."""


def measure_precision(
    predictions: Sequence[Prediction], labels: Sequence[Array], *, of_centroids: bool
) -> Precision | None:
    """None where those pictures hold no true box."""
    matches, true_counts = defaultdict[int, list[Array]](list), defaultdict[int, int](int)
    for prediction, truth in zip(predictions, labels, strict=False):
        assert prediction.file
        height, width = picture_size(prediction.file)
        boxes = [each for each in prediction.found if isinstance(each, Box)]
        for index in {*truth[:, 0].astype(int).tolist(), *(box.index for box in boxes)}:
            true = truth[truth[:, 0] == index, 1:] * [width, height, width, height]
            true_counts[index] += len(true)
            matches[index] += _matched([x for x in boxes if x.index == index], true, of_centroids)
    averages = [_average_precisions(matches[x], count) for x, count in true_counts.items() if count]
    if not averages:
        return None
    return Precision(
        float(np.mean(averages, 0)[0]), None if of_centroids else float(np.mean(averages))
    )


def _matched(boxes: Sequence[Box], true: Array, of_centroids: bool) -> list[Array]:
    """Each box's score, and for each overlap whether it takes a true box that no better one has."""
    is_free, rows = np.ones((len(OVERLAPS), len(true)), bool), []
    for box in boxes:
        corners = np.array([box.left, box.top, box.right, box.bottom])
        shares, centre = overlaps(true, corners), corners.reshape(2, 2).mean(0)
        if of_centroids:
            shares = ((true[:, :2] <= centre) & (centre <= true[:, 2:])).all(1) * (1 + shares)
        offered = np.where(is_free & (shares >= OVERLAPS[:, None]), shares, 0)
        hits = offered.any(1)
        is_free[hits, offered[hits].argmax(1) if hits.any() else []] = False
        rows.append(np.append(box.score or 0, hits))
    return rows


def _average_precisions(matches: Sequence[Array], true_count: int) -> list[float]:
    table = np.reshape(matches, (-1, 1 + len(OVERLAPS)))
    averages = []
    for hits in table[best_first(table[:, 0]), 1:].cumsum(0).T:
        precisions = np.append(hits / np.arange(1, len(hits) + 1), 0)
        best_later = np.maximum.accumulate(precisions[::-1])[::-1]
        averages.append(float(best_later[(hits / true_count).searchsorted(RECALLS)].mean()))
    return averages
