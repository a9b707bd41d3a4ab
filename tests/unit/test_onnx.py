import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnxruntime import quantization

import mcusplit
from mcusplit.base.errors import UnsupportedError
from mcusplit.ir.ops import Reference
from mcusplit.model.frontends import load_model
from mcusplit.model.frontends.onnx.operators import CONVERTERS
from mcusplit.model.samples import load_samples
from support.environment import cli, cli_json
from support.onnx_models import OnnxBuilder, residual_cnn, run_onnx


def imported(path, folder, **options):
    plan = mcusplit.generate(path, ["host"], folder / "out", **options).plan
    return load_model(folder / "out" / "reference.tflite").graph, plan


def run_imported(graph, plan, samples):
    (source,), (output,) = graph.inputs, graph.outputs
    fed = load_samples(graph, samples, plan.samples)
    stored = np.stack([Reference(graph).run(sample)[output] for sample in fed])
    assert source.name == "x"
    return (plan.samples.in_source_layout(output.name, stored) - np.float32(output.zero_point)) * (
        output.scale or 1
    )


def test_a_cnn_arrives_fused_and_without_transposes(tmp_path):
    path = residual_cnn().save(tmp_path)
    graph, plan = imported(path, tmp_path)
    work = [
        layer.operator
        for layer in graph.layers
        if layer.operator not in ("RESHAPE", "PAD", "PADV2")
    ]
    assert work == [
        "CONV_2D",
        "MAX_POOL_2D",
        "DEPTHWISE_CONV_2D",
        "CONV_2D",
        "ADD",
        "FULLY_CONNECTED",
        "SOFTMAX",
    ]
    assert graph.inputs[0].shape == (1, 16, 16, 3)
    samples = np.random.default_rng(1).normal(size=(3, 3, 16, 16))
    np.testing.assert_allclose(
        run_imported(graph, plan, samples), run_onnx(path, samples), atol=1e-5
    )


def test_conv1d_takes_in_its_normalisation_and_activation(tmp_path):
    net = OnnxBuilder(3, 20)
    net.node("Relu", net.normalized(net.conv("x", 3, 4, 3), 4))
    graph, _ = imported(net.save(tmp_path), tmp_path)
    assert {layer.operator for layer in graph.layers} == {"RESHAPE", "CONV_2D"}


def elementwise(net, x):
    for operator in (
        "Abs",
        "Sqrt",
        "Neg",
        "Elu",
        "Exp",
        "HardSwish",
        "Tanh",
        "Sigmoid",
        "HardSigmoid",
        "Identity",
        "Dropout",
    ):
        x = net.node(operator, x)
    x = net.node(
        "LeakyRelu",
        net.node("Sub", 0.6, net.node("Cast", net.node("Pow", x, 2.0), to=TensorProto.FLOAT)),
        alpha=0.3,
    )
    x = net.node("PRelu", net.node("Mul", x, net.weights(6, 1, 1)), net.weights(6, 1, 1))
    x = net.node("Max", net.node("Min", net.node("Div", x, 0.3), net.weights(10)), -0.5)
    return net.node("Clip", x, -0.1, 0.2)


def pieces(net, x):
    a, b = net.node("Split", x, [2, 4], axis=1, outputs=2)
    b = net.node("Slice", b, [3, 0], [-99, 99], [1, 2], [-2, 1])
    return net.node("Gather", net.node("Concat", b, a, axis=1), [3, -1, 0], axis=3)


CASES = {
    "elementwise": elementwise,
    "pieces": pieces,
    "uneven padding": lambda n, x: n.conv(
        x, 6, 4, 2, 3, pads=[0, 2, 1, 0], strides=[2, 1], dilations=[1, 2], group=2
    ),
    "same padding": lambda n, x: n.conv(x, 6, 12, 2, 2, auto_pad="SAME_UPPER", group=6),
    "transposed": lambda n, x: n.node(
        "ConvTranspose",
        x,
        n.weights(6, 3, 3, 3),
        strides=[2, 2],
        pads=[1] * 4,
        output_padding=[1, 1],
    ),
    "max pool, rounded up": lambda n, x: n.node(
        "MaxPool", n.node("Sub", x, 9.0), kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1
    ),
    "average with padding": lambda n, x: n.node(
        "AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1
    ),
    "average without padding": lambda n, x: n.node(
        "AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4
    ),
    "average with automatic padding": lambda n, x: n.node(
        "AveragePool", x, kernel_shape=[3, 2], auto_pad="SAME_UPPER", count_include_pad=1
    ),
    "average over more than there is": lambda n, x: n.node(
        "AveragePool", x, kernel_shape=[9, 2], strides=[8, 2], count_include_pad=1
    ),
    "empty axes": lambda n, x: n.node(
        "ReduceSum",
        n.node("ReduceSum", n.node("Abs", x), np.zeros(0, np.int64), noop_with_empty_axes=1),
        np.zeros(0, np.int64),
    ),
    "global pools": lambda n, x: n.node(
        "Flatten", n.node("Add", n.node("GlobalAveragePool", x), n.node("GlobalMaxPool", x))
    ),
    "reductions": lambda n, x: n.node(
        "ReduceMax",
        n.node("ReduceSum", n.node("ReduceMean", x, axes=[2], keepdims=0), [1]),
        axes=[-1],
    ),
    "flattened output": lambda n, x: n.node("Relu", n.node("Flatten", x)),
    "softmax over channels": lambda n, x: n.node(
        "LogSoftmax", n.node("Softmax", x, axis=1), axis=2
    ),
    "bilinear": lambda n, x: n.node("Resize", x, "", [1.0, 1.0, 2.0, 2.0], mode="linear"),
    "nearest": lambda n, x: n.node(
        "Resize",
        x,
        "",
        "",
        [1, 6, 16, 30],
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    ),
    "a third, rounded down": lambda n, x: n.node(
        "Resize",
        x,
        "",
        [1, 1, 1, 0.33333],
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    ),
    "computed size": lambda n, x: n.node(
        "Resize",
        x,
        "",
        "",
        n.node("Concat", n.node("Slice", n.node("Shape", x), [0], [2]), [16, 20], axis=0),
    ),
    "pads": lambda n, x: n.node(
        "Pad",
        n.node("Pad", x, [0, 0, 2, 1, 0, 0, 1, 0], mode="reflect"),
        [0, 1, 0, 0, 0, 0, 0, 2],
        1.5,
    ),
    "channel shuffle": lambda n, x: n.node(
        "Reshape",
        n.node("Transpose", n.node("Reshape", x, [1, 2, 3, 8, 10]), perm=[0, 2, 1, 3, 4]),
        [1, 6, 8, 10],
    ),
    "matrix products": lambda n, x: n.node(
        "MatMul",
        n.node("MatMul", x, n.weights(10, 5)),
        n.node("Transpose", n.node("MatMul", x, n.weights(10, 5)), perm=[0, 1, 3, 2]),
    ),
    "uneven padding before": lambda n, x: n.conv(x, 6, 4, 2, 3, auto_pad="SAME_LOWER"),
    "a bias for each row": lambda n, x: n.node(
        "Gemm", n.node("Reshape", x, [48, 10]), n.weights(10, 24), n.weights(48, 1)
    ),
    "einsum": lambda n, x: n.node(
        "Einsum",
        n.node("Einsum", x, x, equation="bchw,bcvw->bhvc"),
        n.weights(6, 5),
        equation="...c,cd",
    ),
    "pixel shuffle": lambda n, x: n.node(
        "DepthToSpace", n.node("SpaceToDepth", x, blocksize=2), blocksize=2, mode="CRD"
    ),
    "repeats": lambda n, x: n.node(
        "Tile", n.node("Expand", n.node("ReduceMin", x, axes=[2]), [1, 1, 3, 1]), [1, 2, 1, 2]
    ),
    "choices": lambda n, x: n.node(
        "Where", np.arange(10) % 3 == 0, n.node("Trilu", x), n.node("CumSum", x, 1)
    ),
    "normalisations": lambda n, x: n.node(
        "InstanceNormalization",
        n.node("LayerNormalization", n.node("LpNormalization", x, axis=1), n.weights(10)),
        n.weights(6),
        n.weights(6),
    ),
    "one dimension": lambda n, x: n.node(
        "MaxPool",
        n.conv(n.node("Squeeze", n.node("ReduceMean", x, axes=[2]), [2]), 6, 4, 3, pads=[2, 0]),
        kernel_shape=[2],
    ),
}


def case_model(name):
    net = OnnxBuilder(3, 8, 10)
    CASES[name](net, net.conv("x", 3, 6, 3, 3, pads=[1] * 4))
    return net


@pytest.mark.parametrize("name", CASES)
def test_an_import_agrees_with_onnxruntime_in_float_and_int8(name, tmp_path):
    path = case_model(name).save(tmp_path)
    samples = np.random.default_rng(1).normal(size=(3, 3, 8, 10))
    expected = run_onnx(path, samples)
    np.testing.assert_allclose(
        run_imported(*imported(path, tmp_path), samples), expected, rtol=1e-4, atol=1e-5
    )
    rounded = run_imported(*imported(path, tmp_path, calibration=samples), samples)
    assert np.sqrt(np.square(rounded - expected).mean() / np.square(expected).mean()) < 0.08


REFUSED = {
    "takes a diagonal": lambda n: n.node(
        "Einsum", n.node("Slice", "x", [0], [8], [3]), equation="bcii->bci"
    ),
    "gives no whole size": lambda n: n.node("Resize", "x", "", [1, 1, 1.3, 1.5], mode="linear"),
    "shrinks an axis to 1": lambda n: n.node(
        "Resize",
        "x",
        "",
        "",
        [1, 3, 1, 5],
        mode="linear",
        coordinate_transformation_mode="pytorch_half_pixel",
    ),
}


def test_a_kept_aspect_ratio_counts_as_a_scale(tmp_path):
    net = OnnxBuilder(3, 8, 10, opset=18)
    settings = {"mode": "linear", "axes": [2, 3], "keep_aspect_ratio_policy": "not_larger"}
    net.node("Resize", "x", "", "", [11, 30], **settings)
    with pytest.raises(UnsupportedError, match=r"node 0 .*gives no whole size"):
        imported(net.save(tmp_path), tmp_path)


def test_an_old_resize_that_rounds_its_own_way_is_named(tmp_path):
    net = OnnxBuilder(3, 3, 4, opset=10)
    net.node("Resize", "x", [1, 1, 0.7, 3])
    with pytest.raises(UnsupportedError, match=r"node 0 .*shrinks by a fraction"):
        imported(net.save(tmp_path), tmp_path)


@pytest.mark.parametrize("reason", REFUSED)
def test_a_node_that_would_be_imported_wrongly_is_named(reason, tmp_path):
    net = OnnxBuilder(3, 8, 10)
    REFUSED[reason](net)
    with pytest.raises(UnsupportedError, match=rf"node \d .*{reason}"):
        imported(net.save(tmp_path), tmp_path)


def quantized_by_onnxruntime(net, samples, folder, activations, **options):
    class Feed(quantization.CalibrationDataReader):
        batches = ({"x": sample[None]} for sample in samples)

        def get_next(self):
            return next(self.batches, None)

    path, kind = folder / "quantized.onnx", quantization.QuantType[activations]
    quantization.quantize_static(net.save(folder), path, Feed(), activation_type=kind, **options)
    return path


def excited_cnn(gate):
    net = OnnxBuilder(3, 6, 8)
    stem = net.node("Relu", net.conv("x", 3, 8, 3, 3, pads=[1] * 4))
    pooled = net.node("MaxPool", stem, kernel_shape=[2, 2], strides=[2, 2])
    gates = net.node(gate, net.conv(net.node("GlobalAveragePool", pooled), 8, 8, 1, 1))
    branch = net.node("LeakyRelu", net.conv(pooled, 8, 8, 3, 3, group=8, pads=[1] * 4))
    x = net.node("Concat", net.node("Mul", pooled, gates), net.node("Add", pooled, branch), axis=1)
    x = net.node("AveragePool", x, kernel_shape=[3, 2], strides=[1, 2])
    x = net.node("MatMul", net.linear(net.node("Flatten", x), 32, 12), net.weights(12, 10))
    net.node("Softmax", x)
    return net


@pytest.mark.parametrize(
    ("form", "activations", "gate", "dtype"),
    [
        ("QDQ", "QInt8", "HardSigmoid", "int8"),
        ("QDQ", "QInt16", "Sigmoid", "int16"),
        ("QDQ", "QUInt16", "HardSigmoid", "int16"),
        ("QOperator", "QUInt8", "Sigmoid", "int8"),
        ("QOperator", "QInt8", "HardSigmoid", "int8"),
    ],
)
def test_a_model_that_onnxruntime_quantised_stays_so(form, activations, gate, dtype, tmp_path):
    samples = np.random.default_rng(1).normal(size=(16, 3, 6, 8)).astype(np.float32)
    options = {"quant_format": quantization.QuantFormat[form], "per_channel": True}
    path = quantized_by_onnxruntime(excited_cnn(gate), samples, tmp_path, activations, **options)
    graph, plan = imported(path, tmp_path)
    assert {t.dtype.name for layer in graph.layers for t in layer.outputs} == {dtype}
    difference = np.abs(run_imported(graph, plan, samples) - run_onnx(path, samples))
    assert difference.max() <= (3.01 / 256 if dtype == "int8" else 1e-3)


@pytest.mark.parametrize(("activations", "per_channel"), [("QInt8", True), ("QUInt8", False)])
def test_a_qdq_model_keeps_its_scales(activations, per_channel, tmp_path):
    net = OnnxBuilder(3, 8, 8)
    stem = net.node("Relu", net.conv("x", 3, 8, 3, 3, pads=[1] * 4))
    x = net.node(
        "MaxPool",
        net.node("Add", stem, net.conv(stem, 8, 8, 3, 3, pads=[1] * 4)),
        kernel_shape=[2, 2],
        strides=[2, 2],
    )
    net.linear(net.node("Flatten", x), 128, 10)
    samples = np.random.default_rng(1).normal(size=(8, 3, 8, 8)).astype(np.float32)
    path = quantized_by_onnxruntime(net, samples, tmp_path, activations, per_channel=per_channel)
    graph, plan = imported(path, tmp_path)
    assert not {"QUANTIZE", "DEQUANTIZE", "TRANSPOSE", "GATHER"} & {
        layer.operator for layer in graph.layers
    }
    stated = {
        float(scale)
        for each in onnx.load(path).graph.initializer
        if "scale" in each.name
        for scale in onnx.numpy_helper.to_array(each).ravel()
    }
    own = {
        float(scale)
        for t in graph.tensors()
        if t.dtype == np.int8
        for scale in t.quantization.scales
    }
    assert own <= stated
    assert (
        np.abs(run_imported(graph, plan, samples) - run_onnx(path, samples)).max()
        <= 1.01 * graph.outputs[0].scale
    )


def test_a_trained_scale_still_clamps_where_it_meets_another(tmp_path):
    """Exporters drop a ReLU whose output is quantised from zero up."""
    net = OnnxBuilder(6)

    def rounded(x, scale, zero_point):
        settings = net.constant(scale), net.constant(zero_point, np.int8)
        return net.node("DequantizeLinear", net.node("QuantizeLinear", x, *settings), *settings)

    x = rounded("x", 0.02, 0)
    parts = rounded(net.linear(x, 6, 5), 0.01, -128), rounded(net.linear(x, 6, 5), 0.03, 4)
    rounded(net.node("Concat", *parts, axis=1), 0.025, 0)
    samples = np.random.default_rng(0).normal(size=(20, 6))
    graph, plan = imported(net.save(tmp_path), tmp_path)
    assert {tensor.dtype.name for layer in graph.layers for tensor in layer.outputs} == {"int8"}
    np.testing.assert_allclose(
        run_imported(graph, plan, samples), run_onnx(tmp_path / "net.onnx", samples), atol=0.051
    )


def test_a_wrong_import_is_caught_against_onnxruntime(tmp_path, monkeypatch):
    monkeypatch.setitem(CONVERTERS, "Relu", CONVERTERS["Identity"])
    with pytest.raises(mcusplit.ConversionError, match="differs from the original"):
        mcusplit.generate(residual_cnn().save(tmp_path), ["host"], tmp_path / "out")


def test_open_sizes_need_an_input_shape(tmp_path):
    net = OnnxBuilder(3, "height", "width")
    net.conv("x", 3, 4, 3, 3)
    assert "--input-shape x=" in cli("analyze", net.save(tmp_path), status=2).stderr
    (layer,) = cli_json("analyze", tmp_path / "net.onnx", "--input-shape", "3,9,12")["layers"]
    assert (layer["output_shapes"], layer["macs"], layer["parameters"]) == (
        [[1, 4, 7, 10]],
        280 * 27,
        112,
    )


def test_a_damaged_file_is_refused(tmp_path):
    path = residual_cnn().save(tmp_path)
    path.write_bytes(path.read_bytes()[:3000])
    assert "Copy or export it again" in cli("analyze", path, status=2).stderr
