"""Assembly that is written by Python, where its registers depend too much on the shape for a template."""

import re
from abc import abstractmethod
from collections import Counter
from dataclasses import dataclass

from mcusplit.compiler.kernels.declaration import Terms
from mcusplit.compiler.kernels.structs import Routine

_LOW = r"r[0-7]"
_NARROW = re.compile(
    rf"(movs?|adds|subs|lsls|lsrs|asrs|muls|cmp|it|b|b[a-z][a-z]) .*|add \w+, \w+"
    rf"|(ldr|str) {_LOW}, \[({_LOW}, #(1[01]\d|12[0-4]|\d\d?)|sp, #\d+)\]"
)


def register_list(registers: list[str]) -> str:
    return "{" + ", ".join(registers) + "}"


class Listing:
    """Lines of Thumb, counted by the loop that they are in."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.loop = "call"
        self.size_bytes = 0
        self._instructions, self._waits = Counter[str](), Counter[str]()

    def add(self, *lines: str) -> None:
        for line in lines:
            if not line.endswith(":") and not line.startswith("."):
                self._instructions[self.loop] += 1
                self._waits[self.loop] += self._wait_cycles(line)
                self.size_bytes += 2 if _NARROW.fullmatch(line) else 4
            self.lines.append(line)

    def work(self, times: dict[str, float]) -> Terms:
        """For so many runs of each loop."""
        return {
            name: sum(counts[loop] * count for loop, count in times.items())
            for name, counts in (
                ("routine_steps", self._instructions),
                ("routine_waits", self._waits),
            )
        }

    def _wait_cycles(self, line: str) -> int:
        """Beyond the first, on Cortex-M4, where a single load overlaps one before it."""
        if "{" in line:
            return line.count(",") + line.startswith(("push", "pop"))
        if line.startswith(("ldrd", "strd")):
            return 2
        if line.startswith("ldr"):
            return int(not re.match(r"ldr(?!d)", self.lines[-1]) or "], #" in line)
        return int(line.startswith("bne"))


@dataclass(frozen=True)
class WrittenRoutine(Routine):
    @property
    @abstractmethod
    def listing(self) -> Listing: ...

    @property
    def written(self) -> str:
        return "\n".join(self.listing.lines)

    @property
    def instructions(self) -> int:
        return len(self.listing.lines)

    @property
    def code_bytes(self) -> int:
        return self.listing.size_bytes
