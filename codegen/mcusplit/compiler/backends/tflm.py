"""A device whose groups are stripped models for TFLM's interpreter."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mcusplit.base.errors import UnsupportedError
from mcusplit.compiler.backends import tflm_arena
from mcusplit.compiler.backends.device import Device, Needs, state_bytes
from mcusplit.compiler.costs import Ledger
from mcusplit.ir.graph import INT32, Graph, Layer, Tensor
from mcusplit.ir.graph.lut import Lut, table_axis
from mcusplit.ir.ops import Operation
from mcusplit.ir.ops.base import STORAGE_TYPES
from mcusplit.ir.ops.registry import TFLM, interpret, judge_of, pads_with_unset_value
from mcusplit.model.frontends.tflite import write_tflite
from mcusplit.model.frontends.tflite.compressed import (
    LutFormat,
    why_not_compressible,
    with_decoders,
)
from mcusplit.model.frontends.tflite.variables import ACCESSORS
from mcusplit.model.simplify.joining import with_constants
from mcusplit.target.board import Board
from mcusplit.target.board.backends import runtime_of
from mcusplit.target.board.runtimes import known_runtimes, resolver_methods

# From builds for Cortex-M4, rounded up.
INTERPRETER_CODE_BYTES = 24_000
OPERATOR_CODE_BYTES = 9_000
GROUP_RAM_BYTES = 512
OPERATOR_RAM_BYTES = 64
LIBRARY_RAM_BYTES = 1_280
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


@dataclass(frozen=True, eq=False)
class TflmDevice(Device):
    measurements: Mapping[int, tflm_arena.ArenaUse] | None = None

    @cached_property
    def groups(self) -> dict[int, TflmGroup]:
        return {
            id: _compressed(
                _without_variables(_with_sound_padding(graph)), runtime_of(self.board).compression
            )
            for id, graph in self.graphs.items()
        }

    def settled(self) -> "TflmDevice":
        for tensor in (t for g in self.graphs.values() for t in (*g.inputs, *g.outputs)):
            if tensor.dtype not in STORAGE_TYPES:
                raise UnsupportedError(
                    f"The {tensor.dtype} tensor {tensor.name!r} enters or leaves a group, and the C "
                    "interface has no such type. Move the cut, or cast it to an integer in the model."
                )
        contents = {id: group.content for id, group in self.groups.items()}
        return replace(self, measurements=tflm_arena.measure(contents))

    def _needs(self) -> Needs:
        groups = self.groups.values()
        uses = self.measurements or {
            id: tflm_arena.estimate(g.graph) for id, g in self.groups.items()
        }
        layers = [layer for group in groups for layer in group.layers()]
        return Needs(
            sum(len(group.content) + 16 for group in groups),
            Ledger.of(self._interface_items()).code_bytes
            + INTERPRETER_CODE_BYTES
            + OPERATOR_CODE_BYTES * len({x.operator for x in layers}),
            tflm_arena.shared_bytes(uses.values()) + tflm_arena.margin_bytes(layers, self.board),
            LIBRARY_RAM_BYTES
            + state_bytes(self.graphs)
            + sum(GROUP_RAM_BYTES + OPERATOR_RAM_BYTES * len(group.methods) for group in groups),
        )


def tflm_problem(
    board: Board | None, graph: Graph, layer: Layer, operation: Operation | None
) -> str | None:
    """With no board, whether any copy of TFLM has the operator."""
    bodies = graph.subgraphs if layer.operator in CALLS_SUBGRAPHS else ()
    own = _padded_apart(layer) if operation else [layer]
    layers = [*own, *(inner for body in bodies for inner in body.layers)]
    native = "--backend native runs it" if operation else "replace it in the source model"
    for each in layers:
        if each.operator not in resolver_methods():
            return f"needs {each.operator}, which TFLM does not have; {native}"
    operations = [operation] if len(own) == 1 else map(interpret, own)
    if any(x and judge_of(each, x) != TFLM for each, x in zip(own, operations, strict=True)):
        return f"has no sound kernel in TFLM for these types and scales; {native}"
    if board is None:
        return None
    runtime = runtime_of(board)
    for each in layers:
        weights = each.inputs[1] if each.operator == "FULLY_CONNECTED" and each.inputs[1:] else None
        if weights and weights.quantization and weights.quantization.scales.size > 1:
            if not runtime.per_channel_dense:
                return (
                    f"has a scale for each output, which {runtime.description} gets wrong. Give "
                    "mcusplit the float model with --calibration, or use --backend native or "
                    f"{board.name}:runtime=tflite-micro"
                )
        elif each.operator in runtime.missing_operators:
            able = (
                n
                for n, r in known_runtimes().items()
                if r.backend == "tflm" and each.operator not in r.missing_operators
            )
            advice = f"use runtime={' or '.join(able)}"
            return f"needs {each.operator}, which {runtime.description} lacks; {advice}"
    return None


def _with_sound_padding(graph: Graph) -> Graph:
    return replace(graph, layers=tuple(x for layer in graph.layers for x in _padded_apart(layer)))


def _padded_apart(layer: Layer) -> list[Layer]:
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
