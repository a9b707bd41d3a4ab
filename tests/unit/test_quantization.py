import numpy as np
import pytest

import mcusplit
from mcusplit.ir.graph import FLOAT32
from mcusplit.model.frontends import load_model
from support.builder import Builder
from support.checks import assert_reference_is_right, judged_values
from support.environment import shared_model
from support.random_graphs import operators_for, sweep

pytestmark = pytest.mark.usefixtures("wheel")


def quantized(path, folder, **options):
    written = mcusplit.generate(path, ["host"], folder / "out", **options)
    return folder / "out" / "reference.tflite", written.quantization


def test_every_float_operator_is_quantised_to_something_that_tflm_runs(tmp_path):
    net = Builder(9, FLOAT32)
    for name in operators_for(FLOAT32):
        if name not in ("QUANTIZE", "CAST", "SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"):
            sweep(net, name, 2)
    path, report = quantized(net.save(tmp_path), tmp_path, calibration="random", state="reset")
    assert_reference_is_right(path, 1)
    assert np.median([layer.relative_error for layer in report.layers]) < 0.02
    # Division by numbers near zero has no useful 8-bit form.
    assert [
        (x.operator, x.relative_error)
        for x in report.layers
        if x.relative_error > 0.2 and x.operator != "DIV"
    ] == []


@pytest.mark.parametrize("name", ["resnet_float", "kws_hybrid"])
def test_float_and_hybrid_files_need_no_tensorflow(name, tmp_path, caplog):
    path, report = quantized(shared_model(name), tmp_path, calibration="random")
    assert {layer.outputs[0].dtype.name for layer in load_model(path).graph.layers} == {"int8"}
    assert max(layer.relative_error for layer in report.layers) < 0.15
    assert "for sizing only" in caplog.text
    assert_reference_is_right(path, 2)


def test_the_report_is_what_the_wheel_measures(tmp_path):
    net = Builder(1, FLOAT32)
    scores = net.dense(net.dense(net.input(1, 8), 16, activation=1), 12)
    source, data = net.save(tmp_path), np.random.default_rng(0).normal(size=(300, 8))
    exact = np.array([each[scores.name] for each in judged_values(source, {scores.name}, data)])
    labels = np.where(np.arange(300) < 240, exact.argmax(-1).ravel(), exact.argmin(-1).ravel())
    path, report = quantized(source, tmp_path, calibration=data, labels=labels)
    (output,) = load_model(path).graph.outputs
    stored = np.array(
        [each[scores.name] for each in judged_values(path, {scores.name}, data)], float
    )
    error = (stored - output.zero_point) * output.scale - exact
    assert report.layers[-1].relative_error == pytest.approx(
        np.sqrt(np.square(error).sum() / np.square(exact).sum()), 1e-3
    )
    assert (report.float_accuracy, report.int8_accuracy) == (
        0.8,
        (stored.argmax(-1).ravel() == labels).mean(),
    )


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
