"""The back end that builds each group from NNoM's layers, in buffers that are planned here."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mcusplit.compiler.backends.backend import Backend, Interpreted
from mcusplit.compiler.backends.nnom.layers import NnomLayer, nnom_actions
from mcusplit.compiler.backends.scheduled import ScheduledDevice
from mcusplit.compiler.backends.source_names import SourceNames
from mcusplit.compiler.costs import Item, load_costs
from mcusplit.compiler.kernels import Action, Constant, Step
from mcusplit.compiler.rendering.templates import render
from mcusplit.compiler.schedule import Buffers, schedule_layerwise
from mcusplit.ir.graph import Graph, Layer
from mcusplit.ir.ops import Unsupported
from mcusplit.ir.ops.nnom import fraction_bits
from mcusplit.target.board import Board

# From builds for the cores here, rounded up.
LIBRARY_BYTES = 14_000
LAYER_CODE_BYTES = 360
LAYER_RAM_BYTES = 360


@dataclass(frozen=True, eq=False)
class NnomDevice(ScheduledDevice):
    def step_items(self, steps: Iterable[Step]) -> Iterator[Item]:
        return _items(self.board, steps)


class Nnom(Backend[NnomDevice]):
    slowdown = 7
    takes_split_layers = False
    wants_powers_of_two = True

    def __init__(self, model: Interpreted) -> None:
        super().__init__(model)
        self._actions: dict[Layer, list[Action]] = {}

    def problem(self, board: Board, layer: Layer) -> str | None:
        if layer in self.model.operations and layer not in self._actions:
            try:
                self._actions[layer] = nnom_actions(layer)
            except Unsupported as problem:
                return f"{problem} in NNoM; --backend native runs it"
        return super().problem(board, layer)

    def device(self, board: Board, graphs: Mapping[int, Graph]) -> NnomDevice:
        buffers = {id: Buffers(g, self._all_actions(g.layers)) for id, g in graphs.items()}
        return NnomDevice(
            self, board, graphs, {id: schedule_layerwise(x) for id, x in buffers.items()}
        )

    def items(self, board: Board, layers: Sequence[Layer]) -> Iterable[Item]:
        return _items(board, (x for x in self._all_actions(layers) if isinstance(x, Step)))

    def sources(self, device: NnomDevice, name: str, *, keeps_state: bool) -> dict[str, bytes]:
        steps = list(device.steps())
        names = SourceNames(device, (x for x in steps if not isinstance(x.kernel, NnomLayer)))
        values = names.template_values(name, keeps_state=False) | {
            "layers": {step: f"mcs_nnom_layer_{index}" for index, step in enumerate(steps)},
            "filter_shape": _filter_shape,
            "fraction_bits": _fraction_bits,
        }
        return {
            f"{name}_model.c": render("nnom/model.c", **values).encode(),
            f"{name}_weights.h": render("nnom/weights.h", **values).encode(),
        }

    def _all_actions(self, layers: Sequence[Layer]) -> list[Action]:
        return [action for layer in layers for action in self._actions[layer]]


def _items(board: Board, steps: Iterable[Step]) -> Iterator[Item]:
    for step in steps:
        if not isinstance(step.kernel, NnomLayer):
            yield from load_costs(board).items(step)
            continue
        yield Item(NnomLayer, code_bytes=LIBRARY_BYTES, ram_bytes=3 * LAYER_RAM_BYTES)
        ram_bytes = LAYER_RAM_BYTES * (1 + len(step.inputs))
        yield Item(step, code_bytes=LAYER_CODE_BYTES, ram_bytes=ram_bytes)
        for constant in step.constants:
            # The formats of its weights and biases take as much as their shifts.
            copies = 2 if constant.values.dtype == np.int32 else 1
            yield Item((step, constant), constant_bytes=copies * len(constant.content) + 3)


def _filter_shape(step: Step) -> tuple[int, ...]:
    """Four axes, or NNoM would take the layer for a Conv1D."""
    shape = step.layer.weights[0].shape
    return shape if len(shape) == 4 else (shape[0], 1, 1, shape[1])


def _fraction_bits(step: Step, role: str) -> list[int]:
    (weights, biases), bias_shifts = step.layer.weights, step.arguments["bias_shifts"]
    quantization = (weights if role == "weights" else biases).quantization
    assert quantization is not None and isinstance(bias_shifts, Constant)  # noqa: PT018
    shifts = bias_shifts.values if role == "biases" else 0
    return list((fraction_bits(quantization.scales) - shifts).tolist())
