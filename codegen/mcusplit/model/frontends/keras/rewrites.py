"""Replaces operators that TensorFlow makes of everyday layers, and that no board runs."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from mcusplit.ir.graph import INT32, Array, Graph, Layer, Options, Tensor
from mcusplit.model.simplify.joining import rewire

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
        table, indices = layer.inputs if layer.operator == "GATHER" else (None, None)
        if table and indices in writers:
            rows = table.shape[layer.options.values.get("axis", 0)]
            if plain := _unwrapped(writers[indices], writers, rows):
                layer = rewire(layer, {indices: plain})
        needed.update(layer.activations)
        layers.append(layer)
    return layers[::-1]


def _unwrapped(select: Layer, writers: Mapping[Tensor, Layer], rows: int) -> Tensor | None:
    """The `x` of `where(x < 0, x + rows, x)`."""
    if select.operator not in _SELECTS:
        return None
    condition, wrapped, plain = select.inputs

    def is_made_by(tensor: Tensor | None, operator: str, constant: int) -> bool:
        layer = writers.get(tensor) if tensor else None
        if layer is None or layer.operator != operator or layer.inputs[0] is not plain:
            return False
        second = layer.inputs[1]
        return second is not None and second.data is not None and second.data.tolist() == constant

    is_wrapping = is_made_by(condition, "LESS", 0) and is_made_by(wrapped, "ADD", rows)
    return plain if is_wrapping else None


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
