"""What compression saved, and what it cost."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcusplit.ir.graph import Array, Graph, Tensor
from mcusplit.ir.graph.lut import Lut, table_axis
from mcusplit.ir.ops import Reference
from mcusplit.model.compression.layer_inputs import LayerInputs
from mcusplit.model.samples import Samples
from mcusplit.model.samples.classes import predicted_class
from mcusplit.model.samples.given import to_real

ERROR_SAMPLES = 16


@dataclass(frozen=True)
class TensorSaving:
    name: str
    bits: int
    plain_bytes: int
    stored_bytes: int
    relative_error: float
    """Root mean square of the change, over that of the weights."""


@dataclass(frozen=True)
class CompressionReport:
    tensors: list[TensorSaving]
    plain_bytes: int
    """Of all the weights, also those that were left alone."""
    stored_bytes: int
    samples: int = 0
    output_error: float | None = None
    top_agreement: float | None = None
    accuracy_before: float | None = None
    accuracy_after: float | None = None


class LossMeter:
    """Compares graphs that differ from one only in their constants."""

    def __init__(
        self,
        graph: Graph,
        samples: Samples,
        labels: Array | None,
        inputs: LayerInputs | None = None,
    ) -> None:
        """Seeded noise says nothing about the user's data, and so has no `inputs`."""
        self._graph, self.samples, self.labels, self.inputs = graph, samples, labels, inputs
        # Softmax hides errors, so the scores before it are compared.
        before = {
            x.outputs[0]: x.activations[0]
            for x in graph.layers
            if x.operator in ("SOFTMAX", "DEQUANTIZE") and x.activations
        }
        self._watched = [
            before.get(before.get(t, t), before.get(t, t)) for t in graph.outputs if t.data is None
        ]

    def _runs(self, graph: Graph, count: int | None) -> Iterator[dict[Tensor, Array]]:
        return map(Reference(graph, estimates=True).run, self.samples.first(count))

    def _scores(self, graph: Graph) -> Array:
        runs = self._runs(graph, ERROR_SAMPLES)
        return np.concatenate(
            [to_real(t, values[t]).ravel() for values in runs for t in self._watched]
        )

    def _classes(self, graph: Graph) -> Array:
        output = self._graph.outputs[0]
        return np.array(
            [
                predicted_class(output, x[output] if output.data is None else output.data)
                for x in self._runs(graph, None)
            ]
        )

    @cached_property
    def _own_scores(self) -> Array:
        return self._scores(self._graph)

    @cached_property
    def _own_classes(self) -> Array:
        return self._classes(self._graph)

    def output_error(self, graph: Graph) -> float:
        return _relative_error(self._scores(graph), self._own_scores)

    def accuracy_drop(self, graph: Graph) -> float:
        return 100 * float(
            np.mean(self._own_classes == self.labels) - np.mean(self._classes(graph) == self.labels)
        )

    def agreement(self, graph: Graph) -> tuple[float, float | None, float | None]:
        """The share of samples with the same class, and the accuracy before and after."""
        classes, labels = self._classes(graph), self.labels
        before, after = (
            None if labels is None else float(np.mean(x == labels))
            for x in (self._own_classes, classes)
        )
        return float(np.mean(classes == self._own_classes)), before, after

    @staticmethod
    def weight_error(plain: Tensor, clustered: Tensor) -> float:
        if plain.data is clustered.data:
            return 0
        return _relative_error(_real_weights(clustered), _real_weights(plain))


def _real_weights(tensor: Tensor) -> Array:
    assert tensor.data is not None
    rank = tensor.data.ndim
    scales, zeros = tensor.quantization.broadcast(rank) if tensor.quantization else (1.0, 0)
    return np.asarray((tensor.data.astype(np.float64) - zeros) * scales)


def _relative_error(changed: Array, right: Array) -> float:
    return float(np.sqrt(np.square(changed - right).sum() / (np.square(right).sum() or 1)))


def describe_compression(
    plain: Graph, compressed: Graph, meter: LossMeter | None, *, one_table: bool
) -> CompressionReport:
    savings: dict[Tensor, TensorSaving] = {}
    plain_bytes = 0
    for old, new in zip(
        (plain, *plain.subgraphs), (compressed, *compressed.subgraphs), strict=True
    ):
        plain_bytes += sum(t.size_bytes for t in {t for layer in old.layers for t in layer.weights})
        for before, after in zip(old.all_layers(), new.all_layers(), strict=True):
            for source, tensor in zip(before.inputs, after.inputs, strict=False):
                if (
                    source
                    and tensor
                    and tensor.index_bits
                    and tensor.data is not None
                    and tensor not in savings
                ):
                    size_bytes = Lut.of(
                        tensor.data, None if one_table else table_axis(tensor)
                    ).size_bytes(tensor.index_bits)
                    error = LossMeter.weight_error(source, tensor)
                    savings[tensor] = TensorSaving(
                        tensor.name, tensor.index_bits, tensor.size_bytes, size_bytes, error
                    )
    tensors = list(savings.values())
    stored_bytes = plain_bytes - sum(each.plain_bytes - each.stored_bytes for each in tensors)
    if meter is None:
        return CompressionReport(tensors, plain_bytes, stored_bytes)
    return CompressionReport(
        tensors,
        plain_bytes,
        stored_bytes,
        meter.samples.count,
        meter.output_error(compressed),
        *meter.agreement(compressed),
    )
