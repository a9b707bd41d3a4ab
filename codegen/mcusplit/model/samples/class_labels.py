"""The names of a classifier's classes."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from mcusplit.base.errors import InputError
from mcusplit.ir.graph import Graph

ClassLabels = str | os.PathLike[str] | Sequence[str]


def load_class_labels(given: ClassLabels, graph: Graph) -> list[str]:
    """From a list, a JSON file of one, or a text file with a name on each line."""
    labels = _read(Path(given)) if isinstance(given, str | os.PathLike) else list(given)
    count = (graph.outputs[0].shape or (1,))[-1]
    if len(labels) != count:
        raise InputError(
            f"There are {len(labels)} class labels, and the last axis of {graph.name}'s first output "
            f"has {count} values. Give one name on each line, with no heading."
        )
    if blank := [number for number, label in enumerate(labels, 1) if not label or "\0" in label]:
        raise InputError(f"Class label {blank[0]} is empty or holds a zero byte. Give it a name.")
    return labels


def _read(path: Path) -> list[str]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        if path.suffix.lower() != ".json":
            return [line.strip() for line in text.strip().splitlines()]
        labels = json.loads(text)
        if not isinstance(labels, list) or not all(isinstance(label, str) for label in labels):
            raise ValueError("it is not a list of names")
        return labels
    except OSError as error:
        raise InputError(f"Cannot read the class labels {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except ValueError as error:
        raise InputError(f'Cannot read {path}: {error}. Write it as ["cat", "dog"].') from error
