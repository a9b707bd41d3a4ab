"""Rare operators, each written as a few of the others with the same arithmetic."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mcusplit.ir.graph import FLOAT32, INT8, INT32, INT64, DType, Graph, Layer, Quantization, Tensor
from mcusplit.ir.graph.sketch import Sketch
from mcusplit.ir.ops import reduction
from mcusplit.ir.ops.base import (
    Domain,
    Operation,
    operands,
    option,
    require,
    require_arithmetic,
    require_shape,
    require_type,
)
from mcusplit.ir.ops.control import Body, Interpreter, Nested
from mcusplit.ir.ops.movement import require_same_scale

_SUM_HEADROOM_BITS = 19


@dataclass(frozen=True, eq=False)
class Composed(Nested):
    hints: tuple[Domain, ...] = ()

    @property
    def data_type(self) -> DType:
        return self.output.dtype

    @property
    def sampling_domains(self) -> list[Domain]:
        return [*self.hints, *super().sampling_domains]


def _sketch(layer: Layer) -> Sketch:
    return Sketch(layer.outputs[0].name, layer.number)


def _finished(
    layer: Layer, sketch: Sketch, result: Tensor, interpret: Interpreter, *hints: Domain
) -> Composed:
    """Its body shares the layer's own inputs and output."""
    sources = tuple(dict.fromkeys(tensor for tensor in layer.inputs if tensor))
    assert sketch.layers[-1].outputs == (result,)
    last = replace(sketch.layers[-1], outputs=layer.outputs)
    body = Body.of(
        Graph(layer.operator, (*sketch.layers[:-1], last), sources, layer.outputs), interpret
    )
    return Composed(sources, layer.outputs, (body,), hints)


def adds_its_zero_point_again(layer: Layer) -> bool:
    """TFLM starts these int8 sums from the value that a stored 0 stands for."""
    first = layer.inputs[0] if layer.inputs else None
    return layer.operator in ("ADD_N", "CUMSUM") and bool(first and first.zero_point)


def _summed_as_tflm(
    sketch: Sketch, terms: list[Tensor], output: Tensor, add: Callable[..., Tensor]
) -> Tensor:
    source = terms[0]
    centred = [sketch.apply("SUB", sketch.cast(t, INT32), source.zero_point) for t in terms]
    total = sketch.apply("SUB", add(*centred), source.zero_point)
    raised = sketch.apply("MUL", total, 1 << _SUM_HEADROOM_BITS)
    unit = Quantization(
        np.array([source.scale / 2**_SUM_HEADROOM_BITS], FLOAT32), np.zeros(1, INT64)
    )
    scaled = sketch.rename(raised, sketch.tensor(raised.shape, INT32, quantization=unit))
    return sketch.add("QUANTIZE", [scaled], sketch.like(output))


def add_n(layer: Layer, interpret: Interpreter) -> Operation:
    *terms, output = operands(layer, max(len(layer.inputs), 2))
    for tensor in (*terms, output):
        require_shape(tensor, terms[0].shape)
    sketch = _sketch(layer)

    def add(*parts: Tensor) -> Tensor:
        return functools.reduce(functools.partial(sketch.apply, "ADD"), parts)

    if output.dtype == INT32 or require_arithmetic([*terms, output], (INT8, FLOAT32)) == FLOAT32:
        return _finished(layer, sketch, add(*terms), interpret)
    require_same_scale(terms)
    return _finished(layer, sketch, _summed_as_tflm(sketch, terms, output, add), interpret)


def cumulative_sum(layer: Layer, interpret: Interpreter) -> Operation:
    source, axis, output = operands(layer, 2)
    if source.dtype != INT8:
        return reduction.running_sum(layer)
    require_arithmetic([source, output])
    require_shape(output, source.shape)
    sketch = _sketch(layer)

    def add(part: Tensor) -> Tensor:
        return sketch.add("CUMSUM", [part, axis], sketch.like(part), **layer.options.values)

    return _finished(layer, sketch, _summed_as_tflm(sketch, [source], output, add), interpret)


def l2_pool(layer: Layer, interpret: Interpreter) -> Operation:
    source, output = operands(layer, 1)
    require_type([source, output], [FLOAT32])
    sketch, window = _sketch(layer), {**layer.options.values, "fused_activation_function": 0}
    means = sketch.add(
        "AVERAGE_POOL_2D", [sketch.apply("SQUARE", source)], replace(output), **window
    )
    result = sketch.apply("SQRT", means)
    if activation := option(layer, "fused_activation_function", 0):
        result = sketch.apply("ADD", result, 0, fused_activation_function=activation)
    return _finished(layer, sketch, result, interpret)


def embedding_lookup(layer: Layer, interpret: Interpreter) -> Operation:
    indices, table, output = operands(layer, 2)
    sketch = _sketch(layer)
    require_shape(output, (*indices.shape, *table.shape[1:]))
    rows = sketch.add("GATHER", [table, indices], sketch.like(table, output.shape))
    if table.dtype != output.dtype:
        rows = sketch.add("DEQUANTIZE", [rows], replace(output))
    return _finished(layer, sketch, rows, interpret)


def gather_nd(layer: Layer, interpret: Interpreter) -> Operation:
    """As in TFLM, only the place that all of an index leads to must be inside the table."""
    table, indices, output = operands(layer, 2)
    require_type([indices], (INT32, INT64))
    depth = indices.shape[-1] if indices.shape else 0
    require(0 < depth <= len(table.shape), "has longer indices than its table has axes")
    require_shape(output, (*indices.shape[:-1], *table.shape[depth:]))
    sketch, sizes = _sketch(layer), table.shape[:depth]
    if indices.data is None:
        places = sketch.part(indices, -1, 0, 1)
        for axis, size in enumerate(sizes[1:], 1):
            places = sketch.apply("MUL", places, size)
            places = sketch.apply("ADD", places, sketch.part(indices, -1, axis, 1))
        places = sketch.reshape(places, indices.shape[:-1])
    else:
        strides = [math.prod(sizes[axis + 1 :]) for axis in range(depth)]
        places = sketch.constant(indices.data @ strides, INT64)
    rows = sketch.reshape(table, (math.prod(sizes), *table.shape[depth:]))
    result = sketch.add("GATHER", [rows, places], replace(output))
    return _finished(layer, sketch, result, interpret, Domain(indices, 0, min(sizes) - 1))
