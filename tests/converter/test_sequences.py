"""Keras's recurrent layers, masks and transformers, against the model itself."""

import re

import keras
import numpy as np
import pytest
import tf_keras

import mcusplit
from support.environment import SANITIZED_HOST, shared_file

pytestmark = pytest.mark.usefixtures("seeded_keras")


def masked(layers, x):
    x = layers.Bidirectional(layers.LSTM(3, return_sequences=True))(layers.Masking(-1.0)(x))
    return layers.GRU(4, reset_after=False)(x)


def with_states(layers, x):
    _, *states = layers.LSTM(4, "relu", "hard_sigmoid", return_state=True, go_backwards=True)(x)
    cells = [layers.SimpleRNNCell(4), layers.GRUCell(4)]
    return layers.RNN(cells, return_sequences=True)(x, initial_state=states)


def transformer(layers, x):
    x = layers.Dense(8)(layers.Masking(-1.0)(x))
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x, use_causal_mask=True))
    return layers.GlobalAveragePooling1D()(layers.Dense(4, "gelu")(x))


@pytest.mark.sweep(per="make")
@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras 3", "keras 2"])
@pytest.mark.parametrize("make", [masked, with_states, transformer])
def test_it_gives_the_answers_of_keras_on_padded_sequences(make, library, tmp_path):
    source = library.Input((7, 3))
    model = library.Model(source, make(library.layers, source))
    data = np.random.default_rng(0).normal(size=(3, 7, 3)).astype(np.float32)
    data[1, 4:] = data[2, 2:] = -1
    result = mcusplit.run(model, [SANITIZED_HOST], tmp_path, inputs=data)
    (outputs,), (code,) = result.outputs.values(), tmp_path.glob("src/*/*_model.c")
    assert result.ok
    np.testing.assert_allclose(outputs[:, 0], model(data), atol=1e-5)
    assert ("mcs_standardize_row(" if make is transformer else "pass_1 < 7;") in code.read_text()


def test_a_long_gru_is_small_and_tuned(tmp_path):
    path = shared_file("cases/gru_100_steps.keras")
    result = mcusplit.run(path, ["qemu-m4"], tmp_path, calibration="random", samples=2)
    (code,) = tmp_path.glob("src/*/*_model.c")
    assert (result.ok, result.reference) == (True, "tflite-micro")
    assert result.devices[0].model_flash_bytes <= 8000
    assert "mcs_conv_row(" not in code.read_text()


@pytest.mark.parametrize(
    ("make", "line"),
    [
        (
            lambda: keras.layers.Conv3D(2, 2, name="cube"),
            r"Conv3D, layer 2 \('cube'\): its CONV_3D is not",
        ),
        (
            lambda: keras.layers.MaxPool3D(name="cube"),
            r"MaxPooling3D, layer 2 \('cube'\): TFLite has no",
        ),
    ],
)
def test_a_refusal_names_the_users_own_layer(make, line, tmp_path):
    source = keras.Input((4, 4, 4, 2))
    model = keras.Model(source, make()(keras.layers.ReLU()(source)))
    with pytest.raises(mcusplit.UnsupportedError) as raised:
        mcusplit.generate(model, ["host"], tmp_path)
    _, named, _ = str(raised.value).splitlines()
    assert re.search(line, named)
