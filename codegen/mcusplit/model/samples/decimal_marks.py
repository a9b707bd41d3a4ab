"""Whether the commas in a table's numbers mark decimals."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mcusplit.base.errors import InputError

_could_be_thousands = re.compile(r"\s*[-+]?[1-9]\d{0,2},\d{3}\s*").fullmatch


@dataclass
class DecimalMarks:
    """A comma marks decimals only if no number has a point, and some comma cannot mark thousands."""

    first_comma: tuple[int, str] | None = None
    has_point: bool = False
    has_decimal_comma: bool = False

    def as_seen_so_far(self, text: str, separator: str) -> str:
        """With decimal points, except that a mark that is yet to be noted spoils its number."""
        text = text if self.has_point else text.replace(".", "?")
        return text.replace(",", ".") if self.has_decimal_comma and separator != "," else text

    def note(self, joined: str, cells: Iterable[tuple[int, str]]) -> None:
        self.has_point |= "." in joined
        if "," in joined and not self.has_decimal_comma:
            commas = [(line, cell) for line, cell in cells if "," in cell]
            self.first_comma = self.first_comma or commas[0]
            self.has_decimal_comma = not all(_could_be_thousands(cell) for _, cell in commas)

    def check(self, path: Path) -> None:
        if self.first_comma and (self.has_point or not self.has_decimal_comma):
            line, cell = self.first_comma
            raise InputError(
                f"Line {line} of {path} has {cell!r}, where the comma could mark decimals or "
                "thousands. Save the numbers with a decimal point and no grouping."
            )
