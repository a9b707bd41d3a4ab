"""What a training recording holds. Arrays are in Keras's axis orders."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from mcusplit.base.records import Record
from mcusplit.ir.graph import Array
from mcusplit.options.choices import Loss, Optimizer, TrainingFormat, ValueKind

Precision = Literal["float32", "float16"]


class TrainingSettings(Record, frozen=True):
    """A single layer has no loss, optimiser or learning rate."""

    seed: int
    format: TrainingFormat
    loss: Loss | None = None
    optimizer: Optimizer | None = None
    learning_rate: float | None = None
    training: bool = True
    """The call argument; without it, layers behave as in inference."""
    precision: Precision = "float32"
    forward_passes: int = 1
    """For each step. Moving statistics change in every one."""
    keeps_axes: bool = False
    """Whether a layer goes into nntrainer's file as Keras holds it."""

    @property
    def is_of_layer(self) -> bool:
        return self.loss is None


class RecordedLayer(Record, frozen=True):
    """One use of a layer."""

    name: str
    kind: str
    """Keras's class; `ops.NAME` for a bare operator, and `custom.NAME` for any other class."""
    config: dict[str, Any]
    inputs: tuple[str, ...]
    """Tensor names, in the order of the parameters of `call`."""
    parameters: tuple[str, ...]
    """The parameter that takes each input."""
    outputs: tuple[str, ...]
    weights: tuple[str, ...]
    shares_weights: bool = False
    is_regularized: bool = False
    """Whether a regulariser or a constraint takes part in its updates."""


@dataclass(frozen=True, eq=False)
class LayerStep:
    outputs: tuple[Array, ...]
    input_gradients: tuple[Array | None, ...]
    """Through this use alone. None where there is no gradient, as for indices."""
    weight_gradients: Mapping[str, Array]
    """Of trainable weights, summed over all their uses."""
    weights: Mapping[str, Array]
    """After the update."""
    pre_activation: Array | None = None
    """For a dense or convolution layer with an activation of its own."""
    pre_activation_gradient: Array | None = None


@dataclass(frozen=True, eq=False)
class TrainingStep:
    layers: Mapping[str, LayerStep]
    input_gradients: Mapping[str, Array]
    """For the model's inputs, summed over all their uses."""
    losses: Mapping[str, float]
    """By output."""
    loss: float | None
    """Their sum, with the regularisers'."""


@dataclass(frozen=True, eq=False)
class TrainingRecording:
    settings: TrainingSettings
    layers: tuple[RecordedLayer, ...]
    """As Keras lists them, and each after those that it reads."""
    inputs: Mapping[str, Array]
    labels: Mapping[str, Array]
    """By output."""
    initial_weights: Mapping[str, Mapping[str, Array]]
    steps: tuple[TrainingStep, ...]


class Entry(NamedTuple):
    """An array as a file holds it."""

    key: str
    role: ValueKind
    values: Array


def entries_of(recording: TrainingRecording) -> Iterator[Entry]:
    for name, values in recording.inputs.items():
        yield Entry(f"input/{name}", "inputs", values)
    for name, values in recording.labels.items():
        yield Entry(f"label/{name}", "labels", values)
    for layer, weights in recording.initial_weights.items():
        for name, values in weights.items():
            yield Entry(f"initial/{layer}/{name}", "initial_weights", values)
    for number, step in enumerate(recording.steps):
        for layer, found in step.layers.items():
            yield from _layer_entries(f"step{number}/{layer}", found)
        for name, values in step.input_gradients.items():
            yield Entry(f"step{number}/{name}/gradient", "input_gradients", values)
        for name, loss in step.losses.items():
            yield Entry(f"step{number}/{name}/loss", "loss", np.array(loss, np.float32))
        if step.loss is not None:
            yield Entry(f"step{number}/loss", "loss", np.array(step.loss, np.float32))


def _layer_entries(stem: str, step: LayerStep) -> Iterator[Entry]:
    if step.pre_activation is not None:
        yield Entry(f"{stem}/pre_activation", "outputs", step.pre_activation)
    for index, values in enumerate(step.outputs):
        yield Entry(f"{stem}/output.{index}", "outputs", values)
    if (gradient := step.pre_activation_gradient) is not None:
        yield Entry(f"{stem}/pre_activation_gradient", "input_gradients", gradient)
    for index, gradient in enumerate(step.input_gradients):
        if gradient is not None:
            yield Entry(f"{stem}/input_gradient.{index}", "input_gradients", gradient)
    for name, values in step.weight_gradients.items():
        yield Entry(f"{stem}/weight_gradient.{name}", "weight_gradients", values)
    for name, values in step.weights.items():
        yield Entry(f"{stem}/weight.{name}", "weights", values)
