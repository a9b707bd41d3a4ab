"""Finds a table's heading and its first row of data, by the rule in docs/samples.md."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mcusplit.base.errors import InputError
from mcusplit.model.samples.cells import Row, is_date_or_time, is_number, is_word, starts_as_number

LINES_NAMED = 6


@dataclass(frozen=True)
class Layout:
    headings: list[Row]
    """The heading, then other lines above the data that have a cell for each column."""
    top_rows: list[Row]
    """The first rows of data."""
    number_columns: list[int]
    width: int
    """No row has anything after this many cells."""
    number_width: int
    """No row has a number after this many cells."""
    remarks: list[str]
    """For the user, on lines that are not read as data."""
    may_start_with_heading: bool
    """The first row of data counts up from 0 or 1, and nothing above it names the columns."""

    @property
    def names(self) -> list[str]:
        """One for each column, if there is a heading."""
        names = self.headings[0][1] if self.headings else []
        return names and names + [""] * (self.width - len(names))

    @property
    def has_index(self) -> bool:
        """As pandas and R write it: a first column that alone has no name."""
        names = self.names
        return (
            len(names) > 1
            and names[0] in ("", "Unnamed: 0")
            and any(names[1:])
            and all(names[column] for column in self.number_columns if column)
        )

    def top_of(self, column: int) -> list[str]:
        """Without empty cells."""
        return [cell for _, cells in self.top_rows for cell in cells[column : column + 1] if cell]


def find_layout(path: Path, rows: list[Row], comments: list[Row], separator: str) -> Layout:
    """From the top of the file."""
    body = _last_run_of_numbers(path, rows)
    columns = _number_columns(body)
    width = Counter(len(cells) for _, cells in body).most_common(1)[0][0]
    reach = columns[-1] + 1
    whole = next((row for row in rows if all(map(is_number, _over(columns, row)))), body[0])
    above = [row for row in rows if row[0] < whole[0]]

    def lines_up(row: Row) -> bool:
        """Spaces also part the words of a title, or of one name."""
        return len(row[1]) == width if separator == " " else len(row[1]) >= reach

    def is_short_heading(row: Row) -> bool:
        """One word is a title, unless the commas below could be a single column's decimal marks."""
        filled = [cell for cell in row[1] if cell]
        could_be_decimals = separator == "," and all(
            re.fullmatch(r"-?\d+(,\d+)?", ",".join(cells)) for _, cells in body
        )
        is_names = all(is_word(cell) and not is_date_or_time(cell) for cell in filled)
        return separator != " " and is_names and (len(filled) > 1 or could_be_decimals)

    heading = max(
        (
            row
            for row in above
            if _is_words(row, columns) and (lines_up(row) or is_short_heading(row))
        ),
        key=lambda row: _name_count(row, columns),
        default=None,
    )
    if heading and not lines_up(heading):
        wide = next(row for row in body if len(row[1]) >= reach)
        raise InputError(
            f"Line {wide[0]} of {path} has {len(wide[1])} cells, but the heading on line {heading[0]} "
            f"has {len(heading[1])}. Name every column, or start a title with '# '."
        )
    if heading:
        first = next(
            (r for r in above if r[0] > heading[0] and not _is_units(r, columns, body)), whole
        )
    else:
        first = next((row for row in above if not _is_title(row, columns, width)), whole)
    skipped = [row for row in above if row[0] < first[0] and row is not heading]
    data = [row for row in rows if row[0] >= first[0]]
    commented = _commented_headings([c for c in comments if c[0] < first[0]], width, separator)
    remarks = [_skipping_remark(path, skipped)] if skipped else []
    if not heading and _has_numbered_heading(path, data, is_named=bool(commented)):
        heading, data = data[0], data[1:]
    if heading and any(map(is_number, heading[1])):
        remarks.append(
            f"Line {heading[0]} of {path} is taken as the heading. If it is data, put a line of "
            "names above it."
        )
    others = [row for row in reversed(skipped) if heading and lines_up(row)]
    return Layout(
        [heading, *others, *commented] if heading else commented,
        data,
        columns,
        max(width, len(heading[1])) if heading else width,
        max(reach, *(i + 1 for i, name in enumerate(heading[1]) if name)) if heading else width,
        remarks,
        not heading and len(data) > 1 and _counting_start(data[0]) in (0, 1),
    )


def _over(columns: Sequence[int], row: Row) -> list[str]:
    return [row[1][column] if column < len(row[1]) else "" for column in columns]


def _last_run_of_numbers(path: Path, rows: list[Row]) -> list[Row]:
    """Details above the heading may hold numbers too, and must not count as the table."""
    runs = itertools.groupby(reversed(rows), lambda row: any(map(is_number, row[1])))
    if body := next((list(run)[::-1] for has_numbers, run in runs if has_numbers), None):
        starts_with_number = is_number(body[-1][1][0])
        return list(
            itertools.dropwhile(lambda row: starts_with_number and is_word(row[1][0]), body)
        )
    example = f": line {rows[-1][0]} starts with {rows[-1][1][0][:60]!r}" if rows else ""
    raise InputError(
        f"{path} has no rows of numbers{example}. Write plain numbers, with a sample, a reading or "
        "a class number on each line."
    )


def _number_columns(body: list[Row]) -> list[int]:
    counts = Counter(i for _, cells in body for i, cell in enumerate(cells) if is_number(cell))
    usual = [column for column, count in counts.items() if 2 * count > len(body)]
    return sorted(usual or (i for i, cell in enumerate(body[0][1]) if is_number(cell)))


def _is_dated(row: Row, columns: Sequence[int]) -> bool:
    return any(is_date_or_time(row[1][i]) for i in set(range(len(row[1]))) - set(columns))


def _is_words(row: Row, columns: Sequence[int]) -> bool:
    cells = _over(columns, row)
    words, numbers = (len(list(filter(kind, cells))) for kind in (is_word, is_number))
    return words > numbers and not _is_dated(row, columns)


def _name_count(row: Row, columns: Sequence[int]) -> tuple[int, int]:
    """Units and the names of groups repeat, or leave gaps."""
    return len(set(filter(is_word, _over(columns, row)))), len(set(row[1]) - {""})


def _is_units(row: Row, columns: Sequence[int], body: list[Row]) -> bool:
    """Unlike a row of data whose numbers failed, it has no text like that below it."""
    cells = row[1]
    if not "".join(cells).strip("-"):
        return True
    texts = [i for i in set(range(len(cells))) - set(columns) if is_word(cells[i])]
    is_like_data = any(
        re.search(r"\d", cells[i]) or any(below[i : i + 1] == [cells[i]] for _, below in body)
        for i in texts
    )
    return _is_words(row, columns) and not is_like_data and not any(map(starts_as_number, cells))


def _is_title(row: Row, columns: Sequence[int], width: int) -> bool:
    """Where there is no heading. A row with a fault in it is data, so that it is not lost unseen."""
    filled = [cell for cell in row[1] if cell]
    if len(row[1]) == width:
        return not any(_over(columns, row)) and not any(map(starts_as_number, filled))
    return 2 * sum(map(is_word, filled)) > len(filled)


def _commented_headings(comments: list[Row], width: int, separator: str) -> list[Row]:
    """numpy.savetxt writes its header as it is given, whatever separates the numbers."""
    found = []
    for line, (text,) in reversed(comments):
        bare = text.strip().lstrip("#").strip()
        # In a file with tabs, a lone # may itself be the first name.
        splits = (bare.split(separator), re.split(r"[,;\s]+", bare), text.split("\t"))
        if bare and (names := next((each for each in splits if len(each) == width), None)):
            found.append((line, [name.strip(' \t\n",;') for name in names]))
    return found


def _whole_numbers(row: Row) -> list[int]:
    """Empty unless all the row's numbers are written so."""
    numbers = list(filter(is_number, row[1]))
    return [int(n) for n in numbers] if all(n.isdecimal() and len(n) < 19 for n in numbers) else []


def _counting_start(row: Row) -> int | None:
    numbers = _whole_numbers(row)
    counts = numbers and all(b == a + 1 for a, b in itertools.pairwise(numbers))
    return numbers[0] if counts and (len(numbers) > 1 or not numbers[0]) else None


def _has_numbered_heading(path: Path, data: list[Row], *, is_named: bool) -> bool:
    """pandas numbers its columns from 0. Other numbers that could be a heading are refused."""
    (line, cells), below = data[0], data[1:]
    if not below:
        return False
    numbers = _whole_numbers(data[0])
    places = [place for place, cell in enumerate(cells) if is_number(cell)]
    is_above_decimals = bool(numbers) and all(
        re.search("[.,eE]", cell) for row in below for cell in _over(places, row)
    )
    words = [
        cell
        for place, cell in enumerate(cells)
        if is_word(cell) and all(is_number(_over([place], row)[0]) for row in below)
    ]
    if _counting_start(data[0]) == 0:
        has_index = not cells[0] and any(row[1][0] for row in below)
        is_long = len(numbers) > 2 and not any(map(is_word, cells))
        if words or has_index or (is_long and (is_above_decimals or not is_named)):
            return True
    rises = numbers == [0] or (len(numbers) > 1 and numbers == sorted(set(numbers)))
    if words or (rises and is_above_decimals and not is_named):
        found = repr(words[0]) if words else "rising whole numbers"
        raise InputError(
            f"Line {line} of {path} could be a heading or data: it has {found} where the lines below "
            f"have {'numbers' if words else 'decimals'}. Delete a heading or name its columns in "
            "words. Put a line of names above data."
        )
    return False


def _skipping_remark(path: Path, skipped: list[Row]) -> str:
    lines = ", ".join(str(line) for line, _ in skipped[:LINES_NAMED])
    more = f" and {len(skipped) - LINES_NAMED} more" if len(skipped) > LINES_NAMED else ""
    return f"Skipped as titles or units in {path}: line{'s' if len(skipped) > 1 else ''} {lines}{more}."
