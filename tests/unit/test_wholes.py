"""Normalisations, curves and attention: each is one step, and keeps its accuracy in int8."""

import re

import numpy as np
import pytest

import mcusplit
from mcusplit.ir.graph import FLOAT32
from mcusplit.ir.ops import OPERATORS
from mcusplit.ir.ops.registry import LITERT, TFLM
from support.builder import Builder
from support.checks import assert_reference_is_right, judged_values
from support.onnx_models import OnnxBuilder, run_onnx
from support.random_graphs import sweep

pytestmark = pytest.mark.usefixtures("wheel")


def generated(net, folder, board="host", **options):
    """What was written, and the kernel of each call in order."""
    written = mcusplit.generate(net.save(folder), [board], folder / "out", **options)
    (source,) = (folder / "out").glob("src/*/net_model.c")
    return written, re.findall(r"mcs_layer_\d+_(\w+)_\d+\(0, ", source.read_text())


def snr_db_in_the_wheel(net, folder, samples, written):
    (output,) = written.plan.outputs
    given = samples.transpose(0, *written.plan.samples.axes.get("x", range(samples.ndim))[1:])
    judged = judged_values(folder / "out" / "reference.tflite", {output.name}, given)
    stored = written.plan.samples.in_source_layout(
        output.name, np.stack([x[output.name] for x in judged])
    )
    right = run_onnx(net.save(folder), samples)
    error = (stored - np.float32(output.zero_point)) * output.scale - right
    return 10 * np.log10(np.square(right).sum() / np.square(error).sum())


def spelt_out(net, centres=True):
    x = net.node("Sub", "x", net.node("ReduceMean", "x", [-1])) if centres else "x"
    variance = net.node("Add", net.node("ReduceMean", net.node("Pow", x, 2.0), [-1]), 1e-3)
    return net.node("Mul", net.node("Div", x, net.node("Sqrt", variance)), net.weights(10))


def group_norm_of_pytorch(net):
    x = net.node(
        "InstanceNormalization",
        net.node("Reshape", net.conv("x", 6, 6, 1, 1), [0, 2, -1]),
        np.ones(2),
        np.zeros(2),
    )
    x = net.node("Mul", net.node("Reshape", x, [1, 6, 4, 10]), net.weights(6, 1, 1))
    return net.node("Relu", net.node("Add", x, net.weights(6, 1, 1)))


def gelu_by_erf(net):
    x = net.node("Add", net.node("Erf", net.node("Div", "x", 2**0.5)), 1.0)
    return net.node("Mul", net.node("Mul", "x", x), 0.5)


NORMALISATIONS = {
    "layer": lambda n: n.node(
        "LayerNormalization", "x", n.weights(4, 10), n.weights(4, 10), axis=2
    ),
    "layer, spelt out": spelt_out,
    "rms": lambda n: spelt_out(n, centres=False),
    "group": lambda n: n.node("GroupNormalization", "x", n.weights(6), n.weights(6), num_groups=3),
    "group, as PyTorch writes it": group_norm_of_pytorch,
    "instance": lambda n: n.node("InstanceNormalization", "x", n.weights(6), n.weights(6)),
    "l2": lambda n: n.node("Div", "x", n.node("Clip", n.node("ReduceL2", "x", [-1]), 1e-12)),
}
CURVES = {
    "gelu": lambda n: n.node("Gelu", "x"),
    "gelu by tanh": lambda n: n.node("Gelu", "x", approximate="tanh"),
    "gelu by erf": gelu_by_erf,
    "a chain": lambda n: n.node("Softplus", n.node("Selu", n.node("Mish", "x"))),
    "a choice": lambda n: n.node("Where", n.node("Less", "x", 0.0), n.node("Sin", "x"), "x"),
}


@pytest.mark.parametrize("name", [*NORMALISATIONS, *CURVES])
def test_it_is_one_step_that_the_wheel_can_judge_in_int8(name, tmp_path):
    net, kernel = (
        OnnxBuilder(6, 4, 10, opset=21),
        "standardize" if name in NORMALISATIONS else "unary",
    )
    (NORMALISATIONS | CURVES)[name](net)
    samples = np.random.default_rng(1).normal(0.5, 1.5, (6, 6, 4, 10))
    if name in NORMALISATIONS or "gelu" in name:
        assert [x for x in generated(net, tmp_path)[1] if x != "conv"] == [kernel]
    written, kernels = generated(net, tmp_path, calibration=samples)
    assert [x for x in kernels if x != "conv"] == [kernel]
    assert snr_db_in_the_wheel(net, tmp_path, samples, written) > 30


def test_what_only_resembles_a_normalisation_stays_as_it_is(tmp_path):
    net = OnnxBuilder(6, 4, 10, opset=21)
    variance = net.node("Add", net.node("ReduceMean", net.node("Abs", "x"), [-1]), 1e-3)
    net.node("Div", "x", net.node("Sqrt", variance))
    assert "standardize" not in generated(net, tmp_path)[1]


def attention(steps, mask):
    net = OnnxBuilder(2, steps, 4)
    queries, keys, values = (
        net.node("MatMul", "x", 2 * net.random.normal(0, 0.4, (4, 4))) for _ in range(3)
    )
    scores = net.node("MatMul", queries, net.node("Transpose", keys, perm=[0, 1, 3, 2]))
    is_later = np.triu(np.ones((steps, steps), bool), 1)
    if mask == "added":
        scores = net.node("Add", scores, np.where(is_later, -np.inf, 0))
    else:
        scores = net.node("Where", is_later, -1e9, scores)
    net.node("MatMul", net.node("Softmax", scores), values)
    return net


@pytest.mark.parametrize("mask", ["added", "chosen"])
def test_a_mask_leaves_the_scores_their_precision(mask, tmp_path):
    net, samples = attention(6, mask), np.random.default_rng(1).normal(size=(6, 2, 6, 4))
    written, _ = generated(net, tmp_path, calibration=samples)
    assert snr_db_in_the_wheel(net, tmp_path, samples, written) > 24


def test_long_attention_never_holds_all_its_scores(tmp_path):
    written, kernels = generated(attention(128, "added"), tmp_path, "qemu-m4", calibration="random")
    assert kernels.count("matmul_wide") == 2
    assert written.plan.devices[0].arena_bytes < 2 * 128 * 128 / 3


def test_operators_that_tflm_lacks_are_quantised_too(tmp_path):
    net = Builder(1, FLOAT32)
    for name in (name for name, each in OPERATORS.items() if each.float32 == LITERT):
        sweep(net, name, 2)
    report = mcusplit.generate(
        net.save(tmp_path), ["host"], tmp_path / "out", calibration="random"
    ).quantization
    assert np.median([layer.relative_error for layer in report.layers]) < 0.02
    assert_reference_is_right(tmp_path / "out" / "reference.tflite", 2, f"{TFLM}+{LITERT}")


def test_an_int8_sum_that_tflm_starts_wrongly_is_pointed_out(tmp_path, caplog):
    net = Builder()
    x = net.input(1, 4, zero_point=9)
    net.layer("ADD_N", [x, x], net.activation(x.shape, 2))
    mcusplit.analyze(net.save(tmp_path), ["host"])
    assert "starts the int8 sum of layer 0 (ADD_N)" in caplog.text
