"""Turns a WHILE with a fixed number of steps into a LOOP.

The counters are run here, once. Where they only pick the next step of a sequence, or the place of the
next result, they leave the body.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.ir.graph import Array, Graph, Layer, Options, Tensor
from mcusplit.ir.ops import Operation, Unsupported, interpret
from mcusplit.ir.ops.base import require
from mcusplit.ir.ops.running import run_in_order, value_of
from mcusplit.model.simplify import fold_constants
from mcusplit.model.simplify.joining import rename, with_replaced

MAX_STEPS = 20_000
MAX_COUNTER_ELEMENTS = 8


def with_inputs_bound(body: Graph, given: Sequence[Tensor | None]) -> Graph:
    """Kernels need their weights as constants, where a caller may pass them in."""
    pairs = zip(body.inputs, given, strict=True)
    bound = {own: each for own, each in pairs if each and each.data is not None}
    return replace(with_replaced(body, bound), inputs=body.inputs)


def folded(body: Graph) -> Graph:
    with contextlib.suppress(InputError):  # It may only pass values on.
        return fold_constants(body)
    return body


def as_loop(layer: Layer, test: Graph, body: Graph) -> list[Layer]:
    """Raises `Unsupported` if its length depends on the data."""
    given = [tensor for tensor in layer.inputs if tensor]
    counts = {len(x) for x in (given, layer.outputs, test.inputs, body.inputs, body.outputs)}
    require(len(counts) == len(test.outputs) == 1, "does not suit its subgraphs")
    steady = {i for i, own in enumerate(body.inputs) if body.outputs[i] is own}
    fixed = [each if i in steady else None for i, each in enumerate(given)]
    test, body = with_inputs_bound(test, fixed), with_inputs_bound(body, fixed)
    counters = _Counters(given, test, body)
    writers = {t: x for x in body.layers for t in x.outputs}
    others = {body.inputs[i]: given[i] for i in sorted(steady) if given[i].data is None}
    sources = {*others, *(given[i] for i in steady)}
    reads = {x: found for x in body.layers if (found := counters.read_by(x, sources))}
    changing = [i for i in range(len(given)) if i not in steady and i not in counters.places]
    results = {
        i: found
        for i in changing
        if (found := counters.added_to(body.inputs[i], writers.get(body.outputs[i]), writers))
    }
    states = [i for i in changing if i not in results]
    outputs = (*(body.outputs[i] for i in states), *(part for part, _ in results.values()))
    kept = [x for x in body.layers if x not in reads and x not in counters.operations]
    layers = _needed(kept, outputs)
    used = {*outputs, *(t for x in layers for t in x.activations)}
    require(outputs and used.isdisjoint(body.inputs[i] for i in results), "reads its own results")
    sequences = [
        (others.get(whole, whole), x.outputs[0], is_backwards)
        for x, (whole, is_backwards) in reads.items()
        if x.outputs[0] in used
    ]
    sequences += [(counters.history(t), t, False) for t in counters.tracks if t in used]
    others = {own: each for own, each in others.items() if own in used}
    inputs = (*(body.inputs[i] for i in states), *(part for _, part, _ in sequences), *others)
    settings = {
        "steps": counters.steps,
        "states": len(states),
        "sequences": len(sequences),
        "backwards": tuple(each[-1] for each in (*sequences, *results.values())),
    }
    loop = Layer(
        layer.number,
        "LOOP",
        (*(given[i] for i in states), *(whole for whole, _, _ in sequences), *others.values()),
        tuple(layer.outputs[i] for i in (*states, *results)),
        Options("", settings),
        bodies=(folded(Graph(body.name, layers, inputs, outputs)),),
    )
    passed = {i: given[i] for i in steady} | counters.finals
    return [
        loop,
        *(replace(rename(t, layer.outputs[i]), number=layer.number) for i, t in passed.items()),
    ]


def _needed(layers: Sequence[Layer], outputs: Sequence[Tensor]) -> tuple[Layer, ...]:
    needed, kept = set(outputs), []
    for layer in (layer for layer in reversed(layers) if not needed.isdisjoint(layer.outputs)):
        needed.update(layer.activations)
        kept.append(layer)
    return tuple(kept[::-1])


def _following(graph: Graph, places: Sequence[int]) -> tuple[dict[Layer, Operation], set[Tensor]]:
    """The layers that need only those inputs, and all that is then known."""
    known, operations = {graph.inputs[i] for i in places}, {}
    for layer in graph.layers:
        is_small = all(t.elements <= MAX_COUNTER_ELEMENTS for t in layer.outputs)
        if layer.activations and known.issuperset(layer.activations) and is_small:
            with contextlib.suppress(Unsupported):
                operations[layer] = interpret(layer)
                known.update(layer.outputs)
    return operations, known


class _Counters:
    """The loop's values that do not depend on the model's inputs."""

    def __init__(self, given: Sequence[Tensor], test: Graph, body: Graph) -> None:
        self.places = [
            i
            for i, (start, own) in enumerate(zip(given, body.inputs, strict=True))
            if start.data is not None and start.dtype.kind == "i" and not start.quantization
            if start.elements == own.elements == test.inputs[i].elements <= MAX_COUNTER_ELEMENTS
        ]
        while True:
            self.operations, known = _following(body, self.places)
            places = [i for i in self.places if body.outputs[i] in known]
            if places == self.places:
                break
            self.places = places
        testing, tested = _following(test, places)
        require(test.outputs[0] in tested, "has a length that depends on the data")
        values = {i: value_of(given[i], {}) for i in places}

        def run(graph: Graph, operations: dict[Layer, Operation]) -> dict[Tensor, Array]:
            inputs = {graph.inputs[i]: x.reshape(graph.inputs[i].shape) for i, x in values.items()}
            return run_in_order(operations, inputs)

        seen: list[dict[Tensor, Array]] = []
        while run(test, testing)[test.outputs[0]].all():
            require(len(seen) < MAX_STEPS, f"has more steps than the limit of {MAX_STEPS:,}")
            seen.append(run(body, self.operations))
            values = {i: seen[-1][body.outputs[i]] for i in places}
        require(seen, "never runs")
        self.steps = len(seen)
        self.tracks = {tensor: np.stack([each[tensor] for each in seen]) for tensor in seen[0]}
        self.finals = {
            i: replace(given[i], data=x.reshape(given[i].shape)) for i, x in values.items()
        }

    def history(self, tensor: Tensor) -> Tensor:
        values = self.tracks[tensor]
        return replace(tensor, name=f"{tensor.name}/steps", shape=values.shape, data=values)

    def _rows(self, tensor: Tensor | None) -> Array:
        """[step, value]; with no values if it is not known."""
        if tensor and tensor.data is not None:
            return np.tile(tensor.data.ravel(), (self.steps, 1))
        return (
            self.tracks[tensor].reshape(self.steps, -1)
            if tensor in self.tracks
            else np.zeros((self.steps, 0))
        )

    def _is_backwards(self, places: Array, whole: Tensor, part: Tensor) -> bool | None:
        """None unless the part goes through all of the whole, along its first axis."""
        if whole.shape[:1] != (self.steps,) or whole.elements != self.steps * part.elements:
            return None
        ways = ((False, np.arange(self.steps)), (True, np.arange(self.steps)[::-1]))
        return next((way for way, order in ways if np.array_equal(places, order[:, None])), None)

    def read_by(self, layer: Layer, sources: set[Tensor]) -> tuple[Tensor, bool] | None:
        """The sequence that the layer takes one step of, and whether backwards."""
        whole, place = (*layer.inputs, None, None)[:2]
        is_plain = not any(layer.options.values.get(name) for name in ("axis", "batch_dims"))
        if layer.operator not in ("GATHER", "SLICE") or whole not in sources or not is_plain:
            return None
        places = self._rows(place)
        if not whole or len(layer.outputs) != 1 or places[:, 1:].any():
            return None
        is_backwards = self._is_backwards(places[:, :1], whole, layer.outputs[0])
        return None if is_backwards is None else (whole, is_backwards)

    def added_to(
        self, whole: Tensor, layer: Layer | None, writers: dict[Tensor, Layer]
    ) -> tuple[Tensor, bool] | None:
        """The step that the layer puts into a result, and whether backwards."""
        for part, places in self._placings(whole, layer, writers) if layer else ():
            if (is_backwards := self._is_backwards(places, whole, part)) is not None:
                return part, is_backwards
        return None

    def _placings(
        self, whole: Tensor, layer: Layer, writers: dict[Tensor, Layer]
    ) -> Iterator[tuple[Tensor, Array]]:
        inputs = [tensor for tensor in layer.inputs if tensor]
        if layer.operator == "DYNAMIC_UPDATE_SLICE" and len(inputs) == 3 and inputs[0] is whole:
            yield inputs[1], self._rows(inputs[2])[:, :1]
        if layer.operator != "CONCATENATION" or layer.options.values.get("axis"):
            return

        def span(tensor: Tensor) -> Array | None:
            """[step, start and end], for a slice of the whole."""
            cut = writers.get(tensor)
            if (
                not cut
                or cut.operator != "SLICE"
                or len(cut.inputs) != 3
                or cut.inputs[0] is not whole
            ):
                return None
            starts, sizes = (self._rows(each)[:, :1] for each in cut.inputs[1:])
            ends = np.where(sizes < 0, self.steps, starts + sizes)
            return np.hstack([starts, ends]) if ends.size else None

        order = np.arange(self.steps)[:, None]
        match [span(tensor) for tensor in inputs]:
            case [np.ndarray() as before, None, np.ndarray() as after]:
                if (after == before[:, ::-1] + (1, self.steps)).all():
                    yield inputs[1], before[:, 1:]
            case [np.ndarray() as kept, None] if (kept == (1, self.steps)).all():
                yield inputs[1], order
            case [None, np.ndarray() as kept] if (kept == (0, self.steps - 1)).all():
                yield inputs[0], order[::-1]
