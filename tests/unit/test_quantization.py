import numpy as np
import pytest

import mcusplit
from mcusplit.base.progress import no_progress
from mcusplit.ir.graph import FLOAT32
from mcusplit.ir.ops.registry import TFLM
from mcusplit.model.frontends import load_model
from mcusplit.model.frontends.tflite import write_tflite
from mcusplit.model.quantization.interface import Form
from mcusplit.model.quantization.report import ERROR_SAMPLES, layer_errors
from mcusplit.model.quantization.tuning import Basis, Recipe, Setting
from mcusplit.model.quantization.verdict import shared_out
from mcusplit.model.samples import seeded_samples
from support.ailing_models import snr_db, wheel_answer
from support.builder import Builder
from support.checks import assert_reference_is_right, judged_values
from support.environment import shared_model
from support.random_graphs import operators_for, sweep

pytestmark = pytest.mark.usefixtures("wheel")
# Division by numbers near zero has no useful integer form, and any rounding may cross a jump.
ILL_CONDITIONED = ("DIV", "FLOOR_DIV", "FLOOR_MOD", "ROUND")


def quantized(path, folder, **options):
    written = mcusplit.generate(path, ["host"], folder / "out", **options)
    return folder / "out" / "reference.tflite", written.quantization


def every_float_operator(seed, count):
    """Those that TFLM lacks in every form are judged by LiteRT, in test_wholes.py."""
    net = Builder(seed, FLOAT32)
    left_out = ("QUANTIZE", "CAST", "SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND", "EMBEDDING_LOOKUP")
    for name in operators_for(FLOAT32, [TFLM]):
        if name not in left_out:
            sweep(net, name, count)
    return net


@pytest.mark.parametrize(("mode", "usual_error"), [("int8", 0.02), ("int16", 0.002)])
def test_every_float_operator_is_quantised_to_something_that_tflm_runs(mode, usual_error, tmp_path):
    source = every_float_operator(9, 2).save(tmp_path)
    path, report = quantized(source, tmp_path, calibration="random", state="reset", quantize=mode)
    assert_reference_is_right(path, 1)
    assert np.median([layer.relative_error for layer in report.layers]) < usual_error
    assert [
        (x.operator, x.relative_error)
        for x in report.layers
        if x.relative_error > 0.2 and x.operator not in ILL_CONDITIONED
    ] == []


@pytest.mark.parametrize("seed", range(3))
def test_any_mix_of_widths_is_something_that_tflm_runs(seed, tmp_path):
    graph = load_model(every_float_operator(seed, 1).save(tmp_path)).graph
    setting = Setting(seeded_samples(graph, 8), False, True, no_progress)
    basis = Basis(Form.of(graph), setting.samples, setting, in_detail=True)
    random = np.random.default_rng(seed)
    wide = frozenset(tensor for tensor in basis.quantizer.class_of if random.random() < 0.3)
    mixed = Recipe(basis, feeds_back=True, narrowing="saturation", wide=wide).graph
    (tmp_path / "mixed.tflite").write_bytes(write_tflite(mixed))
    assert_reference_is_right(tmp_path / "mixed.tflite", 2)
    errors = layer_errors(graph, mixed, setting.samples, False, lambda layer: layer.operator)
    assert [x for x in errors if x.relative_error > 0.2 and x.operator not in ILL_CONDITIONED] == []


def test_an_int8_lstm_loads_in_litert(tmp_path):
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    net = Builder(2, FLOAT32)
    sweep(net, "UNIDIRECTIONAL_SEQUENCE_LSTM", 3)
    path, _ = quantized(net.save(tmp_path), tmp_path, calibration="random")
    interpreter = litert.Interpreter(model_path=str(path))
    interpreter.allocate_tensors()
    interpreter.invoke()
    assert {each["dtype"] for each in interpreter.get_output_details()} == {np.int8}


@pytest.mark.parametrize("name", ["resnet_float", "kws_hybrid"])
def test_float_and_hybrid_files_need_no_tensorflow(name, tmp_path, caplog):
    path, _ = quantized(shared_model(name), tmp_path, calibration="random")
    before, after = (load_model(each).graph for each in (shared_model(name), path))
    assert {layer.outputs[0].dtype.name for layer in after.layers} == {"int8"}
    errors = layer_errors(before, after, seeded_samples(before, ERROR_SAMPLES), False, str)
    assert max(layer.relative_error for layer in errors) < 0.15
    assert "for sizing only" in caplog.text
    assert_reference_is_right(path, 2)


def test_the_report_is_what_the_wheel_measures_on_held_out_samples(tmp_path):
    net = Builder(1, FLOAT32)
    net.dense(net.dense(net.input(1, 8), 16, activation=1), 12)
    source, data = net.save(tmp_path), np.random.default_rng(0).normal(size=(300, 8))
    exact = wheel_answer(source, data)[:, 0]
    labels = np.where(np.arange(300) < 240, exact.argmax(1), exact.argmin(1))
    path, report = quantized(source, tmp_path, calibration=data, labels=labels)
    _, held = shared_out(load_model(source).graph, 300, False)
    right, given = exact[held], wheel_answer(path, data[held])[:, 0]
    (output,) = report.outputs
    assert report.samples == len(held) == 75
    assert report.agreement == pytest.approx(np.mean(given.argmax(1) == right.argmax(1)))
    assert output.snr_db == pytest.approx(snr_db(right, given), abs=0.02)
    assert output.channel_snr_db == pytest.approx(list(map(snr_db, right.T, given.T)), abs=0.02)
    assert report.layers[-1].relative_error == pytest.approx(
        10 ** (-snr_db(right[:ERROR_SAMPLES], given[:ERROR_SAMPLES]) / 20), 1e-3
    )
    assert [report.float_accuracy, report.int8_accuracy] == [
        np.mean(each.argmax(1) == labels[held]) for each in (right, given)
    ]
    model_bytes = path.read_bytes()
    data[held] *= 3
    assert quantized(source, tmp_path, calibration=data)[0].read_bytes() == model_bytes


def test_a_cut_does_not_change_the_quantised_model(tmp_path):
    whole = quantized(shared_model("resnet_float"), tmp_path, calibration="random")[0].read_bytes()
    assert (
        quantized(shared_model("resnet_float"), tmp_path, calibration="random", split_at=[5])[
            0
        ].read_bytes()
        == whole
    )


def test_a_large_bias_on_tiny_weights_survives(tmp_path):
    net = Builder(dtype=FLOAT32)
    inputs = [
        net.input(1, 4),
        net.constant([[1e-12] * 4, [0.5] * 4], FLOAT32),
        net.constant([3, 0], FLOAT32),
    ]
    net.layer("FULLY_CONNECTED", inputs, net.activation((1, 2)), "FullyConnectedOptions")
    assert (
        quantized(net.save(tmp_path), tmp_path, calibration="random")[1].layers[0].relative_error
        < 0.01
    )


def test_logits_that_have_all_but_vanished_still_make_a_softmax(tmp_path):
    net = Builder(1, FLOAT32)
    logits = net.dense(net.input(1, 6), 4, has_bias=False)
    net.layers[0].inputs[1].data[:] *= 1e-9
    net.softmax(logits)
    path, _ = quantized(net.save(tmp_path), tmp_path, calibration="random")
    name = load_model(path).graph.outputs[0].name
    assert (judged_values(path, {name})[0][name] == -128 + 256 // 4).all()


def test_without_calibration_the_model_stays_float_and_says_so(tmp_path, caplog):
    path, report = quantized(shared_model("resnet_float"), tmp_path)
    assert (path.read_bytes(), report) == (shared_model("resnet_float").read_bytes(), None)
    assert "give --calibration" in caplog.text
