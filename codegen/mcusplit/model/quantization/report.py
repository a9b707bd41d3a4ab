"""What quantising or clustering cost the model. docs/commands.md lists the same keys for --json."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from mcusplit.ir.graph import Graph, Layer, Tensor
from mcusplit.model.quantization.answers import runs
from mcusplit.model.quantization.fidelity import OutputFidelity
from mcusplit.model.quantization.formats import Format
from mcusplit.model.quantization.ranges import felt_bounds
from mcusplit.model.samples import Samples
from mcusplit.model.samples.given import to_real

# More samples than this hardly change the layers' figures.
ERROR_SAMPLES = 16
Namer = Callable[[Layer], str]
"""What the user calls the layer that this one was made from."""


@dataclass(frozen=True)
class LayerError:
    operator: str
    tensor: str
    relative_error: float
    """Root mean square of the error, over that of the float values."""
    name: str = ""
    added_error: float = 0
    """How much of that its inputs did not have, on the same measure."""


@dataclass(frozen=True)
class Cost:
    """Estimates for the whole model on one board: as chosen, and in plain int8."""

    board: str
    milliseconds: tuple[float, float]
    arena_bytes: tuple[int, int]
    flash_bytes: tuple[int, int]


@dataclass(frozen=True)
class QuantizationReport:
    samples: int
    layers: list[LayerError]
    float_accuracy: float | None
    int8_accuracy: float | None
    agreement: float = 1
    damaged: bool = False
    outputs: list[OutputFidelity] = field(default_factory=list)
    compared_with: str = "the float model"
    measured_on: str = "held-out samples"
    faults: list[str] = field(default_factory=list)
    layers_at_fault: list[str] = field(default_factory=list)
    advice: str = ""
    remedies: list[str] = field(default_factory=list)
    """What was chosen beyond int8 with the model's own inputs and outputs."""
    cost: Cost | None = None
    failure: str | None = None
    """Why --min-agreement is not met."""
    least_agreement: float | None = None

    @property
    def needs_advice(self) -> bool:
        return self.damaged or self.failure is not None

    @property
    def damage(self) -> str | None:
        if not self.damaged:
            return None
        blame = f" At fault: {', '.join(self.layers_at_fault)}." if self.layers_at_fault else ""
        return (
            f"against {self.compared_with}, on {self.samples:,} {self.measured_on}, "
            f"{'; '.join(self.faults)}.{blame} {self.advice}"
        )


def falls_short(report: QuantizationReport | None) -> bool:
    return bool(report and report.failure)


def layer_errors(
    before: Graph, after: Graph, samples: Samples, keeps_state: bool, namer: Namer
) -> list[LayerError]:
    """The graphs' tensors go by the same names."""
    counterparts, felt = {tensor.name: tensor for tensor in after.tensors()}, felt_bounds(before)
    tensors = [
        tensor
        for tensor in before.tensors()
        if tensor.is_activation and tensor.elements and tensor.name in counterparts
        if tensor.dtype.kind == "f" or tensor.quantization
    ]
    stated = _own_roundings(before)
    squares = np.zeros((len(tensors), 2))
    both = (runs(graph, samples.first(ERROR_SAMPLES), keeps_state) for graph in (before, after))
    for exact, rounded in zip(*both, strict=True):
        for tensor, total in zip(tensors, squares, strict=True):
            counts, twin = np.isfinite(exact[tensor]), counterparts[tensor.name]
            true, ours = (
                to_real(t, values[t])[counts].clip(*felt.get(tensor, (None, None)))
                for t, values in ((tensor, exact), (twin, rounded))
            )
            true = stated[tensor].rounded(true) if tensor in stated else true
            total += np.square(ours - true).sum(), np.square(true).sum()
    errors = {t: error / (size or 1) for t, (error, size) in zip(tensors, squares, strict=True)}
    found = []
    for layer in (layer for layer in before.layers if layer.operator != "RESHAPE"):
        brought = max((errors.get(tensor, 0) for tensor in layer.activations), default=0)
        found += [
            LayerError(
                layer.operator,
                tensor.name,
                float(np.sqrt(errors[tensor])),
                namer(layer),
                float(np.sqrt(max(errors[tensor] - brought, 0))),
            )
            for tensor in layer.outputs
            if tensor in errors
        ]
    return found


def _own_roundings(graph: Graph) -> dict[Tensor, Format]:
    """A model that rounds a tensor does not mean the values that it had before."""
    found: dict[Tensor, Format] = {}
    for layer in (layer for layer in reversed(graph.layers) if len(layer.activations) == 1):
        if layer.operator == "QUANTIZE":
            found[layer.activations[0]] = Format.of(layer.outputs[0])
        elif layer.operator in ("MAXIMUM", "MINIMUM") and layer.outputs[0] in found:
            found[layer.activations[0]] = found[layer.outputs[0]]
    return found


def worst_layers(layers: list[LayerError], count: int) -> list[LayerError]:
    return sorted(layers, key=lambda layer: -layer.added_error)[:count]
