"""Lays the steps of loops and branches out among the others, with the copies around them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from mcusplit.compiler.kernels.families.portable.movement import move_call
from mcusplit.compiler.kernels.step import Action, Alias, Block, Step
from mcusplit.ir.graph import Layer, Tensor
from mcusplit.ir.ops.control import Body, Choice, Loop, Nested
from mcusplit.ir.ops.movement import Move
from mcusplit.ir.ops.view import View

Lower = Callable[[Body], list[Action]]


def nested_actions(layer: Layer, operation: Nested, lower: Lower) -> list[Action]:
    if isinstance(operation, Loop):
        actions = _loop(layer, operation, lower(operation.bodies[0]))
    elif isinstance(operation, Choice):
        actions = _choice(layer, operation, lower)
    else:
        actions = iter(lower(operation.bodies[0]))
    return [replace(action, layer=layer) for action in actions]


def _copy(layer: Layer, source: Tensor, target: Tensor) -> Step:
    """As many values as the smaller has."""
    shape = (min(source.elements, target.elements),)
    return move_call(Move(View(source, shape, (1,)), View(target, shape, (1,)))).for_layer(layer)


def _passed_in(layer: Layer, outer: Sequence[Tensor], inner: Sequence[Tensor]) -> list[Action]:
    return [
        Alias(layer, source, target) if source.is_activation else _copy(layer, source, target)
        for source, target in zip(outer, inner, strict=True)
    ]


def _within(block: Block, actions: Iterable[Action]) -> Iterator[Action]:
    return (replace(x, blocks=(block, *x.blocks)) if isinstance(x, Step) else x for x in actions)


def _choice(layer: Layer, choice: Choice, lower: Lower) -> Iterator[Action]:
    condition, *given = choice.sources
    if not condition.is_activation:
        condition = replace(condition, data=None, is_state=False)
        yield _copy(layer, choice.sources[0], condition)
    for body, runs_if in zip(choice.bodies, (True, False), strict=True):
        yield from _passed_in(layer, given, body.graph.inputs)
        results = zip(body.graph.outputs, choice.outputs, strict=True)
        block = Block((condition, *body.graph.inputs, *choice.outputs), 1, condition, runs_if)
        yield from _within(block, [*lower(body), *(_copy(layer, *pair) for pair in results)])


def _loop(layer: Layer, loop: Loop, body_actions: list[Action]) -> Iterator[Action]:
    """The loop's first outputs hold the states from pass to pass."""
    body, count, end = loop.bodies[0].graph, loop.states, loop.states + loop.sequences
    states, sequences = loop.outputs[:count], loop.sources[count:end]
    yield from (_copy(layer, *pair) for pair in zip(loop.sources, states, strict=False))
    yield from _passed_in(layer, states, body.inputs[:count])
    yield from _passed_in(layer, loop.sources[end:], body.inputs[end:])

    def stepping(source: Tensor, target: Tensor, side: str, is_backwards: bool) -> Step:
        step, size_bytes = _copy(layer, source, target), min(source.size_bytes, target.size_bytes)
        return replace(
            step,
            starts_bytes={**step.starts_bytes, side: is_backwards * (loop.steps - 1) * size_bytes},
            advances_bytes={side: -size_bytes if is_backwards else size_bytes},
        )

    reads = zip(sequences, body.inputs[count:end], loop.backwards, strict=False)
    writes = zip(
        body.outputs[count:], loop.outputs[count:], loop.backwards[loop.sequences :], strict=True
    )
    actions = [
        *(stepping(whole, part, "input", is_backwards) for whole, part, is_backwards in reads),
        *body_actions,
        *(stepping(part, whole, "output", is_backwards) for part, whole, is_backwards in writes),
    ]
    # A state that passes on as it is must be set aside before any state is overwritten.
    old = set(body.inputs[:count])
    for alias in (action for action in body_actions if isinstance(action, Alias)):
        old |= {alias.output} if alias.source in old else set()
    nexts = [replace(tensor) if tensor in old else tensor for tensor in body.outputs[:count]]
    actions += (_copy(layer, a, b) for a, b in zip(body.outputs, nexts, strict=False) if a is not b)
    actions += (_copy(layer, *pair) for pair in zip(nexts, states, strict=True))
    held = (*(t for t in sequences if t.is_activation), *body.inputs[end:], *loop.outputs)
    yield from _within(Block(held, loop.steps), actions)
