"""Fixes open shapes, with the batch at 1, and works out layers whose inputs are all known."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.ir.graph import (
    MAX_RANK,
    MAX_TENSOR_BYTES,
    MAX_TOTAL_BYTES,
    Array,
    Graph,
    Layer,
    Options,
    Tensor,
)
from mcusplit.ir.ops import OPERATORS, Unsupported, interpret
from mcusplit.ir.ops.base import WrongShape, axis_of, require
from mcusplit.ir.ops.postprocess import POSTPROCESS
from mcusplit.ir.ops.running import evaluate

# Folding is for shapes and small tables; this keeps a damaged file from making it slow.
MAX_FOLDED_MACS = 10_000_000
MAX_SHAPE_ELEMENTS = 1024

# Operators that mcusplit runs only on constant integers.
_SHAPE_ARITHMETIC: dict[str, Callable[[Array, Array], object]] = {
    "BROADCAST_ARGS": lambda left, right: np.broadcast_shapes(tuple(left), tuple(right)),
    "REDUCE_PROD": lambda values, axes: np.prod(
        values, tuple(axis_of(a, values.ndim) for a in axes.flat)
    ),
}


def fold_constants(graph: Graph) -> Graph:
    """Layers that cannot run are kept as they are, to be reported together later."""
    known: dict[Tensor | None, Tensor] = {}
    bytes_left = MAX_TOTAL_BYTES
    layers = []
    for stored in graph.layers:
        layer = replace(stored, inputs=tuple(known.get(tensor, tensor) for tensor in stored.inputs))
        layer, stored = _without_empty_parts(layer), _without_empty_parts(stored)
        outputs, is_folded = layer.outputs, False
        if layer.custom_options is None or layer.operator == POSTPROCESS:
            with contextlib.suppress(Unsupported):
                outputs, is_folded = _settle(layer)
        bytes_left -= sum(tensor.size_bytes for tensor in outputs)
        if bytes_left < 0:
            raise InputError(
                f"The tensors of {graph.name} take more than the limit of {MAX_TOTAL_BYTES >> 20} MiB. "
                "Use a model that is sized for microcontrollers."
            )
        known.update(zip(stored.outputs, outputs, strict=True))
        if not is_folded:
            layers.append(replace(layer, outputs=outputs))
    outputs = tuple(known.get(tensor, tensor) for tensor in graph.outputs)
    if not (needed := _without_unread(layers, outputs)):
        raise InputError(f"The outputs of {graph.name} need no computing. Export the model again.")
    return replace(graph, layers=needed, outputs=outputs)


def _without_empty_parts(layer: Layer) -> Layer:
    """Keras 2 splits a GRU's gates with a part of no values at the end."""
    parts = tuple(tensor for tensor in layer.outputs if tensor.elements)
    if layer.operator != "SPLIT_V" or parts == layer.outputs or len(layer.inputs) != 3:
        return layer
    source, sizes, axis = layer.inputs
    if not sizes or sizes.data is None or sizes.shape != (len(layer.outputs),):
        return layer
    data = sizes.data[[tensor in parts for tensor in layer.outputs]]
    inputs = (source, replace(sizes, shape=data.shape, data=data), axis)
    return replace(
        layer,
        inputs=inputs,
        outputs=parts,
        options=Options("SplitVOptions", {"num_splits": len(parts)}),
    )


def _settle(layer: Layer) -> tuple[tuple[Tensor, ...], bool]:
    """The layer's outputs with their true shapes, and whether they have become constants."""
    if (values := _shape_arithmetic(layer)) is not None:
        output = layer.outputs[0]
        require(
            output.has_open_shape or values.size == output.elements, "has an output of another size"
        )
        shape = output.shape if values.size == output.elements else values.shape
        return (
            replace(output, shape=shape, data=values.astype(output.dtype).reshape(shape)),
        ), True
    is_constant = bool(layer.outputs) and not (layer.activations or layer.states or layer.bodies)
    while is_constant or any(tensor.has_open_shape for tensor in layer.outputs):
        try:
            operation = interpret(layer)
        except WrongShape as wrong:
            layer = _with_shape(layer, wrong)
            continue
        if not is_constant or operation.macs > MAX_FOLDED_MACS:
            break
        results = evaluate(operation, {})
        return tuple(replace(tensor, data=results[tensor]) for tensor in layer.outputs), True
    return layer.outputs, False


def _with_shape(layer: Layer, wrong: WrongShape) -> Layer:
    tensor, shape = wrong.tensor, wrong.expected
    if tensor not in layer.outputs or not tensor.has_open_shape or not _is_possible(shape, tensor):
        raise wrong
    fixed = replace(tensor, shape=shape, open_axes=())
    return replace(
        layer, outputs=tuple(fixed if each is tensor else each for each in layer.outputs)
    )


def _is_possible(shape: tuple[int, ...], like: Tensor) -> bool:
    size_bytes = math.prod(shape) * like.dtype.itemsize
    return len(shape) <= MAX_RANK and min(shape, default=1) > 0 and size_bytes <= MAX_TENSOR_BYTES


def _shape_arithmetic(layer: Layer) -> Array | None:
    inputs = [tensor for tensor in layer.inputs if tensor is not None]
    if len(layer.outputs) != 1 or layer.outputs[0].dtype.kind not in "iuf":
        return None
    if layer.operator == "SHAPE" and len(inputs) == 1:
        return np.array(inputs[0].shape, np.int64)
    if len(inputs) != 2 or (first := inputs[0].data) is None or (second := inputs[1].data) is None:
        return None
    if (
        first.dtype.kind != "i"
        or inputs[0].quantization
        or max(first.size, second.size) > MAX_SHAPE_ELEMENTS
    ):
        return None
    if second.dtype.kind != "i":
        return None
    with contextlib.suppress(KeyError, TypeError, ValueError):
        return np.asarray(_SHAPE_ARITHMETIC[layer.operator](first, second), np.int64)
    return None


def _without_unread(layers: list[Layer], outputs: tuple[Tensor, ...]) -> tuple[Layer, ...]:
    """Drops layers that only fed a SHAPE. Those that may have other effects stay."""
    needed, kept = set(outputs), []
    for layer in reversed(layers):
        is_pure = layer.outputs and not layer.states and layer.operator in OPERATORS
        if not is_pure or not needed.isdisjoint(layer.outputs):
            needed.update(layer.activations)
            kept.append(layer)
    return tuple(reversed(kept))
