"""Reads tables of numbers from CSV files, as spreadsheets and loggers save them."""

import array
import contextlib
import itertools
import math
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.base.progress import notice
from mcusplit.ir.graph import Array
from mcusplit.model.samples.blocks import read_blocks, regular_numbers
from mcusplit.model.samples.cells import (
    Row,
    find_separator,
    is_comment,
    is_date_or_time,
    is_number,
    is_word,
    open_text,
    split_rows,
    starts_as_number,
)
from mcusplit.model.samples.decimal_marks import DecimalMarks
from mcusplit.model.samples.layout import Layout, find_layout

HEADINGS_SHOWN = 16
TOP_CHARACTERS = 1 << 16
TOP_LONG_LINES = 4
_is_total = re.compile(r"\s*((grand )?totals?|sum|average|mean):?\s*", re.I).fullmatch


@dataclass(frozen=True)
class Table:
    """Only its top is held. The rest is read as it is needed."""

    path: Path
    separator: str
    layout: Layout

    @staticmethod
    def open(path: Path) -> "Table":
        with open_text(path) as file:
            lines = _top(file)
        separator = find_separator(lines)
        rows = [(n, [c.strip() for c in cells]) for n, cells in split_rows(path, lines, separator)]
        comments = [
            (number, [line])
            for number, line in enumerate(lines, 1)
            if is_comment(line) and "#" in line
        ]
        layout = find_layout(path, rows, comments, separator)
        for remark in layout.remarks:
            notice(remark)
        return Table(path, separator, layout)

    def rows(self) -> Iterator[Row]:
        return itertools.chain.from_iterable(itertools.starmap(self._rows_in, self._blocks()))

    def numbers(self, columns: Sequence[int]) -> Array:
        values, marks = array.array("d"), DecimalMarks()
        width = max(len(self.layout.top_rows[-1][1]), max(columns) + 1, self._least_width)
        for first_line, lines in self._blocks():
            text = marks.as_seen_so_far("".join(lines), self.separator)
            read = regular_numbers(text, self.separator, columns, width, self.layout.number_width)
            if read is None:
                read = self._numbers_in(list(self._rows_in(first_line, lines)), columns, marks)
            values.frombytes(read.tobytes())
        marks.check(self.path)
        return np.frombuffer(values).reshape(-1, len(columns))

    def find_columns(self, wanted: Sequence[str]) -> list[int]:
        """Under a heading of numbers, those in `wanted` are all names or all places."""
        named = {name: self._columns_named(name) for name in wanted}
        places = {name: int(name) - 1 for name in wanted if name.isdecimal()}
        are_places = all(0 <= place < self.layout.width for place in places.values())
        are_names = all(named[name] for name in places)
        if are_places and are_names and any(named[n] != [place] for n, place in places.items()):
            raise InputError(
                f"Line {self.layout.headings[0][0]} of {self.path} is a heading with numbers, so "
                f"--columns {','.join(places)} could be names or places from 1. Name the columns in "
                "words, or delete that line."
            )
        if are_places:
            named |= {name: [place] for name, place in places.items()}
        if doubtful := [name for name in wanted if len(named[name]) != 1]:
            beyond = (name for name in doubtful if places.get(name, 0) >= self.layout.width)
            raise self._no_column(next(beyond, doubtful[0]))
        return [named[name][0] for name in wanted]

    def filled_columns(self) -> list[int]:
        return [column for column in range(self.layout.width) if self.layout.top_of(column)]

    def holds_text(self, column: int) -> bool:
        """Words, dates or times. A column of badly written numbers is not passed over as text."""
        cells = self.layout.top_of(column)
        return not any(
            starts_as_number(cell) and not is_date_or_time(cell) for cell in cells
        ) and any(map(is_word, cells))

    def describe(self, columns: Sequence[int]) -> str:
        names = self.layout.names
        shown = [(names and names[c]) or str(c + 1) for c in columns[:HEADINGS_SHOWN]]
        return ", ".join(shown) + (", ..." if len(columns) > HEADINGS_SHOWN else "")

    @property
    def _least_width(self) -> int:
        """A row may end before the last columns of text."""
        return self.layout.number_columns[-1] + 1

    def _blocks(self) -> Iterator[tuple[int, list[str]]]:
        """Of the data."""
        with open_text(self.path) as file:
            for first_line, lines in read_blocks(file, self.layout.top_rows[0][0]):
                yield first_line, lines
        for line, (name, *_) in deque(split_rows(self.path, lines, self.separator, first_line), 1):
            above = [cells[0] for number, cells in self.layout.top_rows if number < line]
            if above and _is_total(name) and name.strip() not in above:
                raise InputError(
                    f"Line {line} of {self.path} starts with {name!r}, so it sums up the data. "
                    "Delete it."
                )

    def _rows_in(self, first_line: int, lines: list[str]) -> Iterator[Row]:
        width, least, most = self.layout.width, self._least_width, self.layout.number_width
        for line, cells in split_rows(self.path, lines, self.separator, first_line):
            if len(cells) < least or (len(cells) > most and self._is_too_wide(cells)):
                raise InputError(
                    f"Line {line} of {self.path} ends in column {len(cells)}, and the table has "
                    f"{most}. Look for a lost line end, a lost or stray separator, or a footer."
                )
            yield line, cells + [""] * (width - len(cells))

    def _numbers_in(self, rows: list[Row], columns: Sequence[int], marks: DecimalMarks) -> Array:
        texts = [cells[column] for _, cells in rows for column in columns]
        joined = "".join(texts)
        marks.note(joined, ((line, cells[column]) for line, cells in rows for column in columns))
        with contextlib.suppress(ValueError):
            read = np.array([text.replace(",", ".") for text in texts], np.float64)
            if "_" not in joined and np.isfinite(read).all():  # Python reads 1_0 and nan.
                return read
        raise self._not_a_number(rows, columns)

    def _columns_named(self, name: str) -> list[int]:
        wanted = name.strip().casefold()
        for _, cells in self.layout.headings:
            folded = [cell.casefold() for cell in cells[: self.layout.width]]
            for accepted in (wanted, f"#{wanted}"):
                if found := [column for column, cell in enumerate(folded) if cell == accepted]:
                    return [column for column in found if cells[column] == name] or found
        return []

    def _no_column(self, name: str) -> InputError:
        headings, width = self.layout.headings, self.layout.width
        names = (
            f"the names on line {headings[0][0]} ({self.describe(range(width))}), or numbers"
            if headings
            else f"numbers, as no heading fits line {self.layout.top_rows[0][0]},"
        )
        return InputError(
            f"{self.path} has no single column {name!r}. Give {names} from 1 to {width}."
        )

    def _is_too_wide(self, cells: list[str]) -> bool:
        unnamed = cells[self.layout.number_width :]
        return any(unnamed) and bool(
            "".join(cells[self.layout.width :]).strip()
            or any(is_number(cell.strip()) for cell in unnamed)
        )

    def _not_a_number(self, rows: list[Row], columns: Sequence[int]) -> InputError:
        line, column, cell = next(
            (line, column, cell)
            for line, cells in rows
            for column in columns
            if not is_number(cell := cells[column].strip())
            or not math.isfinite(float(cell.replace(",", ".")))
        )
        return InputError(
            f"Line {line} of {self.path} has {repr(cell[:60]) if cell else 'an empty cell'} in column "
            f"{self.describe([column])}, where a plain number should be. Correct it or delete the "
            "line; for samples, --columns can leave the column out."
        )


def read_table(path: Path, columns: Sequence[str] = (), *, skips_text: bool = False) -> Array:
    """With no `columns`, all but an index and empty ones."""
    table = Table.open(path)
    if table.layout.may_start_with_heading:
        notice(
            f"Line {table.layout.top_rows[0][0]} of {path} counts up, and is read as data. "
            "If it is a heading, delete it."
        )
    if columns:
        return table.numbers(table.find_columns(columns))
    filled = table.filled_columns()
    left_out = [0] if table.layout.has_index else []
    if skips_text:
        others = sorted(set(filled) - {*table.layout.number_columns, *left_out})
        left_out += filter(table.holds_text, others)
    chosen = sorted(set(filled) - set(left_out)) or filled
    if left_out or (table.layout.names and 1 < len(chosen) <= HEADINGS_SHOWN):
        without = f", without {table.describe(left_out)}" if left_out else ""
        notice(
            f"The columns of {path} are read in the order {table.describe(chosen)}{without}. "
            "--columns chooses others."
        )
    return table.numbers(chosen)


def _top(lines: Iterable[str]) -> list[str]:
    top, characters, lines_past = [], 0, 0
    for line in lines:
        top.append(line)
        if line.strip() and not is_comment(line):
            characters += len(line)
            lines_past += characters > TOP_CHARACTERS
            if lines_past == TOP_LONG_LINES:
                break
    return top
