"""ONNX's GRU, LSTM and RNN, as loops."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mcusplit.ir.graph import BOOL, FLOAT32, Array, Graph, Layer, Options, Tensor
from mcusplit.ir.graph.sketch import Sketch
from mcusplit.ir.ops.base import require
from mcusplit.model.frontends.lstm import add_lstm
from mcusplit.model.frontends.onnx.formulas import FORMULAS, Term
from mcusplit.model.frontends.onnx.importer import Importer, Node, Value, in_order

Activation = Callable[[Term], Term]
_USUAL = {"GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"], "RNN": ["Tanh"]}
_ACTIVATIONS: dict[str, Callable[..., Term]] = {
    **{name.lower(): formula for name, formula in FORMULAS.items()},
    "affine": lambda x, alpha, beta: x * alpha + beta,
    "scaledtanh": lambda x, alpha, beta: (x * beta)("TANH") * alpha,
}
# ONNX orders an LSTM's gates input, output, forget, cell.
_TFLITE_GATES = [0, 2, 3, 1]


@dataclass(frozen=True)
class _Cell:
    """One direction of a node."""

    node: Node
    fresh: Array
    recalled: Array
    biases: Array
    """For each of those two."""
    peepholes: Array
    activations: Sequence[Activation]

    def step(self, x: Term, *states: Term) -> list[Term]:
        """The next states, of which the first is also the output."""
        if self.node.operator == "GRU":
            return [self._gru(x, states[0])]
        sums = _dense(x, self.fresh, self.biases.sum(0)) + _dense(states[0], self.recalled)
        if self.node.operator == "RNN":
            return [self._activated(0, sums)]
        return self._lstm(_parts(sums, 4), states[1])

    def _activated(self, index: int, sums: Term) -> Term:
        limit = self.node.settings.get("clip")
        return self.activations[index](sums.clipped(-limit, limit) if limit else sums)

    def _gru(self, x: Term, hidden: Term) -> Term:
        gates, rest = slice(2 * self.recalled.shape[1]), slice(2 * self.recalled.shape[1], None)
        sums = _dense(x, self.fresh[gates], self.biases[:, gates].sum(0))
        keep, reset = _parts(self._activated(0, sums + _dense(hidden, self.recalled[gates])), 2)
        if self.node.settings.get("linear_before_reset"):
            recalled = reset * _dense(hidden, self.recalled[rest], self.biases[1, rest])
        else:
            recalled = _dense(reset * hidden, self.recalled[rest], self.biases[1, rest])
        new = self._activated(1, _dense(x, self.fresh[rest], self.biases[0, rest]) + recalled)
        return new + keep * (hidden - new)

    def _lstm(self, sums: list[Term], cell: Term) -> list[Term]:
        def gate(index: int, seen: Term) -> Term:
            peephole = self.peepholes.reshape(3, -1)[index]
            looked = (
                seen("MUL", Term(seen.sketch, seen.sketch.constant(peephole, FLOAT32)))
                if peephole.any()
                else None
            )
            return self._activated(0, sums[index] + looked if looked else sums[index])

        admit = gate(0, cell)
        keep = admit * -1 + 1 if self.node.settings.get("input_forget") else gate(2, cell)
        cell = keep * cell + admit * self._activated(1, sums[3])
        return [gate(1, cell) * self.activations[2](cell), cell]


def _dense(x: Term, weights: Array, bias: Array | None = None) -> Term:
    sketch, offsets = x.sketch, np.zeros(len(weights)) if bias is None else bias
    inputs = [x.tensor, sketch.constant(weights, FLOAT32), sketch.constant(offsets, FLOAT32)]
    output = sketch.like(x.tensor, (x.tensor.shape[0], len(weights)))
    return Term(sketch, sketch.add("FULLY_CONNECTED", inputs, output))


def _parts(x: Term, count: int) -> list[Term]:
    size = x.tensor.shape[1] // count
    return [
        Term(x.sketch, x.sketch.part(x.tensor, 1, place * size, size)) for place in range(count)
    ]


def _activations(node: Node, directions: int) -> Iterator[functools.partial[Term]]:
    """Each takes the next alpha and beta, if it has a use for one."""
    left = {name: list(node.settings.get(f"activation_{name}", ())) for name in ("alpha", "beta")}
    for stated in node.settings.get("activations") or _USUAL[node.operator] * directions:
        name = stated.decode(errors="replace") if isinstance(stated, bytes) else stated
        require(name.lower() in _ACTIVATIONS, f"has the unknown activation {name!r}")
        formula = _ACTIVATIONS[name.lower()]
        taken = (x for x in inspect.signature(formula).parameters if left.get(x))
        values = {x: left[x].pop(0) for x in taken}
        require(
            len(values) == 2 or name.lower() not in ("affine", "scaledtanh"),
            f"lacks the factors of {name}",
        )
        yield functools.partial(formula, **values)


def _looped(
    sketch: Sketch,
    cell: _Cell,
    source: Tensor,
    starts: list[Tensor],
    mask: Tensor | None,
    is_backwards: bool,
    gives_all: bool,
) -> list[Tensor]:
    """The last states and, if it is wanted, every output. The source is [step, batch, depth]."""
    inner, steps = Sketch(sketch.like(source).name), source.shape[0]
    sequences = [source, mask] if mask else [source]
    states = [inner.like(start) for start in starts]
    x, *counts = (inner.like(each, each.shape[1:]) for each in sequences)
    nexts = [each.tensor for each in cell.step(*(Term(inner, t) for t in (x, *states)))]
    result = nexts[0]
    for condition in counts:
        result = inner.select(condition, result, inner.constant(0, FLOAT32))
        nexts = [inner.select(condition, *pair) for pair in zip(nexts, states, strict=True)]
    results = [result] if gives_all else []
    outputs = [*map(sketch.like, starts), *(sketch.like(t, (steps, *t.shape)) for t in results)]
    settings = {
        "steps": steps,
        "states": len(states),
        "sequences": len(sequences),
        "backwards": (is_backwards,) * (len(sequences) + len(results)),
    }
    body = Graph("step", tuple(inner.layers), (*states, x, *counts), (*nexts, *results))
    inputs = (*starts, *sequences)
    sketch.layers.append(
        Layer(0, "LOOP", inputs, tuple(outputs), Options("", settings), bodies=(body,))
    )
    return outputs


def _as_operator(sketch: Sketch, cell: _Cell, source: Tensor, is_backwards: bool) -> list[Tensor]:
    """The last output, and all of them."""

    def turned(tensor: Tensor) -> Tensor:
        inputs = [tensor, sketch.constant([1])]
        return sketch.add("REVERSE_V2", inputs, sketch.like(tensor)) if is_backwards else tensor

    weights = (cell.fresh, cell.recalled, cell.biases.sum(0))
    ordered = (np.concatenate([np.split(x, 4)[gate] for gate in _TFLITE_GATES]) for x in weights)
    outputs = add_lstm(sketch, turned(sketch.transpose(source, (1, 0, 2))), *ordered)
    last = sketch.part(outputs, 1, source.shape[0] - 1, 1)
    return [last, sketch.transpose(turned(outputs), (1, 0, 2))]


def _mask(importer: Importer, name: str, steps: int) -> Tensor | None:
    """[step, batch, 1]: whether the step lies within its sequence's length."""
    if not name or (importer.is_constant(name) and (importer.trace[name] >= steps).all()):
        return None
    sketch, places = importer.sketch(), np.arange(steps).reshape(-1, 1, 1)
    if importer.is_constant(name):
        return sketch.constant(importer.trace[name][:, None] > places, BOOL)
    lengths = importer.ordered(name)
    return sketch.compare("GREATER", sketch.reshape(lengths, (1, lengths.elements, 1)), places)


def recurrent(importer: Importer, node: Node) -> list[Value | None]:
    sketch, settings, names = importer.sketch(), node.settings, [*node.inputs, *[""] * 8]
    require(not settings.get("layout"), "has its batch first")
    source = importer.ordered(names[0])
    fresh, recalled = importer.array(node, 1, "weights"), importer.array(node, 2, "weights")
    (steps, batches, _), (directions, rows, units) = source.shape, recalled.shape
    biases = importer.array(node, 3, "biases", np.zeros((directions, 2 * rows))).reshape(
        -1, 2, rows
    )
    peepholes = importer.array(node, 7, "peepholes", np.zeros((directions, 3 * units)))
    activations, mask = list(_activations(node, directions)), _mask(importer, names[4], steps)
    zeros = sketch.constant(np.zeros((directions, batches, units)), FLOAT32)
    given = names[5 : 7 if node.operator == "LSTM" else 6]
    starts = [importer.ordered(name) if name else zeros for name in given]
    gives_all, _, gives_cell, *_ = map(importer.is_read, [*node.outputs, "", ""])
    is_plain = (
        node.operator == "LSTM"
        and not (mask or gives_cell or peepholes.any())
        and all(start.data is not None and not start.data.any() for start in starts)
        and not (settings.get("clip") or settings.get("input_forget"))
        and [each.func for each in activations]
        == [FORMULAS[x] for x in _USUAL["LSTM"]] * directions
    )
    lasts, wholes, count = [], [], len(_USUAL[node.operator])
    for way in range(directions):
        own = activations[way * count : (way + 1) * count]
        cell = _Cell(node, fresh[way], recalled[way], biases[way], peepholes[way], own)
        is_backwards = way == 1 or settings.get("direction") == "reverse"
        if is_plain:
            outputs = _as_operator(sketch, cell, source, is_backwards)
        else:
            firsts = [sketch.reshape(sketch.part(x, 0, way, 1), (batches, units)) for x in starts]
            outputs = _looped(sketch, cell, source, firsts, mask, is_backwards, gives_all)
        states = outputs[: 1 if is_plain else len(starts)]
        lasts.append([sketch.reshape(state, (1, batches, units)) for state in states])
        wholes += [sketch.reshape(outputs[-1], (steps, 1, batches, units))] if gives_all else []
    whole = Value(sketch.join(wholes, 1), in_order(4)) if wholes else None
    return [whole, *(Value(sketch.join(x, 0), in_order(3)) for x in zip(*lasts, strict=True))]
