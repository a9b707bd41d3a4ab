"""How often the devices pick the labelled class."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from mcusplit.errors import InputError
from mcusplit.graph import Array, Tensor
from mcusplit.quantization.report import predicted_class
from mcusplit.samples.given import to_real

MOST_CLASSES_LISTED = 100


@dataclass(frozen=True)
class Accuracy:
    share: float
    classes: list[int]
    """All of the model's, or where it has many, those that occur."""
    confusion: list[list[int]]
    """A row for each true class, with a count for each predicted one."""


def _is_class_number(output: Tensor) -> bool:
    """As from ARG_MAX."""
    return output.elements == 1 and output.dtype.kind in "iu" and not output.quantization


def require_labels_suit(output: Tensor, labels: Array) -> None:
    if not _is_class_number(output) and labels.max() >= max(output.elements, 2):
        raise InputError(
            f"A label is {labels.max()}, but the model has {max(output.elements, 2)} classes, "
            "counted from 0."
        )


def measure_accuracy(output: Tensor, returned: Iterable[Array], labels: Array) -> Accuracy:
    picks = (
        int(each.item()) if _is_class_number(output) else predicted_class(to_real(output, each))
        for each in returned
    )
    counts = Counter(zip(map(int, labels), picks, strict=False))
    listed = range(output.elements if output.elements <= MOST_CLASSES_LISTED else 0)
    classes = sorted({*listed, *(each for pair in counts for each in pair)})
    return Accuracy(
        sum(counts[each, each] for each in classes) / counts.total(),
        classes,
        [[counts[true, picked] for picked in classes] for true in classes],
    )
