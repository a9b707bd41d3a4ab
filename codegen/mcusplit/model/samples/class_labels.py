"""The names of a classifier's classes."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.base.progress import notice
from mcusplit.ir.graph import Array, Graph
from mcusplit.model.samples.format import SampleFormat
from mcusplit.model.samples.front_end import PRESET_LABELS
from mcusplit.model.samples.given import Samples
from mcusplit.model.samples.settings import preset_of
from mcusplit.model.samples.sound import sound_paths, subfolder_of

ClassLabels = str | os.PathLike[str] | Sequence[str]


@dataclass(frozen=True)
class Classes:
    count: int
    """0 where the model does not show it."""
    has_background: bool = False
    """Before those. A list of names may then start with its name."""


def load_class_labels(given: ClassLabels, classes: Classes) -> list[str]:
    """From a list, a JSON file of one, or a text file with a name on each line."""
    labels = _read(Path(given)) if isinstance(given, str | os.PathLike) else list(given)
    labels = labels[1:] if classes.has_background and len(labels) == classes.count + 1 else labels
    if classes.count not in (0, len(labels)):
        raise InputError(
            f"There are {len(labels)} class labels, and the model's first output has {classes.count} "
            "classes. Give one name on each line, with no heading."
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


def class_labels_for(
    classes: Classes, given: ClassLabels | None, front_end: str | None, calibration: object
) -> tuple[str, ...]:
    """The user's own; or else a preset's, or the subfolders of the calibration's sounds, if they suit."""
    if given is not None:
        return tuple(load_class_labels(given, classes))
    paths = sound_paths(calibration)
    folders = _in_order(subfolder_of(path, Path(str(calibration))) for path in paths)
    known = (PRESET_LABELS.get(preset_of(front_end or ""), ()), tuple(folders))
    return next((names for names in known if len(names) == classes.count > 1), ())


def _in_order(folders: Iterable[str | None]) -> list[str]:
    """As Keras and torchvision number them. There are none unless every file is in a subfolder."""
    names = set(folders)
    return [] if None in names else sorted(filter(None, names))


def labels_from_folders(samples: Samples, format: SampleFormat, graph: Graph) -> Array | None:
    """A class number for each result, where the subfolders say it."""
    names, stream = _in_order(take.folder for take in samples.takes), format.stream
    if not names or (stream and stream.hop < stream.window and not samples.paths):
        return None  # Few of a longer recording's windows hold its word.
    count = max((graph.outputs[0].shape or (1,))[-1], 2)
    classes = list(format.class_labels if len(format.class_labels) == count else names)
    numbers = {name.casefold(): index for index, name in enumerate(classes)}
    other = next((numbers[x] for x in ("unknown", "_unknown_") if x in numbers), None)
    found = {name: numbers.get(name.casefold(), other) for name in names}
    if len(classes) != count or None in found.values():
        notice(
            f"The subfolders ({', '.join(names[:20])}) do not name the {count} classes of {graph.name}, "
            "so no accuracy is measured. Give their names with --class-labels, or give --labels."
        )
        return None
    if classes != list(format.class_labels):
        notice(f"The subfolders are taken as the classes, in this order: {', '.join(classes)}.")
    each = [found[take.folder or ""] or 0 for take in samples.takes]
    return np.repeat(each, [len(results) for results in samples.results])
