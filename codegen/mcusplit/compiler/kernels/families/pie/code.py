"""Turns nested repeats of Xtensa instructions into a listing with loops.

Every routine keeps these registers:

    a2  its block of the stream          a8   the next vector of the stream
    a3  scratch, or the left input       a9   the next input
    a4  the next output                  a10  the next tap's pixel
    a6  the offset from a tap's pixel    a12  a place in the table of taps
    a11 anything brief                   a7, a13, a14  count the loops

q0 and q1 hold the stream's next two vectors. A line names the older one as `{w}`, and loads it again.
`{tap}` is the address of the table's next entry.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from mcusplit.compiler.kernels.listing import Listing

VECTOR_BYTES = 16
COUNTERS = ("a7", "a13", "a14")
MOST_UNROLLED_LINES = 40
# LOOP reaches 256 bytes.
MOST_LOOP_LINES = 60
MOST_WORD_OFFSET = 1020
FIRST_TAP = "first tap"
"""Not an instruction: `{tap}` starts from the top of the table again."""

_LOAD = re.compile(r"(?:ld\.qr|ee\.v?ld\S*|ee\.\S+\.ld\.\S+) (q\d)(.*)")


@dataclass(frozen=True)
class Repeat:
    count: int
    body: "Code"
    is_counted: bool = False
    """Whether the body reads a7, which then counts down to 1."""


Code = Sequence[str | Repeat]


def add_constant(target: str, source: str, value: int) -> list[str]:
    """With no literal, which would need a pool beside the function."""
    lines = []
    if abs(value) > 32000:
        return [*load_constant("a11", value), f"add {target}, {source}, a11"]
    if high := (value + 128) // 256 * 256:
        lines, source = [f"addmi {target}, {source}, {high}"], target
    if value != high or source != target:
        lines.append(f"addi {target}, {source}, {value - high}")
    return lines


def load_constant(target: str, value: int) -> list[str]:
    if abs(value) < 2048:
        return [f"movi {target}, {value}"]
    high = (value + 128) // 256
    shifted = [*load_constant(target, high), f"slli {target}, {target}, 8"]
    return shifted + add_constant(target, target, value - 256 * high)


def _uses(code: Code, text: str) -> int:
    return sum(x.count * _uses(x.body, text) if isinstance(x, Repeat) else text in x for x in code)


def _length(code: Code) -> int:
    """With every repeat unrolled."""
    return _uses(code, "")


def _waits(load: str, line: str) -> bool:
    loaded, own = _LOAD.match(load), _LOAD.match(line)
    return bool(loaded and loaded[1] in (own[2] if own else line))


class VectorListing(Listing):
    """A vector is never used by the instruction after its load, which would stall."""

    def __init__(self, code: Code, taps_offset: int = 0, tap_bytes: int = 4) -> None:
        super().__init__()
        self.steps = 0
        """Instructions that one run through it takes."""
        self._times, self._turn, self._depth = 1, 0, 0
        self._first_tap, self._tap_bytes = ("a3", taps_offset), tap_bytes
        self._tap = self._first_tap
        self._emit(code)

    @property
    def mnemonics(self) -> frozenset[str]:
        """Of the vector unit."""
        words = (line.split()[0] for line in self.lines)
        return frozenset(x for x in words if x.startswith(("ee.", "ld.", "rur.", "wur.")))

    def add(self, *lines: str) -> None:
        for line in lines:
            if not line.endswith(":"):
                before = next((x for x in reversed(self.lines) if not x.endswith(":")), "")
                if _waits(before, line):
                    self.add("nop")
                self.steps += self._times
                self.size_bytes += 4 if ".ld." in line else 3
            self.lines.append(line)

    def _emit(self, code: Code) -> None:
        for item in code:
            if isinstance(item, Repeat):
                self._repeat(item)
            elif item == FIRST_TAP:
                self._tap = self._first_tap
            elif "{tap}" in item:
                if self._tap[1] > MOST_WORD_OFFSET:
                    self._settle_tap()
                base, offset = self._tap
                self.add(item.format(tap=f"{base}, {offset}"))
                self._tap = base, offset + self._tap_bytes
            else:
                self.add(*item.format(w=f"q{self._turn}").splitlines())
                self._turn ^= "{w}" in item

    def _settle_tap(self) -> None:
        self.add(*add_constant("a12", *self._tap))
        self._tap = "a12", 0

    def _repeat(self, repeat: Repeat) -> None:
        count, body = repeat.count, repeat.body
        if count < 2 or (_length([repeat]) <= MOST_UNROLLED_LINES and not repeat.is_counted):
            self._emit([*body] * count)
        elif _uses(body, "{w}") % 2:
            assert not repeat.is_counted
            self._emit([Repeat(count // 2, [*body, *body]), Repeat(count % 2, body)])
        else:
            self._loop(repeat)

    def _loop(self, repeat: Repeat) -> None:
        body = repeat.body
        moves_tap = _uses(body, "{tap}") and not _uses(body, FIRST_TAP)
        inner = (x for x in body if isinstance(x, Repeat) and x.count > 1)
        is_innermost = (
            not repeat.is_counted
            and _length(body) <= MOST_LOOP_LINES - _uses(body, "ld") // 4
            and all(_length([x]) <= MOST_UNROLLED_LINES for x in inner)
        )
        counter, label = "a11" if is_innermost else COUNTERS[self._depth], self._depth + 2
        if moves_tap:
            self._settle_tap()
        self.add(*load_constant(counter, repeat.count))
        self.add(f"loop a11, {label}f" if is_innermost else f"{label}:")
        first, self._times, self._depth = len(self.lines), self._times * repeat.count, label - 1
        self._emit(body)
        if moves_tap:
            self._settle_tap()
        if not is_innermost:
            self.add(f"addi {counter}, {counter}, -1", f"bnez {counter}, {label}b")
        elif _waits(self.lines[-1], self.lines[first]):
            self.add("nop")
        assert not is_innermost or len(self.lines) - first <= 64
        self.add(*[f"{label}:"] * is_innermost)
        self._times, self._depth = self._times // repeat.count, label - 2
