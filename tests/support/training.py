"""What the tests of training recordings share."""

import keras
import numpy as np
import pytest
import tf_keras

BOTH = pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras 3", "keras 2"])
L = keras.layers
NNTRAINER = {"format": "nntrainer"}
SOFTMAX, SIGMOID = {"loss": "cross_softmax"}, {"loss": "cross_sigmoid"}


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


def dense(activation=None, **options):
    return chain((2,), L.Dense(3, activation=activation, name="y", **options))
