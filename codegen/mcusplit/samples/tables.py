"""Reads tables of numbers from CSV files, as spreadsheets and loggers save them."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mcusplit.errors import InputError
from mcusplit.graph import Array
from mcusplit.progress import notice

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_FAILED_NUMBER = re.compile(r"#\S+[!?]|#N/A|[-+]?(nan|inf)|n/?a|null", re.IGNORECASE)
# A comment has a space after its mark, which a spreadsheet's #DIV/0! does not.
_NOT_CONTENT = re.compile(r"\s*(#+(\s|$)|sep=)")
_COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_TYPED_SIGNS = str.maketrans({"\N{MINUS SIGN}": "-", "\N{NO-BREAK SPACE}": " "})
HEADINGS_SHOWN = 16
Rows = list[tuple[int, list[str]]]


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel, 'CSV UTF-8')."
        ) from error


def read_table(path: Path, columns: Sequence[str] = ()) -> Array:
    """Lines above the numbers are a title and headings. Anything else that is not a number is refused."""
    rows = _cells(path)
    first = next((i for i, (_, cells) in enumerate(rows) if _holds_data(cells)), None)
    if first is None:
        raise InputError(
            f"{path} has no rows of numbers. Write a sample, or a reading, on each line."
        )
    names = [cell for cell in rows[0][1] if cell]
    if (
        first == 0
        and len(rows) > 1
        and len(names) > 2
        and names == [str(i) for i in range(len(names))]
    ):
        notice(f"Line {rows[0][0]} of {path} counts from 0, so it is taken as headings.")
        first = 1
    headings, body = rows[first - 1][1] if first else [], rows[first:]
    width = max(len(cells) for _, cells in body)
    used = [
        index
        for index in range(width)
        if any(cells[index : index + 1] not in ([], [""]) for _, cells in body)
    ]
    chosen = [_find_column(path, name, headings, used) for name in columns] or used
    if not columns and 1 < len(chosen) <= HEADINGS_SHOWN and len(headings) > chosen[-1]:
        order = ", ".join(headings[index] for index in chosen)
        notice(f"The columns of {path} are read in the order {order}. --columns chooses another.")
    texts = [(line, [cells[i] if i < len(cells) else "" for i in chosen]) for line, cells in body]
    _check_numbers(path, texts)
    return np.array([[float(cell.replace(",", ".")) for cell in cells] for _, cells in texts])


def _cells(path: Path) -> Rows:
    lines = io.StringIO(read_text(path).translate(_TYPED_SIGNS), newline=None).read().split("\n")
    lines = ["" if _NOT_CONTENT.match(line) else line for line in lines]
    # A comma may be a decimal mark, so it separates only where nothing else does. Titles do not count.
    numeric = [line for line in lines if re.search(r"\d", line)] or lines
    delimiter = next(
        (d for d in ";\t|," if 2 * sum(d in line for line in numeric) > len(numeric)), " "
    )
    reader = csv.reader(
        (line.strip(" ") + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True
    )
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(
            f"Cannot read line {reader.line_num} of {path}: {error}. Check its quotes."
        ) from error
    return [(line, cells) for line, cells in rows if any(cells)]


def _holds_data(cells: list[str]) -> bool:
    """A row with a typing error or a label in it still counts, so that it is not dropped unseen."""
    filled = [cell for cell in cells if cell]
    return 2 * sum(
        bool(_NUMBER.fullmatch(cell) or _FAILED_NUMBER.fullmatch(cell)) for cell in filled
    ) >= len(filled)


def _find_column(path: Path, name: str, headings: list[str], used: list[int]) -> int:
    folded = [heading.casefold() for heading in headings]
    if folded.count(name.casefold()) == 1:
        return folded.index(name.casefold())
    if name.isdecimal() and 1 <= int(name) <= len(used):
        return used[int(name) - 1]
    raise InputError(
        f"{path} has no single column {name!r}. Choose from {headings}, or 1 to {len(used)}."
    )


def _check_numbers(path: Path, rows: Rows) -> None:
    cells = [(line, cell) for line, row in rows for cell in row]
    for line, cell in cells:
        if not _NUMBER.fullmatch(cell):
            raise InputError(
                f"Line {line} of {path} has {repr(cell) if cell else 'an empty cell'} where a plain "
                "number should be. Correct or delete it, or choose the columns with --columns."
            )
    with_commas = [(line, cell) for line, cell in cells if "," in cell]
    has_points = any("." in cell for _, cell in cells)
    if with_commas and (
        has_points or all(_COULD_BE_THOUSANDS.fullmatch(cell) for _, cell in with_commas)
    ):
        line, cell = with_commas[0]
        raise InputError(
            f"Line {line} of {path} has {cell!r}, where the comma could mark decimals or thousands. "
            "Save the numbers with a decimal point and no grouping."
        )
