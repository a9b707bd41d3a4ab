"""Which class a model's output picks."""

from mcusplit.base.errors import InputError
from mcusplit.ir.graph import Array, Tensor
from mcusplit.model.samples.given import to_real


def _is_class_number(output: Tensor) -> bool:
    """As from ARG_MAX."""
    return output.elements == 1 and output.dtype.kind in "iu" and not output.quantization


def top_class(scores: Array) -> int:
    """A single score is the probability of class 1."""
    return int(scores.argmax() if scores.size > 1 else scores.item() > 0.5)


def predicted_class(output: Tensor, stored: Array) -> int:
    return int(stored.item()) if _is_class_number(output) else top_class(to_real(output, stored))


def require_labels_suit(output: Tensor, labels: Array) -> None:
    if not _is_class_number(output) and labels.max() >= max(output.elements, 2):
        raise InputError(
            f"A label is {labels.max()}, but the model has {max(output.elements, 2)} classes, "
            "counted from 0."
        )
