"""ONNX operators that take in whole axes: reductions, normalisations and softmax."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mcusplit.ir.graph import BOOL, INT64, Tensor
from mcusplit.ir.graph.sketch import Sketch
from mcusplit.ir.ops.base import require
from mcusplit.model.frontends.onnx.formulas import Term
from mcusplit.model.frontends.onnx.importer import (
    Converter,
    Importer,
    Node,
    Value,
    apply,
    channels_last,
)

_PLAIN = {
    "GlobalAveragePool": "MEAN",
    "GlobalMaxPool": "REDUCE_MAX",
    "ReduceMax": "REDUCE_MAX",
    "ReduceMean": "MEAN",
    "ReduceMin": "REDUCE_MIN",
    "ReduceProd": "REDUCE_PROD",
    "ReduceSum": "SUM",
}
_ON_BOOLS = {"ReduceMax": "REDUCE_ANY", "ReduceMin": "REDUCE_ALL"}
_SUMS = ("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceSumSquare")
REDUCING = (*_SUMS, *(name for name in _PLAIN if name.startswith("Reduce")))
_INT64_CODE = 4
_LEAST_NORM = float(np.finfo(np.float32).tiny)


def _over(operator: str, x: Term, axes: Sequence[int]) -> Term:
    return Term(x.sketch, x.sketch.reduce(operator, x.tensor, axes)) if axes else x


def _summed(kind: str, x: Term, axes: Sequence[int]) -> Term:
    if kind == "ReduceLogSumExp":
        largest = _over("REDUCE_MAX", x, axes)
        return _over("SUM", (x - largest)("EXP"), axes)("LOG") + largest
    if kind == "ReduceLogSum":
        return _over("SUM", x, axes)("LOG")
    total = _over("SUM", x("ABS" if kind == "ReduceL1" else "SQUARE"), axes)
    return total("SQRT") if kind == "ReduceL2" else total


def _without(value: Value, named: set[int]) -> tuple[int, ...]:
    """The axes of what is left."""
    left = [axis for axis in value.axes if axis not in named]
    return tuple(sorted(left).index(axis) for axis in left)


def _reduce(importer: Importer, node: Node) -> Value:
    value, sketch = importer.value(node.inputs[0]), importer.sketch()
    rank, keeps = len(value.axes), bool(node.settings.get("keepdims", 1))
    named = {int(axis) % rank for axis in importer.array(node, 1, "axes", ()) if rank}
    if not named and not node.settings.get("noop_with_empty_axes"):
        named = set(range((2 if node.operator.startswith("Global") else 0), rank))
    axes, own = (
        value.axes if keeps else _without(value, named),
        sorted(map(value.axes.index, named)),
    )
    shape = importer.output_shape(node, axes)
    if node.operator in _SUMS:
        result = _summed(node.operator, Term(sketch, value.tensor), own).tensor
        return Value(sketch.reshape(result, shape), axes)
    if not named:
        return value
    operator = (_ON_BOOLS if value.tensor.dtype == BOOL else _PLAIN)[node.operator]
    inputs = [value.tensor, importer.constant(own)]
    return Value(importer.emit(operator, inputs, shape, "ReducerOptions", keep_dims=keeps), axes)


def _place_of_extreme(importer: Importer, node: Node) -> Value:
    value, sketch = importer.value(node.inputs[0]), importer.sketch()
    named, source = node.settings.get("axis", 0) % len(value.axes), value.tensor
    axis, takes_last = value.axes.index(named), node.settings.get("select_last_index")
    if takes_last:
        source = sketch.add("REVERSE_V2", [source, sketch.constant([axis])], sketch.like(source))
    places = sketch.tensor(source.shape[:axis] + source.shape[axis + 1 :], INT64)
    operator = f"ARG_{node.operator[3:].upper()}"
    sketch.add(operator, [source, sketch.constant(axis)], places, output_type=_INT64_CODE)
    if takes_last:
        places = sketch.apply("SUB", source.shape[axis] - 1, places)
    axes = value.axes if node.settings.get("keepdims", 1) else _without(value, {named})
    return Value(sketch.reshape(places, importer.output_shape(node, axes)), axes)


def _running_sum(importer: Importer, node: Node) -> Value:
    value, sketch = importer.value(node.inputs[0]), importer.sketch()
    axis = value.axes.index(importer.array(node, 1, "axis").item() % len(value.axes))
    flags = {name: bool(node.settings.get(name)) for name in ("exclusive", "reverse")}
    inputs = [value.tensor, sketch.constant(axis)]
    return replace(value, tensor=sketch.add("CUMSUM", inputs, sketch.like(value.tensor), **flags))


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


def _standardized(
    sketch: Sketch, tensor: Tensor, axes: Sequence[int], node: Node, centres: bool = True
) -> list[Term]:
    """The result, the mean and the inverse deviation. `with_known_forms` makes one step of these."""
    x = Term(sketch, tensor)
    mean = _over("MEAN", x, axes) if centres else x
    x = x - mean if centres else x
    inverse = (_over("MEAN", x * x, axes) + node.settings.get("epsilon", 1e-5))("RSQRT")
    return [x * inverse, mean, inverse]


def _layer_normalization(importer: Importer, node: Node) -> list[Value | None]:
    value, sketch = importer.value(node.inputs[0]), importer.sketch()
    first = node.settings.get("axis", -1) % len(value.axes)
    axes = [place for place, axis in enumerate(value.axes) if axis >= first]
    x, *others = _standardized(sketch, value.tensor, axes, node, node.operator.startswith("Layer"))
    for operator, name in zip(("MUL", "ADD"), filter(None, node.inputs[1:]), strict=False):
        x = x(operator, Term(sketch, importer.value(name, value.axes).tensor))
    return [Value(each.tensor, value.axes) for each in (x, *others)]


def _group_normalization(importer: Importer, node: Node) -> Value:
    axes, sketch = channels_last(len(importer.output_shape(node))), importer.sketch()
    image = importer.value(node.inputs[0], axes).tensor
    batches, channels = image.shape[0], image.shape[-1]
    groups = node.settings.get("num_groups", channels)
    shape = (batches, image.elements // batches // channels, groups, channels // groups)
    x, *_ = _standardized(sketch, sketch.reshape(image, shape), [1, 3], node)
    for operator, name in zip(("MUL", "ADD"), node.inputs[1:], strict=True):
        x = x(
            operator,
            Term(
                sketch,
                sketch.reshape(
                    factor := importer.ordered(name), (groups, factor.elements // groups)
                ),
            ),
        )
    return Value(sketch.reshape(x.tensor, image.shape), axes)


def _norm(importer: Importer, node: Node) -> Value:
    value = importer.value(node.inputs[0])
    x, order = Term(importer.sketch(), value.tensor), node.settings.get("p", 2)
    axis = value.axes.index(node.settings.get("axis", -1) % len(value.axes))
    norm = _summed(f"ReduceL{order}", x, [axis])
    return replace(value, tensor=(x / norm("MAXIMUM", _LEAST_NORM)).tensor)


CONVERTERS: dict[str, Converter] = {
    **dict.fromkeys((*_PLAIN, *_SUMS), _reduce),
    **dict.fromkeys(("ArgMax", "ArgMin"), _place_of_extreme),
    **dict.fromkeys(("GroupNormalization", "InstanceNormalization"), _group_normalization),
    **dict.fromkeys(("LayerNormalization", "RMSNormalization"), _layer_normalization),
    **dict.fromkeys(("LogSoftmax", "Softmax"), _softmax),
    "BatchNormalization": _batch_normalization,
    "CumSum": _running_sum,
    "LpNormalization": _norm,
}
