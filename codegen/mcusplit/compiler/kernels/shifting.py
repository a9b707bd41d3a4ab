"""Keeps shift registers in place.

A model reads one, joins new rows to it, and assigns a later run of the rows back. Here the state has room
for the new rows after it. Layers read the joined rows there, and then the later ones move down.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from mcusplit.compiler.kernels.arguments import WORD_BYTES, Space
from mcusplit.compiler.kernels.families.portable.movement import whole_move_call
from mcusplit.compiler.kernels.step import Action, Alias, Step
from mcusplit.ir.graph import Graph, Layer, Tensor
from mcusplit.ir.ops.movement import Copy, Move
from mcusplit.ir.ops.running import Operations
from mcusplit.ir.ops.view import View


@dataclass(frozen=True, eq=False)
class Register:
    room: Tensor
    """The state, by its own name, with the shape of the joined rows."""
    state: Tensor
    read: Layer
    join: Layer
    cut: Layer
    assign: Layer
    shift: int
    """In elements."""

    def moving_down(self) -> Step:
        kept = View(self.room, (self.state.elements,), (1,))
        return whole_move_call(Move(replace(kept, start=self.shift), kept)).for_layer(self.assign)


def _is_a_run(view: View) -> bool:
    """Whether its elements follow one another."""
    own = View.of(replace(view.tensor, shape=view.shape))
    return all(
        n == 1 or a == b for n, a, b in zip(view.shape, view.strides, own.strides, strict=True)
    )


def _run_taken(operation: object) -> View | None:
    """Of a layer whose one output is a run of its input."""
    if not isinstance(operation, Copy) or len(operation.moves) != 1 or len(operation.outputs) != 1:
        return None
    (move,) = operation.moves
    return move.source if _is_a_run(move.source) and _is_a_run(move.target) else None


class Shifter:
    def __init__(self, graph: Graph, operations: Operations) -> None:
        self._operations, self._readers, self._outputs = operations, graph.readers(), graph.outputs
        self._registers = list(self._find(graph))
        self._made: dict[frozenset[Action], list[Action]] = {}

    def _find(self, graph: Graph) -> Iterator[Register]:
        uses = Counter(state for layer in graph.layers for state in layer.states)
        writers = {tensor: layer for layer in graph.layers for tensor in layer.outputs}

        def private_writer(tensor: Tensor | None) -> Layer | None:
            is_private = tensor and len(self._readers[tensor]) == 1 and tensor not in self._outputs
            return writers.get(tensor) if tensor and is_private else None

        for assign in (x for x in self._operations if x.operator == "ASSIGN_VARIABLE"):
            state, cut = assign.states[0], private_writer(assign.inputs[1])
            kept = _run_taken(self._operations.get(cut)) if cut else None
            join = writers.get(kept.tensor) if kept else None
            if not (cut and kept and join) or join.operator != "CONCATENATION" or uses[state] != 2:
                continue
            joining, read = self._operations.get(join), private_writer(join.inputs[0])
            if (
                read
                and read.states == (state,)
                and join.inputs.count(join.inputs[0]) == 1
                and isinstance(joining, Copy)
                and _is_a_run(joining.moves[0].target)
            ):
                room = replace(state, shape=kept.tensor.shape, initial=None)
                yield Register(room, state, read, join, cut, assign, kept.start)

    def in_place(self, actions: list[Action], layers: Collection[Layer]) -> list[Action]:
        """For the layers of one group. Equal actions give the same result, as steps go by identity."""
        if not self._registers:
            return actions
        if (key := frozenset(actions)) not in self._made:
            for register in self._registers:
                actions = self._with_register(register, actions, layers) or actions
            self._made[key] = actions
        return list(self._made[key])

    def _homes(self, register: Register, actions: Sequence[Action]) -> dict[Tensor, int]:
        """The joined rows, their other names, and the runs that are cut from them, with their offsets."""
        homes = {register.join.outputs[0]: 0}
        asked = [
            x.alignment_bytes for s in actions if isinstance(s, Step) for x in s.kernel.parameters
        ]
        for action in actions:
            if isinstance(action, Alias) and action.source in homes:
                homes[action.output] = homes[action.source]
            elif (run := _run_taken(self._operations.get(action.layer))) and run.tensor in homes:
                offset = homes[run.tensor] + run.start * run.tensor.dtype.itemsize
                if offset % max([WORD_BYTES, *asked]) == 0:
                    homes[action.layer.outputs[0]] = offset
        return homes

    def _with_register(
        self, register: Register, actions: Sequence[Action], layers: Collection[Layer]
    ) -> list[Action] | None:
        gone = (register.read, register.cut, register.assign)
        if not all(layer in layers for layer in (*gone, register.join)):
            return None
        actions = [action for action in actions if action.layer not in gone]
        homes = self._homes(register, actions)
        if any(t in self._outputs or any(x not in layers for x in self._readers[t]) for t in homes):
            return None
        moved: list[Action] = []
        end = 0
        for action in actions:
            if isinstance(action, Alias):
                moved += [] if action.source in homes else [action]
            elif homes.keys().isdisjoint(action.touched):
                moved.append(action)
            elif action.blocks or not _takes_state(action, homes):
                return None
            elif register.read.outputs[0] not in action.inputs and (
                action.layer is register.join or homes.keys().isdisjoint(action.outputs)
            ):
                moved.append(_at_home(action, register.room, homes))
                end = len(moved)
        return [*moved[:end], register.moving_down(), *moved[end:]]


def _takes_state(step: Step, homes: Collection[Tensor]) -> bool:
    return all(Space.STATE in x.spaces for x, argument in step.given() if argument in homes)


def _at_home(step: Step, room: Tensor, homes: Mapping[Tensor, int]) -> Step:
    offsets = {
        name: homes[x] for name, x in step.arguments.items() if isinstance(x, Tensor) and x in homes
    }
    return replace(
        step,
        arguments={**step.arguments, **dict.fromkeys(offsets, room)},
        starts_bytes={
            name: start + offsets.get(name, 0) for name, start in step.starts_bytes.items()
        },
        may_overwrite=()
        if "output" in offsets
        else tuple(t for t in step.may_overwrite if t not in homes),
    )
