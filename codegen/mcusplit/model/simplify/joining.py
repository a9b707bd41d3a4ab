"""Joins separately converted pieces into one graph."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mcusplit.ir.graph import Graph, Layer, Options, Tensor


def rewire(layer: Layer, replacements: Mapping[Tensor, Tensor]) -> Layer:
    return replace(
        layer,
        inputs=tuple(tensor and replacements.get(tensor, tensor) for tensor in layer.inputs),
        outputs=tuple(replacements.get(tensor, tensor) for tensor in layer.outputs),
        bodies=tuple(with_replaced(body, replacements) for body in layer.bodies),
    )


def with_constants(graph: Graph, replacements: Mapping[Tensor, Tensor]) -> Graph:
    """In its subgraphs too."""
    return replace(
        graph,
        layers=tuple(rewire(layer, replacements) for layer in graph.layers),
        subgraphs=tuple(with_constants(each, replacements) for each in graph.subgraphs),
    )


def with_replaced(graph: Graph, replacements: Mapping[Tensor, Tensor]) -> Graph:
    """Among its inputs and outputs too."""
    inputs, outputs = (
        tuple(replacements.get(tensor, tensor) for tensor in ends)
        for ends in (graph.inputs, graph.outputs)
    )
    return replace(with_constants(graph, replacements), inputs=inputs, outputs=outputs)


def rename(source: Tensor, output: Tensor) -> Layer:
    """A reshape, which gives the same bytes another name at no cost."""
    return Layer(
        0,
        "RESHAPE",
        (source,),
        (output,),
        Options("ReshapeOptions", {"new_shape": np.array(output.shape, np.int32)}),
    )


def join(ends: Graph, groups: Sequence[Sequence[Layer]]) -> tuple[Graph, dict[int, int]]:
    """A graph with the inputs and outputs of `ends` and these layers; and the group of each layer."""
    placed = [(id, layer) for id, group in enumerate(groups) for layer in group]
    layers = tuple(replace(layer, number=number) for number, (_, layer) in enumerate(placed))
    return with_distinct_names(replace(ends, layers=layers)), {
        number: id for number, (id, _) in enumerate(placed)
    }


def with_distinct_names(graph: Graph) -> Graph:
    """The graph's inputs and outputs have first claim on a name, then other activations."""
    taken: set[str] = set()
    renamed = {}
    tensors = dict.fromkeys(
        [*graph.inputs, *graph.outputs, *sorted(graph.tensors(), key=lambda t: not t.is_activation)]
    )
    for tensor in tensors:
        name = tensor.name
        while name in taken:
            name += f"_{len(taken)}"
        taken.add(name)
        if name != tensor.name:
            renamed[tensor] = replace(tensor, name=name)
    return replace(
        graph,
        layers=tuple(rewire(layer, renamed) for layer in graph.layers),
        outputs=tuple(renamed.get(tensor, tensor) for tensor in graph.outputs),
    )
