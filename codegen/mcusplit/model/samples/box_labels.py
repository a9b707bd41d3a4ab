"""Reads the true boxes of pictures, in YOLO's format."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.base.progress import notice
from mcusplit.ir.graph import Array
from mcusplit.model.samples.files import paths_ending_in, read_lines

# Labelling tools let a box reach a little over the edge.
MOST_OVERHANG = 0.1


def load_box_labels(given: object, pictures: Sequence[Path], classes: int) -> list[Array]:
    """For each picture, rows of a class and two corners as shares of its size. `classes` may be 0."""
    if not (pictures and isinstance(given, str | os.PathLike) and Path(given).exists()):
        raise InputError(
            "A detector's --labels is a folder with a .txt file for each picture of --inputs, in YOLO's "
            "format. Check both paths."
        )
    files = defaultdict[str, list[Path]](list)
    for path in paths_ending_in(Path(given), (".txt",)):
        files[path.stem].append(path)
    own = [_file_of(picture, files[picture.stem]) for picture in pictures]
    if not any(own):
        raise InputError(
            f"{given} has no file such as {pictures[0].stem}.txt. Name each after its picture."
        )
    if missing := [picture for picture, path in zip(pictures, own, strict=True) if not path]:
        notice(
            f"{len(missing):,} of the pictures, such as {missing[0].name}, have no labels and "
            "count as empty."
        )
    boxes = [_read(path, classes) if path else np.zeros((0, 5)) for path in own]
    if not any(map(len, boxes)):
        raise InputError(f"The files in {given} hold no box. Give the labels of these pictures.")
    return boxes


def _file_of(picture: Path, named: Sequence[Path]) -> Path | None:
    """Among several of one name, that whose subfolder is the picture's."""
    alike = [path for path in named if len(named) == 1 or path.parent.name == picture.parent.name]
    if len(alike) != bool(named):
        raise InputError(
            f"Both {named[0]} and {named[1]} could be for {picture}. Keep one of them."
        )
    return alike[0] if alike else None


def _read(path: Path, classes: int) -> Array:
    rows = []
    for number, line in enumerate(read_lines(path), 1):
        if not (words := line.partition("#")[0].split()):
            continue
        try:
            index, *values = map(float, words)
        except ValueError:
            index, values = -1, []
        points = np.reshape(values, (-1, 2)) if len(values) % 2 == 0 else np.zeros((0, 2))
        if len(points) < 2 or not (abs(points - 0.5) <= 0.5 + MOST_OVERHANG).all() or index % 1:
            raise InputError(
                f"{path}, line {number}, is {line.strip()[:60]!r}. A line has a class number, and then a "
                "centre, width and height as shares of the picture, as in `0 0.5 0.5 0.2 0.3`; "
                "or a polygon."
            )
        if not 0 <= index < (classes or np.inf):
            raise InputError(
                f"{path}, line {number}, has class {index:g}, and the model has {classes}, "
                "counted from 0."
            )
        if len(points) == 2:
            points = points[0] + np.outer([-0.5, 0.5], points[1])
        rows.append([index, *points.min(0), *points.max(0)])
    return np.reshape(rows, (-1, 5))
