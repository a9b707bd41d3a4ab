"""The back end whose groups are stripped models for TFLM's interpreter."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mcusplit.base.errors import UnsupportedError
from mcusplit.compiler.backends.backend import Backend
from mcusplit.compiler.backends.device import Device, Needs
from mcusplit.compiler.backends.tflm import arena
from mcusplit.compiler.backends.tflm.groups import (
    CALLS_SUBGRAPHS,
    TflmGroup,
    for_tflm,
    padded_apart,
)
from mcusplit.compiler.costs import Item, Ledger
from mcusplit.compiler.kernels import Constant
from mcusplit.compiler.rendering.templates import render
from mcusplit.ir.graph import INT32 as INT32
from mcusplit.ir.graph import Graph, Layer
from mcusplit.ir.graph import Tensor as Tensor
from mcusplit.ir.graph.lut import Lut as Lut
from mcusplit.ir.graph.lut import table_axis as table_axis
from mcusplit.ir.ops import Operation as Operation
from mcusplit.ir.ops.base import STORAGE_TYPES
from mcusplit.ir.ops.registry import TFLM, interpret, judge_of
from mcusplit.ir.ops.registry import pads_with_unset_value as pads_with_unset_value
from mcusplit.model.frontends.tflite import write_tflite as write_tflite
from mcusplit.model.frontends.tflite.compressed import why_not_compressible as why_not_compressible
from mcusplit.model.frontends.tflite.compressed import with_decoders as with_decoders
from mcusplit.model.frontends.tflite.subgraphs import with_subgraphs
from mcusplit.model.frontends.tflite.variables import ACCESSORS as ACCESSORS
from mcusplit.model.simplify.joining import with_constants as with_constants
from mcusplit.target.board import Board
from mcusplit.target.board.backends import runtime_of
from mcusplit.target.board.runtimes import known_runtimes, resolver_methods

# From builds for Cortex-M4, rounded up.
INTERPRETER_CODE_BYTES = 24_000
OPERATOR_CODE_BYTES = 9_000
GROUP_RAM_BYTES = 512
OPERATOR_RAM_BYTES = 64
LIBRARY_RAM_BYTES = 1_280


@dataclass(frozen=True, eq=False)
class TflmDevice(Device):
    measurements: Mapping[int, arena.ArenaUse] | None = None

    @cached_property
    def groups(self) -> dict[int, TflmGroup]:
        format = runtime_of(self.board).compression
        return {id: for_tflm(graph, format) for id, graph in self.graphs.items()}

    def settled(self) -> "TflmDevice":
        for tensor in (t for g in self.graphs.values() for t in (*g.inputs, *g.outputs)):
            if tensor.dtype not in STORAGE_TYPES:
                raise UnsupportedError(
                    f"The {tensor.dtype} tensor {tensor.name!r} enters or leaves a group, and the C "
                    "interface has no such type. Move the cut, or cast it to an integer in the model."
                )
        contents = {id: group.content for id, group in self.groups.items()}
        return replace(self, measurements=arena.measure(contents))

    def _needs(self) -> Needs:
        groups = self.groups.values()
        uses = self.measurements or {id: arena.estimate(g.graph) for id, g in self.groups.items()}
        layers = [layer for group in groups for layer in group.layers()]
        return Needs(
            sum(len(group.content) + 16 for group in groups),
            Ledger.of(self._interface_items()).code_bytes
            + INTERPRETER_CODE_BYTES
            + OPERATOR_CODE_BYTES * len({x.operator for x in layers}),
            arena.shared_bytes(uses.values()) + arena.margin_bytes(layers, self.board),
            LIBRARY_RAM_BYTES
            + self.state_bytes
            + sum(GROUP_RAM_BYTES + OPERATOR_RAM_BYTES * len(group.methods) for group in groups),
        )


class Tflm(Backend[TflmDevice]):
    slowdown = 2.3  # With CMSIS-NN.

    def has_operator(self, layer: Layer) -> bool:
        return all(each.operator in resolver_methods() for each in self._run_for(layer))

    def problem(self, board: Board, layer: Layer) -> str | None:
        is_known = layer in self.model.operations
        way_out = "--backend native runs it" if is_known else "replace it in the source model"
        layers = self._run_for(layer)
        for each in (each for each in layers if each.operator not in resolver_methods()):
            return f"needs {each.operator}, which TFLM does not have; {way_out}"
        operations = self.model.operations
        judged = [layer] if layer.bodies else layers
        if is_known and any(judge_of(x, operations.get(x) or interpret(x)) != TFLM for x in judged):
            return f"has no sound kernel in TFLM for these types and scales; {way_out}"
        return next(filter(None, (_problem_in_port(board, each) for each in layers)), None)

    def device(self, board: Board, graphs: Mapping[int, Graph]) -> TflmDevice:
        return TflmDevice(self, board, graphs)

    def items(self, board: Board, layers: Sequence[Layer]) -> Iterable[Item]:
        return (
            Item(Constant.of(t.data), t.elements * t.index_bits // 8 or t.size_bytes)
            for layer in layers
            for t in layer.weights
            if t.data is not None
        )

    def sources(self, device: TflmDevice, name: str, *, keeps_state: bool) -> dict[str, bytes]:
        variables = [state for group in device.groups.values() for state in group.variables]
        values = {
            "name": name,
            "runtime": runtime_of(device.board),
            "graphs": device.graphs,
            "groups": device.groups,
            "contents": {id: np.frombuffer(g.content, np.uint8) for id, g in device.groups.items()},
            "states": {state: f"mcs_state_{index}" for index, state in enumerate(variables)},
            "state_alignment_bytes": device.state_alignment_bytes,
            "keeps_state": keeps_state,
            "streamed": None,
            "bytes_of": lambda array: np.frombuffer(array.tobytes(), np.uint8),
            "place": lambda id, side, index: f"mcs_interpreter_{id}->{side}({index})->data.raw",
        }
        templates = {"model.cpp": "model.cpp", "groups.h": "groups.h", "groups.c": "arrays.c"}
        return {
            f"{name}_{file}": render(f"tflm/{template}", **values).encode()
            for file, template in templates.items()
        }

    def _run_for(self, layer: Layer) -> list[Layer]:
        if layer.bodies:
            flat = with_subgraphs(Graph("", (layer,), (), ()))
            return [inner for each in (flat, *flat.subgraphs) for inner in each.layers]
        if layer in self.model.operations:
            return padded_apart(layer)
        bodies = self.model.graph.subgraphs if layer.operator in CALLS_SUBGRAPHS else ()
        return [layer, *(inner for body in bodies for inner in body.layers)]


def _problem_in_port(board: Board, layer: Layer) -> str | None:
    runtime = runtime_of(board)
    weights = layer.inputs[1] if layer.operator == "FULLY_CONNECTED" and layer.inputs[1:] else None
    is_per_channel = weights and weights.quantization and weights.quantization.scales.size > 1
    if is_per_channel and not runtime.per_channel_dense:
        return (
            f"has a scale for each output, which {runtime.description} gets wrong. Give "
            "mcusplit the float model with --calibration, or use --backend native or "
            f"{board.name}:runtime=tflite-micro"
        )
    if layer.operator not in runtime.missing_operators:
        return None
    able = (
        name
        for name, each in known_runtimes().items()
        if each.backend == runtime.backend and layer.operator not in each.missing_operators
    )
    return f"needs {layer.operator}, which {runtime.description} lacks; use runtime={' or '.join(able)}"
