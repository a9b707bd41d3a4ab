"""Places the loads of straight code, and gives their values registers.

On Cortex-M4 a load takes two cycles, or one straight after another. So whenever a value is needed,
as many of the next ones are loaded with it as there are registers for.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from mcusplit.compiler.kernels.listing import Listing, register_list

STREAM, STAGED = "r0", "r1"
# So many weights are loaded by one LDM, which costs a cycle but saves instructions on other cores.
FEWEST_IN_BULK = 4


@dataclass(frozen=True)
class Load:
    pointer: str
    """The stream is read once, in order."""
    offset_bytes: int
    turn: int = 0
    """Tells apart two loads of one word."""


@dataclass(frozen=True)
class Instruction:
    text: str
    """With a {} for what it writes, if anything, and then for each value that it reads."""
    reads: tuple[Hashable, ...]
    writes: Hashable = None


def write_scheduled(
    listing: Listing, instructions: Sequence[Instruction], registers: Sequence[str]
) -> int:
    """Returns how many bytes the staged pointer has moved on."""
    last_uses = {value: at for at, each in enumerate(instructions) for value in each.reads}
    groups = _load_groups(instructions, last_uses, len(registers))
    held: dict[Hashable, str] = {}
    moved_bytes = 0

    def hold(value: Hashable) -> str:
        held[value] = next(each for each in registers if each not in held.values())
        return held[value]

    for at, instruction in enumerate(instructions):
        group = groups.get(at, [])
        weights = [hold(each) for each in group if each.pointer == STREAM]
        offsets = sorted((x for x in group if x.pointer == STAGED), key=lambda x: x.offset_bytes)
        inputs = [(hold(each), each.offset_bytes - moved_bytes) for each in offsets]
        moved_bytes += _write_loads(listing, weights, inputs)
        names = [held[value] for value in instruction.reads]
        for value in (each for each in instruction.reads if last_uses[each] == at):
            del held[value]
        written = [] if instruction.writes is None else [hold(instruction.writes)]
        listing.add(instruction.text.format(*written, *names))
    return moved_bytes


def _load_groups(
    instructions: Sequence[Instruction], last_uses: dict[Hashable, int], registers: int
) -> dict[int, list[Load]]:
    """By the instruction that they come before."""
    starts: dict[Hashable, int] = {}
    for at, each in enumerate(instructions):
        starts |= {value: at for value in each.reads if value not in starts}
        if each.writes is not None:
            starts[each.writes] = at + any(last_uses[value] == at for value in each.reads)
    live = [0] * len(instructions)
    for value, start in starts.items():
        for at in range(start, last_uses[value] + 1):
            live[at] += 1
    groups: dict[int, list[Load]] = {}
    opened = 0
    for load, needed in starts.items():
        if isinstance(load, Load):
            if max(live[opened:needed], default=0) == registers:
                opened = needed
            live[opened:needed] = [count + 1 for count in live[opened:needed]]
            groups.setdefault(opened, []).append(load)
    return groups


def _write_loads(listing: Listing, weights: list[str], inputs: list[tuple[str, int]]) -> int:
    in_bulk = len(weights) >= FEWEST_IN_BULK or (len(weights) > 1 and not inputs)
    if in_bulk:
        listing.add(f"ldm {STREAM}!, {register_list(weights)}")
    elif weights:  # Only the first load moves its pointer for nothing.
        listing.add(f"ldr {weights[0]}, [{STREAM}], #{4 * len(weights)}")
        for index, register in enumerate(weights[1:], 1 - len(weights)):
            listing.add(f"ldr {register}, [{STREAM}, #{4 * index}]")
    names, offsets = [name for name, _ in inputs], [offset for _, offset in inputs]
    if len(inputs) > 1 and (in_bulk or not weights):
        if offsets == list(range(0, 4 * len(inputs), 4)):
            listing.add(f"ldm {STAGED}!, {register_list(names)}")
            return 4 * len(inputs)
        if offsets[1:] == [offsets[0] + 4]:
            listing.add(f"ldrd {names[0]}, {names[1]}, [{STAGED}, #{offsets[0]}]")
            return 0
    listing.add(*(f"ldr {name}, [{STAGED}, #{offset}]" for name, offset in inputs))
    return 0
