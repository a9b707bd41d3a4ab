import io
import json
import random
import subprocess
import sys
import time

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from mcusplit import (
    read_nnlayergolden,
    read_nntrainer,
    read_training,
    record_layer,
    record_training,
)
from mcusplit.demo import __file__ as demo_file
from mcusplit.errors import InputError
from mcusplit.training.recording import entries_of

BOTH = pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras 3", "keras 2"])
L = keras.layers


@pytest.fixture(autouse=True)
def seed():
    keras.utils.set_random_seed(0)
    tf_keras.utils.set_random_seed(0)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "golden"


def close(actual, expected, tolerance=1e-5):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=10 * tolerance, atol=tolerance)


def chain(shape, *layers, library=keras):
    return library.Sequential([library.Input(shape, name="x"), *layers], name="net")


def slope(function, values, step=1e-6):
    """Central differences, in float64."""
    values = values.astype(np.float64)
    result = np.zeros_like(values)
    for index in np.ndindex(values.shape):
        nudge = np.zeros_like(values)
        nudge[index] = step
        result[index] = (function(values + nudge) - function(values - nudge)) / (2 * step)
    return result


def tangled(library, final=None):
    """Two inputs and outputs, a nested model, a shared layer, BatchNorm, and tensors read twice."""
    layers = library.layers
    first, late = library.Input((3,), name="first"), library.Input((4,), name="late")
    dense = layers.Dense(4, activation="tanh", name="dense")
    inner = library.Sequential([library.Input((3,)), dense], name="inner")
    shared = layers.Dense(4, name="shared")
    a = shared(inner(first))
    early = layers.Dense(2, activation=final, name="early")(a)
    b = shared(layers.Multiply(name="square")([a, a]) + late)
    normal = layers.BatchNormalization(name="norm")(b)
    last = layers.Activation(final, name="last")(layers.Dense(3, name="head")(normal))
    return library.Model([first, late], [early, last], name="tangled")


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


def test_a_recording_is_read_back_whole_without_tensorflow(out):
    recording = record_training(tangled(keras), out, iterations=2)
    read = read_training(out)
    assert (read.settings, read.layers) == (recording.settings, recording.layers)
    with np.load(out, allow_pickle=False) as plain:
        header = json.loads(plain["header"].item())
        assert (header["format"], header["version"]) == ("mcusplit-training", 1)
        for ours, theirs in zip(entries_of(read), entries_of(recording), strict=True):
            assert ours.key == theirs.key
            np.testing.assert_array_equal(ours.values, theirs.values, strict=True)
            np.testing.assert_array_equal(plain[ours.key], theirs.values, strict=True)
    script = (
        "import sys; from mcusplit import read_training; read_training(sys.argv[1]); "
        "assert not {'tensorflow', 'keras', 'tf_keras'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, out], check=True)


@pytest.mark.parametrize(
    ("key", "values", "message"),
    [
        ("header", b'{"format": "mcusplit-training", "version": 2}', "version 2.*Upgrade"),
        ("header", b'{"format": "mcusplit-golden", "version": 1}', "not a training recording"),
        ("header", None, "not a training recording"),
        ("header", b'{"format": "mcusplit-training", "version": 1}', "damaged"),
        ("step0/layer/input_gradient.0", None, "damaged"),
        ("step0/layer/output.0", [1.0], "damaged"),
        ("step0/layer/output.0", np.full((1, 2), None), "damaged"),
    ],
)
def test_a_changed_recording_is_refused(key, values, message, out):
    record_layer(L.Dense(2), (1, 2), out)
    with np.load(out) as loaded:
        arrays = dict(loaded) | {key: values}
    with out.open("wb") as file:
        np.savez(file, **{name: each for name, each in arrays.items() if each is not None})
    with pytest.raises(InputError, match=message):
        read_training(out)


def test_a_flipped_bit_is_refused_or_harmless(out):
    expected = list(entries_of(record_layer(L.ReLU(), (1, 2), out)))
    content = out.read_bytes()
    refused = 0
    for place in range(len(content)):
        damaged = bytearray(content)
        damaged[place] ^= 1 << place % 8
        out.write_bytes(damaged)
        try:
            found = list(entries_of(read_training(out)))
        except InputError:
            refused += 1
        else:
            np.testing.assert_equal(found, expected)
    assert refused > len(content) / 2
    for broken in (content[:-30], b""):
        out.write_bytes(broken)
        with pytest.raises(InputError, match="damaged"):
            read_training(out)
    with pytest.raises(InputError, match="Check the path"):
        read_training(out.parent / "absent")


def doubling():
    x = keras.Input((2,))
    model = keras.Model(x, L.Dense(2)(x))
    vars(model)["call"] = lambda x, **_: 2 * model.layers[1](x)
    return model


def dense(activation=None, **options):
    return chain((2,), L.Dense(3, activation=activation, name="y", **options))


SOFTMAX, SIGMOID = {"loss": "cross_softmax"}, {"loss": "cross_sigmoid"}


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (dense, {"loss": "hinge"}, "--loss is one of"),
        (dense, {"optimizer": "rmsprop"}, "--optimizer is one of"),
        (dense, {"format": "h5"}, "--format is one of"),
        (dense, {"show": ["everything"]}, "--show is one of"),
        (dense, {"iterations": 0}, "--iterations"),
        (dense, {"batch": 0}, "--batch"),
        (dense, {"seed": -1}, "--seed"),
        (dense, {"learning_rate": float("nan")}, "--learning-rate"),
        (dense, {"inputs": np.zeros((2, 5))}, "wrong shape"),
        (dense, {"inputs": np.zeros((2, 2)), "batch": 3}, "2 samples"),
        (dense, {"labels": np.zeros((4, 1))}, r"shape \(4, 1\)"),
        (dense, {"labels": np.full((4, 3), np.nan)}, "finite"),
        (dense, {"labels": np.array([0, 1, 2, 3]), **SOFTMAX}, "from 0 to 2"),
        (dense, {"labels": np.ones((4, 3)), **SOFTMAX}, "sum to 1"),
        (dense, {"labels": np.full((4, 3), 2), **SIGMOID}, "from 0 to 1"),
        (lambda: tangled(keras), {"labels": np.zeros((4, 2))}, "each needs labels"),
        (lambda: dense("sigmoid"), SOFTMAX, "ends in a sigmoid"),
        (lambda: chain((2,), L.Dense(1)), SOFTMAX, "one class"),
        (lambda: chain((2, 2), L.Activation("sigmoid"), L.Flatten()), SIGMOID, "cannot reach"),
        (lambda: chain((2, 2), L.Softmax(axis=1)), SOFTMAX, "cannot reach"),
        (lambda: chain((2,), L.Lambda(lambda x: tf.nn.softmax(x))), SOFTMAX, "cannot reach"),
        (lambda: chain((2,), L.Lambda(keras.activations.sigmoid)), SIGMOID, "cannot reach"),
        (lambda: dense(activity_regularizer="l2"), {}, "y adds a loss"),
        (
            lambda: chain((2,), tf_keras.layers.ActivityRegularization(l2=1), library=tf_keras),
            {},
            "adds a loss",
        ),
        (lambda: dense(dtype="float16"), {}, "computes in float16"),
        (lambda: chain((2,), L.Embedding(2, 2, mask_zero=True)), {}, "is masked"),
        (lambda: chain((None, 2), L.Dense(1)), {}, "--input-shape"),
        (
            lambda: keras.Sequential([keras.Input((2,), batch_size=2), L.Dense(1)]),
            {"batch": 3},
            "batches of 2",
        ),
        (
            lambda: keras.Sequential([keras.Input((2, 2), batch_size=2), L.GRU(1, stateful=True)]),
            {},
            "stateful=False",
        ),
        (doubling, {}, "one by one"),
        (lambda: demo_file.replace("__init__.py", "fashion.tflite"), {}, "no Keras layers"),
        (object, {}, "not a model"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(make, options, message, out):
    with pytest.raises(InputError, match=message):
        record_training(make(), out, **options)
    assert not list(out.parent.iterdir())


def test_a_file_with_code_needs_consent_and_is_never_replaced(out):
    path = out.with_suffix(".h5")
    chain((2,), tf_keras.layers.Lambda(lambda x: 2 * x), library=tf_keras).save(str(path))
    with pytest.raises(InputError, match="--allow-code"):
        record_training(path, out)
    assert record_training(path, out, allow_code=True).steps[0].loss > 0
    with pytest.raises(InputError, match="would replace"):
        record_training(path, path, allow_code=True)


NNTRAINER = {"format": "nntrainer"}


@pytest.mark.parametrize(
    ("make", "shapes", "options", "message"),
    [
        (object, (1, 2), {}, "not a Keras layer"),
        (L.ReLU, (None, 2), {}, "positive sizes"),
        (L.ReLU, (1, 2), {"precision": "int8"}, "precision is one of"),
        (L.ReLU, (1, 2), {"input_kind": "complex"}, "kind is one of"),
        (L.ReLU, (1, 2), {"inputs": [np.zeros((2, 1))]}, "an array for each"),
        (L.ReLU, (1, 2), {"call_arguments": {"colour": 1}}, "Cannot run"),
        (L.ReLU, (1, 1), {"inputs": [np.array([[7e4]])], "precision": "float16"}, "too large"),
        (lambda: L.Conv2D(1, 1), (1, 2), {}, "include the batch"),
        (lambda: L.Embedding(2, 2), (1, 1), {"inputs": [np.array([[2]])]}, "from 0 to 1"),
        (lambda: L.DepthwiseConv2D(1), (1, 2, 2, 2), NNTRAINER, "axis order there is not known"),
        (lambda: L.Conv2D(2, 1, groups=2), (1, 2, 2, 2), NNTRAINER, "groups=2"),
        (lambda: L.Dense(2, activation="relu"), (1, 2), NNTRAINER, "layer of its own"),
        (lambda: L.Dense(2, trainable=False), (1, 2), NNTRAINER, "frozen"),
        (L.ReLU, (1, 32768), {"precision": "float16", **NNTRAINER}, "32,768 values.*16-bit"),
    ],
)
def test_a_bad_layer_is_refused_and_nothing_is_written(make, shapes, options, message, out):
    with pytest.raises(InputError, match=message):
        record_layer(make(), shapes, out, **options)
    assert not list(out.parent.iterdir())


class Stream:
    """Reads as nntrainer's tests do: they know each shape, and take the next so many values."""

    def __init__(self, path, dtype=np.float32, is_counted=False):
        self.file, self.dtype, self.is_counted = io.BytesIO(path.read_bytes()), dtype, is_counted

    def take(self, *shape, dtype=None):
        dtype, count = np.dtype(dtype or self.dtype), int(np.prod(shape))
        if self.is_counted:  # The count is as wide as one value.
            assert int.from_bytes(self.file.read(dtype.itemsize), "little") == count
        values = np.frombuffer(self.file.read(count * dtype.itemsize), dtype.newbyteorder("<"))
        return values.reshape(shape).astype(np.float64)

    def require_end(self):
        assert not self.file.read()


def convolved(x, kernel, bias):
    """Samples are channel, row, column; kernels are filter, channel, row, column."""
    windows = np.lib.stride_tricks.sliding_window_view(x, kernel.shape[2:], (2, 3))
    return np.einsum("bcyxij,fcij->bfyx", windows, kernel) + bias[:, None, None]


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("float16", 1e-3)])
@pytest.mark.parametrize("rows", [1, 2], ids=["1-D", "2-D"])
def test_a_layer_golden_is_a_channels_first_convolution(precision, tolerance, rows, out):
    layer, shape = (L.Conv1D(4, 3), (2, 5, 3)) if rows == 1 else (L.Conv2D(4, (2, 3)), (2, 4, 5, 3))
    height = 1 if rows == 1 else 4
    recording = record_layer(layer, shape, out, precision=precision, **NNTRAINER)
    file = Stream(out, precision, is_counted=True)
    kernel, bias, x = file.take(4, 3, rows, 3), file.take(4), file.take(2, 3, height, 5)
    close(file.take(2, 4, height - rows + 1, 3), convolved(x, kernel, bias), tolerance)
    for expected in (
        slope(lambda v: 2 * convolved(x, v, bias).sum(), kernel),
        slope(lambda v: 2 * convolved(x, kernel, v).sum(), bias),
        kernel,
        bias,
        slope(lambda v: 2 * convolved(v, kernel, bias).sum(), x),
    ):
        close(file.take(*expected.shape), expected, tolerance)
    file.require_end()
    flat, named = read_nnlayergolden(out, precision), read_nntrainer(out, recording)
    close(named["input/input"].reshape(x.shape), x)
    np.testing.assert_equal(flat, [each.ravel() for each in named.values()])


@BOTH
def test_batch_norm_has_its_statistics_first_and_runs_five_times(library, out):
    layer = library.layers.BatchNormalization(momentum=0.5, gamma_initializer="random_normal")
    record_layer(layer, (2, 2, 3, 4), out, **NNTRAINER)
    file = Stream(out, is_counted=True)
    mean, variance, gamma, beta = (file.take(4) for _ in range(4))
    close([mean, variance, beta], [[0] * 4, [1] * 4, [0] * 4])
    x, kept = file.take(2, 4, 6), 0.5**5
    normal = (x - x.mean((0, 2))[:, None]) / np.sqrt(x.var((0, 2))[:, None] + 1e-3)
    close(file.take(2, 4, 6), normal * gamma[:, None])
    close([file.take(4), file.take(4)], [[0] * 4, [24] * 4])
    close(file.take(4), (1 - kept) * x.mean((0, 2)))
    close(file.take(4), kept + (1 - kept) * x.var((0, 2)))
    close([file.take(4), file.take(4)], [gamma, beta])
    file.take(2, 4, 6)
    file.require_end()


@BOTH
def test_layer_norm_weights_follow_the_channels(library, out):
    layer = library.layers.LayerNormalization(axis=[1, 3], gamma_initializer="random_normal")
    record_layer(layer, (2, 2, 3, 4), out, **NNTRAINER)
    file = Stream(out, is_counted=True)
    gamma, beta, x = file.take(4, 2, 1), file.take(4, 2, 1), file.take(2, 4, 2, 3)
    centred = x - x.mean((1, 2), keepdims=True)
    close(
        file.take(*x.shape), centred / np.sqrt(x.var((1, 2), keepdims=True) + 1e-3) * gamma + beta
    )


@BOTH
def test_attention_takes_query_key_value_and_cells_return_their_states(library, out):
    shapes = {"value": (1, 3, 5), "query": (1, 2, 4), "key": (1, 3, 6)}
    record_layer(library.layers.MultiHeadAttention(2, 3), shapes, out, **NNTRAINER)
    weights = [4 * 6, 6, 6 * 6, 6, 5 * 6, 6, 6 * 4, 4]
    inputs = [2 * 4, 3 * 6, 3 * 5]
    sizes = [each.size for each in read_nnlayergolden(out)]
    assert sizes == [*weights, *inputs, 2 * 4, *weights, *weights, *inputs]

    cell = library.layers.GRUCell(2, bias_initializer="random_normal")
    record_layer(cell, [(1, 3), (1, 2)], out, **NNTRAINER)
    file = Stream(out, is_counted=True)
    kernel, recurrent, input_bias, recurrent_bias = (file.take(n, 6) for n in (3, 2, 1, 1))
    x, state = file.take(1, 3), file.take(1, 2)
    fed, kept = x @ kernel + input_bias, state @ recurrent + recurrent_bias
    update, reset = np.split(1 / (1 + np.exp(-fed - kept))[:, :4], 2, 1)
    fresh = np.tanh(fed[:, 4:] + reset * kept[:, 4:])
    close(file.take(1, 2), update * state + (1 - update) * fresh)
    file.take(3, 6)

    record_layer(library.layers.LSTM(2), (1, 4, 3), out, **NNTRAINER)
    assert [each.size for each in read_nnlayergolden(out)][:5] == [24, 16, 8, 12, 2]


def test_indices_stay_float32_in_a_float16_file(out):
    record_layer(L.Embedding(5000, 2), (1, 8), out, precision="float16", **NNTRAINER)
    file = Stream(out, np.float16, is_counted=True)
    table, indices = file.take(5000, 2), file.take(8, dtype=np.float32)
    close(file.take(8, 2), table[indices.astype(int)], 0)
    file.take(5000, 2), file.take(5000, 2), file.take(8, dtype=np.float32)
    file.require_end()


def test_any_layer_can_be_written_in_its_own_axes(out):
    recording = record_layer(L.DepthwiseConv2D(2), (1, 3, 3, 2), out, keep_axes=True, **NNTRAINER)
    close(read_nnlayergolden(out)[2], recording.inputs["input"].ravel(), 0)
    record_layer(L.ReLU(), (1, 32767), out, precision="float16", **NNTRAINER)
    assert out.stat().st_size == 3 * 2 * 32768


def test_nntrainer_files_of_the_wrong_size_are_refused(out):
    recording = record_layer(L.Dense(2), (1, 3), out, **NNTRAINER)
    content = out.read_bytes()
    for broken, message in (
        (content[:-1], "ends in the middle"),
        (content + bytes(4), "4 bytes too many"),
        (b"\7" + content[1:], "has 7 values for initial/layer/kernel"),
    ):
        out.write_bytes(broken)
        with pytest.raises(InputError, match=message):
            read_nntrainer(out, recording)
        with pytest.raises(InputError, match="damaged"):
            read_nnlayergolden(out)
    out.write_bytes(content)
    with pytest.raises(InputError, match="not a float16"):
        read_nnlayergolden(out, "float16")


@BOTH
def test_the_model_file_trains_as_a_channels_first_network(library, out):
    """An activation is a layer of its own there, and the last is part of the loss."""
    layers = library.layers
    model = chain(
        (3, 4, 2),
        layers.Conv2D(3, 2, activation="tanh"),
        layers.Flatten(),
        layers.Dense(5, activation="softmax"),
        library=library,
    )
    options = {"batch": 2, "iterations": 2, "learning_rate": 0.5}
    recording = record_training(model, out, **options, **SOFTMAX, **NNTRAINER)
    file = Stream(out)
    x, label = file.take(2, 2, 3, 4), file.take(2, 5)
    weights = [[], [file.take(3, 2, 2, 2), file.take(3)], [], [], [file.take(18, 5), file.take(5)]]
    nodes = [np.asarray, convolved, np.tanh, lambda v: v.reshape(2, 18), lambda v, w, b: v @ w + b]

    def loss(start, values, own=None):
        for index in range(start, len(nodes)):
            values = nodes[index](values, *(own if own and index == start else weights[index]))
        return np.mean(np.log(np.exp(values).sum(1)) - (values * label).sum(1))

    for _ in range(2):
        values, updated = x, []
        for at, (node, own) in enumerate(zip(nodes, weights, strict=True)):
            gradients = [
                slope(
                    lambda w, a=at, v=values, o=own, i=i: loss(a, v, [*o[:i], w, *o[i + 1 :]]), each
                )
                for i, each in enumerate(own)
            ]
            updated.append([w - 0.5 * g for w, g in zip(own, gradients, strict=True)])
            backward = slope(lambda v, at=at: loss(at, v), values)
            values = node(values, *own)
            for expected in (values, backward, *gradients, *updated[-1]):
                close(file.take(*expected.shape), expected)
        close(file.take(), loss(0, x))
        weights[:] = updated
    file.require_end()
    close(read_nntrainer(out, recording)["input/x"], x)


def test_the_later_branch_comes_first_and_outputs_share_a_label(out):
    x = keras.Input((3,), name="x")
    earlier, later = L.Dense(2, name="earlier")(x), L.Dense(2, name="later")(x)
    recording = record_training(keras.Model(x, [earlier, later]), out, batch=1, **NNTRAINER)
    assert [layer.name for layer in recording.layers] == ["earlier", "later"]
    file = Stream(out)
    inputs, label = file.take(1, 3), file.take(1, 2)
    kernels = [(file.take(3, 2), file.take(2))[0] for _ in range(2)]
    close(kernels[0], recording.initial_weights["later"]["kernel"])
    errors = [inputs @ kernel - label for kernel in kernels]
    shares = [error @ kernel.T for error, kernel in zip(errors, kernels, strict=True)]
    close([file.take(1, 3), file.take(1, 3)], [inputs, sum(shares)])
    for error, share in zip(errors, shares, strict=True):
        close(file.take(1, 2), error + label)
        close(file.take(1, 3), share)
        file.take(2 * (6 + 2))
    close(file.take(2), [np.mean(error**2) for error in errors])
    file.require_end()


def test_flattened_images_keep_their_order_through_joins_and_batch_norm(out):
    x = keras.Input((2, 2, 3), name="x")
    flat = [L.Flatten()(L.Conv2D(count, 1, name=f"conv{count}")(x)) for count in (2, 3)]
    normal = L.BatchNormalization(gamma_initializer="random_normal", name="norm")
    y = L.Dense(2, name="y")(normal(L.Concatenate()(flat)))
    found = read_nntrainer(out, record_training(keras.Model(x, y), out, **NNTRAINER))
    joined = np.hstack([found[f"step0/conv{count}/output.0"].reshape(4, -1) for count in (2, 3)])
    scaled = (joined - joined.mean(0)) / np.sqrt(joined.var(0) + 1e-3) * found["initial/norm/gamma"]
    close(found["step0/y/output.0"], scaled @ found["initial/y/kernel"])


def branches(join):
    x = keras.Input((2,))
    return keras.Model(x, join(x, L.Dense(2)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: chain((2, 2, 2), L.SeparableConv2D(1, 1)), "axis order there is not known"),
        (lambda: chain((2, 2, 2), L.Conv2D(2, 1), L.Dense(2)), "another axis order"),
        (lambda: chain((2, 2, 2), L.Conv2D(2, 1), L.Reshape((4, 2))), "another axis order"),
        (lambda: chain((2, 2, 2), L.Conv2D(2, 1, activation="softmax")), "needs a Flatten"),
        (lambda: chain((2, 2, 2), L.GlobalMaxPooling2D(), L.Dense(2)), "needs a Flatten"),
        (lambda: chain((8,), L.Reshape((2, 2, 2)), L.Conv2D(2, 1)), "channels first"),
        (lambda: dense(kernel_regularizer="l2"), "regularisers"),
        (
            lambda: chain((2,), tf_keras.layers.Dense(1, bias_regularizer="l1"), library=tf_keras),
            "regularisers",
        ),
        (lambda: dense(trainable=False), "frozen"),
        (lambda: branches(lambda x, layer: layer(layer(x))), "shared weights"),
        (lambda: branches(lambda x, layer: [y := layer(x), L.ReLU()(y)]), "reads one"),
        (lambda: branches(lambda x, layer: [layer(x), L.Dense(3)(x)]), "one label"),
        (lambda: branches(lambda x, layer: layer(x) + 1.0), "several inputs"),
        (lambda: keras.Model(xs := [keras.Input((2,)) for _ in "ab"], L.Add()(xs)), "one input"),
    ],
)
def test_what_nntrainer_would_misread_is_refused(make, message, out):
    with pytest.raises(InputError, match=message):
        record_training(make(), out, **NNTRAINER)
    assert not list(out.parent.iterdir())
