"""Keras 3 wraps negative indices before every lookup, with operators that no board runs."""

from dataclasses import replace

from mcusplit.graph import Graph, Layer, Tensor
from mcusplit.simplify.joining import rewire

_SELECTS = ("SELECT", "SELECT_V2")
_WRAPPING = ("ADD", "LESS", *_SELECTS)


def without_index_wrapping(graph: Graph) -> Graph:
    """A negative index then fails the inference, as any other outside the table does."""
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
    return replace(graph, layers=tuple(reversed(layers)))


def _unwrapped(select: Layer, writers: dict[Tensor, Layer]) -> Tensor | None:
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
