"""What a model answers, in real numbers, and what kind of answer that is."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mcusplit.ir.graph import Array, Graph, Tensor
from mcusplit.ir.ops import Reference
from mcusplit.model.samples import Samples
from mcusplit.model.samples.given import to_real, to_stored

_CONVERTING = ("CAST", "DEQUANTIZE", "QUANTIZE", "RESHAPE")
_PICKING = ("ARG_MAX", "LOG_SOFTMAX", "SOFTMAX")


class Answer(NamedTuple):
    values: Array
    scores: Array
    """What went into a closing softmax or ARG_MAX, which hide errors; or else the values."""


@dataclass(frozen=True)
class Ending:
    """How an output comes about."""

    output: Tensor
    scores: Tensor
    operator: str
    """The last one that computes something."""

    def answer(self, values: Mapping[Tensor, Array]) -> Answer:
        def real(tensor: Tensor) -> Array:
            found = to_real(tensor, values[tensor] if tensor.data is None else tensor.data)
            return np.nan_to_num(found, posinf=0, neginf=0).astype(np.float32)

        return Answer(real(self.output), real(self.scores))


def endings(graph: Graph) -> list[Ending]:
    writers = {tensor: layer for layer in graph.layers for tensor in layer.outputs}
    found = []
    for output in graph.outputs:
        tensor, scores, operator = output, output, ""
        while (layer := writers.get(tensor)) and layer.activations:
            if layer.operator not in _CONVERTING:
                operator = operator or layer.operator
                if layer.operator not in _PICKING:
                    break
                scores = layer.activations[0]
            tensor = layer.activations[0]
        found.append(Ending(output, scores, operator))
    return found


def runs(graph: Graph, samples: Samples, keeps_state: bool) -> Iterator[dict[Tensor, Array]]:
    """The samples may be those of the graph that this one was made from."""
    reference = Reference(graph, keeps_state=keeps_state, estimates=True)
    for sample in samples:
        named = {tensor.name: (tensor, values) for tensor, values in sample.items()}
        yield reference.run({t: _carried_over(*named[t.name], t) for t in graph.inputs})


def _carried_over(source: Tensor, values: Array, target: Tensor) -> Array:
    return values if source is target else to_stored(target, to_real(source, values))[0]


def answers(graph: Graph, samples: Samples, keeps_state: bool) -> Iterator[list[Answer]]:
    ends = endings(graph)
    return ([end.answer(values) for end in ends] for values in runs(graph, samples, keeps_state))
