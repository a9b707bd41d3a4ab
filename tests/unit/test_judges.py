"""Where TFLM has no answer or a wrong one, another judge takes over and the user is told."""

import numpy as np
import pytest

from mcusplit.compiler.partition import Goal, place
from mcusplit.ir.graph import FLOAT32, INT8, INT16, INT64
from mcusplit.model.frontends import load_model
from mcusplit.target.board import load_board, with_backends
from support.builder import Builder, quantization
from support.checks import assert_reference_is_right, judged_values
from support.random_layers import add_layer
from support.random_layers.reductions import arg_max

pytestmark = pytest.mark.usefixtures("wheel")


def test_litert_judges_only_the_layers_that_tflm_lacks(tmp_path, caplog):
    """LiteRT rounds dense layers otherwise, so it must not get the whole model."""
    net = Builder()
    hidden = net.dense(net.input(400, 16), 16)
    scores = net.dense(net.layer("EXP", [hidden], net.activation(hidden.shape, 4)), 16)
    arg_max(net, scores, "ARG_MAX", INT64)
    assert_reference_is_right(net.save(tmp_path), reference="tflite-micro+litert")
    assert "layer 1 (EXP), layer 3 (ARG_MAX); the judge there is LiteRT" in caplog.text


@pytest.mark.real_processes
def test_numpy_stands_in_for_the_one_layer_where_the_wheel_aborts(tmp_path, caplog):
    """TFLM's softmax aborts where 512 or more classes are equally likely."""
    net = Builder()
    output = net.softmax(net.dense(net.dense(net.input(1, 4), 4), 1000, gain=1e-3, has_bias=False))
    results = judged_values(net.save(tmp_path), {output.name}, 2, "tflite-micro+numpy")
    assert (results[1][output.name] == -128).all()
    assert "could not run layer 2 (SOFTMAX)" in caplog.text


def padded_to_batches(dtype, zero_point):
    net = Builder(dtype=dtype)
    source = net.input(1, 2, 1, zero_point=zero_point)
    output = net.layer(
        "SPACE_TO_BATCH_ND",
        [source, net.constant([2]), net.constant([[1, 1]])],
        net.like(source, (2, 2, 1)),
    )
    return net, output


@pytest.mark.parametrize(("dtype", "zero_point"), [(INT8, -9), (INT8, 0), (FLOAT32, 0)])
def test_space_to_batch_pads_with_real_zero(dtype, zero_point, tmp_path):
    """TFLM pads with a value that it never sets."""
    net, output = padded_to_batches(dtype, zero_point)
    path = net.save(tmp_path)
    (result,) = judged_values(path, {output.name}, np.array([[5, 6]], dtype), "litert")
    assert result[output.name].ravel().tolist() == [zero_point, 6, 5, zero_point]
    assert_reference_is_right(path, reference="litert")


@pytest.mark.real_processes
@pytest.mark.parametrize("dtype", [INT8, FLOAT32])
def test_a_judge_that_reads_unset_memory_is_found_out(dtype, tmp_path, caplog, monkeypatch):
    """As if nobody knew of that fault. The slice hides it from the model's output."""
    monkeypatch.setattr("mcusplit.ir.ops.registry.pads_with_unset_value", lambda layer: False)
    net, batches = padded_to_batches(dtype, 0)
    inputs = [batches, net.constant([0, 1, 0]), net.constant([1, 1, 1])]
    output = net.layer("SLICE", inputs, net.like(batches, (1, 1, 1)))
    (result,) = judged_values(
        net.save(tmp_path), {output.name}, np.array([[5, 6]], dtype), "tflite-micro+numpy"
    )
    assert result[output.name].item() == 6
    assert "layer 0 (SPACE_TO_BATCH_ND): its answer depends on what its memory held" in caplog.text


@pytest.mark.parametrize(("dtype", "zero_point"), [(INT8, -9), (INT8, 0), (FLOAT32, 0)])
def test_a_board_that_runs_tflm_gets_its_padding_from_a_pad(dtype, zero_point, tmp_path):
    net, _ = padded_to_batches(dtype, zero_point)
    board = with_backends([load_board("qemu-m4")], "tflm", ())
    (tmp_path / "group.tflite").write_bytes(
        place(net.graph(), board, Goal()).devices[0].groups[0].content
    )
    name = load_model(tmp_path / "group.tflite").graph.outputs[0].name
    (result,) = judged_values(tmp_path / "group.tflite", {name}, np.array([[5, 6]], dtype))
    assert result[name].ravel().tolist() == [zero_point, 6, 5, zero_point]


def test_small_quotients_are_near_the_true_ones(tmp_path):
    """TFLM gives 127 for -1 / -128 here."""
    net = Builder()
    net.inputs = [
        net.tensor((256, 1), INT8, quantization(0.05), name="a"),
        net.tensor((255,), INT8, quantization(0.03), name="b"),
    ]
    output = net.layer(
        "DIV", net.inputs, net.tensor((256, 255), INT8, quantization(0.7)), "DivOptions"
    )
    a = np.arange(-128, 128).astype(np.int8)
    (result,) = judged_values(
        net.save(tmp_path), {output.name}, {"a": a[None], "b": a[a != 0][None]}, "numpy"
    )
    true = np.clip(a[:, None] * 0.05 / (a[a != 0] * 0.03) / 0.7, -128, 127)
    assert np.abs(result[output.name] - true).max() < 0.76


def stored_as(net, source, dtype):
    return net.layer("CAST", [source], net.tensor(source.shape, dtype))


@pytest.mark.parametrize("operator", ["NEG", "SQUARE"])
def test_int8_that_no_runtime_has_equals_the_wheel_by_way_of_float(operator, tmp_path):
    net = Builder()
    source = net.input(3000)
    direct = net.layer(operator, [source], net.activation((3000,)))
    real = net.layer("DEQUANTIZE", [source], net.tensor((3000,), FLOAT32))
    real = net.layer(operator, [real], net.tensor((3000,), FLOAT32))
    roundabout = net.layer("QUANTIZE", [real], net.like(direct, (3000,)))
    (result,) = judged_values(
        net.save(tmp_path), {direct.name, roundabout.name}, 1, "tflite-micro+numpy"
    )
    np.testing.assert_array_equal(result[direct.name], result[roundabout.name])


@pytest.mark.parametrize("operator", ["ARG_MAX", "DEPTH_TO_SPACE", "SPACE_TO_DEPTH"])
def test_int16_that_no_runtime_has_equals_the_wheel_by_way_of_float(operator, tmp_path):
    net = Builder(dtype=INT16)
    source = net.input(1, 4, 6, 8)
    for each in (source, stored_as(net, source, FLOAT32)):
        net.random = np.random.default_rng(0)
        add_layer(net, operator, each)
    names = [layer.outputs[0].name for layer in net.layers[1:]]
    (result,) = judged_values(net.save(tmp_path), set(names), 1, "tflite-micro+numpy")
    np.testing.assert_array_equal(result[names[0]], result[names[1]])
