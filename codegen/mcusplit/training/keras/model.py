"""Records the training steps of a whole model."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from mcusplit.base.errors import InputError
from mcusplit.base.progress import Progress, notice
from mcusplit.ir.graph import Array
from mcusplit.model.frontends.keras.loading import calling_keras, keras_module, major_version_of
from mcusplit.model.frontends.keras.quiet import quietly
from mcusplit.model.frontends.keras.source import KerasSource
from mcusplit.options.choices import Loss
from mcusplit.training import batch as batches
from mcusplit.training.batch import Feeding
from mcusplit.training.keras import forward
from mcusplit.training.keras.borrowing import borrowed, require_recordable
from mcusplit.training.keras.losses import loss_value, scores_of
from mcusplit.training.keras.uses import describe, kind_of, uses_in
from mcusplit.training.recording import TrainingRecording, TrainingSettings, TrainingStep


class ModelRecorder:
    def __init__(self, source: KerasSource, settings: TrainingSettings) -> None:
        assert settings.loss is not None
        self._loss: Loss = settings.loss
        self._model, self._outline, self._settings = source.model, source.outline, settings
        self._keras = keras_module(major_version_of(self._model))
        require_recordable(self._model)
        with calling_keras(
            f"read the layers of {self._outline.name}", "Check that it runs in Keras."
        ):
            names = [tensor.name for tensor in self._outline.inputs]
            self._uses, self._outputs = uses_in(self._model, names, settings.training)
            self.layers = describe(self._uses)
        if len(set(self._outputs)) < len(self._outputs):
            raise InputError(f"{self._outline.name} returns a tensor twice. List each output once.")

    def record(self, feeding: Feeding, iterations: int, progress: Progress) -> TrainingRecording:
        inputs, settings = self._inputs(feeding), self._settings
        with self._running():
            shapes, bare_outputs = self._rehearse(inputs)
            optimizers = self._keras.optimizers
            make = optimizers.SGD if settings.optimizer == "sgd" else optimizers.Adam
            optimizer = make(learning_rate=settings.learning_rate)
        for name in bare_outputs if self._loss != "mse" else ():
            activation = self._loss.removeprefix("cross_")
            notice(f"The output {name!r} has no final {activation}, so it is taken as logits.")
        labels, steps = self._labels(feeding, shapes), []
        uses = {use.name: use for use in self._uses}
        initial = {layer.name: forward.weights_of(uses[layer.name]) for layer in self.layers}
        with borrowed(self._model, settings):
            for number in range(iterations):
                with self._running():
                    steps.append(self._step(inputs, labels, optimizer))
                progress("Training", number + 1, iterations)
        return TrainingRecording(settings, self.layers, inputs, labels, initial, tuple(steps))

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        advice = "Check that it trains in Keras on these inputs."
        with quietly(), calling_keras(f"train {self._outline.name}", advice):
            yield

    def _inputs(self, feeding: Feeding) -> dict[str, Array]:
        tensors = self._outline.inputs
        fixed = next((symbol.shape[0] for symbol in self._model.inputs if symbol.shape[0]), None)
        if fixed and feeding.batch not in (None, fixed):
            raise InputError(
                f"{self._outline.name} was built for batches of {fixed}. Leave out --batch."
            )
        batch = fixed or feeding.batch
        if feeding.inputs is not None:
            return batches.given_inputs(self._outline, feeding.inputs, batch, feeding.preprocessing)
        random = np.random.default_rng([self._settings.seed, 2])
        return {
            tensor.name: batches.seeded_input(
                batches.with_batch(tensor, batch or batches.DEFAULT_BATCH),
                feeding.input_kind,
                self._vocabulary(tensor.name),
                random,
            )
            for tensor in tensors
        }

    def _vocabulary(self, name: str) -> int | None:
        readers = (use.operation for use in self._uses if name in use.inputs)
        return min(
            (each.input_dim for each in readers if kind_of(each) == "Embedding"), default=None
        )

    def _labels(self, feeding: Feeding, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Array]:
        if feeding.labels is not None:
            # An output of a nested model also goes by the name that Keras gives it.
            usual = [tensor.name for tensor in self._outline.outputs]
            aliases = dict(zip(self._outputs, usual, strict=True))
            return batches.given_labels(shapes, aliases, feeding.labels, self._loss)
        labels = {}
        for index, (name, shape) in enumerate(shapes.items()):
            # nntrainer's file has one label for all outputs.
            stream = 0 if self._settings.format == "nntrainer" else index
            random = np.random.default_rng([self._settings.seed, 3, stream])
            labels[name] = batches.seeded_label(shape, self._loss, random)
        return labels

    def _forward(self, tape: Any, tensors: dict[str, Any]) -> list[forward.Pass]:
        passes = []
        for use in self._uses:
            passes.append(forward.run_use(tape, use, tensors))
            tensors.update(zip(use.outputs, passes[-1].outputs, strict=True))
        return passes

    def _scores(self, tensors: Mapping[str, Any], passes: Sequence[forward.Pass]) -> dict[str, Any]:
        producers = {name: each for each in passes for name in each.use.outputs}
        return {
            name: scores_of(name, tensors[name], producers, self._loss) for name in self._outputs
        }

    def _rehearse(
        self, inputs: Mapping[str, Array]
    ) -> tuple[dict[str, tuple[int, ...]], list[str]]:
        """Checks that layer by layer gives what the model itself does.

        Returns the outputs' shapes, and the names of those that go into the loss as they are.
        """
        with borrowed(self._model, self._settings):
            given = [tf.constant(values) for values in inputs.values()]
            # Keras 3 and Keras 2 each keep the lists or dictionaries that the model was made with.
            form = getattr(
                self._model, "_inputs_struct", getattr(self._model, "_nested_inputs", None)
            )
            packed = given[0] if form is None else tf.nest.pack_sequence_as(form, given)
            expected = self._model(packed, training=self._settings.training)
            self._refuse_added_losses()
        with borrowed(self._model, self._settings), tf.GradientTape() as tape:
            tensors = forward.watched(tape, inputs)
            scores = self._scores(tensors, self._forward(tape, tensors))
        for name, own in zip(self._outputs, tf.nest.flatten(expected), strict=True):
            ours = tensors[name]
            if own.shape != ours.shape or not np.allclose(own, ours, 1e-4, 1e-6, equal_nan=True):
                raise InputError(
                    f"In training, {self._outline.name} gives another {name!r} than its layers do one "
                    "by one. Remove any `call` of its own and any randomness that Keras does not seed. "
                    "Freeze layers with `trainable`, as Keras 3 can pass one layer's training=False "
                    "on to the next."
                )
        shapes = {name: tuple(each.shape) for name, each in scores.items()}
        return shapes, [name for name, each in scores.items() if each is tensors[name]]

    def _refuse_added_losses(self) -> None:
        attribute = "_eager_losses" if major_version_of(self._model) == 2 else "_losses"
        adding = [layer for layer in self._model._flatten_layers() if getattr(layer, attribute)]
        if adding:
            self._model._clear_losses()
            raise InputError(
                f"{adding[0].name} adds a loss of its own, which a recording would leave out. "
                "Remove its activity regulariser or add_loss."
            )

    def _step(
        self, inputs: Mapping[str, Array], labels: Mapping[str, Array], optimizer: Any
    ) -> TrainingStep:
        with tf.GradientTape() as tape:
            tensors = forward.watched(tape, inputs)
            passes = self._forward(tape, tensors)
            losses = {
                name: loss_value(self._keras, self._loss, tf.constant(labels[name]), scores)
                for name, scores in self._scores(tensors, passes).items()
            }
            total = tf.add_n([*losses.values(), *map(tf.reduce_sum, self._model.losses)])
        real = {name: tensors[name] for name in inputs if tensors[name].dtype.is_floating}
        trainable = self._model.trainable_weights
        gradients = forward.Gradients(
            tape, total, [*real.values(), *forward.differentiable(passes), *trainable]
        )
        if updates := [(g, w) for w in trainable if (g := gradients.tensor(w)) is not None]:
            optimizer.apply_gradients(updates)
        named = {each.use.name: each for each in passes}
        return TrainingStep(
            {layer.name: forward.layer_step(named[layer.name], gradients) for layer in self.layers},
            gradients.arrays(real),
            {name: float(value) for name, value in losses.items()},
            float(total),
        )
