"""How large an arena TFLM needs: measured in the wheel where it installs, and estimated elsewhere."""

import importlib.util
import json
import math
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mcusplit.base.errors import UnsupportedError
from mcusplit.base.processes import running
from mcusplit.base.progress import notice
from mcusplit.compiler.backends.tflm import esp_nn
from mcusplit.ir.graph import Graph, Layer
from mcusplit.ir.ops.nnom import WEIGHTED
from mcusplit.model.frontends.tflite.subgraphs import with_subgraphs
from mcusplit.target.board import Board, runtime_of

WORKER = Path(__file__).with_name("worker.py")
MEASURING_SECONDS = 120
ALIGNMENT_BYTES = 16
MARGIN_BYTES = 1024
CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")
NEED_NO_SCRATCH = (
    "TFLM_DECODE",
    *CONVOLUTIONS,
    "ADD",
    "AVERAGE_POOL_2D",
    "FULLY_CONNECTED",
    "MAX_POOL_2D",
    "MUL",
    "PAD",
    "RESHAPE",
    "SOFTMAX",
)


@dataclass(frozen=True)
class ArenaUse:
    least_bytes: int
    """The smallest arena in which the model starts."""
    persistent_bytes: int
    """The part of that which other models cannot share."""


def shared_bytes(uses: Iterable[ArenaUse]) -> int:
    each = list(uses)
    return sum(use.persistent_bytes for use in each) + max(
        use.least_bytes - use.persistent_bytes for use in each
    )


def measure(models: Mapping[int, bytes]) -> dict[int, ArenaUse] | None:
    if not importlib.util.find_spec("tflite_micro"):
        notice(
            "The tflite-micro wheel is not installed, so TFLM's arena is a generous estimate, "
            "not a measurement."
        )
        return None
    with tempfile.TemporaryDirectory(prefix="mcusplit-") as folder:
        for id, content in models.items():
            Path(folder, f"{id}.tflite").write_bytes(content)
        command = [sys.executable, "-P", str(WORKER), *(f"{id}.tflite" for id in models)]
        with running(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as worker:
            try:
                output, said = worker.communicate(timeout=MEASURING_SECONDS * len(models))
            except subprocess.TimeoutExpired:
                output, said = b"", b"it did not finish"
    uses = [ArenaUse(*json.loads(line)) for line in output.splitlines()]
    if len(uses) < len(models):
        raise UnsupportedError(
            f"TFLM refuses group {list(models)[len(uses)]}: "
            f"{' '.join(said.decode(errors='replace').split())[:400]} "
            "Try --backend native, or change that layer in the source model."
        )
    return dict(zip(models, uses, strict=True))


def estimate(graph: Graph) -> ArenaUse:
    """On the high side; tests hold it above the wheel's figure."""
    flat = with_subgraphs(graph)
    graphs = (flat, *flat.subgraphs)
    layers = [layer for each in graphs for layer in each.layers]
    tensors = [tensor for each in graphs for tensor in each.tensors()]
    persistent_bytes = (
        2048
        + 96 * len(tensors)
        + sum(tensor.size_bytes + ALIGNMENT_BYTES for tensor in tensors if tensor.is_state)
        + sum(640 + 12 * _channels(layer) for layer in layers)
        + 2200 * sum(any(t.dtype.itemsize == 2 for t in layer.outputs) for layer in layers)
    )
    shared = sum(_busiest_bytes(each) for each in graphs) * 5 // 4
    # Planning works in the same memory, before the tensors do.
    planning_bytes = 2048 + 160 * len(tensors) + 8 * max(map(_channels, layers))
    return ArenaUse(persistent_bytes + max(shared, planning_bytes), persistent_bytes)


def _channels(layer: Layer) -> int:
    return (
        (layer.outputs[0].shape or (1,))[-1]
        if layer.outputs and (layer.weights or layer.operator in WEIGHTED)
        else 0
    )


def _busiest_bytes(graph: Graph) -> int:
    last_use = {
        t: i for i, layer in enumerate(graph.layers) for t in (*layer.outputs, *layer.activations)
    }
    last_use |= dict.fromkeys(graph.outputs, len(graph.layers))
    alive_bytes = most_bytes = sum(t.size_bytes + ALIGNMENT_BYTES for t in graph.inputs)
    for index, layer in enumerate(graph.layers):
        alive_bytes += sum(t.size_bytes + ALIGNMENT_BYTES for t in layer.outputs)
        touched = [tensor for tensor in (*layer.inputs, *layer.outputs) if tensor]
        scratch_bytes = (
            8 * max(t.elements for t in touched)
            if touched and layer.operator not in NEED_NO_SCRATCH
            else 0
        )
        scratch_bytes += sum(tensor.size_bytes for tensor in touched if tensor.index_bits)
        most_bytes = max(most_bytes, alive_bytes + scratch_bytes)
        spent = {t for t in (*layer.activations, *layer.outputs) if last_use[t] == index}
        alive_bytes -= sum(t.size_bytes + ALIGNMENT_BYTES for t in spent)
    return most_bytes


def margin_bytes(layers: Sequence[Layer], board: Board) -> int:
    """What tuned kernels ask for beyond the reference ones. docs/backends.md states it."""
    kernels = runtime_of(board).kernels
    if kernels == "cmsis-nn":
        sums_bytes = 4 * sum(map(_channels, layers))
        return MARGIN_BYTES + sums_bytes + max(map(_cmsis_nn_scratch_bytes, layers))
    return MARGIN_BYTES + max(
        esp_nn.scratch_bytes(layer, board.chip, is_old=kernels == "old-esp-nn") for layer in layers
    )


def _cmsis_nn_scratch_bytes(layer: Layer) -> int:
    source, weights = (*layer.inputs, None, None)[:2]
    if weights and layer.operator in CONVOLUTIONS:
        window = math.prod(weights.shape[1:]) + ALIGNMENT_BYTES
        if layer.operator == "CONV_2D":
            return 4 * window
        return max(2 * window, 512 * math.prod(weights.shape[1:3]))
    if source and source.shape and layer.operator in ("AVERAGE_POOL_2D", "SOFTMAX"):
        return 4 * source.shape[-1]
    return 0
