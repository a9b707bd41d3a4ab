"""Orders the layers of a branching graph so that few bytes are alive at once."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby

from mcusplit.compiler.kernels import Action, Alias
from mcusplit.compiler.schedule.buffers import Buffer, Buffers
from mcusplit.ir.graph import Tensor

# The search weighs about this many moves in all, in a beam no wider than the next.
EFFORT_MOVES = 150_000
MAX_BEAM = 64


@dataclass(frozen=True)
class _Unit:
    """A layer's actions. Sets of units are the bits of an integer."""

    actions: list[Action]
    needs: int
    born: list[Buffer]
    used: list[Buffer]
    scratch_bytes: int
    reusable: list[Buffer]


@dataclass(frozen=True)
class _Path:
    peak_bytes: int
    held_bytes: int
    ready: tuple[int, ...]
    last: int = -1
    before: "_Path | None" = None


def leanest_order(buffers: Buffers) -> list[Action] | None:
    """None where it finds nothing better than the order that they have."""
    search = _Search(buffers)
    done, given = 0, search.start
    for index in range(len(search.units)):
        given, done = search.after(given, done, index), done | 1 << index
    paths = {0: search.start}
    for _ in search.units:
        following: dict[int, _Path] = {}
        for done, path in paths.items():
            for index in path.ready:
                longer, key = search.after(path, done, index), done | 1 << index
                if key not in following or longer.peak_bytes < following[key].peak_bytes:
                    following[key] = longer
        ranked = sorted(
            following.items(), key=lambda each: (each[1].peak_bytes, each[1].held_bytes)
        )
        moves = len(search.units) * max(1, len(ranked[0][1].ready))
        paths = dict(ranked[: max(1, min(MAX_BEAM, EFFORT_MOVES // moves))])
    (best,) = paths.values()
    if best.peak_bytes >= given.peak_bytes:
        return None
    order = []
    while best.before:
        order.append(search.units[best.last])
        best = best.before
    return [action for unit in reversed(order) for action in unit.actions]


class _Search:
    def __init__(self, buffers: Buffers) -> None:
        self.units: list[_Unit] = []
        self._users: dict[Buffer, int] = defaultdict(int)
        self._followers: dict[int, list[int]] = defaultdict(list)
        self._kept = {b for b in buffers.all if b.last_step == len(buffers.steps)}
        writers: dict[Tensor, int] = {}
        for index, (layer, group) in enumerate(
            groupby(buffers.actions, lambda action: action.layer)
        ):
            actions = list(group)
            steps = [x for x in actions if not isinstance(x, Alias)]
            aliases = [x for x in actions if isinstance(x, Alias)]
            # Layers that use the same state keep their order.
            read = [
                *(t for x in steps for t in x.touched),
                *(x.source for x in aliases),
                *layer.states,
            ]
            written = [t for step in steps for t in step.outputs]
            earlier = {writers[tensor] for tensor in read if tensor in writers}
            writers |= dict.fromkeys([*written, *(x.output for x in aliases), *layer.states], index)
            used = list(dict.fromkeys(b for step in steps for b in buffers.touched_by(step)))
            for buffer in used:
                self._users[buffer] |= 1 << index
            for each in earlier:
                self._followers[each].append(index)
            self.units.append(
                _Unit(
                    actions,
                    sum(1 << each for each in earlier),
                    list(dict.fromkeys(buffers.of[tensor] for tensor in written)),
                    used,
                    max((step.scratch_bytes for step in steps), default=0),
                    [
                        buffers.of[t]
                        for step in steps
                        for t in step.may_overwrite
                        if t in buffers.of
                    ],
                )
            )
        given_bytes = sum(b.size_bytes for b in buffers.all if b.first_step < 0 <= b.last_step)
        ready = tuple(index for index, unit in enumerate(self.units) if not unit.needs)
        self.start = _Path(given_bytes, given_bytes, ready)

    def after(self, path: _Path, done: int, index: int) -> _Path:
        unit, done = self.units[index], done | 1 << index
        spent = [b for b in unit.used if not self._users[b] & ~done and b not in self._kept]
        held_bytes = path.held_bytes + sum(buffer.size_bytes for buffer in unit.born)
        reused_bytes = max((b.size_bytes for b in unit.reusable if b in spent), default=0)
        freed = (x for x in self._followers[index] if not self.units[x].needs & ~done)
        return _Path(
            max(path.peak_bytes, held_bytes - reused_bytes + unit.scratch_bytes),
            held_bytes - sum(buffer.size_bytes for buffer in spent),
            (*freed, *(x for x in path.ready if x != index)),
            index,
            path,
        )
