"""Picks the kernels for a layer."""

from mcusplit.board import Board
from mcusplit.graph import Layer
from mcusplit.native import dsp, portable
from mcusplit.native.step import Step
from mcusplit.ops import Operation
from mcusplit.ops.movement import Reshape


def lower(layer: Layer, operation: Operation, board: Board) -> list[Step]:
    """No steps means that the layer's output is its first input under another name."""
    if isinstance(operation, Reshape):
        return []
    tuned = dsp.tuned_call(operation) if board.kernels == "dsp" else None
    return [call.for_layer(layer) for call in ([tuned] if tuned else portable.calls(operation))]
