"""Ways to choose groups. They work on any graph, whatever format its layers come from."""

import bisect
import difflib
from collections.abc import Collection, Sequence
from itertools import accumulate

from mcusplit.base.errors import InputError
from mcusplit.ir.graph.cuts import all_cuts
from mcusplit.ir.graph.model import Graph, Layer

Region = tuple[Sequence[str], Sequence[str]]
"""The names of the tensors where a part starts, and of those where it ends."""


def smallest_cuts(graph: Graph, count: int) -> list[int]:
    """The single-tensor cuts with the fewest elements; the earliest wins a tie."""
    single = sorted((cut.elements, cut.after) for cut in all_cuts(graph) if cut.tensors == 1)
    if not 0 < count <= len(single):
        raise InputError(
            f"{graph.name} has {len(single)} single-tensor cuts, so --auto cannot pick {count}. "
            "Ask for fewer, or use --parts."
        )
    return sorted(after for _, after in single[:count])


def balanced_cuts(graph: Graph, parts: int, avoided: Collection[int] = ()) -> list[int]:
    """Cuts that make the largest group's weights as small as they can be."""
    cuts = all_cuts(graph)
    if not 0 < parts <= len(cuts) + 1:
        raise InputError(
            f"{graph.name} can be cut into 1 to {len(cuts) + 1} groups, not {parts}. Change --parts."
        )
    if len(preferred := [cut for cut in cuts if cut.after not in avoided]) >= parts - 1:
        cuts = preferred
    totals = dict(
        zip(
            (x.number for x in graph.layers),
            accumulate(x.weight_bytes for x in graph.layers),
            strict=True,
        )
    )
    before = [*(totals[cut.after] for cut in cuts), totals[graph.layers[-1].number]]

    def fill(limit: int) -> list[int] | None:
        picks: list[int] = []
        start = 0
        for left in range(parts - 1, 0, -1):
            first, last = picks[-1] + 1 if picks else 0, len(cuts) - left
            end = bisect.bisect_right(before, start + limit, first, last + 1)
            if end == first:
                return None
            # Among cuts with the same weights before them, the least crosses this one.
            level = range(bisect.bisect_left(before, before[end - 1], first), end)
            picks.append(min(level, key=lambda index: cuts[index].size_bytes))
            start = before[end - 1]
        return picks if before[-1] - start <= limit else None

    least = bisect.bisect_left(
        range(before[-1] + 1), True, key=lambda limit: fill(limit) is not None
    )
    return [cuts[index].after for index in fill(least) or []]


def branch_segments(graph: Graph) -> list[list[Layer]]:
    """Chains of layers, each ending where its output forks or is merged with another."""
    readers = graph.readers()
    writers = {tensor: layer for layer in graph.layers for tensor in layer.outputs}
    chains: dict[Layer, list[Layer]] = {}
    segments = []
    for layer in graph.layers:
        previous, *others = {writers.get(tensor) for tensor in layer.activations} or {None}
        if (
            previous
            and not others
            and all(readers.get(t, [layer]) == [layer] for t in previous.outputs)
        ):
            chains[layer] = chains[previous]
        else:
            chains[layer] = []
            segments.append(chains[layer])
        chains[layer].append(layer)
    return segments


def parts_between(graph: Graph, regions: Sequence[Region]) -> list[list[Layer]]:
    """The named parts, and parts for what is left over, in an order that can run."""
    import networkx as nx  # Only this needs it, and it is slow to import.

    writers = {tensor: layer for layer in graph.layers for tensor in layer.outputs}
    places = {layer: index for index, layer in enumerate(graph.layers)}
    flow = nx.DiGraph(
        (writers[t], layer) for layer in graph.layers for t in layer.activations if t in writers
    )
    flow.add_nodes_from(graph.layers)
    owners: dict[Layer, int] = {}
    for index, region in enumerate(regions):
        for layer in _layers_between(graph, index, region):
            if owners.setdefault(layer, index) != index:
                raise InputError(
                    f"Parts {owners[layer]} and {index} of the configuration overlap: both hold "
                    f"{layer.label}, which writes {layer.outputs[0].name!r}. Move the end of one."
                )

    def contracted(parts: dict[Layer, int]) -> "nx.DiGraph[int]":
        between = nx.DiGraph((parts[a], parts[b]) for a, b in flow.edges if parts[a] != parts[b])
        between.add_nodes_from(parts.values())
        return between

    def with_components(layers: Collection[Layer]) -> dict[Layer, int]:
        components = nx.weakly_connected_components(flow.subgraph(layers))
        return {
            x: len(regions) + min(map(places.__getitem__, each))
            for each in components
            for x in each
        }

    leftovers = [layer for layer in graph.layers if layer not in owners]
    apart = owners | {layer: len(regions) + places[layer] for layer in leftovers}
    finest = contracted(apart)
    if not nx.is_directed_acyclic_graph(finest):
        named = sorted({part for part, _ in nx.find_cycle(finest) if part < len(regions)})
        raise InputError(
            f"Parts {named} of the configuration need their own outputs as inputs. Split them."
        )
    parts = owners | with_components(leftovers)
    # A leftover region that both feeds a part and reads it is cut by which parts its layers follow.
    tangled = {
        part
        for each in nx.strongly_connected_components(contracted(parts))
        if len(each) > 1
        for part in each
    }
    after = [nx.descendants(finest, index) for index in range(len(regions))]
    levels: dict[tuple[bool, ...], list[Layer]] = {}
    for layer in leftovers:
        if parts[layer] in tangled:
            levels.setdefault(tuple(apart[layer] in each for each in after), []).append(layer)
    for level in levels.values():
        parts |= with_components(level)

    members: dict[int, list[Layer]] = {}
    for layer in graph.layers:
        members.setdefault(parts[layer], []).append(layer)
    order = nx.lexicographical_topological_sort(
        contracted(parts), lambda part: places[members[part][0]]
    )
    return [members[part] for part in order]


def _layers_between(graph: Graph, index: int, region: Region) -> list[Layer]:
    tensors = {tensor.name: tensor for tensor in graph.tensors() if tensor.is_activation}
    for name in (name for names in region for name in names if name not in tensors):
        nearest = ", ".join(map(repr, difflib.get_close_matches(name, tensors, cutoff=0.3)))
        raise InputError(
            f"Part {index} of the configuration names the tensor {name!r}, which {graph.name} does "
            f"not have. {f'Nearest: {nearest}.' if nearest else '`mcusplit analyze --json` lists them.'}"
        )
    starts, ends = ({tensors[name] for name in names} for names in region)
    reached, downstream = set(starts), []
    for layer in graph.layers:
        if not reached.isdisjoint(layer.activations):
            reached.update(layer.outputs)
            downstream.append(layer)
    needed, layers = ends - starts, []
    for layer in reversed(downstream):
        if not needed.isdisjoint(layer.outputs):
            needed |= set(layer.activations) - starts
            layers.append(layer)
    written = {tensor for layer in layers for tensor in layer.outputs}
    for end in sorted(tensor.name for tensor in ends - written):
        raise InputError(
            f"In part {index} of the configuration, {end!r} is not computed from {list(region[0])}. "
            "Check which tensors start the part and which end it."
        )
    return layers
