"""ONNX operators that only move values."""

from dataclasses import replace

import numpy as np

from mcusplit.ir.graph import UINT8, Tensor
from mcusplit.ir.ops.base import require
from mcusplit.model.frontends.onnx.importer import (
    Converter,
    Importer,
    Node,
    Value,
    channels_last,
    in_order,
)

RESHAPING = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")


def _unchanged(importer: Importer, node: Node) -> Value:
    require(not importer.array(node, 2, "training mode", False), "is in training mode")
    return importer.raw(node.inputs[0])


def _concat(importer: Importer, node: Node) -> Value:
    filled = [name for name in node.inputs if importer.trace[name].size]
    parts = importer.in_one_layout(replace(node, inputs=filled))
    axes = parts[0].axes
    axis = axes.index(node.settings["axis"] % len(axes))
    shape = importer.output_shape(node, axes)
    return Value(
        importer.emit(
            "CONCATENATION",
            [part.tensor for part in parts],
            shape,
            "ConcatenationOptions",
            axis=axis,
        ),
        axes,
    )


def _reshape(importer: Importer, node: Node) -> Value:
    for index in range(1, len(node.inputs)):
        importer.array(node, index, "sizes")
    value, shape = importer.value(node.inputs[0]), importer.output_shape(node)
    source_shape = importer.trace[node.inputs[0]].shape
    if (
        len(shape) == 2 and shape[0] == 1
    ):  # The dense layer that follows can reorder its weights instead.
        columns = np.arange(shape[1]).reshape(source_shape).transpose(value.axes).ravel()
        is_in_order = (np.diff(columns) > 0).all()
        return Value(
            importer.reshape(value.tensor, shape), (0, 1), None if is_in_order else columns
        )
    tensor = importer.reshape(importer.ordered(node.inputs[0]), shape)
    # PyTorch's GroupNorm ends so. With the image as it was, all its layers can become one step.
    if importer.operator_before(node) == "InstanceNormalization":
        axes = channels_last(len(shape))
        return Value(importer.sketch().transpose(tensor, axes), axes)
    return Value(tensor, in_order(len(shape)))


def _transpose(importer: Importer, node: Node) -> Value:
    value = importer.value(node.inputs[0])
    order = list(node.settings.get("perm", reversed(range(len(value.axes)))))
    return Value(value.tensor, tuple(order.index(axis) for axis in value.axes))


def _pad(importer: Importer, node: Node) -> Value:
    value, mode = importer.value(node.inputs[0]), node.settings.get("mode", "constant")
    rank = len(value.axes)
    borders = np.zeros((rank, 2), np.int64)
    borders[list(importer.array(node, 3, "axes", range(rank)))] = np.reshape(
        importer.array(node, 1, "pads"), (2, -1)
    ).T
    require(borders.min() >= 0, "crops with negative pads")
    require(
        mode in ("constant", "reflect") or (mode == "edge" and borders.max() <= 1),
        f"pads as {mode}" + (" by more than 1" if mode == "edge" else ""),
    )
    inputs, shape = (
        [value.tensor, importer.constant(borders[list(value.axes)])],
        importer.output_shape(node, value.axes),
    )
    if mode != "constant":
        return Value(
            importer.emit(
                "MIRROR_PAD", inputs, shape, "MirrorPadOptions", mode=int(mode == "edge")
            ),
            value.axes,
        )
    source, filler = value.tensor, np.ravel(importer.array(node, 2, "value", 0))[0].item()
    if source.quantization and importer.trace[node.inputs[0]].dtype == UINT8:
        filler -= 128
    if filler != source.zero_point:
        stored = replace(importer.constant(filler, source.dtype), quantization=source.quantization)
        return Value(importer.emit("PADV2", [*inputs, stored], shape), value.axes)
    return Value(importer.emit("PAD", inputs, shape), value.axes)


def _part(importer: Importer, value: Value, ranges: dict[int, range]) -> Value | None:
    """`ranges` goes by ONNX axis."""
    if not all(ranges.values()):
        return None
    own = [
        ranges.get(axis, range(size))
        for axis, size in zip(value.axes, value.tensor.shape, strict=True)
    ]
    bounds = [
        importer.constant([getattr(each, name) for each in own])
        for name in ("start", "stop", "step")
    ]
    to_end = sum((each.stop < 0) << axis for axis, each in enumerate(own))
    shape = list(map(len, own))
    return Value(
        importer.emit(
            "STRIDED_SLICE", [value.tensor, *bounds], shape, "StridedSliceOptions", end_mask=to_end
        ),
        value.axes,
    )


def _slice(importer: Importer, node: Node) -> list[Value | None]:
    value, shape = importer.value(node.inputs[0]), importer.trace[node.inputs[0]].shape
    starts, ends = importer.array(node, 1, "starts"), importer.array(node, 2, "ends")
    axes, steps = (
        importer.array(node, 3, "axes", range(len(starts))),
        importer.array(node, 4, "steps", [1] * len(starts)),
    )
    ranges = {
        int(axis) % len(shape): _indices(shape[axis], int(start), int(end), int(step))
        for axis, start, end, step in zip(axes, starts, ends, steps, strict=True)
    }
    return [_part(importer, value, ranges)]


def _indices(size: int, start: int, end: int, step: int) -> range:
    """Unlike Python, ONNX moves a start that lies before the first index onto it."""
    indices = range(size)[max(start, -size) : end : step]
    return indices if len(indices) != 1 else range(indices[0], indices[0] + 1)


def _split(importer: Importer, node: Node) -> list[Value | None]:
    value = importer.value(node.inputs[0])
    importer.array(node, 1, "split")
    axis, start, parts = node.settings.get("axis", 0) % len(value.axes), 0, []
    for index in range(len(node.outputs)):
        end = start + importer.output_shape(node, index=index)[axis]
        parts.append(_part(importer, value, {axis: range(start, end)}))
        start = end
    return parts


def _gather(importer: Importer, node: Node) -> Value:
    shape, source_shape = importer.output_shape(node), importer.trace[node.inputs[0]].shape
    table, axis = (
        importer.value(node.inputs[0], in_order(len(source_shape))).tensor,
        node.settings.get("axis", 0),
    )
    if importer.is_constant(node.inputs[1]):
        indices = importer.constant(importer.trace[node.inputs[1]] % source_shape[axis])
    else:
        indices = importer.value(
            node.inputs[1], in_order(importer.trace[node.inputs[1]].ndim)
        ).tensor
    output = Tensor(f"{node.outputs[0]}/gather", shape, table.dtype, table.quantization)
    return Value(
        importer.add("GATHER", [table, indices], output, "GatherOptions", axis=axis),
        in_order(len(shape)),
    )


def _gather_nd(importer: Importer, node: Node) -> Value:
    require(not node.settings.get("batch_dims"), "has batch axes")
    (table, indices), sketch = map(importer.ordered, node.inputs), importer.sketch()
    if indices.data is not None:
        indices = sketch.constant(indices.data % table.shape[: indices.shape[-1]])
    output = sketch.add(
        "GATHER_ND", [table, indices], sketch.like(table, importer.output_shape(node))
    )
    return Value(output, in_order(len(output.shape)))


def _expand(importer: Importer, node: Node) -> Value:
    importer.array(node, 1, "sizes")
    (value,), sketch = (
        importer.in_one_layout(replace(node, inputs=node.inputs[:1])),
        importer.sketch(),
    )
    shape = importer.output_shape(node, value.axes)
    if shape == value.tensor.shape:
        return value
    inputs = [value.tensor, sketch.constant(shape)]
    return replace(
        value, tensor=sketch.add("BROADCAST_TO", inputs, sketch.like(value.tensor, shape))
    )


def _tile(importer: Importer, node: Node) -> Value:
    value, sketch = importer.value(node.inputs[0]), importer.sketch()
    tensor, counts = value.tensor, importer.array(node, 1, "repeats")[list(value.axes)]
    for axes in (
        np.arange(len(counts)) % 3 == share for share in range(3)
    ):  # Any one step takes two.
        if ((own := np.where(axes, counts, 1)) != 1).any():
            tensor = sketch.add(
                "TILE",
                [tensor, sketch.constant(own)],
                sketch.like(tensor, (own * tensor.shape).tolist()),
            )
    return replace(value, tensor=tensor)


def _triangle(importer: Importer, node: Node) -> Value:
    source, sketch = importer.ordered(node.inputs[0]), importer.sketch()
    offset, keep = (
        int(np.ravel(importer.array(node, 1, "k", 0))[0]),
        np.triu if node.settings.get("upper", 1) else np.tril,
    )
    kept = sketch.constant(keep(np.ones(source.shape[-2:]), offset), np.dtype(bool))
    return Value(
        sketch.select(kept, source, sketch.constant(0, source.dtype)), in_order(len(source.shape))
    )


def _blocks(importer: Importer, node: Node) -> Value:
    """DepthToSpace and SpaceToDepth. In the mode CRD, each channel's block lies together."""
    axes, sketch, size = channels_last(4), importer.sketch(), node.settings["blocksize"]
    image, shape = importer.value(node.inputs[0], axes).tensor, importer.output_shape(node, axes)
    spreads = node.operator == "DepthToSpace"
    batches, height, width, depth = image.shape if spreads else shape
    # The deep side's axes, and where each axis of [batch, y, dy, x, dx, channel] is among them.
    deep, places = (batches, height, width, size, size, depth // size**2), [0, 1, 3, 2, 4, 5]
    if node.settings.get("mode") == "CRD":
        deep, places = (batches, height, width, depth // size**2, size, size), [0, 1, 4, 2, 5, 3]
    parted = sketch.reshape(image, deep if spreads else [deep[place] for place in places])
    moved = sketch.transpose(parted, places if spreads else np.argsort(places).tolist())
    return Value(sketch.reshape(moved, shape), axes)


CONVERTERS: dict[str, Converter] = {
    **dict.fromkeys(("Dropout", "Identity"), _unchanged),
    **dict.fromkeys(("DepthToSpace", "SpaceToDepth"), _blocks),
    **dict.fromkeys(RESHAPING, _reshape),
    "Concat": _concat,
    "Expand": _expand,
    "Gather": _gather,
    "GatherND": _gather_nd,
    "Pad": _pad,
    "Slice": _slice,
    "Split": _split,
    "Tile": _tile,
    "Transpose": _transpose,
    "Trilu": _triangle,
}
