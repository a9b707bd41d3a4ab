"""Reads arrays from the kinds of file that samples are kept in. Pickles are never loaded."""

import contextlib
import json
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.ir.graph import Array, Tensor
from mcusplit.model.samples.cells import open_text
from mcusplit.model.samples.tables import read_table

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


def read_arrays(
    path: Path, columns: Sequence[str] = (), *, skips_text: bool = False
) -> Array | dict[str, Array]:
    """From .npy, .npz, JSON or CSV."""
    try:
        if path.suffix.lower() in TABLE_SUFFIXES:
            return read_table(path, columns, skips_text=skips_text)
        if path.suffix.lower() == ".json":
            return _json_arrays(path)
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            return {name: np.asarray(array) for name, array in loaded.items()}
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror or error}. Check the path."
        ) from error
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is not a whole .npy or .npz file of numbers (pickles are never loaded). "
            "Samples may also be .csv, .json, raw .bin, WAV files, or PNG or JPEG images."
        ) from error


def read_json(path: Path) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(dict(pairs)) < len(pairs):
            raise InputError(
                f"{path} has the same key twice among {[key for key, _ in pairs]}. Remove one."
            )
        return dict(pairs)

    try:
        with open_text(path) as file:
            return json.load(file, object_pairs_hook=unique)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid JSON: {error}. JSON has no comments, trailing commas or curly quotes."
        ) from error


def _json_arrays(path: Path) -> Array | dict[str, Array]:
    def array(values: Any) -> Array:
        try:
            return np.array(values, np.float64)
        except (ValueError, TypeError, OverflowError) as error:
            raise InputError(
                f"{path} does not hold a list of samples of one shape ({error}). "
                "Write lists of numbers, or an object with such a list for each input."
            ) from error

    values = read_json(path)
    return (
        {name: array(each) for name, each in values.items()}
        if isinstance(values, dict)
        else array(values)
    )


def read_lines(path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8-sig").splitlines()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def read_numbers(path: Path) -> Array:
    """All that a file holds, in order. As text they may stand in brackets, as in a model's settings."""
    if path.suffix.lower() in (".npy", ".npz"):
        found = read_arrays(path)
        arrays = [*found.values()] if isinstance(found, dict) else [found]
        if len(arrays) != 1 or arrays[0].dtype.kind not in "iuf":
            raise InputError(f"{path} does not hold one array of numbers. Save it again.")
        return np.asarray(arrays[0], float)
    numbers: list[float] = []
    for place, line in enumerate(read_lines(path), 1):
        # Neither a spreadsheet's #N/A nor an empty cell may pass, or all after it would move up.
        text = re.split(r"#(?![A-Z]+[/!?])", line)[0]
        words = re.findall(r"[^][(),\s]+|^\s*,|,\s*,", text)
        try:
            numbers += map(float, words)
        except ValueError as error:
            raise InputError(
                f"{path}, line {place}, is {line.strip()[:60]!r}. Give only numbers with a decimal "
                "point, parted by commas or spaces."
            ) from error
    return np.array(numbers, float)


def read_raw(path: Path, tensor: Tensor) -> Array:
    """Little-endian values of the input's own type, one sample after another."""
    try:
        size_bytes = path.stat().st_size
        if not size_bytes or size_bytes % tensor.size_bytes:
            raise InputError(
                f"{path} has {size_bytes:,} bytes, but a sample of {tensor.dtype} {tensor.shape} takes "
                f"{tensor.size_bytes:,}. A .bin file holds whole samples of the input's own type."
            )
        return np.memmap(path, tensor.dtype.newbyteorder("<"), "r").reshape(-1, tensor.elements)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def natural_order(name: str) -> list[Any]:
    """The order of a file manager: 2.png comes before 10.png."""
    parts = re.split(r"([0-9]{1,100})", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def paths_ending_in(path: Path, suffixes: Sequence[str]) -> list[Path]:
    """The file itself, or those in the folder and its subfolders."""
    found = path.rglob("*") if path.is_dir() else [path]
    return sorted(
        (p for p in found if p.suffix.lower() in suffixes and not p.name.startswith(".")),
        key=lambda each: natural_order(each.as_posix()),
    )


def image_paths(path: Path) -> list[Path]:
    if not (paths := paths_ending_in(path, IMAGE_SUFFIXES)):
        raise InputError(
            f"{path} holds no PNG or JPEG images, and no WAV files. Name a folder that does, or a "
            "file of samples."
        )
    return paths


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """The right way up."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path, formats=["PNG", "JPEG"]) as stored:
            if stored.mode.startswith(("I", "F")):
                raise InputError(
                    f"{path} has more than 8 bits for each value. Save it with 8, or as .npy."
                )
            yield ImageOps.exif_transpose(stored)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(
            f"Cannot read the image {path}: {error}. Remove it or save it again."
        ) from error


def read_picture(path: Path, mode: str) -> Array:
    """[row, column, channel], in Pillow's mode L or RGB."""
    with _opened(path) as picture:
        return np.atleast_3d(picture.convert(mode))


def picture_size(path: Path) -> tuple[int, int]:
    with _opened(path) as picture:
        return picture.height, picture.width
