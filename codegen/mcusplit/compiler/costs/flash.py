"""What waiting for a board's flash costs. mcusplit/device/cycles counts the same waits one by one."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

from mcusplit.target.board import Timing

# Prefetching hides a cycle for each word, except after a jump. There is about one in so many bytes.
BYTES_PER_JUMP = 48


@dataclass(frozen=True)
class Flash:
    timing: Timing

    @property
    def cycles_per_constant_byte(self) -> float:
        return self.timing.flash_wait_cycles / self.timing.flash_line_bytes

    @property
    def cycles_per_code_byte(self) -> float:
        line_bytes = self.timing.flash_line_bytes
        hidden = min(self.timing.flash_wait_cycles, line_bytes // 4)
        return self.cycles_per_constant_byte - hidden * max(1 / line_bytes - 1 / BYTES_PER_JUMP, 0)

    @property
    def shares_cache(self) -> bool:
        return self.timing.code_cache_bytes is None

    @property
    def code_cache_bytes(self) -> int:
        own_bytes = self.timing.code_cache_bytes
        return self.timing.cache_bytes if own_bytes is None else own_bytes

    def holds(self, constant_bytes: int, code_bytes: int) -> bool:
        """Whether a step's constants stay in the cache while it runs."""
        return constant_bytes + self.shares_cache * code_bytes <= self.timing.cache_bytes


def refetched(uses: Iterable[tuple[Hashable, int]], cache_bytes: int) -> Iterator[Hashable]:
    """Of things that are each read whole, with their bytes: those that the cache has lost by the
    time that they are used again."""
    last_used: dict[Hashable, int] = {}
    for key, size_bytes in uses:
        if key in last_used:
            sizes = list(last_used.values())
            if sum(sizes[list(last_used).index(key) :]) > cache_bytes:
                yield key
            del last_used[key]
        last_used[key] = size_bytes
