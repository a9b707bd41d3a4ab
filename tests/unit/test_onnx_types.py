"""ONNX models beyond float32 tensors that flow from inputs to outputs."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import mcusplit
from mcusplit import InputError, UnsupportedError
from mcusplit.ir.ops import Reference
from mcusplit.model.frontends import load_model
from support.environment import shared_file
from support.onnx_node_cases import NodeCase, calibrate, convert

X = np.random.default_rng(0).normal(size=(2, 3)).astype(np.float32)


def model(text, opset=21, functions="", **constants):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "own": 1, "ai.onnx.ml": 3]>'
    parsed = onnx.parser.parse_model(f"{header} net {text} {functions}")
    parsed.graph.initializer.extend(numpy_helper.from_array(v, n) for n, v in constants.items())
    return parsed


def case(net, judged=None, **inputs):
    """Its right answers are those of onnx's own evaluator."""
    outputs = [np.asarray(each) for each in ReferenceEvaluator(judged or net).run(None, inputs)]
    return NodeCase("net", net, inputs, outputs, 1e-3, 1e-6)


def generated(net, folder, **options):
    return mcusplit.generate(net, ["host"], folder / "out", **options).plan


@pytest.mark.parametrize("kind", ["float16", "double", "bfloat16"])
def test_other_floats_run_as_float32_with_a_notice(kind, tmp_path, caplog):
    dtype = helper.tensor_dtype_to_np_dtype(getattr(TensorProto, kind.upper()))
    net = model(
        f"({kind}[2, 3] x) => ({kind}[2, 2] y) {{ z = MatMul(x, w) y = Tanh(z) }}",
        w=(X.T / 2).astype(dtype),
    )
    convert(case(net, x=X.astype(dtype)))
    calibrate(case(net, x=X.astype(dtype)))
    plan = generated(net, tmp_path)
    assert [each.type for each in (*plan.inputs, *plan.outputs)] == ["float32"] * 2
    assert f"has {dtype} values, which become float32" in caplog.text
    assert net.graph.input[0].type.tensor_type.elem_type != TensorProto.FLOAT


def test_the_groups_of_a_float64_model_keep_its_type(tmp_path):
    written = mcusplit.split(shared_file("cases/float64_dense.onnx"), tmp_path / "out")
    assert [(check.files, check.ok) for check in written.checks] == [
        ("onnx", True),
        ("tflite", True),
    ]
    part = onnx.load(tmp_path / "out" / "groups" / "onnx" / "group_0.onnx")
    assert part.graph.input[0].type.tensor_type.elem_type == TensorProto.DOUBLE


def test_a_bool_input_is_a_byte_that_is_true_unless_zero(tmp_path, caplog):
    net = model(
        "(float[2, 3] x, bool[3] keep) => (float[2, 3] y) { k = Cast<to=1>(keep) y = Mul(x, k) }"
    )
    masked = case(net, x=X, keep=np.array([True, False, True]))
    convert(masked)
    calibrate(masked)
    assert generated(net, tmp_path).inputs[1].type == "uint8"
    assert "'keep' is bool" in caplog.text
    graph = load_model(tmp_path / "out" / "reference.tflite").graph
    values = Reference(graph).run(dict(zip(graph.inputs, (X, np.uint8([255, 0, 2])), strict=True)))
    np.testing.assert_array_equal(values[graph.outputs[0]], masked.outputs[0])


SCALE = {"s": np.float32(0.05), "z": np.uint8(100)}
RIGHT = {
    "float16 inside": model(
        "(float[2, 3] x) => (float[2, 3] y) { h = Cast<to=10>(x) r = Relu(h) y = Cast<to=1>(r) }"
    ),
    "uint8 output": model(
        "(float[2, 3] x) => (uint8[2, 3] y) { y = QuantizeLinear(x, s, z) }", **SCALE
    ),
    "uint8 output that is read on": model(
        """(float[2, 3] x) => (uint8[2, 3] q, float[2, 3] y)
        { q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z) }""",
        **SCALE,
    ),
    "padded while quantised": model(
        """(float[2, 3] x) => (float[2, 5] y)
        { q = QuantizeLinear(x, s, z) p = Pad(q, pads) y = DequantizeLinear(p, s, z) }""",
        pads=np.array([0, 1, 0, 1]),
        **SCALE,
    ),
    "int4 weights": model(
        "(float[2, 3] x) => (float[2, 2] y) { w = DequantizeLinear(q, s) y = MatMul(x, w) }",
        q=np.arange(-3, 3).reshape(3, 2).astype(helper.tensor_dtype_to_np_dtype(TensorProto.INT4)),
        s=np.float32(0.1),
    ),
    "float8 weights": model(
        "(float[2, 3] x) => (float[2, 2] y) { w = DequantizeLinear(q, s) y = MatMul(x, w) }",
        q=X.T.astype(helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT8E4M3FN)),
        s=np.float32(0.1),
    ),
    "an empty part": model(
        """(float[2, 3] x) => (float[2, 3] y)
        { a, b = Split<axis=1>(x, sizes) n = Neg(b) y = Concat<axis=1>(a, n) }""",
        sizes=np.array([3, 0]),
    ),
    "rank 0": model(
        """(float[2, 3] x) => (float y, float[2, 3] z)
        { s = ReduceSum<keepdims=0>(x) t = ReduceMax(s) y = Abs(t) z = Div(x, y) }"""
    ),
    "listed twice": model(
        "(float[2, 3] x) => (float[2, 3] y, float[2, 3] z, float[2, 3] y) { y = Relu(x) z = Neg(y) }"
    ),
    "functions": model(
        "(float[2, 3] x) => (float[2, 3] y) { a = own.Block(x) y = own.Block(a) }",
        functions="""<domain: "own", opset_import: ["": 21]>
        Block (a) => (b) { c = Constant<value_float=0.5>() t = Tanh(a) b = Sub(t, c) }""",
    ),
    "a bool output": model(
        "(float[2, 3] x) => (bool[2, 3] y) { y = Less(x, c) }", c=np.float32(0.3)
    ),
    "a condition on shapes": model(
        """(float[2, 3] x) => (float[2, 3] y) { n = Size(x) c = Equal(n, six)
        y = If<then_branch = a () => (float[2, 3] r) { r = Neg(x) },
               else_branch = b () => (float[2, 3] r) { r = Asin(x) }>(c) }""",
        six=np.array(6),
    ),
    "a condition on values": model(
        """(float[2, 3] x) => (float[2, 3] y) { s = ReduceMax<keepdims=0>(x) c = Less(s, zero)
        y = If<then_branch = a () => (float[2, 3] r) { r = Neg(x) },
               else_branch = b () => (float[2, 3] r) { r = Tanh(x) }>(c) }""",
        zero=np.float32(0),
    ),
    "terms that cancel": model(
        "(float[2, 3] x) => (float[2, 3] y) { a = Mul(x, big) y = Sub(a, a) }", big=np.float32(1e9)
    ),
    "the newest operator set": model(
        "(float[2, 3] x) => (float[2, 2] y) { r = Relu(x) y = Gemm<transB=1>(r, w) }",
        onnx.defs.onnx_opset_version(),
        w=X,
    ),
}


@pytest.mark.parametrize("name", RIGHT)
def test_an_unusual_model_gives_the_right_answers(name, tmp_path):
    net = RIGHT[name]
    convert(case(net, x=X))
    if "uint8" not in name:  # Rounding the input as well moves some of those by a step.
        calibrate(case(net, x=X))
    assert [t.name for t in generated(net, tmp_path).outputs] == [v.name for v in net.graph.output]
    cuts = [0] * (name in ("functions", "listed twice", "uint8 output that is read on"))
    checks = mcusplit.split(net, tmp_path / "groups", split_at=cuts).checks
    assert [check.ok for check in checks] == [True, True]


def test_a_slice_backwards_from_before_the_start_takes_the_first():
    net = model(
        "(float[2, 3] x) => (float[2, 1] y) { y = Slice(x, a, b, axis, step) }",
        **{n: np.array([v]) for n, v in {"a": -9, "b": -99, "axis": 1, "step": -1}.items()},
    )
    convert(NodeCase("net", net, {"x": X}, [X[:, :1]], 0, 0))


def test_a_scalar_is_its_own_reduction():
    net = model("(float x) => (float y) { y = ReduceMean<axes=[0]>(x) }", 10)
    convert(NodeCase("net", net, {"x": X[0, 0, ...]}, [X[0, 0, ...]], 0, 0))


@pytest.mark.parametrize("places", [[1, 4], [[0, 1], [2, 0]]])
@pytest.mark.parametrize("is_node", [False, True])
def test_sparse_weights_are_filled_in(places, is_node):
    text = "(float[2, 3] x) => (float[2, 2] y) { y = MatMul(x, w) }"
    values = numpy_helper.from_array(np.float32([2, -3]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(places)), [3, 2])
    net = model(text)
    if is_node:
        net.graph.node.insert(0, helper.make_node("Constant", [], ["w"], sparse_value=sparse))
    else:
        net.graph.sparse_initializer.append(sparse)
    convert(case(net, model(text, w=np.float32([[0, 2], [0, 0], [-3, 0]])), x=X))


REFUSED = {
    "input 'x' is a sequence": "(seq(float[3]) x) => (float[3] y) { y = ConcatFromSequence<axis=0>(x) }",
    "input 'x' is optional": "(optional(float[3]) x) => (float[3] y) { y = OptionalGetElement(x) }",
    "input 'x' is a map": """(map(int64, float) x) => (float[1, 2] y)
        { y = ai.onnx.ml.DictVectorizer<int64_vocabulary=[1, 2]>(x) }""",
    "input 'x' holds strings": "(string[3] x) => (float[3] y) { y = Cast<to=1>(x) }",
    "input 'x' holds int4": "(int4[4] x) => (float[4] y) { y = Cast<to=1>(x) }",
    r"input 'x' has the shape \(0, 3\)": "(float[0, 3] x) => (float[0, 3] y) { y = Relu(x) }",
    r"node 0 \(SplitToSequence\)": "(float[3] x) => (seq(float[1]) y) { y = SplitToSequence(x) }",
    r"node 1 \(ai.onnx.ml.ZipMap\)": """(float[1, 2] x) => (seq(map(int64, float)) y)
        { p = Softmax(x) y = ai.onnx.ml.ZipMap<classlabels_int64s=[1, 2]>(p) }""",
    r"node 1 \(own.Odd\)": "(float[3] x) => (float[3] y) { a = Neg(x) b = own.Odd(a) y = Neg(b) }",
    r"node 0 \(Cast\) changes the type": "(float[3] x) => (float8e5m2[3] y) { y = Cast<to=19>(x) }",
    r"node 1 \(Bernoulli\)": """(float[1] x) => (float[1] y)
        { p = Constant<value_floats=[1.0]>() b = Bernoulli(p) y = Mul(x, b) }""",
    r"node 2 \(Add\) computes with uint8": """(float[3] x) => (uint8[3] y)
        { s = Constant<value_float=0.1>() q = QuantizeLinear(x, s) y = Add(q, q) }""",
    "output 'x' is an input": "(float[3] x) => (float[3] y, float[3] x) { y = Relu(x) }",
    "output 'c' is a constant": """(float[3] x) => (float[3] y, float c)
        { y = Relu(x) c = Constant<value_float=1.0>() }""",
    r"node 1 \(Mul\) has values in 'c' that are too large": """(double[3] x) => (double[3] y)
        { c = Constant<value=double {1e300}>() y = Mul(x, c) }""",
    "In float32, output 'y'": """(double[3] x) => (double[3] y)
        { c = Constant<value=double {1e9}>() a = Add(x, c) y = Sub(a, c) }""",
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_refusal_names_its_cause_and_split_takes_the_model(reason, tmp_path):
    net = model(REFUSED[reason])
    with pytest.raises(UnsupportedError, match=reason) as raised:
        generated(net, tmp_path)
    assert str(raised.value).count("\n  ") <= 2
    mcusplit.split(net, tmp_path / "groups", verify=False)
    part = onnx.load(tmp_path / "groups" / "groups" / "onnx" / "group_0.onnx")
    assert list(part.graph.node) == list(net.graph.node)


def test_a_refusal_inside_a_function_names_the_call(tmp_path):
    net = model(
        "(float[3] x) => (float[3] y) { a = Neg(x) y = own.Wave(a) }",
        functions='<domain: "own", opset_import: ["": 21]> Wave (a) => (b) { s = Asin(a) b = Abs(s) }',
    )
    with pytest.raises(UnsupportedError, match=r"node 1 \(own.Wave\), in its Asin, is not"):
        generated(net, tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        """(float[3] x) => (seq(float[]) y)
        { n = Constant<value_ints=[1, 2]>() a = Neg(x) y = SplitToSequence(a, n) }""",
        """(float[1, 2] x) => (seq(map(int64, float)) y)
        { p = Softmax(x) a = Neg(p) y = ai.onnx.ml.ZipMap<classlabels_int64s=[1, 2]>(a) }""",
        "(float[30] x) => (float[30] y) { a = Neg(x) b = Log(a) y = Abs(b) }",
    ],
)
def test_split_compares_sequences_maps_and_nan(text, tmp_path):
    (check,) = mcusplit.split(model(text), tmp_path / "groups", parts=2).checks
    assert check.ok


def test_a_constant_output_goes_with_the_last_group():
    parts = mcusplit.segment(model(REFUSED["output 'c' is a constant"]))
    assert [each.tolist() for each in parts(np.float32([-1, 0, 2]))] == [[0, 0, 2], 1]


def test_a_group_of_shape_arithmetic_is_written_as_onnx(tmp_path):
    net = model("(float[2, 3] x) => (float[2, 3] y) { s = Shape(x) r = Reshape(x, s) y = Abs(r) }")
    (check,) = mcusplit.split(net, tmp_path / "groups", split_at=[0]).checks
    assert (check.files, check.ok) == ("onnx", True)


def test_integer_arithmetic_is_checked_too(tmp_path, monkeypatch):
    net = model("(int32[30] x) => (int32[30] y) { y = Add(x, x) }")
    assert "groups/tflite/group_0.tflite" in mcusplit.split(net, tmp_path / "a").plan.files
    monkeypatch.setitem(mcusplit.model.frontends.onnx.arithmetic._BINARY, "Add", "MAXIMUM")
    with pytest.raises(mcusplit.ConversionError):
        mcusplit.split(net, tmp_path / "b")


def test_an_input_of_unknown_rank_needs_its_shape(tmp_path):
    net = model("(float[] x) => (float[] y) { y = Relu(x) }")
    with pytest.raises(InputError, match=r"'x' has no stated shape.*--input-shape x="):
        generated(net, tmp_path)
    assert generated(net, tmp_path, input_shapes={"x": (1, 5)}).outputs[0].shape == (1, 5)


def test_missing_or_short_external_data_is_named(tmp_path):
    path, data = tmp_path / "net.onnx", tmp_path / "net.data"
    net = model("(float[2, 3] x) => (float[2, 2] y) { y = MatMul(x, w) }", w=X.T)
    onnx.save(net, path, save_as_external_data=True, location=data.name, size_threshold=0)
    data.write_bytes(data.read_bytes()[:8])
    with pytest.raises(InputError, match=r"weights 'w' from .*net\.data"):
        mcusplit.analyze(path)
    data.unlink()
    with pytest.raises(InputError, match=r"'w' are kept in .*net\.data, which does not exist"):
        mcusplit.analyze(path)


def test_the_ratio_of_a_dropout_may_be_an_input():
    net = model("(float[2, 3] x, float r) => (float[2, 3] y) { d = Dropout(x, r)  y = Relu(d) }")
    convert(case(net, x=X, r=np.array(0.5, np.float32)))
