"""Cuts the lines of a CSV file into cells, and says what a cell holds."""

import contextlib
import csv
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

from mcusplit.base.errors import InputError

Row = tuple[int, list[str]]
"""The number of the line where it starts, and its cells."""

is_number = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?").fullmatch
is_failed_number = re.compile(r"#\S+[!?]|#N/A|[-+]?(nan|inf)|n/?a|null|none|[-?]+", re.I).fullmatch
is_date_or_time = re.compile(r"\d+:\d\d|\d{1,4}([-/. ])(\d\d?|[^\W\d]+)\1\d|\d{8}T").match
# Such as 1.5g or (2). 1/s is a unit.
starts_as_number = re.compile(r"(?!1/\D)[-+(]?[.,]?\d").match
# A comment has a space after its mark, which a spreadsheet's #DIV/0! does not.
is_comment = re.compile(r"\s*(#+(\s|$)|sep=)").match

_is_run_of_numbers = re.compile(r"[-+\d.]*[\s,;|][-+\d\s.,;|]*").fullmatch
_NO_SEPARATOR = "\x1f"
_QUOTED_OR_PADDING = re.compile(r'"[^"]*"|(?<=,)\s+')


def is_word(cell: str) -> bool:
    return bool(cell) and not (
        is_number(cell) or is_failed_number(cell) or _is_run_of_numbers(cell)
    )


@contextlib.contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel, 'CSV UTF-8')."
        ) from error


def find_separator(lines: Iterable[str]) -> str:
    """A comma may be a decimal mark, so it separates only where nothing else does."""
    bare = [
        _QUOTED_OR_PADDING.sub("", line.strip(" \n"))
        for line in lines
        if re.search(r"\d", line) and not is_comment(line)
    ]
    bare += bare[-1:]  # The last line is no title, so it settles a tie.
    return next(
        (s for s in ";\t|, " if 2 * sum(s in line for line in bare) > len(bare)), _NO_SEPARATOR
    )


def split_rows(
    path: Path, lines: Iterable[str], separator: str, first_line: int = 1
) -> Iterator[Row]:
    """Without comments and empty rows."""
    plain = (
        "" if is_comment(line) else line.replace("\N{MINUS SIGN}", "-").strip(" \n") + "\n"
        for line in lines
    )
    reader = csv.reader(plain, delimiter=separator, skipinitialspace=True)
    start = first_line
    try:
        for cells in reader:
            end = first_line + reader.line_num
            if end > start + 1 and _swallows_rows(cells, separator):
                raise csv.Error("a quoted cell runs on over the next rows")
            if "".join(cells).strip():
                yield start, cells
            start = end
    except csv.Error as error:
        raise InputError(
            f"Cannot read line {start} of {path}: {error}. Check its quotes."
        ) from error


def _swallows_rows(cells: list[str], separator: str) -> bool:
    """A note may hold line breaks, but what follows a stray quote is rows."""
    later_lines = (line.split(separator) for cell in cells for line in cell.split("\n")[1:])
    return any(
        len(parts) >= len(cells) and any(is_number(part.strip()) for part in parts)
        for parts in later_lines
    )
