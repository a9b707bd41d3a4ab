"""What quantising cost: the error of each layer against float, and accuracy where there are labels."""

from dataclasses import dataclass

import numpy as np

from mcusplit.base.progress import Progress
from mcusplit.ir.graph import FLOAT32, Array, Graph, Tensor
from mcusplit.ir.ops import Reference
from mcusplit.model.samples import Samples
from mcusplit.model.samples.classes import predicted_class, require_labels_suit
from mcusplit.model.samples.given import to_real, to_stored

# Without labels, more samples than this hardly change the figures.
ERROR_SAMPLES = 32


@dataclass(frozen=True)
class LayerError:
    operator: str
    tensor: str
    relative_error: float
    """Root mean square of the error, over that of the float values."""


@dataclass(frozen=True)
class QuantizationReport:
    samples: int
    layers: list[LayerError]
    float_accuracy: float | None
    int8_accuracy: float | None


def measure_error(
    real: Graph,
    quantized: Graph,
    samples: Samples,
    labels: Array | None,
    keeps_state: bool,
    progress: Progress,
) -> QuantizationReport:
    samples = samples.first(ERROR_SAMPLES if labels is None else None)
    if labels is not None:
        require_labels_suit(real.outputs[0], labels)
    counterparts = {tensor.name: tensor for tensor in quantized.tensors()}
    writers = {
        t: x
        for x in real.layers
        if x.operator != "RESHAPE"
        for t in x.outputs
        if t.dtype == FLOAT32
    }
    squares = {tensor: np.zeros(2) for tensor in writers}
    correct = np.zeros(2)
    before, after = (
        Reference(graph, keeps_state=keeps_state, estimates=True) for graph in (real, quantized)
    )
    for index, sample in enumerate(samples):
        exact = before.run(sample)
        pairs = zip(real.inputs, quantized.inputs, strict=True)
        rounded = after.run(
            {
                counterpart: to_stored(counterpart, sample[tensor])[0]
                for tensor, counterpart in pairs
            }
        )

        def restored(name: str, rounded: dict[Tensor, Array] = rounded) -> Array:
            return to_real(counterparts[name], rounded[counterparts[name]])

        for tensor, total in squares.items():
            counts = np.isfinite(exact[tensor])
            true = exact[tensor][counts].astype(np.float64)
            total += np.square(restored(tensor.name)[counts] - true).sum(), np.square(true).sum()
        if labels is not None:
            runs = (real.outputs[0], exact), (counterparts[real.outputs[0].name], rounded)
            correct += [predicted_class(t, values[t]) == labels[index] for t, values in runs]
        progress("Measuring the error", index + 1, samples.count)
    layers = [
        LayerError(writers[t].operator, t.name, float(np.sqrt(error / (size or 1))))
        for t, (error, size) in squares.items()
    ]
    accuracies = (
        (None, None)
        if labels is None
        else (float(correct[0] / samples.count), float(correct[1] / samples.count))
    )
    return QuantizationReport(samples.count, layers, *accuracies)
