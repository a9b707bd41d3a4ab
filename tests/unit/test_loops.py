"""Loops and branches: against the wheel on the same layers unrolled, and as files hold them."""

from dataclasses import replace

import numpy as np
import pytest
from flatbuffers import flexbuffers

import mcusplit
from mcusplit.ir.graph import BOOL, FLOAT32, INT8, INT32, Graph, Layer
from mcusplit.ir.graph.sketch import Sketch
from mcusplit.ir.ops import OPERATORS, Reference
from mcusplit.ir.ops.registry import CUSTOM_OPERATORS
from mcusplit.model.frontends import load_model
from mcusplit.model.frontends.tflite import write_tflite
from mcusplit.model.frontends.tflite.delays import DELAYS
from mcusplit.model.samples import load_samples, seeded_samples
from mcusplit.model.simplify.joining import rewire
from mcusplit.target.board.runtimes import resolver_methods
from support.builder import Builder
from support.checks import assert_reference_is_right, judged_values
from support.environment import shared_file
from support.onnx_models import OnnxBuilder, run_onnx
from support.random_layers.control import inside

pytestmark = pytest.mark.usefixtures("wheel")
STEPS, DEPTH, UNITS = 6, 3, 5


def recurrent_model(operator, steps=STEPS, has_lengths=False, units=UNITS, **settings):
    """Its output has every step and the last states."""
    net, ways = OnnxBuilder(steps, DEPTH), 1 + (settings.get("direction") == "bidirectional")
    rows = units * {"GRU": 3, "LSTM": 4, "RNN": 1}[operator]
    weights = [
        net.random.normal(0, 0.4, (ways, *x)) for x in ((rows, DEPTH), (rows, units), (2 * rows,))
    ]
    lengths = net.constant([steps - 2], np.int32) if has_lengths else ""
    starts = [net.random.uniform(-0.5, 0.5, (ways, 1, units))] * (1 + (operator == "LSTM"))
    peepholes = [net.random.normal(0, 0.4, (ways, 3 * units))] * (operator == "LSTM")
    source = net.node("Transpose", "x", perm=[1, 0, 2])
    inputs = (source, *weights, lengths, *starts, *peepholes)
    outputs = net.node(operator, *inputs, outputs=1 + len(starts), hidden_size=units, **settings)
    net.node("Concat", *(net.node("Reshape", each, [1, -1]) for each in outputs), axis=1)
    return net


def generated(net, folder, **options):
    mcusplit.generate(net.save(folder), ["host"], folder / "out", **options)
    return load_model(folder / "out" / "reference.tflite").graph


def unrolled(graph):
    layers = [new for x in graph.layers for new in (unrolled_loop(x) if x.bodies else [x])]
    return replace(graph, layers=tuple(layers))


def unrolled_loop(loop):
    (body,), settings, sketch = loop.bodies, loop.options.values, Sketch(loop.outputs[0].name)
    steps, count, ways = settings["steps"], settings["states"], settings["backwards"]
    states, results = loop.inputs[:count], []
    rows = [sketch.reshape(t, (steps, t.elements // steps)) for t in loop.inputs[count:]]
    for step in range(steps):
        parts = [
            sketch.part(t, 0, steps - 1 - step if way else step, 1)
            for t, way in zip(rows, ways, strict=False)
        ]
        own = {t: sketch.like(t) for layer in body.layers for t in layer.outputs}
        own |= {
            t: sketch.reshape(x, t.shape)
            for t, x in zip(body.inputs, (*states, *parts), strict=True)
        }
        sketch.layers += (rewire(layer, own) for layer in body.layers)
        states = [own[t] for t in body.outputs[:count]]
        results.append([own[t] for t in body.outputs[count:]])
    for state, output in zip(states, loop.outputs, strict=False):
        sketch.rename(state, output)
    for parts, output, way in zip(
        zip(*results, strict=True), loop.outputs[count:], ways[len(rows) :], strict=True
    ):
        sketch.rename(sketch.join(parts[:: -1 if way else 1], 0), output)
    return sketch.layers


@pytest.mark.parametrize(
    ("operator", "settings"),
    [
        ("GRU", {}),
        ("GRU", {"linear_before_reset": 1, "direction": "bidirectional", "has_lengths": True}),
        ("LSTM", {"direction": "reverse", "clip": 2.0}),
        (
            "LSTM",
            {
                "input_forget": 1,
                "activations": ["HardSigmoid", "Softsign", "Tanh"],
                "activation_alpha": [0.3],
                "activation_beta": [0.4],
            },
        ),
        ("RNN", {"activations": ["Relu"], "has_lengths": True}),
    ],
)
def test_a_loop_agrees_with_onnxruntime_and_in_int8_equals_the_wheel_unrolled(
    operator, settings, tmp_path
):
    net = recurrent_model(operator, **settings)
    samples = np.random.default_rng(1).normal(size=(7, STEPS, DEPTH))
    right = run_onnx(net.save(tmp_path), samples)
    for options, tolerance in (({}, 1e-5), ({"calibration": samples}, 0.04)):
        graph = generated(net, tmp_path, **options)
        (output,) = graph.outputs
        assert "LOOP" in [layer.operator for layer in graph.layers]
        (tmp_path / "unrolled.tflite").write_bytes(write_tflite(unrolled(graph)))
        judged = judged_values(tmp_path / "unrolled.tflite", {output.name}, samples)
        stored = np.stack([each[output.name] for each in judged])
        real = (stored - np.float32(output.zero_point)) * (output.scale or 1)
        assert np.sqrt(np.square(real - right).mean()) < tolerance * np.abs(right).max()
    ours = [Reference(graph).run(x)[output] for x in load_samples(graph, samples)]
    np.testing.assert_array_equal(ours, stored)


def test_flash_does_not_grow_with_the_steps(tmp_path):
    def flash_bytes(steps):
        path = recurrent_model("GRU", steps).save(tmp_path)
        return mcusplit.analyze(path, ["qemu-m4"], calibration="random").devices[0].flash_bytes

    assert abs(flash_bytes(60) - flash_bytes(20)) < 200


def test_weights_in_a_loop_are_compressed_and_take_tuned_kernels(tmp_path):
    path = recurrent_model("GRU", units=32).save(tmp_path)
    written = mcusplit.generate(path, ["qemu-m4"], tmp_path / "out", calibration="random", bits=4)
    (source,) = (tmp_path / "out").glob("src/*/net_model.c")
    assert len(written.compression.tensors) == 2
    assert "_lut_row(" in source.read_text()
    assert "mcs_conv_dsp_row(" in source.read_text()
    mcusplit.compress(path, tmp_path / "small.tflite", calibration="random", bits=2)
    assert len(load_model(tmp_path / "small.tflite").graph.compressed_tensors()) == 2


@pytest.mark.parametrize("mode", ["int16", "best"])
def test_a_loop_takes_sixteen_bits(mode, tmp_path):
    samples = np.random.default_rng(1).normal(size=(16, STEPS, DEPTH))
    path = recurrent_model("LSTM").save(tmp_path)
    options = {"calibration": samples, "quantize": mode, "min_agreement": 1}
    report = mcusplit.generate(path, ["host"], tmp_path / "out", **options).quantization
    assert report.outputs[0].snr_db > (45 if mode == "int16" else 25)
    assert_reference_is_right(tmp_path / "out" / "reference.tflite", 2)


def test_a_while_of_fixed_length_is_a_loop_and_goes_to_tflm_too(tmp_path):
    path = shared_file("cases/lstm_as_while.tflite")
    assert [x.options.values["steps"] for x in load_model(path).graph.layers if x.bodies] == [10]
    assert mcusplit.generate(path, ["host"], tmp_path, backend="tflm").plan.devices[0].arena_bytes


def counting_while(limit_is_input):
    """It multiplies its input by the count at each step, which no sequence holds."""
    net = Builder(dtype=FLOAT32)
    x, limit = net.input(1, 3), net.tensor([], INT32) if limit_is_input else net.constant(4)
    net.inputs += [limit] * limit_is_input
    starts = [net.constant(1), limit, x]
    tested, own = ([net.like(t, t.shape) for t in starts] for _ in range(2))
    with inside(net) as test:
        goes_on = net.layer("LESS_EQUAL", tested[:2], net.tensor([], BOOL))
    with inside(net) as body:
        count = net.layer("ADD", [own[0], net.constant(1)], net.tensor([], INT32), "AddOptions")
        factor = net.layer("CAST", [own[0]], net.tensor([], FLOAT32))
        product = net.layer("MUL", [own[2], factor], net.like(x, x.shape), "MulOptions")
    ends = net.layer("WHILE", starts, [net.like(t, t.shape) for t in starts])
    bodies = (
        Graph("test", tuple(test), tuple(tested), (goes_on,)),
        Graph("body", tuple(body), tuple(own), (count, own[1], product)),
    )
    net.layers[-1] = replace(net.layers[-1], bodies=bodies)
    return net, ends[2:]


def test_a_count_that_the_body_uses_becomes_a_sequence(tmp_path):
    net, outputs = counting_while(False)
    graph = load_model(net.save(tmp_path, outputs)).graph
    (sample,) = seeded_samples(graph, 1)
    result = Reference(graph).run(sample)[graph.outputs[0]]
    np.testing.assert_allclose(result, 24 * sample[graph.inputs[0]], 1e-6)


def test_a_length_that_depends_on_the_data_is_left_to_tflm(tmp_path):
    net, outputs = counting_while(True)
    problem = mcusplit.analyze(net.save(tmp_path, outputs), ["host"]).problem
    assert "only loops with a fixed number of steps" in problem
    assert "--backend tflm has this operator" in problem


@pytest.mark.parametrize("cycles", [1, 2])
def test_a_circular_buffer_runs_unless_it_stops_inferences(cycles, tmp_path):
    net = Builder(dtype=INT8)
    x = net.input(1, 1, 2, 3, zero_point=0)
    kept = replace(net.like(x, (1, 4, 2, 3)), is_state=True)
    settings = bytes(flexbuffers.Dumps({"cycles_max": cycles}))
    net.layers.append(Layer(0, "CIRCULAR_BUFFER", (x,), (kept,), custom_options=settings))
    net.conv(kept, 2)
    path = net.save(tmp_path)
    if cycles == 1:
        assert mcusplit.analyze(path, ["host"]).problem is None
        name, graph = net.graph().outputs[0].name, load_model(path).graph
        reference = Reference(graph)
        for sample, right in zip(
            seeded_samples(graph, 6), judged_values(path, {name}, 6), strict=True
        ):
            np.testing.assert_array_equal(reference.run(sample)[graph.outputs[0]], right[name])
    else:
        assert "leaves them with no answer" in mcusplit.analyze(path, ["host"]).problem


def test_every_operator_of_tflms_is_accounted_for():
    read_away = {
        "BROADCAST_ARGS",
        "CALL_ONCE",
        "CIRCULAR_BUFFER",
        "SHAPE",
        "TFLM_DECODE",
        "VAR_HANDLE",
        "WHILE",
    }
    assert resolver_methods().keys() <= {*OPERATORS, *CUSTOM_OPERATORS, *DELAYS, *read_away}
