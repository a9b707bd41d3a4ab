import json
import sys
from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import mcusplit
from mcusplit.base.errors import ConversionError, InputError
from mcusplit.model.frontends import load_model
from support.checks import judged_values
from support.environment import SANITIZED_HOST, cli, cli_json, shared_file
from support.keras_models import convert

BOTH = pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras 3", "keras 2"])


@pytest.fixture(autouse=True)
def seed():
    keras.utils.set_random_seed(0)
    tf_keras.utils.set_random_seed(0)


def real_outputs(result, folder):
    tensors = load_model(folder / "reference.tflite").graph.outputs
    return [
        (result.outputs[t.name][:, 0] - np.float64(t.zero_point)) * (t.scale or 1) for t in tensors
    ]


@pytest.mark.parametrize("name", ["vww.h5", "resnet.h5", "ad01.h5"])
def test_cuts_and_auto_picks_are_the_known_ones(name):
    known = json.loads(shared_file("models/keras_cuts.json").read_text())[name]
    path = shared_file(f"models/{name}")
    cuts = mcusplit.analyze(path).cuts
    assert [cut.after for cut in cuts if cut.tensors == 1] == known["valid"]
    assert any(cut.tensors > 1 for cut in cuts) == (name == "resnet.h5")
    for count, picks in known["auto"].items():
        assert mcusplit.analyze(path, auto=int(count)).split_at == picks


@pytest.mark.sweep(per=lambda name, cut: name.endswith(".h5"))
@pytest.mark.parametrize(
    ("name", "cut"), [("resnet.h5", 6), ("vww.h5", 39), ("ad01.h5", 12), ("kws_saved_model", 10)]
)
def test_real_models_run_on_two_boards(name, cut, tmp_path, caplog):
    result = mcusplit.run(
        shared_file(f"models/{name}"),
        ["qemu-m4"] * 2,
        tmp_path,
        split_at=[cut],
        calibration="random",
        samples=2,
    )
    assert (result.ok, result.reference, len(result.devices)) == (True, "tflite-micro", 2)
    assert "from fusing" not in caplog.text
    assert "MUL" not in {
        layer.operator for layer in load_model(tmp_path / "reference.tflite").graph.layers
    }


def tangled(library):
    """A nested model, a shared layer, `a + b`, an input that joins late, and an early exit."""
    layers = library.layers
    first, late = library.Input((6,), name="first"), library.Input((4,), name="late")
    inner = library.Sequential(
        [library.Input((6,)), layers.Dense(5, activation="tanh"), layers.Dense(4)], name="inner"
    )
    shared = layers.Dense(4, name="shared")
    a = shared(inner(first))
    early = layers.Dense(2, name="early")(a)
    b = layers.Dropout(0.5)(shared(layers.Dense(4, activation="relu")(a) + late))
    return library.Model([first, late], [early, layers.Dense(3, name="last")(a * b)])


@pytest.mark.parametrize(
    ("library", "suffix"),
    [(keras, ".keras"), (tf_keras, ".h5"), (tf_keras, ".keras"), (tf_keras, "")],
)
def test_a_tangled_model_splits_at_every_cut(library, suffix, tmp_path):
    model, path = tangled(library), tmp_path / f"net{suffix}"
    model.save(str(path))
    cuts = [cut.after for cut in mcusplit.analyze(path).cuts]
    written = mcusplit.split(path, tmp_path / "out", split_at=cuts)
    assert [(check.files, check.ok) for check in written.checks] == [("h5", True), ("tflite", True)]
    assert len(list(tmp_path.glob("out/groups/h5/*.h5"))) == len(cuts) + 1 >= 5


@BOTH
def test_a_model_object_goes_to_firmware(library, tmp_path):
    model = tangled(library)
    data = {
        "first": np.random.default_rng(0).normal(size=(30, 6)),
        "late": np.random.default_rng(1).normal(size=(30, 4)),
    }
    partition = mcusplit.segment(model).at_branches()
    expected = model([values.astype(np.float32) for values in data.values()])
    np.testing.assert_allclose(
        partition(data["first"][:1], late=data["late"][:1])[1], expected[1][:1], atol=1e-5
    )
    result = mcusplit.run(partition, [SANITIZED_HOST], tmp_path, calibration=data, inputs=data)
    assert result.ok
    for ours, theirs in zip(real_outputs(result, tmp_path), expected, strict=True):
        assert np.abs(ours - theirs).max() < 0.05 * np.abs(theirs).max()


def test_a_keras_3_h5_is_known_by_its_content(tmp_path):
    model = keras.Sequential(
        [keras.Input((None, None, 2)), keras.layers.Conv2D(3, 3), keras.layers.GlobalMaxPooling2D()]
    )
    model.save(tmp_path / "net.h5")
    path = (tmp_path / "net.h5").rename(tmp_path / "net.model")
    with pytest.raises(mcusplit.InputError, match="--input-shape"):
        mcusplit.analyze(path)
    layers = cli_json("split", path, "--analyze", "--input-shape", "7,9,2")["layers"]
    assert (layers[0]["output_shapes"], layers[0]["macs"], layers[0]["parameters"]) == (
        [[1, 5, 7, 3]],
        35 * 54,
        57,
    )


def test_an_exported_saved_model(tmp_path):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, activation="tanh")])
    model.export(tmp_path / "saved")
    x = np.ones((1, 4), np.float32)
    np.testing.assert_allclose(mcusplit.segment(tmp_path / "saved")(x), model(x), atol=1e-6)


@pytest.mark.sweep(per="kind")
@BOTH
@pytest.mark.parametrize(("kind", "steps"), [("LSTM", 10), ("LSTM", 100), ("GRU", 10), ("GRU", 30)])
def test_recurrent_layers_start_from_zero_each_time(library, kind, steps, tmp_path):
    model = library.Sequential(
        [library.Input((steps, 3)), getattr(library.layers, kind)(8), library.layers.Dense(4)]
    )
    data = np.random.default_rng(0).normal(size=(2, steps, 3)).astype(np.float32)[[0, 0, 1]]
    options = {"calibration": data} if steps > 10 else {}
    result = mcusplit.run(model, ["qemu-m4"], tmp_path, inputs=data, **options)
    operators = {
        layer.operator for layer in load_model(tmp_path / "reference.tflite").source.layers
    }
    assert result.ok
    assert ("WHILE" in operators) == (kind == "GRU")
    assert ("UNIDIRECTIONAL_SEQUENCE_LSTM" in operators) == (kind == "LSTM")
    (outputs,) = real_outputs(result, tmp_path)
    np.testing.assert_array_equal(outputs[0], outputs[1])
    np.testing.assert_allclose(outputs, model(data), atol=0.06 if options else 1e-5)


@BOTH
def test_a_stateful_layer_keeps_its_state(library, tmp_path):
    source = library.Input((3, 2), batch_size=1)
    model = library.Model(source, library.layers.LSTM(4, stateful=True)(source))
    data = np.ones((3, 3, 2), np.float32)
    result = mcusplit.run(model, [SANITIZED_HOST], tmp_path, inputs=data)
    np.testing.assert_allclose(
        real_outputs(result, tmp_path)[0], [model(x[None])[0] for x in data], atol=1e-5
    )


@BOTH
def test_an_embedding_runs_on_a_board(library, tmp_path):
    layers = library.layers
    model = library.Sequential(
        [library.Input((6,), dtype="int32"), layers.Embedding(50, 4), layers.Flatten()]
    )
    words = np.array([[5, 49, 0, 1, 1, 7]], np.int32)
    result = mcusplit.run(model, ["host"], tmp_path, inputs=words)
    np.testing.assert_array_equal(real_outputs(result, tmp_path)[0], model(words))
    with pytest.raises(InputError, match="GATHER"):
        mcusplit.verify(tmp_path, inputs=-words)


def test_a_users_own_handling_of_negative_indices_is_not_removed(tmp_path):
    words = keras.Input((6,), dtype="int32")
    rows = keras.layers.Embedding(50, 4)(keras.ops.where(words < 0, 0, words))
    model, data = keras.Model(words, rows), np.array([[-3, 0, 7, -1, 49, 2]], np.int32)
    result = mcusplit.run(model, ["host"], tmp_path, inputs=data)
    np.testing.assert_allclose(real_outputs(result, tmp_path)[0], model(data))


@BOTH
def test_layers_act_as_in_predict(library, tmp_path):
    layers = library.layers

    class DoubledInTraining(layers.Layer):
        def call(self, x, training=True):
            return x * 2 if training else x

    augmented = library.Sequential([layers.RandomFlip(), layers.RandomBrightness(0.2)])
    parts = [augmented, layers.RandomZoom(0.2), DoubledInTraining(), layers.Conv2D(2, 3)]
    model = library.Sequential([library.Input((6, 6, 1)), *parts])
    data = np.random.default_rng(0).normal(size=(2, 6, 6, 1)).astype(np.float32)
    result = mcusplit.run(model, ["host"], tmp_path, inputs=data)
    expected = model.predict(data, verbose=0)
    np.testing.assert_allclose(real_outputs(result, tmp_path)[0], expected, atol=1e-5)
    np.testing.assert_allclose(mcusplit.segment(model)(data[0]), expected[:1], atol=1e-5)


def test_an_lstm_with_nothing_but_dropout_around_it(tmp_path):
    model = keras.Sequential([keras.Input((3, 2)), keras.layers.LSTM(2), keras.layers.Dropout(0.5)])
    data = np.ones((1, 3, 2), np.float32)
    (content,) = mcusplit.segment(model).save(lambda _, content: content)
    (tmp_path / "lstm.tflite").write_bytes(content)
    ours = mcusplit.segment(tmp_path / "lstm.tflite")(data)
    np.testing.assert_allclose(ours, model(data), atol=1e-6)


@BOTH
def test_layers_that_repeat_or_reverse_run_on_a_board(library, tmp_path):
    layers = library.layers
    parts = [
        layers.UpSampling2D((2, 3)),
        library.Sequential([layers.UpSampling2D()]),
        layers.Flatten(),
        layers.Dense(3),
        layers.RepeatVector(2),
        layers.UpSampling1D(),
        layers.Bidirectional(layers.SimpleRNN(2, return_sequences=True)),
    ]
    model = library.Sequential([library.Input((2, 2, 2)), *parts])
    data = np.random.default_rng(0).normal(size=(4, 2, 2, 2)).astype(np.float32)
    result = mcusplit.run(model, ["host"], tmp_path, inputs=data, calibration=data)
    assert (result.ok, result.reference) == (True, "tflite-micro")
    np.testing.assert_allclose(real_outputs(result, tmp_path)[0], model(data), atol=0.06)
    first = load_model(tmp_path / "reference.tflite").graph.layers[0]
    assert first.operator == "RESIZE_NEAREST_NEIGHBOR"


@BOTH
def test_no_cut_loses_a_mask(library, tmp_path):
    layers = library.layers
    y = source = library.Input((6,), dtype="int32")
    for layer in (
        layers.Embedding(500, 4, mask_zero=True, name="words"),
        layers.Dense(3),
        layers.GlobalAveragePooling1D(),
        layers.Dense(2),
    ):
        y = layer(y)
    model, padded = library.Model(source, y), np.array([[5, 77, 300, 0, 0, 0]], np.int32)
    assert [cut.after for cut in mcusplit.analyze(model).cuts if cut.after] == [3]
    with pytest.raises(InputError, match=r"'mask of words' is used on both sides"):
        mcusplit.generate(model, ["host"] * 2, tmp_path, split_at=[1])
    parts = mcusplit.segment(model).subdivide(count=9)
    np.testing.assert_allclose(parts(padded), model(padded), atol=1e-6)


@BOTH
def test_a_mask_passes_an_lstm_of_another_branch(library):
    layers = library.layers
    words, signal = library.Input((4,), dtype="int32"), library.Input((3, 2))
    # The layers run by their distance from the output, so the LSTM comes between these two.
    masked = layers.Dense(2)(layers.Embedding(500, 4, mask_zero=True)(words))
    mean, memory = layers.GlobalAveragePooling1D()(masked), layers.Dense(2)(layers.LSTM(2)(signal))
    model = library.Model([words, signal], layers.Add()([mean, memory]))
    (content,) = mcusplit.segment(model).save(lambda _, content: content)
    arrays = [np.array([[5, 77, 0, 0]], np.int32), np.ones((1, 3, 2), np.float32)]
    interpreter = tf.lite.Interpreter(model_content=content)
    interpreter.allocate_tensors()
    for details, array in zip(interpreter.get_input_details(), arrays, strict=True):
        interpreter.set_tensor(details["index"], array)
    interpreter.invoke()
    ours = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    np.testing.assert_allclose(ours, model(arrays), atol=1e-6)


def test_a_conversion_that_only_tflm_runs_is_checked_too(tmp_path, monkeypatch):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, activation="softplus")])
    mcusplit.split(model, tmp_path / "right", verify=False)

    def without_the_logarithm(graph):
        layers = (replace(x, operator="SIN") if x.operator == "LOG" else x for x in graph.layers)
        return replace(graph, layers=tuple(layers))

    monkeypatch.setattr("mcusplit.model.frontends.keras.lowering.for_boards", without_the_logarithm)
    with pytest.raises(ConversionError, match="differs from the original"):
        mcusplit.split(model, tmp_path / "wrong", verify=False)


def test_a_cut_before_batch_normalization_is_kept_with_a_warning(tmp_path, caplog):
    written = mcusplit.split(
        shared_file("models/ad01.h5"), tmp_path, split_at=[1], calibration="random"
    )
    assert written.ok
    assert "layer 1 (Dense) and layer 2 (BatchNormalization) from fusing" in caplog.text
    first, second = (
        load_model(tmp_path / f"groups/tflite/group_{index}.tflite").graph for index in (0, 1)
    )
    assert (first.outputs[0].name, first.outputs[0].scale) == ("dense", second.inputs[0].scale)
    assert [layer.operator for layer in (*first.layers, *second.layers)][:3] == [
        "FULLY_CONNECTED",
        "MUL",
        "ADD",
    ]
    with pytest.raises(mcusplit.InputError, match="nearest is 27"):
        mcusplit.analyze(shared_file("models/ad01.h5"), split_at=[28])


@pytest.mark.parametrize(
    ("library", "suffix"), [(keras, ".keras"), (tf_keras, ".h5"), (tf_keras, "")]
)
def test_a_lambda_needs_permission(library, suffix, tmp_path):
    path = tmp_path / f"net{suffix}"
    library.Sequential(
        [library.Input((4,)), library.layers.Lambda(lambda x: x * 2, output_shape=(4,))]
    ).save(str(path))
    assert "--allow-code" in cli("analyze", path, status=2).stderr
    assert mcusplit.segment(path, allow_code=True)(np.ones((1, 4))).tolist() == [[2] * 4]


def test_custom_objects_need_permission(tmp_path):
    code = tmp_path / "mine.py"
    code.write_text(
        "import keras\nclass Halve(keras.layers.Layer):\n    def call(self, x): return x / 2\n"
    )
    namespace = {"__name__": "mine"}
    exec(code.read_text(), namespace)
    keras.Sequential([keras.Input((4,)), namespace["Halve"](), keras.layers.Dense(2)]).save(
        tmp_path / "net.keras"
    )
    with pytest.raises(mcusplit.InputError, match=r"code that would run.*Halve"):
        mcusplit.analyze(tmp_path / "net.keras")
    assert mcusplit.split(
        tmp_path / "net.keras", tmp_path / "out", split_at=[0], allow_code=True, custom_objects=code
    ).ok


def test_a_quantisation_aware_model_keeps_its_scales(tmp_path):
    fake = tf.quantization.fake_quant_with_min_max_args

    class AwareDense(tf_keras.layers.Dense):
        def call(self, x):
            kernel = tf.quantization.fake_quant_with_min_max_vars(
                self.kernel, -1.27, 1.27, narrow_range=True
            )
            return fake(tf.matmul(fake(x, -1.28, 1.27), kernel) + self.bias, -5.0, 5.2)

    model = tf_keras.Sequential([tf_keras.Input((6,)), AwareDense(4)])
    data = np.random.default_rng(0).uniform(-1, 1, (20, 6)).astype(np.float32)
    result = mcusplit.run(model, ["host"], tmp_path, inputs=data)
    (dense,) = (
        x
        for x in load_model(tmp_path / "reference.tflite").graph.layers
        if x.operator == "FULLY_CONNECTED"
    )
    assert [t.scale for t in (*dense.inputs[:2], *dense.outputs)] == pytest.approx(
        [0.01, 0.01, 0.04]
    )
    assert np.abs(real_outputs(result, tmp_path)[0] - model(data)).max() < 0.041


@pytest.mark.sweep
@pytest.mark.parametrize(("name", "high"), [("resnet.h5", 255), ("vww.h5", 1), ("ad01.h5", 30)])
def test_the_error_is_no_worse_than_that_of_tensorflows_quantiser(name, high, tmp_path):
    whole = tf_keras.models.load_model(shared_file(f"models/{name}"), compile=False)
    whole.layers[
        -1
    ].activation = tf_keras.activations.linear  # A saturated softmax hides the error.
    source = tf_keras.Input(whole.input_shape[1:], batch_size=1)
    model = tf_keras.Model(source, whole(source))
    # Smooth enough for the image models to respond.
    coarse = np.random.default_rng(0).uniform(
        0, high, (260, *(min(n, 6) for n in source.shape[1:-1]), source.shape[-1])
    )
    data = np.float32(tf.image.resize(coarse, source.shape[1:3]) if coarse.ndim == 4 else coarse)
    calibration, test = data[:60], data[60:]
    mcusplit.generate(model, ["host"], tmp_path / "out", calibration=calibration)
    exact, errors = np.asarray(whole(test)), []
    for path in (
        tmp_path / "out/reference.tflite",
        convert(model, tmp_path / "theirs.tflite", data=[calibration]),
    ):
        (output,) = load_model(path).graph.outputs
        stored = np.array(
            [each[output.name][0] for each in judged_values(path, {output.name}, test)], float
        )
        errors.append(
            np.sqrt(np.square((stored - output.zero_point) * output.scale - exact).mean())
        )
    print(f"RMS error: ours {errors[0]:.4f}, TensorFlow's {errors[1]:.4f}")
    assert errors[0] <= errors[1]


@BOTH
def test_reshapes_and_dilated_conv1d_with_an_open_batch(library, tmp_path):
    layers = library.layers
    convolution = layers.Conv1D(8, 3, padding="causal", dilation_rate=2)
    steps = [
        layers.Reshape((24, 3)),
        convolution,
        layers.MaxPooling1D(),
        layers.Flatten(),
        layers.Dense(4),
    ]
    model = library.Sequential([library.Input((72,)), *steps])
    data = np.random.default_rng(0).normal(size=(8, 72)).astype(np.float32)
    result = mcusplit.run(
        model, ["qemu-m4"] * 2, tmp_path, split_at=[1], calibration=data, inputs=data
    )
    assert result.ok
    assert (
        np.abs(real_outputs(result, tmp_path)[0] - model(data)).max()
        < 0.05 * np.abs(model(data)).max()
    )


def test_layers_that_no_board_runs_are_still_split(tmp_path):
    angle = keras.layers.Dense(3, activation=lambda x: keras.ops.arctan2(x, x + 1))
    model = keras.Sequential([keras.Input((4,)), angle, keras.layers.Dense(2)])
    written = mcusplit.split(model, tmp_path, split_at=[0], verify=False)
    assert len(written.plan.groups) == 2
    assert "ATAN2" in {
        x.operator for x in load_model(tmp_path / "groups/tflite/group_0.tflite").graph.layers
    }
    with pytest.raises(mcusplit.UnsupportedError, match="ATAN2"):
        mcusplit.generate(model, ["host"], tmp_path / "project")


def test_a_model_deeper_than_pythons_recursion_limit(tmp_path):
    usual_limit = sys.getrecursionlimit()
    x = source = tf_keras.Input((2,))
    for _ in range(usual_limit + 100):
        x = tf_keras.layers.ReLU()(x)
    sys.setrecursionlimit(4 * usual_limit)
    try:
        tf_keras.Model(source, x).save(tmp_path / "deep.h5")
    finally:
        sys.setrecursionlimit(usual_limit)
    assert len(mcusplit.analyze(tmp_path / "deep.h5").cuts) == usual_limit + 99
    assert sys.getrecursionlimit() == usual_limit
