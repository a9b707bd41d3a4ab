"""The class of each sample, from the user's labels."""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.base.progress import notice
from mcusplit.ir.graph import Array
from mcusplit.model.samples import files
from mcusplit.model.samples.cells import is_number
from mcusplit.model.samples.given import Data
from mcusplit.model.samples.tables import Table

SUM_TOLERANCE = 0.02
MOST_CLASSES = 2**31
_names_labels = re.compile(
    r"(true.?)?(label|class|target|category)(e?s)?(.?(id|index|idx|number))?", re.I
).fullmatch
_names_samples = re.compile(
    r"#|unnamed: 0|(.*[_ ])?(id|index|idx)|(sample|row|file|image|img|path).?(name|path|id|number)?",
    re.I,
).fullmatch


def load_labels(data: Data, count: int, paths: Sequence[Path] = ()) -> Array:
    """A class number for each sample. `paths` are the samples' own files, which a table may name."""
    if isinstance(data, np.ndarray | Mapping):
        return _array_labels(data, count, "the labels")
    path = Path(data)
    if path.suffix.lower() in files.TABLE_SUFFIXES:
        return _table_labels(Table.open(path), count, paths)
    return _array_labels(files.read_arrays(path), count, str(path))


def _array_labels(read: Array | Mapping[str, Array], count: int, origin: str) -> Array:
    if isinstance(read, Mapping) and len(read) != 1:
        raise InputError(f"There are {len(read)} arrays in {origin}. Give the labels alone.")
    labels = np.asarray(next(iter(read.values())) if isinstance(read, Mapping) else read)
    if labels.dtype.kind not in "biuf" or not labels.size or labels.shape[:1] != (count,):
        raise InputError(
            f"The labels are {labels.dtype} of shape {labels.shape}. Give one class number, or one "
            f"one-hot row, for each of the {count} samples."
        )
    return _classes(labels.reshape(count, -1), lambda row: f"Row {row} of {origin}")


def _classes(labels: Array, place_of: Callable[[int], str]) -> Array:
    if labels.shape[1] == 1:
        classes = labels[:, 0].astype(np.float64)
        is_sound = (classes >= 0) & (classes < MOST_CLASSES) & (classes == np.floor(classes))
        problem = "which is no class number. Give whole numbers from 0."
    else:
        classes, is_sound = labels.argmax(1), _picks_one_class(labels)
        problem = (
            "which is neither one-hot nor probabilities with one largest. Give one class number for "
            "each sample; in a table with other columns, head that one 'label'."
        )
    if not is_sound.all():
        row = int(is_sound.argmin())
        shown = ", ".join(f"{value:g}" for value in labels[row, :10].astype(np.float64))
        raise InputError(
            f"{place_of(row)} has {shown}{', ...' if labels.shape[1] > 10 else ''}, {problem}"
        )
    return np.asarray(classes, np.int64)


def _picks_one_class(rows: Array) -> Array:
    """One-hot may be written with other levels than 0 and 1, such as -1 and 1, or 0 and 255."""
    has_one_largest = (rows == rows.max(1, keepdims=True)).sum(1) == 1
    low, high = rows.min(), rows.max()
    if (low <= 0 or high <= 1) and ((rows == low) | (rows == high)).all():
        return np.asarray(has_one_largest)
    sums_to_one = np.abs(rows.sum(1, np.float64) - 1) <= SUM_TOLERANCE
    return np.asarray(has_one_largest & sums_to_one & (rows >= 0).all(1))


def _table_labels(table: Table, count: int, paths: Sequence[Path]) -> Array:
    def place_of(row: int) -> str:
        return f"Line {next(itertools.islice(table.rows(), row, None))[0]} of {table.path}"

    columns, keys = _label_and_key_columns(table)
    labels = table.numbers(columns)
    if len(labels) != count:
        may_have_heading = table.layout.may_start_with_heading and len(labels) == count + 1
        raise InputError(
            f"{table.path} has {len(labels)} rows of labels. Give one class number, or one one-hot "
            f"row, for each of the {count} samples."
            + (
                f" If line {table.layout.top_rows[0][0]} is a heading, delete it."
                if may_have_heading
                else ""
            )
        )
    classes = _classes(labels, place_of)
    if len(columns) > 1 and table.layout.names:
        notice(f"Classes 0, 1 and so on are the columns {table.describe(columns)} of {table.path}.")
    numbered = [column for column in keys if column in table.layout.number_columns]
    for column in [*(key for key in keys if key not in numbered), *numbered]:
        if column in numbered and (np.diff(table.numbers([column])[:, 0]) >= 0).all():
            continue
        names = [cells[column].strip() for _, cells in table.rows()]
        if paths and column not in numbered and (order := _rows_of(paths, names, place_of)):
            return classes[order]
        _require_in_order(names, place_of)
    return classes


def _label_and_key_columns(table: Table) -> tuple[list[int], list[int]]:
    """Keys are the columns that may say which sample a row is for."""
    layout, filled = table.layout, table.filled_columns()
    names = layout.names or [""] * layout.width
    labelled = [
        column
        for column in range(layout.width)
        if any(
            _names_labels(name)
            for _, cells in layout.headings
            for name in cells[column : column + 1]
        )
    ]
    if len(filled) == 1 and not labelled and names[filled[0]].casefold() != "id":
        return filled, []
    keys = [
        column
        for column in filled
        if column not in labelled
        and (
            _names_samples(names[column])
            or (column == filled[0] and (layout.has_index or column not in layout.number_columns))
        )
    ]
    rest = [column for column in filled if column not in keys]
    numbered = [column for column in rest if column in layout.number_columns]
    rest = numbered if len(numbered) > 1 else rest
    named = [column for column in labelled if column in layout.number_columns] or labelled[:1]
    if not named or rest == named:
        is_clear = bool(rest) and (len(named) < 2 or _is_one_hot(table, rest))
    else:
        # `target,other` could be one-hot. With the name last, both readings agree.
        is_clear = len(named) == 1 and (rest[1:] == named or not _is_one_hot(table, rest))
        if numbered[1:] == named:  # Whatever its name, a lone number before the label may be an id.
            keys.append(numbered[0])
        rest = named
    if not is_clear:
        raise InputError(
            f"Line {(layout.headings or layout.top_rows)[0][0]} of {table.path} does not show which "
            f"of the columns {table.describe(filled)} holds the classes. Keep only that one, or "
            "name one-hot columns after their classes."
        )
    return rest, keys


def _is_one_hot(table: Table, columns: Sequence[int]) -> bool:
    return (
        len(columns) > 1
        and set(columns) <= set(table.layout.number_columns)
        and bool(_picks_one_class(table.numbers(columns)).all())
    )


def _rows_of(paths: Sequence[Path], names: list[str], place_of: Callable[[int], str]) -> list[int]:
    """The row for each file, named with any of its folders or without its suffix. Empty if none is."""
    samples: dict[tuple[str, ...], set[int]] = {}
    for index, path in enumerate(paths):
        for parts in (path.absolute().parts, path.absolute().with_suffix("").parts):
            for start in range(len(parts)):
                samples.setdefault(parts[start:], set()).add(index)

    def matches(name: str) -> set[int]:
        parts = PurePosixPath(name.replace("\\", "/")).parts
        endings = (parts[start:] for start in range(len(parts)))
        return next((samples[ending] for ending in endings if ending in samples), set())

    found = [matches(name) for name in names]
    if not any(found) and not names[0].lower().endswith(files.IMAGE_SUFFIXES):
        return []
    rows: dict[int, int] = {}
    for row, indices in enumerate(found):
        if len(indices) != 1 or rows.setdefault(min(indices), row) != row:
            raise InputError(
                f"{place_of(row)} names {names[row]!r}, which is not one image of its own among the "
                "inputs. Name each image once, with its subfolder."
            )
    return [rows[index] for index in range(len(paths))]


def _require_in_order(names: list[str], place_of: Callable[[int], str]) -> None:
    """Out of order, a row could be for the sample in its place or for the one that it names."""
    if len(set(names)) < len(names):  # Such as a subject or a class name, which names no sample.
        return
    are_numbers = all(map(is_number, names))
    ranks = ([float(n.replace(",", "."))] if are_numbers else files.natural_order(n) for n in names)
    for row, (earlier, later) in enumerate(itertools.pairwise(ranks), 1):
        if later < earlier:
            raise InputError(
                f"{place_of(row)} has {names[row]!r} after {names[row - 1]!r}, so the rows may not be in "
                "the samples' order. Sort them, or if they are in that order, delete that column."
            )
