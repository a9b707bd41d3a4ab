"""How often the devices pick the labelled class."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from mcusplit.ir.graph import Array, Tensor
from mcusplit.model.samples.classes import predicted_class

MOST_CLASSES_LISTED = 100


@dataclass(frozen=True)
class Accuracy:
    share: float
    classes: list[int]
    """All of the model's, or where it has many, those that occur."""
    confusion: list[list[int]]
    """A row for each true class, with a count for each predicted one."""


def measure_accuracy(output: Tensor, returned: Iterable[Array], labels: Array) -> Accuracy:
    picks = (predicted_class(output, each) for each in returned)
    counts = Counter(zip(map(int, labels), picks, strict=False))
    listed = range(output.elements if output.elements <= MOST_CLASSES_LISTED else 0)
    classes = sorted({*listed, *(each for pair in counts for each in pair)})
    return Accuracy(
        sum(counts[each, each] for each in classes) / counts.total(),
        classes,
        [[counts[true, picked] for picked in classes] for true in classes],
    )
