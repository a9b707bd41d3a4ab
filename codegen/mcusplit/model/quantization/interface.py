"""Remedies that change what the firmware's inputs and outputs are. Only `--quantize best` uses them."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mcusplit.ir.graph import FLOAT32, Array, Graph, Layer, Tensor
from mcusplit.ir.ops import interpret
from mcusplit.model.quantization.answers import Answer, answers
from mcusplit.model.quantization.calibration import Calibration
from mcusplit.model.quantization.equalizing import choose_gains, with_gains
from mcusplit.model.samples import Samples
from mcusplit.model.simplify.joining import rename, with_distinct_names

# Parts of an output whose ranges are nearer than this lose little by sharing a scale.
LEAST_RANGE_RATIO = 3


@dataclass(frozen=True)
class Split:
    axis: int
    parts: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Form:
    """A float graph that computes the user's model, and how its ends differ from that model's."""

    graph: Graph
    outputs: tuple[str, ...]
    """The user's."""
    mean: Array = field(default_factory=lambda: np.zeros(1))
    scale: Array = field(default_factory=lambda: np.ones(1))
    """The graph takes (input - mean) * scale, by channel."""
    moved: tuple[Layer, ...] = ()
    """The layers that those two stand for."""
    splits: Mapping[str, Split] = field(default_factory=dict)
    opened_gates: int = 0
    """How many activations are spelt out, for gains to pass them."""

    @staticmethod
    def of(graph: Graph) -> "Form":
        return Form(graph, tuple(tensor.name for tensor in graph.outputs))

    @property
    def prepares_input(self) -> bool:
        return bool(self.mean.any() or (self.scale != 1).any())

    def fed(self, samples: Samples) -> Samples:
        if not self.prepares_input:
            return samples
        mean, scale = self.mean.astype(FLOAT32), self.scale.astype(FLOAT32)
        return replace(
            samples, make=lambda i: {t: (x - mean) * scale for t, x in samples.make(i).items()}
        )

    def joined(self, given: Sequence[Answer]) -> list[Answer]:
        """From the graph's outputs to the user's."""
        left, whole = iter(given), []
        for name in self.outputs:
            if split := self.splits.get(name):
                parts = [each.values for each in itertools.islice(left, len(split.parts))]
                whole.append(Answer(*[np.concatenate(parts, split.axis)] * 2))
            else:
                whole.append(next(left))
        return whole

    def answers(self, graph: Graph, samples: Samples, keeps_state: bool) -> Iterator[list[Answer]]:
        """Of a graph that was made from this one, to the user's samples."""
        return map(self.joined, answers(graph, self.fed(samples), keeps_state))


def _sole_readers(graph: Graph) -> dict[Tensor, Layer]:
    counts = Counter([*graph.outputs, *(t for layer in graph.layers for t in layer.activations)])
    return {t: layer for layer in graph.layers for t in layer.activations if counts[t] == 1}


def _with_layers(graph: Graph, replacements: Mapping[Layer, Iterable[Layer]]) -> Graph:
    layers = (new for layer in graph.layers for new in replacements.get(layer, [layer]))
    return replace(graph, layers=tuple(layers))


def without_normalisation(form: Form, _: Calibration) -> Form | None:
    """Leaves the leading offsets and factors to the preprocessing."""
    graph, readers = form.graph, _sole_readers(form.graph)
    tensor = graph.inputs[0]
    factor, offset, moved = np.ones(1), np.zeros(1), []
    while (layer := readers.get(tensor)) and (
        [t.shape[-1:] for t in layer.outputs] == [tensor.shape[-1:]]
    ):
        if layer.operator != "RESHAPE":
            if (line := _as_line(layer)) is None:
                break
            factor, offset = factor * line[0], offset * line[0] + line[1]
            moved.append(layer)
        tensor = layer.outputs[0]
    if not moved:
        return None
    renames = {x: [replace(rename(*x.activations, *x.outputs), number=x.number)] for x in moved}
    return replace(
        form,
        graph=_with_layers(graph, renames),
        mean=-offset / factor,
        scale=factor,
        moved=tuple(moved),
    )


def _as_line(layer: Layer) -> tuple[Array, Array] | None:
    """The factor and the offset for each channel, if that is all that the layer does."""
    if (
        layer.operator not in ("ADD", "DIV", "MUL", "SUB")
        or len(layer.weights) != 1
        or layer.options.values.get("fused_activation_function")
        or layer.outputs[0].dtype != FLOAT32
        or layer.outputs[0].elements != layer.activations[0].elements
    ):
        return None
    (constant,), is_first = layer.weights, layer.inputs[0] is layer.weights[0]
    assert constant.data is not None
    if constant.elements not in (1, *constant.shape[-1:]):
        return None
    values = constant.data.ravel().astype(np.float64)
    if layer.operator == "ADD":
        return np.ones(1), values
    if layer.operator == "SUB":
        return (-np.ones(1), values) if is_first else (np.ones(1), -values)
    if not values.all() or (layer.operator == "DIV" and is_first):
        return None
    return values if layer.operator == "MUL" else 1 / values, np.zeros(1)


def with_scaled_input(form: Form, calibration: Calibration) -> Form | None:
    """For a normalisation that was folded into the first weights, or learnt by them."""
    tensor = form.graph.inputs[0]
    gains = choose_gains(form.graph, calibration, [tensor])
    if tensor not in gains:
        return None
    return replace(form, graph=with_gains(form.graph, gains), scale=form.scale * gains[tensor])


def with_split_outputs(form: Form, calibration: Calibration) -> Form | None:
    """Undoes a closing concatenation whose parts differ in range."""
    graph, readers = form.graph, _sole_readers(form.graph)
    writers = {tensor: layer for layer in graph.layers for tensor in layer.outputs}
    replacements: dict[Layer, list[Layer]] = {}
    outputs, splits = [], {}
    for output in graph.outputs:
        steps: list[Layer] = []
        layer = writers.get(output)
        while layer and _keeps_parts(layer) and layer.activations[0] in readers:
            steps.insert(0, layer)
            layer = writers.get(layer.activations[0])
        is_last = graph.outputs.count(output) == 1 and all(
            output not in each.activations for each in graph.layers
        )
        if not (is_last and layer and _joins_unlike_parts(layer, calibration)):
            outputs.append(output)
            continue
        parts = list(filter(None, layer.inputs))
        axis = layer.options.values["axis"] % len(output.shape)
        for step in (layer, *steps):
            order = _order_of(step)
            axis, name = order.index(axis), step.outputs[0].name
            made = [
                Tensor(f"{name}_part{place}", tuple(part.shape[a] for a in order), FLOAT32)
                for place, part in enumerate(parts)
            ]
            replacements[step] = [
                replace(step, inputs=(old, *step.inputs[1:]), outputs=(new,))
                if step.operator == "TRANSPOSE"
                else replace(rename(old, new), number=step.number)
                for old, new in zip(parts, made, strict=True)
            ]
            parts = made
        outputs += parts
        splits[output.name] = Split(axis, tuple(part.name for part in parts))
    if not splits:
        return None
    aliases = {name: alias for name, alias in graph.aliases.items() if name not in splits}
    graph = replace(_with_layers(graph, replacements), outputs=tuple(outputs), aliases=aliases)
    return replace(form, graph=with_distinct_names(graph), splits=splits)


def _keeps_parts(layer: Layer) -> bool:
    return bool(layer.activations) and (
        layer.operator == "TRANSPOSE"
        or (layer.operator == "RESHAPE" and layer.activations[0].shape == layer.outputs[0].shape)
    )


def _order_of(layer: Layer) -> list[int]:
    rank, order = len(layer.outputs[0].shape), layer.inputs[-1]
    if layer.operator != "TRANSPOSE":
        return list(range(rank))
    assert order is not None and order.data is not None  # noqa: PT018
    return [int(axis) % rank for axis in order.data]


def _joins_unlike_parts(layer: Layer, calibration: Calibration) -> bool:
    if layer.operator != "CONCATENATION" or any(t not in calibration.ranges for t in layer.inputs):
        return False
    spans = [np.ptp(calibration.ranges[tensor]) for tensor in interpret(layer).sources]
    return bool(max(spans) > LEAST_RANGE_RATIO * min(spans))
