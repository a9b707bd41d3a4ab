"""Writes a few layers in a row, for an operator that is made of others."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcusplit.ir.graph.model import BOOL, INT32, Array, DType, Layer, Options, Tensor

_TABLES = {
    "ADD": "AddOptions",
    "ARG_MAX": "ArgMaxOptions",
    "ARG_MIN": "ArgMinOptions",
    "BATCH_MATMUL": "BatchMatMulOptions",
    "CAST": "CastOptions",
    "CONCATENATION": "ConcatenationOptions",
    "CUMSUM": "CumsumOptions",
    "DIV": "DivOptions",
    "FULLY_CONNECTED": "FullyConnectedOptions",
    "GATHER": "GatherOptions",
    "GELU": "GeluOptions",
    "LEAKY_RELU": "LeakyReluOptions",
    "MUL": "MulOptions",
    **dict.fromkeys(("MEAN", "SUM"), "ReducerOptions"),
    **{f"REDUCE_{name}": "ReducerOptions" for name in ("ALL", "ANY", "MAX", "MIN", "PROD")},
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

    def compare(self, operator: str, left: Tensor, right: Tensor | ArrayLike) -> Tensor:
        right = right if isinstance(right, Tensor) else self.constant(right, left.dtype)
        shape = np.broadcast_shapes(left.shape, right.shape)
        return self.add(operator, [left, right], self.tensor(shape, BOOL))

    def select(self, condition: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
        shape = np.broadcast_shapes(condition.shape, chosen.shape, other.shape)
        return self.add("SELECT_V2", [condition, chosen, other], self.like(chosen, shape))

    def reduce(self, operator: str, source: Tensor, axes: Sequence[int]) -> Tensor:
        """The axes stay, with a size of 1."""
        shape = [1 if axis in axes else size for axis, size in enumerate(source.shape)]
        inputs = [source, self.constant(sorted(axes))]
        return self.add(operator, inputs, self.like(source, shape), keep_dims=True)

    def transpose(self, source: Tensor, order: Sequence[int]) -> Tensor:
        shape, moving = [source.shape[i] for i in order], [i for i in order if source.shape[i] > 1]
        if source.data is not None:
            data = np.asarray(source.data.transpose(order), order="C")
            return replace(source, shape=data.shape, data=data)
        if moving == sorted(moving):
            return self.reshape(source, shape)
        return self.add("TRANSPOSE", [source, self.constant(order)], self.like(source, shape))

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

    def join(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        if len(parts) == 1:
            return parts[0]
        shape = list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        return self.add("CONCATENATION", parts, self.like(parts[0], shape), axis=axis)

    def part(self, source: Tensor, axis: int, start: int, count: int) -> Tensor:
        if source.data is not None:
            data = source.data.take(range(start, start + count), axis)
            return replace(self.like(source, data.shape), data=data)
        starts, sizes = [0] * len(source.shape), list(source.shape)
        starts[axis], sizes[axis] = start, count
        inputs = [source, self.constant(starts), self.constant(sizes)]
        return self.add("SLICE", inputs, self.like(source, sizes))

    def variable(self, like: Tensor, initial: Array | None = None) -> tuple[Tensor, Tensor]:
        """New state, and what it holds now."""
        state = replace(self.like(like), is_state=True, initial=initial)
        return state, self.add("READ_VARIABLE", [state], self.like(like))

    def assign(self, state: Tensor, value: Tensor) -> None:
        self.add_several("ASSIGN_VARIABLE", [state, value], [])

    def after_earlier(
        self, latest: Tensor, axis: int, count: int, shift: int = 0, initial: Array | None = None
    ) -> Tensor:
        """A shift register: `count` rows from earlier inferences, and then the latest. By default they
        all move on by as many as those are."""
        shape = [count if place == axis else size for place, size in enumerate(latest.shape)]
        state, earlier = self.variable(self.like(latest, shape), initial)
        joined = self.join([earlier, latest], axis)
        self.assign(state, self.part(joined, axis, shift or latest.shape[axis], count))
        return joined
