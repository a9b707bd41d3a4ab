"""Strided views of tensors: the common form of slicing, transposing and broadcasting."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcusplit.ir.graph import Array, Tensor

MAX_AXES = 6


@dataclass(frozen=True)
class View:
    """Element [i, j, ...] is the tensor's element start + i * strides[0] + j * strides[1] + ..."""

    tensor: Tensor
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    start: int = 0

    @staticmethod
    def of(tensor: Tensor, shape: Sequence[int] | None = None) -> "View":
        """The whole tensor, under another shape if one is given."""
        sizes = tensor.shape if shape is None else tuple(shape)
        assert math.prod(sizes) == tensor.elements
        return View(
            tensor, sizes, tuple(math.prod(sizes[axis + 1 :]) for axis in range(len(sizes)))
        )

    def broadcast(self, shape: Sequence[int]) -> "View":
        strides = [
            (stride if size > 1 else 0)
            for size, stride in zip(self.shape, self.strides, strict=True)
        ]
        return replace(
            self, shape=tuple(shape), strides=(0,) * (len(shape) - len(strides)) + tuple(strides)
        )

    def take(self, axis: int, indices: range) -> "View":
        assert (
            not indices
            or 0 <= min(indices[0], indices[-1]) <= max(indices[0], indices[-1]) < self.shape[axis]
        )
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = (
            len(indices),
            strides[axis] * (indices.step if len(indices) > 1 else 1),
        )
        return View(
            self.tensor,
            tuple(shape),
            tuple(strides),
            self.start + indices.start * self.strides[axis],
        )

    def take_each(self, ranges: Sequence[range]) -> "View":
        view = self
        for axis, indices in enumerate(ranges):
            view = view.take(axis, indices)
        return view

    def axes(self, order: Sequence[int]) -> "View":
        """Transposes. An axis that is left out stays at index 0."""
        return replace(
            self,
            shape=tuple(self.shape[a] for a in order),
            strides=tuple(self.strides[a] for a in order),
        )

    def over(self, values: Array) -> Array:
        """A NumPy view of the tensor's values, which must be contiguous to be written through it."""
        flat, size = np.ascontiguousarray(values), values.itemsize
        return np.ndarray(
            self.shape, flat.dtype, flat, self.start * size, [s * size for s in self.strides]
        )
