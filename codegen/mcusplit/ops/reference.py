"""Runs a graph in NumPy, with the same integer results as TFLM's reference kernels."""

from collections.abc import Mapping

import numpy as np

from mcusplit.graph import Array, Graph, Tensor
from mcusplit.ops.registry import interpret_all


class Reference:
    def __init__(self, graph: Graph) -> None:
        self._operations = list(interpret_all(graph).values())

    def run(self, inputs: Mapping[Tensor, Array]) -> dict[Tensor, Array]:
        """The inputs and every tensor that a layer writes."""
        values = dict(inputs)
        for operation in self._operations:
            sources = [values[t] if t.data is None else t.data for t in operation.sources]
            # Float models may pass through infinities, as they do on the device.
            with np.errstate(all="ignore"):
                for tensor, result in zip(operation.outputs, operation.run(*sources), strict=True):
                    values[tensor] = np.asarray(result).astype(tensor.dtype).reshape(tensor.shape)
        return values
