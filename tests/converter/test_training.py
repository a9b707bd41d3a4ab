"""Recorded values, against finite differences and Keras's own training."""

import random
import time

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from mcusplit import (
    read_training,
    record_layer,
    record_training,
)
from mcusplit.base.errors import InputError
from support.training import (
    BOTH,
    L,
    chain,
    close,
    slope,
    tangled,
)

pytestmark = pytest.mark.usefixtures("seeded_keras")


def tangled_loss(recording, weights, nudges):
    """The same network in NumPy. A nudge is added to one reader's copy of a tensor."""

    def read(name, values, index=0):
        return values + nudges.get((name, index), 0)

    def dense(name, values, owner=None):
        own = weights[owner or name]
        return read(name, values) @ own["kernel"] + own["bias"]

    first, late = (read(name, x.astype(np.float64)) for name, x in recording.inputs.items())
    a = dense("shared", np.tanh(read("pre_activation", dense("inner/dense", first))))
    b = dense("shared#1", read("square", a) * read("square", a, 1) + late, "shared")
    b = read("norm", b)
    normal = (b - b.mean(0)) / np.sqrt(b.var(0) + 1e-3)
    head = dense("head", normal * weights["norm"]["gamma"] + weights["norm"]["beta"])
    total = 0
    for name, z in (("early", dense("early", a)), ("last", read("last", head))):
        label = recording.labels[name]
        total += {
            "mse": np.mean((z - label) ** 2),
            "cross_sigmoid": np.mean(np.logaddexp(0, z) - z * label),
            "cross_softmax": np.mean(np.log(np.exp(z).sum(1)) - (z * label).sum(1)),
        }[recording.settings.loss]
    return total


@BOTH
@pytest.mark.parametrize("final", [None, "sigmoid", "softmax"])
def test_every_gradient_matches_finite_differences(library, final, out):
    loss = f"cross_{final}" if final else "mse"
    record_training(tangled(library, final), out, loss=loss, iterations=2, batch=5)
    recording = read_training(out)
    before, step = recording.steps
    weights = {name: each.weights for name, each in before.layers.items()}
    close(step.loss, tangled_loss(recording, weights, {}))

    def check(key, gradient):
        expected = slope(lambda d: tangled_loss(recording, weights, {key: d}), 0 * gradient)
        assert np.abs(expected).max() > 1e-3
        close(gradient, expected, 1e-4)

    for name in ("inner/dense", "shared", "shared#1", "early", "square", "norm", "head", "last"):
        for index, gradient in enumerate(step.layers[name].input_gradients):
            check((name, index), gradient)
    for name in ("first", "late"):
        check((name, 0), step.input_gradients[name])
    check(("pre_activation", 0), step.layers["inner/dense"].pre_activation_gradient)
    for name in ("inner/dense", "shared", "early", "norm", "head"):
        gradients = step.layers[name].weight_gradients
        assert list(gradients) == (["gamma", "beta"] if name == "norm" else ["kernel", "bias"])
        for key, gradient in gradients.items():

            def with_weight(values, name=name, key=key):
                return tangled_loss(recording, weights | {name: weights[name] | {key: values}}, {})

            close(gradient, slope(with_weight, weights[name][key]), 1e-4)


def assert_trains_as_keras(library, model, recording):
    """Goes on from the model itself, so it also fails if recording changed that."""
    settings = recording.settings
    losses = {"cross_sigmoid": "binary_crossentropy", "cross_softmax": "categorical_crossentropy"}
    make = {"sgd": library.optimizers.SGD, "adam": library.optimizers.Adam}[settings.optimizer]
    loss = losses.get(settings.loss, "mse")
    model.compile(make(settings.learning_rate), [loss] * len(model.outputs), run_eagerly=True)
    layers = {layer.name: layer for layer in model._flatten_layers()}
    x, y = (
        [*a.values()] if len(a) > 1 else next(iter(a.values()))
        for a in (recording.inputs, recording.labels)
    )
    for step in recording.steps:
        model.reset_metrics()
        close(step.loss, model.train_on_batch(x, y, return_dict=True)["loss"])
        for name, found in step.layers.items():
            own = layers.get(name.split("/")[-1].split("#")[0])
            expected = own.get_weights() if own else []
            for ours, theirs in zip(found.weights.values(), expected, strict=True):
                close(ours, theirs)


@BOTH
@pytest.mark.parametrize(
    ("final", "optimizer"), [(None, "sgd"), ("sigmoid", "adam"), ("softmax", "sgd")]
)
def test_losses_and_updates_are_those_of_train_on_batch(library, final, optimizer, out):
    model, loss = tangled(library, final), f"cross_{final}" if final else "mse"
    recording = record_training(
        model, out, loss=loss, optimizer=optimizer, learning_rate=0.05, iterations=3
    )
    assert_trains_as_keras(library, model, recording)


@BOTH
def test_masks_regularizers_constraints_and_frozen_layers_train_as_in_keras(library, out):
    layers = library.layers
    model = chain(
        (5,),
        layers.Embedding(3, 4, mask_zero=True, name="words"),
        layers.GRU(3, kernel_regularizer="l2"),
        layers.Dense(3, trainable=False, name="frozen"),
        layers.Dense(2, kernel_constraint="non_neg"),
        library=library,
    )
    recording = record_training(model, out, learning_rate=0.5, iterations=2)
    step = recording.steps[1]
    assert set(recording.inputs["x"].ravel()) == {0, 1, 2}
    assert step.layers["words"].input_gradients == (None,)
    assert not step.layers["frozen"].weight_gradients
    assert step.loss > sum(step.losses.values())
    assert_trains_as_keras(library, model, recording)


@BOTH
def test_a_part_called_for_inference_stays_in_it(library, out):
    layers = library.layers
    base = chain((3,), layers.BatchNormalization(name="fixed"), library=library)
    x = library.Input((3,))
    model = library.Model(x, base(layers.BatchNormalization(name="moving")(x), training=False))
    recording = record_training(model, out)
    found = recording.steps[0].layers
    assert not found["net/fixed"].weights["moving_mean"].any()
    assert found["moving"].weights["moving_mean"].all()
    assert_trains_as_keras(library, model, recording)


@BOTH
def test_a_model_takes_whole_numbers_and_its_call_argument(library, out):
    layers = library.layers
    stack = layers.Dropout(0.5), layers.BatchNormalization(name="norm")
    model = chain((3,), *stack, library=library)
    options = {"input_kind": "int", "batch": 40, "call_arguments": {"training": False}}
    recording = record_training(model, out, **options)
    x, step = recording.inputs["x"], recording.steps[0].layers["norm"]
    assert set(x.ravel()) == set(range(10))
    close(step.outputs[0], model(x, training=False).numpy())
    close(step.weights["moving_mean"], model.get_layer("norm").moving_mean.numpy())


def test_adam_takes_an_embeddings_whole_gradient(out):
    """Its first step is the learning rate, however often an index occurs."""
    model = chain((6,), L.Embedding(2, 3, name="words"))
    recording = record_training(model, out, optimizer="adam", learning_rate=0.1)
    step = recording.steps[0].layers["words"]
    change = step.weights["embeddings"] - recording.initial_weights["words"]["embeddings"]
    close(change, -0.1 * np.sign(step.weight_gradients["embeddings"]), 1e-4)


@BOTH
def test_dictionaries_of_inputs_and_outputs_keep_their_names(library, out):
    z, a = library.Input((2,), name="z"), library.Input((2,), name="a")
    minus = library.layers.Subtract(name="minus")([z, a])
    model = library.Model({"z": z, "a": a}, {"y": minus, "b": library.layers.ReLU(name="relu")(a)})
    inputs = {"z": np.full((1, 2), 5.0), "a": np.full((1, 2), 2.0)}
    labels = {"minus": np.zeros((1, 2)), "relu": np.ones((1, 2))}
    step = record_training(model, out, inputs=inputs, labels=labels).steps[0]
    assert step.losses == {"minus": 9, "relu": 1}


@pytest.mark.parametrize(
    ("library", "suffix"), [(keras, ".keras"), (keras, ".h5"), (tf_keras, ".h5")]
)
def test_files_record_as_their_models_do(library, suffix, tmp_path):
    layers = library.layers
    model = chain(
        (4, 4, 2),
        layers.Conv2D(2, 2, activation="relu"),
        layers.BatchNormalization(),
        layers.Flatten(),
        layers.Dense(3, name="logits"),
        layers.Softmax(name="classes"),
        library=library,
    )
    model.save(str(tmp_path / f"net{suffix}"))
    x = np.random.default_rng(0).random((6, 4, 4, 2), np.float32)
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", [2, 0, 1, 1, 0, 0])
    recording = record_training(
        tmp_path / f"net{suffix}",
        tmp_path / "out.npz",
        loss="cross_softmax",
        batch=3,
        inputs=tmp_path / "x.npy",
        labels=tmp_path / "y.npy",
    )
    close(recording.inputs["x"], x[:3])
    close(recording.labels["classes"], np.eye(3)[[2, 0, 1]])
    assert_trains_as_keras(library, model, recording)


def test_a_saturated_softmax_keeps_its_gradient_and_bare_logits_are_noticed(out, caplog):
    given = {"inputs": np.array([[0, 200.0]]), "labels": np.array([0]), "loss": "cross_softmax"}
    for layer in (L.Softmax(name="end"), L.Identity(name="end")):
        step = record_training(chain((2,), layer), out, **given).steps[0]
        assert step.loss == 200
        close(step.input_gradients["x"], [[-1, 1]])
        assert ("taken as logits" in caplog.text) == isinstance(layer, L.Identity)


@BOTH
def test_the_seed_alone_decides_the_bytes(library, out, monkeypatch):
    layers = library.layers
    model = chain(
        (3, 4),
        layers.GaussianNoise(0.1),
        layers.SimpleRNN(8, recurrent_dropout=0.5),
        layers.Dropout(0.5, seed=1, name="drop"),
        layers.Dense(2),
        library=library,
    )
    steps = record_training(model, out, iterations=2).steps
    first = out.read_bytes()
    masks = [step.layers["drop"].outputs[0] == 0 for step in steps]
    assert (masks[0] != masks[1]).any()
    close(steps[0].layers["drop"].input_gradients[0] == 0, masks[0])

    model(np.ones((2, 3, 4), np.float32), training=True)
    library.utils.set_random_seed(5)
    monkeypatch.setattr(time, "time", lambda: 2e9)
    record_training(model, out, iterations=2)
    assert out.read_bytes() == first
    other = record_training(model, out, seed=1).steps[0]
    assert ((other.layers["drop"].outputs[0] == 0) != masks[0]).any()


@BOTH
def test_the_model_and_the_programs_random_numbers_are_left_alone(library, out):
    def afterwards(is_recorded):
        library.utils.set_random_seed(3)
        layers = library.layers
        stack = layers.Dense(8, activation="relu"), layers.BatchNormalization(), layers.Dropout(0.5)
        model = chain((2,), *stack, library=library)
        unbuilt = layers.Dense(2)
        tf.random.uniform(())
        if is_recorded:
            record_training(model, out)
            with pytest.raises(InputError, match="NaN or infinity"):
                record_training(model, out, learning_rate=1e30, iterations=3)
            record_layer(unbuilt, (1, 2), out)
        assert stack[0].get_config()["activation"] == "relu"
        result = model(np.eye(2, dtype=np.float32), training=True)
        numbers = random.random(), np.random.rand(), tf.random.uniform(())  # noqa: NPY002
        return [*model.get_weights(), result, *numbers]

    for ours, expected in zip(afterwards(True), afterwards(False), strict=True):
        np.testing.assert_array_equal(ours, expected)


@BOTH
def test_a_layer_matches_finite_differences_and_stays_unbuilt(library, out):
    layer = library.layers.Conv1D(2, 2, activation="tanh", bias_initializer="random_normal")
    recording = record_layer(layer, (2, 4, 3), out)
    assert not layer.built
    step, x = recording.steps[0].layers["layer"], recording.inputs["input"]
    kernel, bias = recording.initial_weights["layer"].values()

    def result(x=x, kernel=kernel, bias=bias):
        return np.tanh(x[:, :-1] @ kernel[0] + x[:, 1:] @ kernel[1] + bias)

    close(step.outputs[0], result())
    close(step.input_gradients[0], slope(lambda v: 2 * result(x=v).sum(), x))
    close(step.weight_gradients["kernel"], slope(lambda v: 2 * result(kernel=v).sum(), kernel))
    first = out.read_bytes()
    record_layer(
        library.layers.Conv1D.from_config(layer.get_config() | {"name": "b"}), (2, 4, 3), out
    )
    assert out.read_bytes() == first
    other = record_layer(layer, (2, 4, 3), out, seed=1)
    assert (other.initial_weights["layer"]["kernel"] != kernel).all()


@BOTH
def test_a_layer_takes_call_arguments_whole_numbers_and_its_own_weights(library, out, capsys):
    layer = library.layers.BatchNormalization(epsilon=1e-9)
    layer.build((None, 2))
    weights = [np.full(2, value, np.float32) for value in (3, 0, 1, 4)]
    layer.set_weights(weights)
    recording = record_layer(
        layer, (50, 2), out, input_kind="int", call_arguments={"training": False}, show=["weights"]
    )
    x = recording.inputs["input"]
    assert (x.dtype, set(x.ravel())) == (np.float32, set(range(10)))
    close(recording.steps[0].layers["layer"].outputs[0], 3 * (x - 1) / 2)
    printed = capsys.readouterr().out
    assert "step0/layer/weight.gamma (2,)\n[3. 3.]" in printed
    assert "output" not in printed
    trained = record_layer(layer, (50, 2), out, inputs=[x]).steps[0].layers["layer"]
    close(trained.weights["moving_mean"], 0.99 + 0.01 * x.mean(0))
    close(layer.get_weights(), weights)


def test_unbuilt_layers_keep_what_their_configuration_lacks(out):
    table = np.arange(6, dtype=np.float32).reshape(3, 2)
    recording = record_layer(tf_keras.layers.Embedding(3, 2, weights=[table]), (1, 4), out)
    close(recording.steps[0].layers["layer"].outputs[0], table[recording.inputs["input"]])
    recording = record_layer(L.Lambda(lambda x: tf.square(x)), (1, 4), out)
    close(recording.steps[0].layers["layer"].input_gradients[0], 4 * recording.inputs["input"])
