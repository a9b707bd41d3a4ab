"""ONNX operators that work value by value."""

import functools
from dataclasses import replace

import numpy as np

from mcusplit.ir.graph import BOOL, FLOAT32, INT32, INT64
from mcusplit.ir.ops.base import require
from mcusplit.model.frontends.onnx.formulas import FORMULAS, Term, computed
from mcusplit.model.frontends.onnx.importer import (
    Converter,
    Importer,
    Node,
    Value,
    apply,
    output_type,
)

_BINARY = {
    "Add": "ADD",
    "And": "LOGICAL_AND",
    "Div": "DIV",
    "Max": "MAXIMUM",
    "Mean": "ADD",
    "Min": "MINIMUM",
    "Mul": "MUL",
    "Or": "LOGICAL_OR",
    "PRelu": "PRELU",
    "Sub": "SUB",
    "Sum": "ADD",
}
_COMPARISONS = {
    "Equal": "EQUAL",
    "Greater": "GREATER",
    "GreaterOrEqual": "GREATER_EQUAL",
    "Less": "LESS",
    "LessOrEqual": "LESS_EQUAL",
    "Xor": "NOT_EQUAL",
}
ON_PLAIN_NUMBERS = (*_COMPARISONS, *_BINARY.keys() - {"Mean", "PRelu"}, "Mod", "Not", "Where")


def _formula(importer: Importer, node: Node) -> Value:
    value = importer.raw(node.inputs[0])
    term = Term(importer.sketch(), value.tensor)
    return replace(value, tensor=computed(FORMULAS[node.operator], term, node.settings).tensor)


def _binary(importer: Importer, node: Node) -> Value:
    values, sketch = importer.in_one_layout(node), importer.sketch()
    combine = functools.partial(sketch.apply, _BINARY[node.operator])
    result = functools.reduce(combine, (value.tensor for value in values))
    if node.operator == "Mean":
        result = sketch.apply("MUL", result, 1 / len(values))
    return Value(result, values[0].axes)


def _comparison(importer: Importer, node: Node) -> Value:
    left, right = importer.in_one_layout(node)
    operator, first, second = _COMPARISONS[node.operator], left.tensor, right.tensor
    for tested, bound in ((first, second), (second, first)) if operator == "EQUAL" else ():
        # Sums and products stop at the largest float, as in TFLM, so that stands for infinity.
        if bound.data is not None and bound.elements == 1 and np.isinf(bound.data).all():
            operator = "LESS_EQUAL" if bound.data.item() < 0 else "GREATER_EQUAL"
            first, second = tested, replace(bound, data=np.asarray(np.nan_to_num(bound.data)))
    return Value(importer.sketch().compare(operator, first, second), left.axes)


def _test(importer: Importer, node: Node) -> Value:
    value, sketch = importer.raw(node.inputs[0]), importer.sketch()
    if node.operator == "Not":
        return replace(value, tensor=sketch.apply("LOGICAL_NOT", value.tensor))
    return replace(value, tensor=sketch.compare("NOT_EQUAL", value.tensor, value.tensor))


def _where(importer: Importer, node: Node) -> Value:
    values = importer.in_one_layout(node)
    return Value(importer.sketch().select(*(value.tensor for value in values)), values[0].axes)


def _modulo(importer: Importer, node: Node) -> Value:
    (left, right), sketch = importer.in_one_layout(node), importer.sketch()
    if not node.settings.get("fmod"):
        return Value(sketch.apply("FLOOR_MOD", left.tensor, right.tensor), left.axes)
    x, y = Term(sketch, left.tensor), Term(sketch, right.tensor)
    if left.tensor.dtype != FLOAT32:
        return Value((x - x / y * y).tensor, left.axes)
    return Value((x("ABS")("FLOOR_MOD", y("ABS")) * x("SIGN")).tensor, left.axes)


def _clip(importer: Importer, node: Node) -> Value:
    value = importer.raw(node.inputs[0])
    if not all(importer.is_constant(name) for name in node.inputs[1:]):
        value, sketch = importer.value(node.inputs[0]), importer.sketch()
        for operator, name in zip(("MAXIMUM", "MINIMUM"), node.inputs[1:], strict=False):
            if name:
                bound = importer.value(name).tensor
                value = replace(value, tensor=sketch.apply(operator, value.tensor, bound))
        return value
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
    """The exponents that networks use need no POW, which TFLM lacks."""
    sketch, (base, exponent) = importer.sketch(), node.inputs
    keeps_shape = importer.output_shape(node) == importer.trace[base].shape
    stated = np.ravel(importer.trace[exponent]).tolist() if importer.is_constant(exponent) else []
    if keeps_shape and stated in ([1], [2], [3], [4], [0.5], [-0.5], [-1]):
        value = importer.raw(base)
        x = Term(sketch, value.tensor)
        ways = {
            1: lambda: x,
            2: lambda: x("SQUARE"),
            3: lambda: x("SQUARE") * x,
            4: lambda: x("SQUARE")("SQUARE"),
            0.5: lambda: x("SQRT"),
            -0.5: lambda: x("RSQRT"),
            -1: x.inverse,
        }
        return replace(value, tensor=ways[stated[0]]().tensor)
    left, right = importer.in_one_layout(node)
    power = right.tensor if right.tensor.dtype == FLOAT32 else sketch.cast(right.tensor, FLOAT32)
    return Value(sketch.apply("POW", left.tensor, power), left.axes)


def _cast(importer: Importer, node: Node) -> Value:
    value, target = importer.raw(node.inputs[0]), output_type(importer, node)
    source, sketch = importer.trace[node.inputs[0]].dtype, importer.sketch()
    if source.name == target:
        return value
    require(
        target in map(str, (BOOL, FLOAT32, INT32, INT64)) and not value.tensor.quantization,
        f"changes the type from {source} to {target}",
    )
    is_far = (source, target) == (FLOAT32, "int64")
    tensor = sketch.cast(value.tensor, INT32) if is_far else value.tensor
    return replace(value, tensor=sketch.cast(tensor, np.dtype(target)))


CONVERTERS: dict[str, Converter] = {
    **dict.fromkeys(FORMULAS, _formula),
    **dict.fromkeys(_BINARY, _binary),
    **dict.fromkeys(_COMPARISONS, _comparison),
    **dict.fromkeys(("Cast", "CastLike"), _cast),
    **dict.fromkeys(("IsNaN", "Not"), _test),
    "Clip": _clip,
    "Mod": _modulo,
    "Pow": _power,
    "Where": _where,
}
