"""Operators that move values without changing them. Nearly all are a few strided copies."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from mcusplit.ir.graph import INT32, INT64, Array, Layer, Tensor
from mcusplit.ir.ops.base import (
    STORAGE_TYPES,
    Domain,
    Operation,
    axis_of,
    integers,
    operands,
    option,
    optional_input,
    require,
    require_shape,
    require_type,
)
from mcusplit.ir.ops.view import View


@dataclass(frozen=True, eq=False)
class Reshape(Operation):
    """The same bytes under another shape."""

    def run(self, *values: Array) -> list[Array]:
        return [values[0]]


@dataclass(frozen=True)
class Move:
    source: View
    target: View


@dataclass(frozen=True, eq=False)
class Copy(Operation):
    moves: tuple[Move, ...]
    """In order; a later one may overwrite an earlier."""

    def run(self, *values: Array) -> list[Array]:
        arrays = dict(zip(self.sources, values, strict=True))
        arrays |= {output: np.empty(output.shape, output.dtype) for output in self.outputs}
        for move in self.moves:
            move.target.over(arrays[move.target.tensor])[...] = move.source.over(
                arrays[move.source.tensor]
            )
        return [arrays[output] for output in self.outputs]


def checked_moves(
    moves: Iterable[tuple[View, View]],
) -> tuple[tuple[Tensor, ...], tuple[Move, ...]]:
    """The moves that are not empty, after the tensors that must be at hand for them."""
    kept = tuple(Move(source, target) for source, target in moves if math.prod(target.shape))
    assert all(move.source.shape == move.target.shape for move in kept)
    tensors = [view.tensor for move in kept for view in (move.source, move.target)]
    require_type(tensors, STORAGE_TYPES)
    needed = [move.source.tensor for move in kept] + [t for t in tensors if t.is_state]
    return tuple(dict.fromkeys(needed)), kept


def copy(layer: Layer, moves: Iterable[tuple[View, View]]) -> Copy:
    sources, kept = checked_moves(moves)
    return Copy(sources, layer.outputs, kept)


def copy_view(layer: Layer, view: View) -> Operation:
    """The layer's only output is this view."""
    whole = View.of(layer.outputs[0], view.shape)
    is_in_order = all(
        size == 1 or a == b
        for size, a, b in zip(view.shape, view.strides, whole.strides, strict=True)
    )
    if is_in_order and view.tensor.elements == whole.tensor.elements:
        return _rename(view.tensor, whole.tensor)
    return copy(layer, [(view, whole)])


def require_same_scale(tensors: Sequence[Tensor]) -> None:
    require(
        len({(tensor.scale, tensor.zero_point) for tensor in tensors}) == 1,
        "needs one scale and zero point on its inputs and its output",
    )


def _rename(source: Tensor, output: Tensor) -> Reshape:
    require_type([source, output], STORAGE_TYPES)
    return Reshape((source,), (output,))


def reshape(layer: Layer) -> Reshape:
    source, output = operands(layer, 1, optional=1)
    if output.has_open_shape or source.elements != output.elements:
        given = optional_input(layer, 1)
        sizes = (
            integers(given, "sizes")
            if given
            else [*map(int, option(layer, "new_shape", output.shape))]
        )
        known = math.prod(size for size in sizes if size != -1)
        sizes = [source.elements // max(known, 1) if size == -1 else size for size in sizes]
        require(
            math.prod(sizes) == source.elements, f"cannot turn {source.shape} into {tuple(sizes)}"
        )
        require_shape(output, sizes)
    return _rename(source, output)


def squeeze(layer: Layer) -> Reshape:
    source, output = operands(layer, 1)
    named = {axis_of(int(axis), len(source.shape)) for axis in option(layer, "squeeze_dims", ())}
    require_shape(
        output,
        [n for axis, n in enumerate(source.shape) if n != 1 or (named and axis not in named)],
    )
    return _rename(source, output)


def expand_dims(layer: Layer) -> Reshape:
    source, place, output = operands(layer, 2)
    axis = axis_of(integers(place, "axes", 1)[0], len(source.shape) + 1)
    require_shape(output, (*source.shape[:axis], 1, *source.shape[axis:]))
    return _rename(source, output)


def transpose(layer: Layer) -> Operation:
    source, permutation, output = operands(layer, 2)
    rank = len(source.shape)
    order = [axis_of(axis, rank) for axis in integers(permutation, "axes", rank)]
    require(len(set(order)) == rank, "names an axis twice")
    view = View.of(source).axes(order)
    require_shape(output, view.shape)
    return copy_view(layer, view)


def slice_(layer: Layer) -> Operation:
    source, begin, size, output = operands(layer, 3)
    rank, ranges = len(source.shape), []
    for start, count, end in zip(
        integers(begin, "starts", rank), integers(size, "sizes", rank), source.shape, strict=True
    ):
        ranges.append(range(start, end if count == -1 else start + count))
        require(0 <= start < ranges[-1].stop <= end, "reaches outside its input")
    view = View.of(source).take_each(ranges)
    require_shape(output, view.shape)
    return copy_view(layer, view)


def strided_slice(layer: Layer) -> Operation:
    source, begin, end, step, output = operands(layer, 4)
    require(
        not any(option(layer, name, 0) for name in ("ellipsis_mask", "new_axis_mask", "offset")),
        "uses an ellipsis, a new axis or relative ends",
    )
    starts = integers(begin, "starts")
    require(len(starts) <= len(source.shape), "has more starts than its input has axes")
    ends, steps = integers(end, "ends", len(starts)), integers(step, "strides", len(starts))
    require(all(steps), "has a stride of 0")
    ranges, dropped = [], set()
    for axis, (first, last, stride) in enumerate(zip(starts, ends, steps, strict=True)):
        from_start, to_end, shrinks = (
            option(layer, f"{name}_mask", 0) >> axis & 1 for name in ("begin", "end", "shrink_axis")
        )
        indices = range(source.shape[axis])[
            None if from_start else first : None if to_end or shrinks else last : stride
        ]
        require(indices, "selects nothing")
        ranges.append(indices[:1] if shrinks else indices)
        dropped |= {axis} if shrinks else set()
    view = View.of(source).take_each(ranges)
    require_shape(output, [size for axis, size in enumerate(view.shape) if axis not in dropped])
    return copy_view(layer, view)


def _side_by_side(
    whole: Tensor, axis: int, sizes: Sequence[int], parts: Sequence[Tensor]
) -> list[tuple[View, View]]:
    """Each part, and its place in the whole."""
    ends = list(accumulate(sizes))
    places = [
        View.of(whole).take(axis, range(end - size, end))
        for size, end in zip(sizes, ends, strict=True)
    ]
    return [(View.of(part, place.shape), place) for part, place in zip(parts, places, strict=True)]


def _resized(shape: Sequence[int], axis: int, *size: int) -> tuple[int, ...]:
    return (*shape[:axis], *size, *shape[axis + 1 :])


def concatenation(layer: Layer) -> Copy:
    *parts, output = operands(layer, max(len(layer.inputs), 1))
    require(not option(layer, "fused_activation_function", 0), "has a fused activation")
    require_same_scale([*parts, output])
    shape = parts[0].shape
    axis = axis_of(option(layer, "axis", 0), len(shape))
    require(
        all(
            len(p.shape) == len(shape) and _resized(p.shape, axis) == _resized(shape, axis)
            for p in parts
        ),
        "has inputs whose other axes differ",
    )
    sizes = [part.shape[axis] for part in parts]
    require_shape(output, _resized(shape, axis, sum(sizes)))
    return copy(layer, _side_by_side(output, axis, sizes, parts))


def pack(layer: Layer) -> Copy:
    *parts, output = operands(layer, max(len(layer.inputs), 1))
    shape = parts[0].shape
    axis = axis_of(option(layer, "axis", 0), len(shape) + 1)
    require(all(part.shape == shape for part in parts), "has inputs of different shapes")
    require(
        option(layer, "values_count") == len(parts), "has another number of inputs than it states"
    )
    require_shape(output, (*shape[:axis], len(parts), *shape[axis:]))
    return copy(layer, _side_by_side(output, axis, [1] * len(parts), parts))


def _inputs_of_splitter(layer: Layer, count: int) -> list[Tensor]:
    inputs = [tensor for tensor in layer.inputs if tensor is not None]
    require(
        len(inputs) == len(layer.inputs) == count and layer.outputs,
        f"needs {count} inputs and an output",
    )
    return inputs


def _split(
    layer: Layer, source: Tensor, axis: int, sizes: Sequence[int], *, keeps_axis: bool = True
) -> Copy:
    require(
        min(sizes) > 0 and sum(sizes) == source.shape[axis],
        "has parts that do not add up to its input",
    )
    for output, size in zip(layer.outputs, sizes, strict=True):
        require_shape(output, _resized(source.shape, axis, *([size] if keeps_axis else [])))
    return copy(
        layer, [(place, part) for part, place in _side_by_side(source, axis, sizes, layer.outputs)]
    )


def split(layer: Layer) -> Copy:
    place, source = _inputs_of_splitter(layer, 2)
    axis, count = axis_of(integers(place, "axes", 1)[0], len(source.shape)), len(layer.outputs)
    return _split(layer, source, axis, [source.shape[axis] // count] * count)


def split_v(layer: Layer) -> Copy:
    source, lengths, place = _inputs_of_splitter(layer, 3)
    axis = axis_of(integers(place, "axes", 1)[0], len(source.shape))
    sizes = integers(lengths, "sizes", len(layer.outputs))
    rest = source.shape[axis] - sum(size for size in sizes if size != -1)
    return _split(layer, source, axis, [rest if size == -1 else size for size in sizes])


def unpack(layer: Layer) -> Copy:
    (source,) = _inputs_of_splitter(layer, 1)
    require(
        option(layer, "num") == len(layer.outputs), "has another number of outputs than it states"
    )
    axis = axis_of(option(layer, "axis", 0), len(source.shape))
    return _split(layer, source, axis, [1] * len(layer.outputs), keeps_axis=False)


def _image_and_block(layer: Layer) -> tuple[Tensor, int, Tensor]:
    source, output = operands(layer, 1)
    require(len(source.shape) == 4, f"needs a 4-D input, not {source.shape}")
    require(option(layer, "block_size") >= 1, "has a block size below 1")
    return source, option(layer, "block_size"), output


def space_to_depth(layer: Layer) -> Operation:
    source, block, output = _image_and_block(layer)
    batches, height, width, channels = source.shape
    require(height % block == width % block == 0, "has a block size that does not divide its input")
    require_shape(output, (batches, height // block, width // block, channels * block**2))
    view = View.of(source, (batches, height // block, block, width // block, block, channels))
    return copy_view(layer, view.axes((0, 1, 3, 2, 4, 5)))


def depth_to_space(layer: Layer) -> Operation:
    source, block, output = _image_and_block(layer)
    batches, height, width, depth = source.shape
    require(depth % block**2 == 0, "has a block size that does not divide its channels")
    require_shape(output, (batches, height * block, width * block, depth // block**2))
    view = View.of(source, (batches, height, width, block, block, depth // block**2))
    return copy_view(layer, view.axes((0, 1, 3, 2, 4, 5)))


def access_variable(layer: Layer) -> Copy:
    tensors = [tensor for tensor in (*layer.inputs, *layer.outputs) if tensor is not None]
    is_read = layer.operator == "READ_VARIABLE"
    require(
        len(tensors) == 2 and len(layer.outputs) == is_read and tensors[0].is_state,
        "uses a variable that other subgraphs or operators also use",
    )
    state, value = tensors
    require_shape(value, state.shape)
    move = (View.of(state), View.of(value))
    return copy(layer, [move if is_read else (move[1], move[0])])


@dataclass(frozen=True, eq=False)
class Gather(Operation):
    """output[b, o, p, i] = table[b, o, indices[b, p], i]"""

    table_shape: tuple[int, int, int, int]

    @property
    def domain(self) -> Domain:
        return Domain(self.sources[1], 0, self.table_shape[2] - 1)

    def run(self, *values: Array) -> list[Array]:
        indices = values[1].reshape(self.table_shape[0], 1, -1, 1)
        return [np.take_along_axis(values[0].reshape(self.table_shape), indices, 2)]


def gather(layer: Layer) -> Gather:
    table, indices, output = operands(layer, 2)
    require_type([table, output], STORAGE_TYPES)
    require_type([indices], (INT32, INT64))
    shape = table.shape
    axis, batch_axes = axis_of(option(layer, "axis", 0), len(shape)), option(layer, "batch_dims", 0)
    if batch_axes < 0:
        batch_axes += len(indices.shape)
    require(
        0 <= batch_axes <= axis and shape[:batch_axes] == indices.shape[:batch_axes],
        "has batch axes that do not match",
    )
    require_shape(output, _resized(shape, axis, *indices.shape[batch_axes:]))
    sizes = (
        math.prod(shape[:batch_axes]),
        math.prod(shape[batch_axes:axis]),
        shape[axis],
        math.prod(shape[axis + 1 :]),
    )
    return Gather((table, indices), (output,), sizes)
