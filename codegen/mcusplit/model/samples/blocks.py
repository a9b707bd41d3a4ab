"""Reads a long table in blocks of lines, and the regular ones among them at NumPy's speed."""

import itertools
from collections.abc import Iterator, Sequence
from typing import TextIO

import numpy as np

from mcusplit.ir.graph import Array
from mcusplit.model.samples.cells import is_comment

BLOCK_CHARACTERS = 1 << 17
MOST_QUOTED_LINES = 1000


def read_blocks(file: TextIO, first_line: int) -> Iterator[tuple[int, list[str]]]:
    """The number of each block's first line, and its lines. None ends inside quotes."""
    for _ in range(first_line - 1):
        file.readline()
    while lines := file.readlines(BLOCK_CHARACTERS):
        quotes = "".join(lines).count('"')
        most = len(lines) + MOST_QUOTED_LINES  # A lone quote may only mean inches.
        while quotes % 2 and len(lines) < most and (line := file.readline()):
            lines.append(line)
            quotes += line.count('"')
        yield first_line, lines
        first_line += len(lines)


def regular_numbers(
    text: str, separator: str, columns: Sequence[int], width: int, named_width: int
) -> Array | None:
    """None unless each line has `width` cells, numbers in `columns`, and nothing past the names."""
    lines = list(filter(None, text.split("\n")))
    # Unlike the csv module, NumPy does not see a quote that follows a space.
    if not text.strip() or ' "' in text or ("#" in text and any(map(is_comment, lines))):
        return None
    wanted = np.zeros(width, np.int8)
    wanted[named_width:] = -1
    wanted[list(columns)] = 1
    runs = [(kind, len(list(run))) for kind, run in itertools.groupby(wanted.tolist())]
    fields = [(str(i), "f8" if kind == 1 else "U1", (size,)) for i, (kind, size) in enumerate(runs)]
    try:
        read = np.loadtxt(
            lines, fields, None, None if separator == " " else separator, quotechar='"', ndmin=1
        )
    except ValueError:
        return None
    parts = [(kind, read[str(i)]) for i, (kind, _) in enumerate(runs)]
    values = np.hstack([part for kind, part in parts if kind == 1])
    has_extras = any((part != "").any() for kind, part in parts if kind == -1)
    if has_extras or len(values) != len(lines) or not np.isfinite(values).all():
        return None
    return np.asarray(values[:, np.searchsorted(np.flatnonzero(wanted == 1), columns)])
