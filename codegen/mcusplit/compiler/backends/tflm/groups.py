"""A group as TFLM gets it: without what some ports get wrong or lack."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mcusplit.ir.graph import INT32, Graph, Layer, Tensor
from mcusplit.ir.graph.lut import Lut, table_axis
from mcusplit.ir.ops.registry import pads_with_unset_value
from mcusplit.model.frontends.tflite import write_tflite
from mcusplit.model.frontends.tflite.compressed import why_not_compressible, with_decoders
from mcusplit.model.frontends.tflite.subgraphs import with_subgraphs
from mcusplit.model.frontends.tflite.variables import ACCESSORS
from mcusplit.model.simplify.joining import with_constants
from mcusplit.options.choices import LutFormat
from mcusplit.target.board.runtimes import resolver_methods

CALLS_SUBGRAPHS = ("CALL_ONCE", "IF", "WHILE")


@dataclass(frozen=True, eq=False)
class TflmGroup:
    graph: Graph
    """As TFLM gets it: `variables` are further inputs and outputs, which the glue carries over."""
    variables: tuple[Tensor, ...]
    lists_luts: bool = False
    """Whether it has tensors in the metadata format."""

    @cached_property
    def content(self) -> bytes:
        return write_tflite(self.graph, stripped=True, lut="metadata" if self.lists_luts else None)

    def layers(self) -> Iterator[Layer]:
        return (layer for graph in (self.graph, *self.graph.subgraphs) for layer in graph.layers)

    @property
    def methods(self) -> list[str]:
        return sorted({resolver_methods()[layer.operator] for layer in self.layers()})

    @property
    def handle_count(self) -> int:
        """Of variables that are used in ways that only TFLM itself can follow."""
        return sum(layer.operator == "VAR_HANDLE" for layer in self.layers())


def for_tflm(graph: Graph, format: LutFormat | None) -> TflmGroup:
    graph = with_subgraphs(graph)
    layers = tuple(each for layer in graph.layers for each in padded_apart(layer))
    return _compressed(_without_variables(replace(graph, layers=layers)), format)


def padded_apart(layer: Layer) -> list[Layer]:
    """A PAD supplies the real zeros that TFLM's SPACE_TO_BATCH_ND does not."""
    if not pads_with_unset_value(layer):
        return [layer]
    source, blocks, borders = layer.inputs
    if not source or not borders or borders.data is None:
        return [layer]
    name, sizes = layer.outputs[0].name, np.pad(borders.data, ((1, 1), (0, 0))).astype(INT32)
    shape = tuple(np.add(source.shape, sizes.sum(1)).tolist())
    padded = Tensor(f"{name}/padded", shape, source.dtype, source.quantization)
    all_borders = Tensor(f"{name}/borders", sizes.shape, INT32, data=sizes)
    no_borders = replace(borders, name=f"{name}/no_borders", data=0 * borders.data)
    return [
        Layer(layer.number, "PAD", (source, all_borders), (padded,)),
        replace(layer, inputs=(padded, blocks, no_borders)),
    ]


def _compressed(group: TflmGroup, format: LutFormat | None) -> TflmGroup:
    """Tensors that the port would misread, or that would not shrink, are expanded."""
    expanded = {}
    graphs = (group.graph, *group.graph.subgraphs)
    for graph, tensor in ((g, t) for g in graphs for t in g.compressed_tensors()):
        assert tensor.data is not None
        size_bytes = Lut.of(tensor.data, table_axis(tensor)).size_bytes(tensor.index_bits)
        if (
            not format
            or size_bytes >= tensor.size_bytes
            or why_not_compressible(graph, tensor, format)
        ):
            expanded[tensor] = replace(tensor, index_bits=0)
    graph = with_constants(group.graph, expanded)
    if format == "decode":
        return replace(group, graph=with_decoders(graph))
    return replace(
        group,
        graph=graph,
        lists_luts=any(each.compressed_tensors() for each in (graph, *graph.subgraphs)),
    )


def _without_variables(graph: Graph) -> TflmGroup:
    """Not every port has resource variables, and none restores their starting values on a reset."""
    variables = tuple(
        dict.fromkeys(x.states[0] for x in graph.layers if x.operator in ACCESSORS and x.states)
    )
    latest = {state: replace(state, is_state=False, initial=None) for state in variables}
    entering, layers = tuple(latest.values()), []

    def copy(layer: Layer, source: Tensor, target: Tensor) -> Layer:
        shape = Tensor("shape", (len(target.shape),), INT32, data=np.array(target.shape, INT32))
        return Layer(layer.number, "RESHAPE", (source, shape), (target,))

    for layer in graph.layers:
        if layer.operator not in ACCESSORS or not layer.states:
            layers.append(layer)
        elif layer.outputs:
            layers.append(copy(layer, latest[layer.states[0]], layer.outputs[0]))
        else:
            state, value = layer.inputs
            assert state and value  # noqa: PT018
            latest[state] = replace(latest[state])
            layers.append(copy(layer, value, latest[state]))
    has_bodies = any(layer.operator in CALLS_SUBGRAPHS for layer in layers)
    return TflmGroup(
        Graph(
            graph.name,
            tuple(layers),
            graph.inputs + entering,
            (*graph.outputs, *latest.values()),
            graph.subgraphs if has_bodies else (),
        ),
        variables,
    )
