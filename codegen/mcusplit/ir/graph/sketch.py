"""Writes a few layers in a row, for an operator that is made of others."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcusplit.ir.graph.model import INT32, DType, Layer, Options, Tensor

_TABLES = {
    "ADD": "AddOptions",
    "CAST": "CastOptions",
    "CONCATENATION": "ConcatenationOptions",
    "DIV": "DivOptions",
    "FULLY_CONNECTED": "FullyConnectedOptions",
    "GATHER": "GatherOptions",
    "GELU": "GeluOptions",
    "LEAKY_RELU": "LeakyReluOptions",
    "MEAN": "ReducerOptions",
    "MUL": "MulOptions",
    "REDUCE_ANY": "ReducerOptions",
    "SPLIT": "SplitOptions",
    "SUB": "SubOptions",
}


class Sketch:
    def __init__(self, stem: str, number: int = 0) -> None:
        """`stem` starts the name of each new tensor."""
        self._stem, self._number, self._count = stem, number, 0
        self.layers: list[Layer] = []

    def tensor(self, shape: Sequence[int], dtype: DType, **fields: Any) -> Tensor:
        self._count += 1
        return Tensor(f"{self._stem}/{self._count}", tuple(map(int, shape)), dtype, **fields)

    def like(self, tensor: Tensor, shape: Sequence[int] | None = None) -> Tensor:
        sizes = tensor.shape if shape is None else shape
        return self.tensor(sizes, tensor.dtype, quantization=tensor.quantization)

    def constant(self, values: ArrayLike, dtype: DType = INT32) -> Tensor:
        array = np.asarray(values, dtype, order="C")
        return self.tensor(array.shape, dtype, data=array)

    def add(
        self, operator: str, inputs: Sequence[Tensor], output: Tensor, **options: Any
    ) -> Tensor:
        return self.add_several(operator, inputs, [output], **options)[0]

    def add_several(
        self, operator: str, inputs: Sequence[Tensor], outputs: list[Tensor], **options: Any
    ) -> list[Tensor]:
        settings = Options(_TABLES.get(operator, ""), options)
        self.layers.append(Layer(self._number, operator, tuple(inputs), tuple(outputs), settings))
        return outputs

    def apply(self, operator: str, *operands: Tensor | ArrayLike, **options: Any) -> Tensor:
        """Value by value, with broadcasting. Plain numbers take the type of the first tensor."""
        first = next(each for each in operands if isinstance(each, Tensor))
        inputs = [x if isinstance(x, Tensor) else self.constant(x, first.dtype) for x in operands]
        shape = np.broadcast_shapes(*(tensor.shape for tensor in inputs))
        return self.add(operator, inputs, self.like(first, shape), **options)

    def cast(self, source: Tensor, dtype: DType) -> Tensor:
        return self.add("CAST", [source], self.tensor(source.shape, dtype))

    def rename(self, source: Tensor, output: Tensor) -> Tensor:
        """The same bytes, under the output's shape and scale."""
        return self.add("RESHAPE", [source, self.constant(output.shape)], output)

    def reshape(self, source: Tensor, shape: Sequence[int]) -> Tensor:
        if tuple(shape) == source.shape:
            return source
        if source.data is not None:
            return replace(source, shape=tuple(shape), data=source.data.reshape(shape))
        return self.rename(source, self.like(source, shape))

    def part(self, source: Tensor, axis: int, start: int, count: int) -> Tensor:
        starts, sizes = [0] * len(source.shape), list(source.shape)
        starts[axis], sizes[axis] = start, count
        inputs = [source, self.constant(starts), self.constant(sizes)]
        return self.add("SLICE", inputs, self.like(source, sizes))
