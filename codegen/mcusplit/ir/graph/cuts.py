"""Cuts a graph between layers. Any number of tensors may cross a cut."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from mcusplit.base.errors import InputError
from mcusplit.ir.graph.model import Graph, Layer, Tensor


@dataclass(frozen=True)
class Cut:
    after: int
    """Number of the layer before the cut."""
    tensors: int
    elements: int
    size_bytes: int


def _last_readers(graph: Graph) -> dict[Tensor, int]:
    return {t: index for index, layer in enumerate(graph.layers) for t in layer.activations}


def spanning_states(graph: Graph) -> list[Tensor | None]:
    """For the place after each layer, some state that is used on both sides of it."""
    last_user = {state: index for index, layer in enumerate(graph.layers) for state in layer.states}
    longest: Tensor | None = None
    found = []
    for index, layer in enumerate(graph.layers):
        longest = max(
            filter(None, (longest, *layer.states)), key=last_user.__getitem__, default=None
        )
        found.append(longest if longest and last_user[longest] > index else None)
    return found


def all_cuts(graph: Graph) -> list[Cut]:
    """Every valid cut, with what the earlier side hands to the later. State never crosses."""
    last_reader, spanning = _last_readers(graph), spanning_states(graph)
    crossing: set[Tensor] = set()
    elements = size_bytes = 0
    cuts = []
    for index, layer in enumerate(graph.layers[:-1]):
        # A model input crosses once it has been used; until then the caller can feed it later.
        for tensor in (*layer.activations, *layer.outputs):
            change = (last_reader.get(tensor, -1) > index) - (tensor in crossing)
            if change:
                crossing ^= {tensor}
                elements += change * tensor.elements
                size_bytes += change * tensor.size_bytes
        if spanning[index] is None and layer.number != graph.layers[index + 1].number:
            cuts.append(Cut(layer.number, len(crossing), elements, size_bytes))
    return cuts


def split(graph: Graph, split_at: Sequence[int]) -> list[Graph]:
    """Groups in run order, each ending after one of the numbered layers."""
    # Folded layers leave gaps in the numbers; a cut in a gap falls after the layer before it.
    numbers = [layer.number for layer in graph.layers]
    ends = {number: bisect.bisect_right(numbers, number) for number in split_at}
    spanning = spanning_states(graph)
    for number, end in ends.items():
        if not 0 < end < len(numbers):
            raise InputError(_describe_bad_cut(graph, number, "that would leave a group empty"))
        if state := spanning[end - 1]:
            reason = f"the state {state.name!r} is used on both sides, and must stay on one device"
            raise InputError(_describe_bad_cut(graph, number, reason))
    if len(set(ends.values())) < len(split_at):
        raise InputError("A cut is given twice. Name each place once in --split-at.")

    bounds = [0, *sorted(ends.values()), len(graph.layers)]
    return regroup(graph, [graph.layers[start:end] for start, end in pairwise(bounds)])


def regroup(graph: Graph, members: Sequence[Sequence[Layer]], prefix: str = "group") -> list[Graph]:
    """A graph for each list of layers. The lists must cover the graph, in an order that can run."""
    last_reader = {
        t: index for index, layers in enumerate(members) for x in layers for t in x.activations
    }
    last_reader |= dict.fromkeys(graph.outputs, len(members))
    model_inputs = {tensor: rank for rank, tensor in enumerate(graph.inputs)}
    model_outputs = {tensor: rank for rank, tensor in enumerate(graph.outputs)}
    holders: dict[Tensor, int] = {}
    groups = []
    for index, layers in enumerate(members):
        for state in (state for layer in layers for state in layer.states):
            if holders.setdefault(state, index) != index:
                raise InputError(
                    f"The state {state.name!r} would be in two groups. Keep its layers together."
                )
        written = dict.fromkeys(t for layer in layers for t in layer.outputs)
        read = dict.fromkeys(t for layer in layers for t in layer.activations)
        inputs = [t for t in read if t not in written]
        outputs = [t for t in written if last_reader.get(t, -1) > index]
        groups.append(
            Graph(
                f"{prefix}_{index}",
                tuple(layers),
                _in_model_order(inputs, model_inputs),
                _in_model_order(outputs, model_outputs),
                graph.subgraphs,
                graph.aliases,
            )
        )
    return groups


def _in_model_order(tensors: list[Tensor], ranks: dict[Tensor, int]) -> tuple[Tensor, ...]:
    """The model's own inputs or outputs come first, so a whole model keeps its indices."""
    return tuple(sorted(tensors, key=lambda tensor: ranks.get(tensor, 1 << 31)))


def _describe_bad_cut(graph: Graph, number: int, reason: str) -> str:
    valid = [cut.after for cut in all_cuts(graph)]
    if not valid:
        return f"Cannot cut after layer {number}: {reason}. There is no valid cut; leave out --split-at."
    nearest = min(valid, key=lambda candidate: abs(candidate - number))
    return (
        f"Cannot cut after layer {number}: {reason}. Cuts in {graph.name} go from {valid[0]} to "
        f"{valid[-1]}, and the nearest is {nearest}; `mcusplit analyze` lists them."
    )


def regroup_like(graph: Graph, earlier: Graph, groups: Sequence[Graph]) -> list[Graph]:
    """The groups of `earlier`, for a graph with one layer in place of each of its layers."""
    counterparts = dict(zip(earlier.layers, graph.layers, strict=True))
    members = [[counterparts[layer] for layer in group.layers] for group in groups]
    return regroup(graph, members, groups[0].name.split("_")[0]) if groups else []
