"""What the quantiser repairs by default and on request, as the tflite-micro wheel measures it."""

import json

import numpy as np
import pytest

import mcusplit
from mcusplit.ir.graph import FLOAT32, INT8, INT16
from mcusplit.model.frontends import load_model
from support import ailing_models as models
from support.ailing_models import snr_db, wheel_answer, wheel_answers
from support.builder import Builder
from support.checks import assert_firmware_is_right
from support.environment import SANITIZED_HOST

pytestmark = pytest.mark.usefixtures("wheel")


def quantized(case, name="out", **options):
    folder = case.path.parent / name
    written = mcusplit.generate(
        case.path, ["host"], folder, calibration=case.calibration, **options
    )
    return folder / "reference.tflite", written.quantization


def unseen_snr_db(case, **options):
    path, _ = quantized(case, **options)
    return snr_db(wheel_answer(case.path, case.unseen), wheel_answer(path, case.unseen))


def types_of(path):
    return [layer.outputs[0].dtype for layer in load_model(path).graph.layers]


def test_one_glitch_does_not_set_the_ranges(tmp_path, caplog):
    case = models.plain(tmp_path)
    clean_db = unseen_snr_db(case)
    case.calibration[[3, 4], 5] = 327.67, -327.68
    assert unseen_snr_db(case, quantize="minmax") < clean_db - 15
    assert "far beyond" not in caplog.text
    assert unseen_snr_db(case) > clean_db - 1
    assert "went far beyond the others" in caplog.text


def test_a_small_output_has_room_for_values_that_calibration_did_not_reach(tmp_path):
    net = Builder(6, FLOAT32)
    net.dense(net.input(1, 4), 3)
    case = models.case(net, tmp_path, lambda random, n: random.normal(size=(n, 4)))
    case.unseen = np.random.default_rng(1).normal(size=(1000, 4))
    assert unseen_snr_db(case) > unseen_snr_db(case, quantize="minmax") + 3


def test_probabilities_keep_the_format_that_users_expect(tmp_path):
    net = Builder(6, FLOAT32)
    logits = net.dense(net.input(1, 4), 3)
    net.reshape(net.softmax(logits), 3)
    net.layer("LOGISTIC", [logits], net.activation(logits.shape))
    case = models.case(net, tmp_path, lambda random, n: random.normal(0, 2, (n, 4)))
    outputs = load_model(quantized(case)[0]).graph.outputs
    assert [(t.scale, t.zero_point) for t in outputs] == [(1 / 256, -128)] * 2


def test_uneven_channels_are_evened_out_by_default(tmp_path):
    case = models.uneven(tmp_path, "RELU")
    assert unseen_snr_db(case) > unseen_snr_db(case, quantize="minmax") + 10


@pytest.mark.parametrize(("options", "gain_db"), [({}, 3), ({"bits": 3}, 8)])
def test_weights_make_up_for_each_others_errors(options, gain_db, tmp_path):
    net = Builder(5, FLOAT32)
    net.dense(net.input(1, 96), 32)
    weights = net.layers[0].inputs[1].data
    weights[:, 0] = 0 if options else 8  # It makes the steps coarse, and its input is silent.
    mixing = np.random.default_rng(0).normal(size=(6, 96)) * (np.arange(96) > 0)
    case = models.case(net, tmp_path, lambda random, n: random.normal(size=(n, 6)) @ mixing)
    if options:
        plain = mcusplit.compress(quantized(case)[0], tmp_path / "plain.tflite", **options).output
        plain_db = snr_db(wheel_answer(case.path, case.unseen), wheel_answer(plain, case.unseen))
    else:
        plain_db = unseen_snr_db(case, quantize="minmax")
    assert unseen_snr_db(case, **options) > plain_db + gain_db


@pytest.mark.parametrize("make", [models.sensor, models.detector])
def test_inputs_and_outputs_keep_their_meaning_unless_asked(make, tmp_path):
    case = make(tmp_path)
    path, report = quantized(case)
    before, after = (load_model(each).graph for each in (case.path, path))
    for old, new in zip(*(x.inputs + x.outputs for x in (before, after)), strict=True):
        assert (new.name, new.shape, new.dtype) == (old.name, old.shape, INT8)
    assert (report.damaged, report.remedies) == (True, [])
    assert report.advice.startswith("--quantize best repairs it")


@pytest.mark.parametrize("is_folded", [False, True])
def test_best_leaves_a_normalisation_to_the_preprocessing(is_folded, tmp_path):
    case = models.sensor(tmp_path, is_folded=is_folded)
    right = wheel_answer(case.path, case.unseen)
    options = {"inputs": case.unseen, "labels": right.argmax(-1).ravel(), "samples": 100}
    result = assert_firmware_is_right(
        case.path, ["host"], tmp_path, calibration=case.calibration, quantize="best", **options
    )
    assert result.damage is None
    assert result.accuracy.share >= 0.95
    path = tmp_path / "project" / "reference.tflite"
    assert set(types_of(path)) == {INT8}
    declared = json.loads((path.parent / "plan.json").read_text())["samples"]["preprocessing"]
    prepared = (case.unseen - declared["mean"]) * declared["scale"]
    assert snr_db(right, wheel_answer(path, prepared)) > 28


def test_best_adds_to_the_preprocessing_that_was_declared(tmp_path):
    case = models.sensor(tmp_path)
    right = wheel_answer(case.path, case.unseen)
    case.calibration = case.calibration * 4 + 100
    path, _ = quantized(
        case, quantize="best", preprocessing=mcusplit.Preprocessing(scale=(0.25,), mean=(100,))
    )
    declared = json.loads((path.parent / "plan.json").read_text())["samples"]["preprocessing"]
    prepared = (case.unseen * 4 + 100 - declared["mean"]) * declared["scale"]
    assert snr_db(right, wheel_answer(path, prepared)) > 28


def test_best_gives_scores_an_output_of_their_own(tmp_path):
    case = models.detector(tmp_path)
    path, report = quantized(case, quantize="best")
    right, (boxes, scores) = (
        wheel_answer(case.path, case.unseen),
        wheel_answers(path, case.unseen).values(),
    )
    assert np.quantile(np.abs(scores - right[..., 4:]), 0.999) < 0.02
    assert snr_db(right[..., :4], boxes) > 30
    assert not report.damaged
    assert "'detections' split along axis 3" in report.remedies[0]


@pytest.mark.parametrize("activation", ["HARD_SWISH", "SWISH"])
def test_best_evens_out_channels_through_a_swish(activation, tmp_path):
    case = models.uneven(tmp_path, activation)
    assert unseen_snr_db(case, quantize="best") > max(unseen_snr_db(case) + 8, 24)
    path, report = quantized(case, quantize="best")
    assert report.remedies == ["with a scale for each channel around 1 of its swishes"]
    assert_firmware_is_right(path, ["host"], tmp_path)


def test_best_widens_only_the_layers_that_need_it(tmp_path):
    case = models.uneven(tmp_path, "ELU")
    assert unseen_snr_db(case, quantize="best") > max(unseen_snr_db(case) + 8, 24)
    path, report = quantized(case, quantize="best")
    types = types_of(path)
    assert (types[0], types[-1], INT16 in types) == (INT8, INT8, True)
    assert "int16 activations in" in report.remedies[0]
    assert report.cost.arena_bytes[0] > report.cost.arena_bytes[1] > 0
    assert_firmware_is_right(path, [SANITIZED_HOST], tmp_path)


def test_best_changes_nothing_in_a_sound_model(tmp_path):
    case = models.plain(tmp_path)
    best, usual = quantized(case, "best", quantize="best")[0], quantized(case)[0]
    assert best.read_bytes() == usual.read_bytes()


def test_int16_goes_throughout_with_int8_weights(tmp_path):
    case = models.sensor(tmp_path)
    assert unseen_snr_db(case, quantize="int16") > 30
    graph = load_model(tmp_path / "out" / "reference.tflite").graph
    assert {t.dtype for t in graph.tensors() if t.is_activation} == {INT16}
    assert {x.inputs[1].dtype for x in graph.layers if x.operator == "CONV_2D"} == {INT8}
