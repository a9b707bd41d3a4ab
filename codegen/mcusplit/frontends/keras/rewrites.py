"""Replaces operators that TensorFlow makes of everyday layers, and that no board runs."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from mcusplit.graph import INT32, Array, Graph, Layer, Options, Tensor
from mcusplit.simplify.joining import rewire

_SELECTS = ("SELECT", "SELECT_V2")
_WRAPPING = ("ADD", "LESS", *_SELECTS)


def for_boards(graph: Graph) -> Graph:
    layers = _without_index_wrapping(graph)
    return replace(graph, layers=tuple(each for layer in layers for each in _as_gathers(layer)))


def _without_index_wrapping(graph: Graph) -> list[Layer]:
    """Keras 3 counts a negative index from the end. Here it fails, as any outside the table does."""
    writers = {tensor: layer for layer in graph.layers for tensor in layer.outputs}
    needed, layers = set(graph.outputs), []
    for layer in reversed(graph.layers):
        if layer.operator in _WRAPPING and needed.isdisjoint(layer.outputs):
            continue
        indices = layer.inputs[1] if layer.operator == "GATHER" else None
        if indices in writers and (plain := _unwrapped(writers[indices], writers)):
            layer = rewire(layer, {indices: plain})
        needed.update(layer.activations)
        layers.append(layer)
    return layers[::-1]


def _unwrapped(select: Layer, writers: Mapping[Tensor, Layer]) -> Tensor | None:
    """The `x` of `where(x < 0, anything, x)`."""
    if select.operator not in _SELECTS:
        return None
    condition, _, plain = select.inputs
    less = writers.get(condition) if condition else None
    if less is None or less.operator != "LESS" or less.inputs[0] is not plain:
        return None
    bound = less.inputs[1]
    is_zero = bound and bound.data is not None and not bound.data.any()
    return plain if is_zero and plain and plain.shape == select.outputs[0].shape else None


def _as_gathers(layer: Layer) -> Iterator[Layer]:
    """One for each axis that the layer repeats or reverses; or the layer itself."""
    picks = _picks_by_axis(layer)
    if not picks:
        yield layer
        return
    (source, _), (output,) = layer.inputs, layer.outputs
    for axis, indices in picks.items():
        assert source is not None
        shape = (*source.shape[:axis], len(indices), *source.shape[axis + 1 :])
        name = f"{output.name}/axis_{axis}"
        result = output if axis == max(picks) else replace(output, name=name, shape=shape)
        table = Tensor(f"{name}/indices", indices.shape, INT32, data=indices.astype(INT32))
        options = Options("GatherOptions", {"axis": axis})
        yield Layer(layer.number, "GATHER", (source, table), (result,), options)
        source = result


def _picks_by_axis(layer: Layer) -> dict[int, Array]:
    if layer.operator not in ("REVERSE_V2", "TILE"):
        return {}
    source, setting = layer.inputs
    if source is None or setting is None or setting.data is None:
        return {}
    shape = source.shape
    if layer.operator == "TILE":
        counts = enumerate(setting.data.tolist())
        return {axis: np.tile(np.arange(shape[axis]), n) for axis, n in counts if n != 1}
    axes = sorted(int(axis) % len(shape) for axis in setting.data.flat)
    return {axis: np.arange(shape[axis])[::-1] for axis in axes}
