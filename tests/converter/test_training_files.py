"""Reading training recordings, and what is refused."""

import json
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from mcusplit import (
    Preprocessing,
    read_training,
    record_layer,
    record_training,
)
from mcusplit.base.errors import InputError
from mcusplit.cli.demo import __file__ as demo_file
from mcusplit.training.recording import entries_of
from support.training import NNTRAINER, SIGMOID, SOFTMAX, L, chain, dense, tangled


@pytest.fixture
def out(tmp_path):
    return tmp_path / "golden"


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


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (dense, {"loss": "hinge"}, "--loss is one of"),
        (dense, {"optimizer": "rmsprop"}, "--optimizer is one of"),
        (dense, {"format": "h5"}, "--format is one of"),
        (dense, {"show": ["everything"]}, "--show is one of"),
        (dense, {"iterations": 0}, "--iterations"),
        (dense, {"batch": 0}, "--batch"),
        (dense, {"input_kind": "int", "inputs": np.zeros((2, 2))}, "Give it or --inputs"),
        (dense, {"preprocessing": Preprocessing(scale=(2.0,))}, "Give --inputs"),
        (dense, {"call_arguments": {"mask": None}}, "only call argument"),
        (dense, {"call_arguments": {"training": False}, **NNTRAINER}, "in training mode"),
        (dense, {"custom_objects": "layers.py"}, "--allow-code"),
        (dense, {"labels": [0, 1, 2, 0]}, "labels are a list"),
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
    earlier = out.read_bytes()
    with pytest.raises(InputError, match="16-bit"):
        record_layer(L.ReLU(), (1, 32768), out, precision="float16", **NNTRAINER)
    assert out.read_bytes() == earlier


@pytest.mark.parametrize(
    ("make", "shapes", "options", "message"),
    [
        (object, (1, 2), {}, "not a Keras layer"),
        (lambda: L.ReLU, (1, 2), {}, "not a Keras layer"),
        (L.ReLU, (1, 2), {"inputs": "int"}, "give input_kind"),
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
