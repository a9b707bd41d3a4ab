import itertools
import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import mcusplit
from mcusplit.cli.demo import MODEL
from mcusplit.ir.graph.lut import pack_indices, unpack_indices
from mcusplit.ir.ops import Reference
from mcusplit.model.compression.clustering import cluster
from mcusplit.model.frontends import load_model
from mcusplit.model.frontends.tflite import write_tflite
from mcusplit.model.frontends.tflite.reader import read_tensor_names
from support.builder import Builder
from support.compression import clustered_network, few_values, write_spec
from support.environment import cli, cli_json, shared_model, snapshot

pytestmark = pytest.mark.usefixtures("wheel")
FORMATS = ["decode", "metadata"]


def wheel_outputs(path, count=3):
    from tflite_micro.python.tflite_micro import runtime

    running, random = (
        runtime.Interpreter.from_file(str(path), arena_size=1 << 20),
        np.random.default_rng(0),
    )
    graph, outputs = load_model(path).graph, []
    for _ in range(count):
        running.set_input(random.integers(-128, 128, graph.inputs[0].shape, np.int8), 0)
        running.invoke()
        outputs += [running.get_output(i).tobytes() for i in range(len(graph.outputs))]
    return outputs


def weights(path):
    return [x.inputs[1] for x in load_model(path).graph.layers if x.operator != "RESHAPE"]


def test_indices_are_packed_from_the_most_significant_bit():
    assert pack_indices(np.array([1, 7, 2]), 3) == bytes([0b001_111_01, 0b0_0000000])
    assert unpack_indices(bytes([0b001_111_01, 0]), 3, 3).tolist() == [1, 7, 2]


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_clustering_equals_brute_force(dtype):
    random = np.random.default_rng(0)

    def error(part):
        return ((part - (np.rint(part.mean()) if dtype == np.int8 else part.mean())) ** 2).sum()

    for count in (2, 3, 4) * 10:
        values = np.clip(random.normal(0, 40, 11), -127, 127).astype(dtype)
        ordered = np.sort(values).astype(np.float64)
        cuts = itertools.combinations(range(1, len(values)), count - 1)
        least = min(sum(map(error, np.split(ordered, each))) for each in cuts)
        ours = cluster(values, count, None)
        assert len(set(ours)) <= count
        assert ((ours.astype(np.float64) - values) ** 2).sum() == pytest.approx(least, rel=1e-5)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("bits", range(1, 8))
def test_a_spec_changes_no_value_in_the_wheel_or_when_read_back(bits, format, tmp_path):
    net = clustered_network(2**bits, bits)
    model = net.save(tmp_path)
    cli("compress", "--input", model, "--spec", write_spec(net, model, bits), "--format", format)
    small = tmp_path / "net.compressed.tflite"
    assert (b"TFLM_DECODE" in small.read_bytes()) == (format == "decode")
    assert wheel_outputs(small) == wheel_outputs(model)
    for ours, right in zip(weights(small), weights(model), strict=True):
        assert ours.index_bits == bits
        np.testing.assert_array_equal(ours.data, right.data, strict=True)


@pytest.mark.parametrize("format", FORMATS)
def test_a_tensor_that_shares_a_buffer_stays_right(format, tmp_path):
    net = Builder()
    source, values = net.input(1, 64), few_values(net, (1, 640), 4).reshape(10, 64)
    for _ in range(2):
        net.dense(source, 10, per_channel=False, weights=values)
    model, small = net.save(tmp_path), tmp_path / "small.tflite"
    assert model.read_bytes().count(values.astype(np.int8).tobytes()) == 1
    del net.layers[0]
    mcusplit.compress(model, small, spec=write_spec(net, model, 2, per_tensor=None), format=format)
    assert [tensor.index_bits for tensor in weights(small)] == [0, 2]
    assert wheel_outputs(small) == wheel_outputs(model)


def test_a_spec_reaches_into_a_subgraph(tmp_path):
    inner, outer = clustered_network(4), Builder()
    body = inner.graph()
    (entry,), (result,) = body.inputs, body.outputs
    outer.inputs.append(replace(entry))
    inputs = [outer.constant([True], bool), *outer.inputs]
    outer.layer(
        "IF", inputs, replace(result), "IfOptions", then_subgraph_index=1, else_subgraph_index=1
    )
    model, small, spec = (tmp_path / name for name in ("m.tflite", "s.tflite", "s.yaml"))
    model.write_bytes(write_tflite(replace(outer.graph(), subgraphs=(body,))))
    index = read_tensor_names(model.read_bytes())[1].index(inner.layers[-1].inputs[1].name)
    spec.write_text(
        f"tensors: [{{subgraph: 1, tensor: {index}, compression: [lut: {{index_bitwidth: 2}}]}}]"
    )
    with pytest.raises(mcusplit.InputError, match="every subgraph"):
        mcusplit.compress(model, small, spec=spec, format="metadata")
    mcusplit.compress(model, small, spec=spec)
    assert small.stat().st_size < model.stat().st_size - 900
    assert wheel_outputs(small) == wheel_outputs(model)


@pytest.mark.parametrize(
    ("bits", "mode", "message"),
    [
        (2, {}, r"Tensor \d+ of subgraph 0 \('t\d+'\) has 8 values .* need 3 bits"),
        (8, {}, "index_bitwidth"),
        (3, {"per_tensor": None}, "needs `per_channel: {axis: 0}`"),
        (3, {"per_channel": {"axis": 0}}, "needs `per_channel: {axis: 3}`"),
        (3, {"bitwidth": 3}, "unknown field `bitwidth`"),
    ],
)
def test_a_wrong_spec_is_explained_and_leaves_no_file(bits, mode, message, tmp_path):
    net = clustered_network()
    model = net.save(tmp_path)
    spec = write_spec(net, model, bits, **mode)
    before = snapshot(tmp_path)
    with pytest.raises(mcusplit.InputError, match=message):
        mcusplit.compress(model, tmp_path / "small.tflite", spec=spec)
    assert snapshot(tmp_path) == before


def test_too_many_bits_is_a_warning(tmp_path):
    net = clustered_network()
    model = net.save(tmp_path)
    assert "needs only 3 bits" in cli("compress", model, "--spec", write_spec(net, model, 5)).stderr


def test_no_file_appears_if_one_cannot_be_written_or_would_replace_the_model(tmp_path):
    model = clustered_network().save(tmp_path)
    before = snapshot(tmp_path)
    for options in ({"save_spec": tmp_path / "none/spec.yaml"}, {"save_expanded": model}):
        with pytest.raises(mcusplit.InputError):
            mcusplit.compress(model, tmp_path / "small.tflite", bits=2, **options)
    with pytest.raises(mcusplit.InputError, match="lossless"):
        mcusplit.compress(model, tmp_path / "small.tflite")
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("format", FORMATS)
def test_the_saved_spec_compresses_the_same_tensors_of_the_expanded_model(format, tmp_path):
    small, twin, spec, again = (tmp_path / name for name in ("a.tflite", "b.tflite", "c", "d"))
    options = {"format": format, "save_spec": spec, "save_expanded": twin}
    result = mcusplit.compress(shared_model("kws"), small, bits=3, **options)
    assert all(each.stored_bytes < each.plain_bytes for each in result.compression.tensors)
    assert not any(
        x.inputs[1].index_bits for x in load_model(small).graph.layers if "DEPTH" in x.operator
    )
    assert wheel_outputs(small) == wheel_outputs(twin)
    mcusplit.compress(twin, again, spec=spec, format=format)
    assert wheel_outputs(again) == wheel_outputs(small)
    first, second = ([t.index_bits for t in load_model(p).graph.tensors()] for p in (again, small))
    assert first == second


def test_biases_take_back_the_average_error(tmp_path):
    net = Builder()
    net.dense(net.input(1, 200, zero_point=-128), 32, gain=0.5)
    model, small = net.save(tmp_path), tmp_path / "small.tflite"
    samples = np.random.default_rng(0).integers(-4, 0, (20, 1, 200), np.int8)

    def outputs(path):
        graph = load_model(path).graph
        runs = (Reference(graph).run({graph.inputs[0]: each}) for each in samples)
        return np.array([each[graph.outputs[0]] for each in runs], float)

    errors = []
    for options in ({}, {"calibration": samples}):
        mcusplit.compress(model, small, bits=2, **options)
        errors.append(np.abs(outputs(small) - outputs(model)).mean())
    assert errors[1] < errors[0] / 3


def test_fit_narrows_the_tensor_that_matters_least_and_no_further_than_it_must(tmp_path):
    net = Builder()
    source = net.input(1, 128)
    loud, quiet = (
        net.dense(source, 64, per_channel=False),
        net.dense(source, 64, per_channel=False, gain=0.05),
    )
    net.add(loud, quiet)
    model, small = net.save(tmp_path), tmp_path / "small.tflite"
    most_bytes = model.stat().st_size - 6000
    mcusplit.compress(model, small, fit=True, max_flash=most_bytes)
    assert most_bytes - 1200 < small.stat().st_size <= most_bytes
    first, second = (tensor.index_bits or 8 for tensor in weights(small)[:2])
    assert first > second + 1
    with pytest.raises(mcusplit.DoesNotFitError, match="even with one bit"):
        mcusplit.compress(model, small, fit=True, max_flash=2000)


def test_an_accuracy_bound_is_kept_or_fails(tmp_path):
    samples, labels, out = tmp_path / "x.npy", tmp_path / "y.npy", tmp_path / "s.tflite"
    with np.load(MODEL.with_name("test_images.npz")) as data:
        np.save(samples, data["images"] / np.float32(255))
        np.save(labels, data["labels"])
    arguments = [MODEL, "-o", out, "--calibration", samples, "--labels", labels]
    arguments.append("--max-accuracy-drop=2")
    assert "over the 2 allowed" in cli("compress", *arguments, "--bits=1", status=2).stderr
    assert not out.exists()
    report = cli_json("compress", *arguments, "--fit")["compression"]
    assert report["accuracy_before"] - report["accuracy_after"] <= 0.02
    assert report["stored_bytes"] < 0.7 * report["plain_bytes"]


def test_the_planner_suggests_compression_and_then_needs_one_board():
    arguments = ["analyze", shared_model("ad01"), *["--board", "qemu-m4:flash=200K"] * 2]
    assert "a board less" in cli(*arguments).stderr
    assert len(cli_json(*arguments, "--bits=4")["devices"]) == 1
    (device,) = cli_json(*arguments[:4], "--fit")["devices"]
    assert 190 * 1024 < device["flash_bytes"] <= 200 * 1024


@pytest.mark.parametrize(
    ("runtime", "marker"),
    [("tflite-micro", b"TFLM_DECODE"), ("tflite-micro-lut", b"COMPRESSION_METADATA")],
)
def test_tflm_gets_the_format_that_it_runs(runtime, marker, tmp_path):
    model, out = clustered_network().save(tmp_path), tmp_path / "out"
    plan = mcusplit.generate(model, [f"host:backend=tflm,runtime={runtime}"], out, bits=3).plan
    (array,), (glue,) = out.glob("src/*/*_groups.c"), out.glob("src/*/*_model.cpp")
    body = re.search(r"MCS_ALIGNED\(16\).*?\{(.*?)\}", array.read_text(), re.S)[1]
    (tmp_path / "g.tflite").write_bytes(content := bytes(map(int, re.findall(r"\d+", body))))
    from tflite_micro.python.tflite_micro import runtime as wheel

    wheel.Interpreter.from_bytes(content, arena_size=plan.devices[0].arena_bytes).invoke()
    assert marker in content
    assert wheel_outputs(tmp_path / "g.tflite") == wheel_outputs(out / "reference.tflite")
    errors = subprocess.run(["c++", "-E", "-M", "-MG", glue], capture_output=True, text=True).stderr
    assert ("USE_TFLM_COMPRESSION" in errors) == (runtime == "tflite-micro-lut")
    assert ("AddDecode" in glue.read_text()) == (runtime == "tflite-micro")


@pytest.mark.parametrize("board", ["host:backend=nnom", "esp32dev:backend=tflm,runtime=chirale"])
def test_runtimes_that_cannot_run_compressed_weights_refuse(board, tmp_path):
    with pytest.raises(mcusplit.InputError, match="cannot run compressed weights"):
        mcusplit.generate(clustered_network().save(tmp_path), [board], tmp_path / "out", bits=4)
