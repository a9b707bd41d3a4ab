"""Models of the kinds that users of similar tools report trouble with."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from keras import layers

import mcusplit
from mcusplit.compiler.partition import Goal, place
from mcusplit.model.frontends import load_model
from mcusplit.model.frontends.tflite import read_tflite
from mcusplit.target.board import load_board
from support.checks import assert_firmware_is_right, assert_runs_whole_and_split
from support.environment import SANITIZED_HOST, replace_in_file
from support.keras_models import calibration_data, chain, convert, inverted_residual


@pytest.fixture(autouse=True)
def seed():
    keras.utils.set_random_seed(0)
    tf_keras.utils.set_random_seed(0)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "net.tflite"


def operators(path):
    return {layer.operator for layer in load_model(path).source.layers}


def assert_agrees_with_keras(model, path, tolerance, reference="tflite-micro", **options):
    """The judges see only the converted file; this also holds the result to the model itself."""
    data = calibration_data(model)[0][:3]
    result = assert_runs_whole_and_split(path, path.parent, reference, inputs=data, **options)
    (output,), (stored,) = load_model(path).graph.outputs, result.outputs.values()
    real = (stored[:, 0].astype(np.float64) - output.zero_point) * (output.scale or 1)
    expected = np.concatenate([model(sample[None]) for sample in data])
    assert np.abs(real - expected).max() <= tolerance * np.abs(expected).max()


def test_a_reshape_with_an_open_batch(path):
    model = chain(
        (72,),
        layers.Dense(72),
        layers.Reshape((24, 3)),
        layers.ReLU(),
        layers.Flatten(),
        layers.Dense(4),
    )
    assert {"SHAPE", "STRIDED_SLICE", "PACK"} <= operators(convert(model, path, open_batch=True))
    assert not {"SHAPE", "PACK"} & {layer.operator for layer in mcusplit.analyze(path).layers}
    assert_agrees_with_keras(model, path, 0.05)


def test_a_hybrid_model_runs_as_float(path, caplog):
    model = chain((64,), layers.Dense(64), layers.Dense(64))
    assert_agrees_with_keras(model, convert(model, path, "hybrid"), 0.02)
    assert "runs as float" in caplog.text


def test_float16_weights(path):
    model = chain(
        (8, 8, 2),
        layers.Conv2D(4, 3, bias_initializer="he_normal"),
        layers.Flatten(),
        layers.Dense(5),
    )
    assert "DEQUANTIZE" in {
        layer.operator
        for layer in read_tflite(convert(model, path, "float16").read_bytes(), path).layers
    }
    assert_agrees_with_keras(model, path, 0.002)


@pytest.mark.parametrize(
    ("options", "open_batch"),
    [
        ({}, True),
        ({"padding": "causal", "dilation_rate": 4}, False),
        ({"padding": "causal", "dilation_rate": 3}, True),
        ({"padding": "same", "dilation_rate": 3}, True),
    ],
)
def test_conv1d(options, open_batch, path):
    model = chain(
        (32, 3),
        layers.Conv1D(8, 3, **options),
        layers.MaxPooling1D(),
        layers.Flatten(),
        layers.Dense(4),
    )
    convert(model, path, open_batch=open_batch)
    # With an open batch the converter keeps dilation as SPACE_TO_BATCH_ND; otherwise nothing is copied.
    is_batched = "SPACE_TO_BATCH_ND" in operators(path)
    assert is_batched == (open_batch and "dilation_rate" in options)
    # TFLM pads that operator with a value that it never sets, so LiteRT judges it.
    judges = "tflite-micro+litert" if is_batched else "tflite-micro"
    assert_agrees_with_keras(model, path, 0.06, judges)
    (device,) = place(load_model(path).graph, [load_board("qemu-m4")], Goal()).devices.values()
    assert ("copy" in {step.kernel.name for step in device.steps()}) == is_batched


def test_a_retrained_model_needs_no_list_of_operators(path):
    for extra in ([], [layers.Reshape((2, 4)), layers.Permute((2, 1)), layers.Activation("tanh")]):
        convert(chain((6,), layers.Dense(8), *extra, layers.Dense(3)), path)
        for board in (SANITIZED_HOST, "qemu-m4"):
            assert_firmware_is_right(path, [board], path.parent)


@pytest.mark.parametrize(("steps", "mode"), [(10, "float"), (100, "int8")])
def test_a_keras_2_lstm(steps, mode, path):
    source = tf_keras.Input((steps, 3), batch_size=1)
    model = tf_keras.Model(source, tf_keras.layers.Dense(4)(tf_keras.layers.LSTM(8)(source)))
    assert "UNIDIRECTIONAL_SEQUENCE_LSTM" in operators(convert(model, path, mode))
    assert_agrees_with_keras(model, path, 1e-4 if mode == "float" else 0.1, state="reset")


@pytest.mark.parametrize("recurrent", [layers.LSTM, layers.GRU])
def test_a_keras_3_loop_runs(recurrent, path):
    """TFLM cannot grow the list of results, so it is given the loop as mcusplit writes it."""
    model = chain((10, 3), recurrent(8, return_sequences=recurrent is layers.GRU))
    assert "WHILE" in operators(convert(model, path, "float"))
    assert_agrees_with_keras(model, path, 1e-4)


def test_a_resize_whose_size_is_computed(path):
    def doubled(x):
        size = tf.concat([tf.slice(tf.shape(x), [1], [1]), tf.slice(tf.shape(x), [2], [1])], 0)
        return tf.image.resize(x, 2 * size + tf.shape(x)[0] - 1)

    source = tf_keras.Input((5, 6, 2))
    model = tf_keras.Model(
        source, tf_keras.layers.Conv2D(3, 1)(tf_keras.layers.Lambda(doubled)(source))
    )
    assert {"SHAPE", "RESIZE_BILINEAR"} <= operators(convert(model, path))
    assert_agrees_with_keras(model, path, 0.05)


@pytest.mark.parametrize("per_tensor", [False, True])
def test_dense_rows_100_times_apart(per_tensor, path):
    model = chain((16,), layers.Dense(4, use_bias=False), layers.Activation("tanh"))
    model.set_weights([model.get_weights()[0] * [1, 0.01, 1, 0.01]])
    weights = load_model(convert(model, path, per_tensor=per_tensor)).graph.layers[0].inputs[1]
    assert weights.quantization.scales.size == (1 if per_tensor else 4)
    assert_agrees_with_keras(model, path, 0.05)


@pytest.mark.parametrize("board", [SANITIZED_HOST, "qemu-m4"], ids=["host", "qemu-m4"])
@pytest.mark.parametrize("split_at", [[], [1]])
def test_one_input_gives_one_output_whatever_the_arena_held(board, split_at, path):
    out = path.parent / "out"
    mcusplit.generate(convert(inverted_residual(), path), [board], out, split_at=split_at)
    # Scribble over the whole arena, with a new pattern each time, before any input is written.
    (source,) = out.glob("src/*/net_model.c")
    opening = "    memset(tensor, 0, sizeof *tensor);"
    scribble = (
        "static uint8_t pattern;"
        "if (is_spent) memset(arena, pattern += 0x55, NET_ARENA_BYTES);\n is_spent = false;"
    )
    replace_in_file(source, opening, scribble + opening)  # the first is in net_input
    replace_in_file(
        source, "static uint8_t *arena;", "static uint8_t *arena; static bool is_spent = true;"
    )
    replace_in_file(
        source, "net_invoke(uint16_t group) {", "net_invoke(uint16_t group) { is_spent = true;"
    )
    mcusplit.build(out)
    a, b = np.random.default_rng(0).integers(-128, 128, (2, 12, 12, 8), np.int8)
    result = mcusplit.verify(out, inputs=np.stack([a, a, b, a]))
    (outputs,) = result.outputs.values()
    assert result.ok
    assert [bool((each == outputs[0]).all()) for each in outputs] == [True, True, False, True]


def test_a_convolution_with_51200_outputs_is_exact(path):
    convert(
        chain(
            (40, 40, 3), layers.Conv2D(8, 3, padding="same"), layers.Conv2D(32, 3, padding="same")
        ),
        path,
    )
    result = assert_runs_whole_and_split(path, path.parent, samples=1)
    assert [values.size for values in result.outputs.values()] == [51_200]


@pytest.mark.parametrize("board", [SANITIZED_HOST, "qemu-m4"], ids=["host", "qemu-m4"])
def test_a_failed_start_never_gives_zeros(board, path):
    out = path.parent / "out"
    mcusplit.generate(convert(chain((187, 1), layers.Conv1D(4, 5)), path), [board], out)
    (main,) = out.glob("src/device*/main.c")
    replace_in_file(main, "net_init()", "net_init_with_arena(NULL, 0)")
    mcusplit.build(out)
    with pytest.raises(mcusplit.DeviceError, match="failed to start"):
        mcusplit.verify(out)


@pytest.mark.parametrize(
    ("mode", "io"), [("int8", "uint8"), ("int8", "float32"), ("int16", "int16")]
)
def test_inputs_of_each_type_are_bound_by_name(mode, io, path):
    speed, angle = keras.Input((4,), name="speed"), keras.Input((4,), name="angle")
    model = keras.Model([speed, angle], layers.Dense(3)(speed - 0.25 * angle))
    data = dict(zip(("speed", "angle"), (x[:3] for x in calibration_data(model)), strict=True))
    np.savez(path.parent / "in.npz", **data)
    result = assert_runs_whole_and_split(
        convert(model, path, mode, io=io), path.parent, inputs=path.parent / "in.npz"
    )
    (output,), (stored,) = load_model(path).graph.outputs, result.outputs.values()
    assert stored.dtype == io
    real = (stored[:, 0].astype(np.float64) - output.zero_point) * (output.scale or 1)
    np.testing.assert_allclose(real, model(list(data.values())), atol=0.05)
    assert (
        "NET_GROUP_0_INPUT_INDEX_SPEED"
        in next(path.parent.glob("project/src/*/net_model.h")).read_text()
    )


def test_a_streaming_model_with_variables(path):
    class RunningSum(tf.Module):
        def __init__(self):
            self.total = tf.Variable([[1.0, 2.0]])

        @tf.function(input_signature=[tf.TensorSpec((1, 2))])
        def __call__(self, x):
            return tf.abs(self.total.assign(self.total + tf.nn.relu(x)))

    module = RunningSum()
    path.write_bytes(
        tf.lite.TFLiteConverter.from_concrete_functions(
            [module.__call__.get_concrete_function()], module
        ).convert()
    )
    assert {"CALL_ONCE", "VAR_HANDLE"} <= operators(path)
    result = assert_runs_whole_and_split(path, path.parent, inputs=np.ones((3, 2)), state="keep")
    assert next(iter(result.outputs.values()))[:, 0].tolist() == [[2, 3], [3, 4], [4, 5]]
