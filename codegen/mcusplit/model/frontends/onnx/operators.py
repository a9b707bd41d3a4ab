"""How each ONNX operator becomes layers of the graph."""

from dataclasses import replace

import numpy as np

from mcusplit.ir.graph import FLOAT32, INT32, INT64, UINT8, Tensor
from mcusplit.ir.ops.base import require
from mcusplit.model.frontends.onnx import rounding, spatial
from mcusplit.model.frontends.onnx.importer import (
    Converter,
    Importer,
    Node,
    Value,
    apply,
    in_order,
    output_type,
)

_FUNCTIONS = {
    "Abs": "ABS",
    "Elu": "ELU",
    "Exp": "EXP",
    "HardSwish": "HARD_SWISH",
    "Neg": "NEG",
    "Relu": "RELU",
    "Sigmoid": "LOGISTIC",
    "Sqrt": "SQRT",
    "Tanh": "TANH",
}
_BINARY = {
    "Add": "ADD",
    "Div": "DIV",
    "Max": "MAXIMUM",
    "Min": "MINIMUM",
    "Mul": "MUL",
    "PRelu": "PRELU",
    "Sub": "SUB",
}
_REDUCTIONS = {
    "GlobalAveragePool": "MEAN",
    "GlobalMaxPool": "REDUCE_MAX",
    "ReduceMax": "REDUCE_MAX",
    "ReduceMean": "MEAN",
    "ReduceSum": "SUM",
}


def _function(importer: Importer, node: Node) -> Value:
    require(node.settings.get("alpha", 1) == 1, "has an alpha other than 1")
    return apply(importer, _FUNCTIONS[node.operator], importer.raw(node.inputs[0]))


def _leaky_relu(importer: Importer, node: Node) -> Value:
    return apply(
        importer,
        "LEAKY_RELU",
        importer.raw(node.inputs[0]),
        table="LeakyReluOptions",
        alpha=node.settings.get("alpha", 0.01),
    )


def _hard_sigmoid(importer: Importer, node: Node) -> Value:
    value = apply(
        importer, "MUL", importer.raw(node.inputs[0]), 6 * node.settings.get("alpha", 0.2)
    )
    value = apply(
        importer, "RELU6", apply(importer, "ADD", value, 6 * node.settings.get("beta", 0.5))
    )
    return apply(importer, "MUL", value, 1 / 6)


def _clip(importer: Importer, node: Node) -> Value:
    value = importer.raw(node.inputs[0])
    low, high = (
        np.ravel(importer.array(node, index, role, default))[0]
        for index, role, default in ((1, "min", -np.inf), (2, "max", np.inf))
    )
    if low == 0 and high in (6, np.inf):
        return apply(importer, "RELU6" if high == 6 else "RELU", value)
    for operator, bound in (("MAXIMUM", low), ("MINIMUM", high)):
        value = apply(importer, operator, value, bound) if abs(bound) < 1e30 else value
    return value


def _power(importer: Importer, node: Node) -> Value:
    exponent = np.ravel(importer.array(node, 1, "exponent")).tolist()
    require(exponent in ([2], [0.5]), "has an exponent other than 2 or 0.5")
    require(
        importer.output_shape(node) == importer.trace[node.inputs[0]].shape,
        "has an exponent with more axes than its base",
    )
    return apply(importer, "SQUARE" if exponent == [2] else "SQRT", importer.raw(node.inputs[0]))


def _unchanged(importer: Importer, node: Node) -> Value:
    require(not importer.array(node, 2, "training mode", False), "is in training mode")
    return importer.raw(node.inputs[0])


def _cast(importer: Importer, node: Node) -> Value:
    value, target = importer.raw(node.inputs[0]), output_type(importer, node)
    source = importer.trace[node.inputs[0]].dtype
    if source.name == target:
        return value
    takes = {"b": (FLOAT32,), "i": (FLOAT32, INT32, INT64), "u": (FLOAT32, INT32, INT64)}
    require(
        target in map(str, takes.get(source.kind, ())) and not value.tensor.quantization,
        f"changes the type from {source} to {target}",
    )
    output = Tensor(f"{node.outputs[0]}/cast", value.tensor.shape, np.dtype(target))
    value = replace(value, tensor=importer.add("CAST", [value.tensor], output, "CastOptions"))
    # As in C, any byte other than 0 is true.
    return apply(importer, "MINIMUM", value, 1) if source.kind == "b" else value


def _batch_normalization(importer: Importer, node: Node) -> Value:
    is_training = node.settings.get("training_mode") or any(node.outputs[1:])
    require(not is_training, "is in training mode")
    require(node.settings.get("spatial", 1), "has statistics for each position")
    gain, offset, mean, variance = (
        importer.array(node, index, "statistics").astype(np.float64) for index in range(1, 5)
    )
    value = importer.value(node.inputs[0])
    gain = gain / np.sqrt(variance + node.settings.get("epsilon", 1e-5))
    along_channels = [-1 if axis == 1 else 1 for axis in value.axes]
    value = apply(importer, "MUL", value, gain.reshape(along_channels))
    return apply(importer, "ADD", value, (offset - mean * gain).reshape(along_channels))


def _in_one_layout(importer: Importer, node: Node) -> list[Value]:
    """All the inputs, in the layout of the largest that is not a constant."""
    rank = len(importer.output_shape(node))
    variables = [importer.raw(name) for name in node.inputs if not importer.is_constant(name)]
    largest = max(variables, key=lambda value: (len(value.axes), value.tensor.elements))
    return [
        importer.value(name, largest.axes if len(largest.axes) == rank else in_order(rank))
        for name in node.inputs
    ]


def _binary(importer: Importer, node: Node) -> Value:
    require(len(node.inputs) == 2, "has other than two inputs")
    left, right = _in_one_layout(importer, node)
    table = f"{node.operator}Options" if node.operator in ("Add", "Div", "Mul", "Sub") else ""
    shape = importer.output_shape(node, left.axes)
    return Value(
        importer.emit(_BINARY[node.operator], [left.tensor, right.tensor], shape, table), left.axes
    )


def _concat(importer: Importer, node: Node) -> Value:
    filled = [name for name in node.inputs if importer.trace[name].size]
    parts = _in_one_layout(importer, replace(node, inputs=filled))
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


def _matrix_product(importer: Importer, node: Node) -> Value:
    shape, settings = importer.output_shape(node), node.settings
    require(not settings.get("transA"), "transposes its first input")
    if node.operator == "MatMul" and not (
        importer.is_constant(node.inputs[1]) and importer.trace[node.inputs[1]].ndim == 2
    ):
        left, right = (
            importer.value(name, in_order(importer.trace[name].ndim)).tensor for name in node.inputs
        )
        # A vector is a row on the left, and a column on the right.
        left = importer.reshape(left, ((1,) if len(left.shape) == 1 else ()) + left.shape)
        right = importer.reshape(right, right.shape + ((1,) if len(right.shape) == 1 else ()))
        batches = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
        whole = (*batches, left.shape[-2], right.shape[-1])
        product = importer.emit("BATCH_MATMUL", [left, right], whole, "BatchMatMulOptions")
        return Value(importer.reshape(product, shape), in_order(len(shape)))
    weights, value = importer.array(node, 1, "weights"), importer.raw(node.inputs[0])
    weights = (weights if settings.get("transB") else weights.T) * settings.get("alpha", 1)
    if value.columns is None:
        value = importer.value(node.inputs[0], in_order(len(value.axes)))
    else:
        weights = weights[:, value.columns]
    trained = (
        importer.trained(node.inputs[1], 0 if settings.get("transB") else 1, 0)
        if settings.get("alpha", 1) == 1
        else None
    )
    bias = np.atleast_2d(importer.array(node, 2, "bias", 0)) * settings.get("beta", 1)
    require(len(bias) == 1, "has a bias that differs from row to row")
    inputs = [
        value.tensor,
        importer.constant(weights, FLOAT32, trained),
        importer.constant(np.broadcast_to(bias[0], len(weights)), FLOAT32),
    ]
    return Value(
        importer.emit(
            "FULLY_CONNECTED", inputs, shape, "FullyConnectedOptions", keep_num_dims=True
        ),
        in_order(len(shape)),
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
    value = importer.value(node.inputs[0], in_order(len(source_shape)))
    return Value(importer.reshape(value.tensor, shape), in_order(len(shape)))


def _transpose(importer: Importer, node: Node) -> Value:
    value = importer.value(node.inputs[0])
    order = list(node.settings.get("perm", reversed(range(len(value.axes)))))
    return Value(value.tensor, tuple(order.index(axis) for axis in value.axes))


def _reduce(importer: Importer, node: Node) -> Value:
    value = importer.value(node.inputs[0])
    rank, keeps = len(value.axes), bool(node.settings.get("keepdims", 1))
    stated = importer.array(node, 1, "axes", ())
    if not rank:
        return value
    named = {int(axis) % rank for axis in stated}
    if not named:
        if node.settings.get("noop_with_empty_axes"):
            return value
        named = set(range((2 if node.operator.startswith("Global") else 0), rank))
    left = [axis for axis in value.axes if keeps or axis not in named]
    axes = tuple(sorted(left).index(axis) for axis in left)
    inputs = [value.tensor, importer.constant(sorted(map(value.axes.index, named)))]
    shape = importer.output_shape(node, axes)
    return Value(
        importer.emit(_REDUCTIONS[node.operator], inputs, shape, "ReducerOptions", keep_dims=keeps),
        axes,
    )


def _softmax(importer: Importer, node: Node) -> Value:
    value, shape = importer.raw(node.inputs[0]), importer.output_shape(node)
    axis = node.settings.get("axis", -1 if importer.opset >= 13 else 1) % len(shape)
    require(
        importer.opset >= 13 or all(size == 1 for size in shape[axis + 1 :]),
        "works over several axes at once",
    )
    value = importer.value(node.inputs[0], (*(each for each in value.axes if each != axis), axis))
    if node.operator == "LogSoftmax":
        return apply(importer, "LOG_SOFTMAX", value)
    return apply(importer, "SOFTMAX", value, table="SoftmaxOptions", beta=1.0)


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


CONVERTERS: dict[str, Converter] = {
    **dict.fromkeys(_FUNCTIONS, _function),
    **dict.fromkeys(_BINARY, _binary),
    **dict.fromkeys(_REDUCTIONS, _reduce),
    **dict.fromkeys(("Dropout", "Identity"), _unchanged),
    **dict.fromkeys(("Flatten", "Reshape", "Squeeze", "Unsqueeze"), _reshape),
    **dict.fromkeys(("Gemm", "MatMul"), _matrix_product),
    **dict.fromkeys(("LogSoftmax", "Softmax"), _softmax),
    **dict.fromkeys(("AveragePool", "MaxPool"), spatial.pool),
    "BatchNormalization": _batch_normalization,
    "Cast": _cast,
    "Clip": _clip,
    "Concat": _concat,
    "Conv": spatial.conv,
    "ConvTranspose": spatial.conv_transpose,
    "DequantizeLinear": rounding.dequantize,
    "Gather": _gather,
    "HardSigmoid": _hard_sigmoid,
    "LeakyRelu": _leaky_relu,
    "Pad": _pad,
    "Pow": _power,
    "QuantizeLinear": rounding.quantize,
    "Resize": spatial.resize,
    "Slice": _slice,
    "Split": _split,
    "Transpose": _transpose,
}
