"""ONNX's products of matrices."""

import math
import string
from collections import Counter
from collections.abc import Sequence

import numpy as np

from mcusplit.ir.graph import FLOAT32, Tensor
from mcusplit.ir.graph.sketch import Sketch
from mcusplit.ir.ops.base import require
from mcusplit.model.frontends.onnx.importer import Converter, Importer, Node, Value, in_order


def _matmul(sketch: Sketch, left: Tensor, right: Tensor) -> Tensor:
    shape = (
        *np.broadcast_shapes(left.shape[:-2], right.shape[:-2]),
        left.shape[-2],
        right.shape[-1],
    )
    if right.data is None or right.elements != math.prod(right.shape[-2:]):
        return sketch.add("BATCH_MATMUL", [left, right], sketch.like(left, shape))
    weights = sketch.constant(right.data.reshape(right.shape[-2:]).T, FLOAT32)
    inputs = [left, weights, sketch.constant(np.zeros(shape[-1]), FLOAT32)]
    output = sketch.like(left, (*left.shape[:-1], shape[-1]))
    return sketch.reshape(sketch.add("FULLY_CONNECTED", inputs, output, keep_num_dims=True), shape)


def _product(importer: Importer, node: Node) -> Value:
    shape, settings, sketch = importer.output_shape(node), node.settings, importer.sketch()
    name, bias = node.inputs[1], (*node.inputs, "")[2]
    has_plain_bias = not bias or (
        importer.is_constant(bias) and len(np.atleast_2d(importer.trace[bias])) == 1
    )
    if (
        importer.is_constant(name)
        and importer.trace[name].ndim == 2
        and has_plain_bias
        and not settings.get("transA")
    ):
        return _dense(importer, node)
    left, right = (
        sketch.transpose(importer.ordered(name), (1, 0))
        if settings.get(flag)
        else importer.ordered(name)
        for name, flag in zip(node.inputs, ("transA", "transB"), strict=False)
    )
    # A vector is a row on the left, and a column on the right.
    left = sketch.reshape(left, ((1,) if len(left.shape) == 1 else ()) + left.shape)
    right = sketch.reshape(right, right.shape + ((1,) if len(right.shape) == 1 else ()))

    def times(tensor: Tensor, factor: str) -> Tensor:
        return (
            sketch.apply("MUL", tensor, settings[factor])
            if settings.get(factor, 1) != 1
            else tensor
        )

    result = times(sketch.reshape(_matmul(sketch, left, right), shape), "alpha")
    if bias:
        result = sketch.apply("ADD", result, times(importer.ordered(bias), "beta"))
    return Value(result, in_order(len(shape)))


def _dense(importer: Importer, node: Node) -> Value:
    shape, settings = importer.output_shape(node), node.settings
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


def _spelt_out(equation: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    """The letters of each operand and of the result, with some of their own for an ellipsis."""
    left, arrow, result = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    counts = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    spare = string.digits[: max(counts)]
    if not arrow:
        result = "..." + "".join(
            sorted(x for x, n in Counter(left).items() if n == 1 and x.isalpha())
        )
    terms = [
        term.replace("...", spare[len(spare) - n :]) for term, n in zip(terms, counts, strict=True)
    ]
    return terms, result.replace("...", spare)


def _einsum(importer: Importer, node: Node) -> Value:
    sketch, tensors = importer.sketch(), [importer.ordered(name) for name in node.inputs]
    terms, wanted = _spelt_out(node.settings["equation"], [len(t.shape) for t in tensors])
    require(all(len(set(term)) == len(term) for term in terms), "takes a diagonal")

    def gathered(tensor: Tensor, letters: str, *sets: str) -> Tensor:
        """With one axis for each set of letters, and summed over the others."""
        gone = [axis for axis, letter in enumerate(letters) if letter not in "".join(sets)]
        tensor = sketch.reduce("SUM", tensor, gone) if gone else tensor
        sizes = [math.prod(tensor.shape[letters.index(x)] for x in each) for each in sets]
        return sketch.reshape(
            sketch.transpose(tensor, [*map(letters.index, "".join(sets)), *gone]), sizes
        )

    result, own = tensors[0], terms[0]
    for place, (other, theirs) in enumerate(zip(tensors[1:], terms[1:], strict=True), 2):
        sizes = dict(zip(own, result.shape, strict=True))
        require(
            all(
                sizes.setdefault(x, size) == size
                for x, size in zip(theirs, other.shape, strict=True)
            ),
            "broadcasts an axis of size 1",
        )
        later = wanted + "".join(terms[place:])
        batch, summed, rows = (
            "".join(x for x in own if (x in theirs, x in later) == kind)
            for kind in ((True, True), (True, False), (False, True))
        )
        columns = "".join(x for x in theirs if x not in own and x in later)
        left, right = (
            gathered(result, own, batch, rows, summed),
            gathered(other, theirs, batch, summed, columns),
        )
        own = batch + rows + columns
        result = sketch.reshape(_matmul(sketch, left, right), [sizes[x] for x in own])
    return Value(gathered(result, own, *wanted), in_order(len(wanted)))


CONVERTERS: dict[str, Converter] = {"Einsum": _einsum, "Gemm": _product, "MatMul": _product}
