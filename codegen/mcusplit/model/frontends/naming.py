"""Finds the user's own layer behind a converted one, by the names that converters leave behind."""

import re
from collections.abc import Iterator

from mcusplit.ir.graph import Graph, Layer


class LayerNamer:
    def __init__(self, outline: Graph) -> None:
        self._by_name = {t.name: layer for layer in outline.layers for t in layer.outputs}
        self._by_name |= {layer.name: layer for layer in outline.layers if layer.name}

    def __call__(self, layer: Layer) -> str:
        own = self._own(layer)
        return f"{_own_name(own)!r} (layer {own.number})" if own else repr(_own_name(layer))

    def origin(self, layer: Layer) -> str:
        return _described(self._own(layer))

    def origin_in(self, text: str) -> str:
        """For the name of a node of TensorFlow's."""
        return _described(next(self._mentioned(text), None))

    def _own(self, layer: Layer) -> Layer | None:
        tensors = [*layer.outputs, *layer.weights]
        found = [own for tensor in tensors for own in self._mentioned(tensor.name)]
        # A fused layer mentions its activation too, and at times a stranger that shares a constant.
        sizes = {tensor.elements for tensor in layer.weights[:1]}
        alike = (own for own in found if any(t.elements in sizes for t in own.weights))
        return next(alike, found[0] if found else None)

    def _mentioned(self, text: str) -> Iterator[Layer]:
        for piece in dict.fromkeys([text, *text.split(";")]):
            steps = piece.split("/")
            spans = [
                "/".join(steps[start:end])
                for start in range(len(steps))
                for end in range(len(steps), start, -1)
            ]
            spans += [re.sub(r"_\d+$", "", span) for span in spans]  # TensorFlow numbers repeats.
            if known := next((span for span in spans if span in self._by_name), None):
                yield self._by_name[known]


def _own_name(layer: Layer) -> str:
    return layer.name or next((tensor.name for tensor in layer.outputs), layer.operator)


def _described(own: Layer | None) -> str:
    return f"{own.operator}, layer {own.number} ({own.name!r})" if own else ""
