"""How often the devices pick the labelled class."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from mcusplit.ir.graph import Array

MOST_CLASSES_LISTED = 100


@dataclass(frozen=True)
class Accuracy:
    share: float
    classes: list[int]
    """All of the model's, or where it has many, those that occur."""
    confusion: list[list[int]]
    """A row for each true class, with a count for each predicted one."""


def measure_accuracy(class_count: int, picks: Iterable[int], labels: Array) -> Accuracy:
    counts = Counter(zip(map(int, labels), picks, strict=False))
    listed = range(class_count if class_count <= MOST_CLASSES_LISTED else 0)
    classes = sorted({*listed, *(each for pair in counts for each in pair)})
    return Accuracy(
        sum(counts[each, each] for each in classes) / counts.total(),
        classes,
        [[counts[true, picked] for picked in classes] for true in classes],
    )
