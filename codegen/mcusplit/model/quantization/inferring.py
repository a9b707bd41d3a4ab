"""Works out the ranges of tensors that lie between trained scales, so that they need no samples."""

from collections.abc import Mapping

import numpy as np

from mcusplit.ir.graph import FLOAT32, Array, Graph, Layer, Tensor
from mcusplit.ir.ops import Operation
from mcusplit.ir.ops.binary import Binary
from mcusplit.ir.ops.pooling import Pool
from mcusplit.ir.ops.unary import RealUnary
from mcusplit.model.quantization.formats import Range, fixed_output
from mcusplit.model.quantization.trained import Trained

POINTS = 1024
_STAY_WITHIN = ("MEAN", "REDUCE_MAX", "RESHAPE", "TRANSPOSE")


def inferred_ranges(
    graph: Graph, operations: Mapping[Layer, Operation], trained: Trained
) -> dict[Tensor, Range]:
    """Elementwise layers are run on every value that their trained source can hold."""
    curves: dict[Tensor, tuple[Tensor, Array]] = {}  # The source, and [point, constant].

    def start(tensor: Tensor, bounds: Range) -> None:
        curves[tensor] = tensor, np.linspace(*bounds, POINTS, dtype=FLOAT32)[:, None]

    for layer, operation in operations.items():
        if not layer.outputs:
            continue
        output, sources = operation.output, layer.activations
        if output in trained.formats:
            start(output, trained.formats[output].range)
        elif layer.operator == "SOFTMAX":
            start(output, (0, 1))
        elif not sources or any(tensor not in curves for tensor in sources):
            continue
        elif layer in trained.roundings:
            curves[output] = curves[sources[0]]
        elif layer.operator in _STAY_WITHIN or isinstance(operation, Pool):
            start(output, _bounds(curves[sources[0]][1]))
        elif isinstance(operation, RealUnary | Binary):
            roots = {curves[tensor][0] for tensor in sources}
            operands = [
                curves[t][1]
                if t.data is None
                else np.array([[t.data.min(), t.data.max()]], FLOAT32)
                for t in operation.sources
            ]
            if len(roots) > 1:
                left, right = (np.linspace(*_bounds(each), 65, dtype=FLOAT32) for each in operands)
                operands = [left[:, None], right[None]]
            with np.errstate(all="ignore"):
                (results,) = operation.run(*operands)
            if layer.operator == "DIV" or not np.isfinite(results).all():
                continue
            if len(roots) > 1 or any(t.elements > 1 for t in layer.weights):
                start(output, _bounds(results))
            else:
                curves[output] = roots.pop(), results
    fixed = {x.outputs[0] for x in graph.layers if fixed_output(x.operator)}
    return {
        tensor: (min(values.min().item(), 0), max(values.max().item(), 0))
        for tensor, (_, values) in curves.items()
        if tensor not in fixed
    }


def _bounds(values: Array) -> Range:
    return float(values.min()), float(values.max())
