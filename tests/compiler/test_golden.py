import json
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import mcusplit
from mcusplit.base.errors import InputError
from mcusplit.ir.graph import FLOAT32
from mcusplit.model.frontends import load_model
from support.builder import Builder, residual_network
from support.checks import judged_values
from support.environment import cli, cli_json
from support.faults import after_layer
from support.networks import stateful_model, two_branches

pytestmark = pytest.mark.usefixtures("wheel")
WITHOUT_JUDGES = (
    "import sys; sys.modules.update(dict.fromkeys(['tflite_micro', 'ai_edge_litert', 'tensorflow', "
    "'onnx', 'onnxruntime'])); import mcusplit.ir.ops; mcusplit.ir.ops.Reference.run = None; "
    "from mcusplit.cli import main; main()"
)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("golden")
    model = residual_network().save(folder)
    mcusplit.generate(model, ["host"], folder / "out", split_at=[2])
    mcusplit.build(folder / "out")
    cli("record", model, "-o", folder / "golden.npz", "--samples", 5)
    return model, folder / "out", folder / "golden.npz"


def rewritten(golden, path, change):
    arrays = dict(np.load(golden))
    header = json.loads(arrays["header"].item())
    change(header, arrays)
    np.savez_compressed(path, **arrays | {"header": np.array(json.dumps(header).encode())})
    return path


def test_a_recording_holds_the_wheels_value_of_every_layer(recorded):
    model, _, golden = recorded
    arrays, graph = np.load(golden), load_model(model).graph
    header = json.loads(arrays["header"].item())
    tensors = [*graph.inputs, *(layer.outputs[0] for layer in graph.layers)]
    right = judged_values(model, {tensor.name for tensor in tensors}, 5)
    assert (header["format"], header["version"], header["samples"]) == ("mcusplit-golden", 1, 5)
    assert [entry["layer"] for entry in header["tensors"]] == [None, *range(9)]
    for entry, tensor in zip(header["tensors"], tensors, strict=True):
        described = [entry[key] for key in ("name", "shape", "type", "scale", "zero_point")]
        assert described == [tensor.name, [*tensor.shape], "int8", tensor.scale, tensor.zero_point]
        stacked = np.stack([sample[tensor.name] for sample in right])
        np.testing.assert_array_equal(arrays[entry["key"]], stacked, strict=True)


def test_the_same_seed_gives_the_same_file_from_the_model_or_its_project(recorded, tmp_path):
    model, out, golden = recorded
    cli("record", out, "--samples", 5, cwd=tmp_path)
    mcusplit.record(model, tmp_path / "other.npz", samples=5, seed=1)
    assert (tmp_path / "out.golden.npz").read_bytes() == golden.read_bytes()
    assert (tmp_path / "other.npz").read_bytes() != golden.read_bytes()
    assert "already" in cli("record", out, "--bits", 4, status=2).stderr


def test_given_inputs_are_recorded(recorded, tmp_path):
    images = np.random.default_rng(0).integers(-128, 128, (3, 1, 6, 7, 3), np.int8)
    mcusplit.record(recorded[0], tmp_path / "g.npz", inputs=images, samples=2)
    np.testing.assert_array_equal(np.load(tmp_path / "g.npz")["tensor_0"], images[:2])


@pytest.mark.slow
def test_verifying_takes_the_answers_from_the_recording_alone(recorded, tmp_path):
    _, out, golden = recorded

    def verify(path):
        command = [sys.executable, "-c", WITHOUT_JUDGES, "verify", out, "--golden", path, "--json"]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)

    def spoil(header, arrays):
        for key in ("tensor_5", "tensor_9"):
            arrays[key][3].flat[1] ^= 1

    result = verify(golden)
    assert (result["ok"], result["samples"], result["reference"]) == (True, 5, "recording")
    found = verify(rewritten(golden, tmp_path / "spoilt.npz", spoil))["devices"][0]["difference"]
    assert (found["sample"], found["layer"]["number"]) == (3, 4)


def test_a_recording_of_something_else_is_refused(recorded, tmp_path):
    model, out, golden = recorded
    mcusplit.record(residual_network(seed=1).save(tmp_path), tmp_path / "other.npz")
    mcusplit.record(model, tmp_path / "smaller.npz", bits=3)
    np.savez(tmp_path / "plain.npz", header=np.zeros(3))
    content = golden.read_bytes()
    (tmp_path / "short.npz").write_bytes(content[:-100])
    at = content.index(np.load(golden)["tensor_9"].tobytes()) + 22
    (tmp_path / "flipped.npz").write_bytes(
        content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
    )
    rewritten(golden, tmp_path / "newer.npz", lambda header, _: header.update(version=2))
    rewritten(golden, tmp_path / "fewer.npz", lambda header, _: header.update(samples=4))
    rewritten(golden, tmp_path / "lacking.npz", lambda _, arrays: arrays.pop("tensor_9"))
    with zipfile.ZipFile(tmp_path / "junk.npz", "w") as archive:
        archive.writestr("header.npy", "no array")
    messages = {"other": "another model", "smaller": "another model", "plain": "--inputs"}
    messages |= {"newer": "Upgrade", "absent": "Cannot read"}
    messages |= dict.fromkeys(["short", "flipped", "fewer", "lacking", "junk"], "damaged")
    for name, message in messages.items():
        with pytest.raises(InputError, match=message):
            mcusplit.verify(out, golden=tmp_path / f"{name}.npz", samples=1)


def test_a_recording_knows_whether_state_was_kept(tmp_path):
    model = stateful_model(tmp_path)
    mcusplit.record(model, tmp_path / "g.npz", state="reset")
    assert mcusplit.run(
        model, ["host"], tmp_path / "out", golden=tmp_path / "g.npz", state="reset"
    ).ok
    with pytest.raises(InputError, match="another --state"):
        mcusplit.run(model, ["host"], tmp_path / "out", golden=tmp_path / "g.npz")


def float_model(folder):
    net = Builder(dtype=FLOAT32)
    net.dense(net.dense(net.input(1, 9), 6), 3)
    return net.save(folder)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "fault"),
    [
        (lambda folder: two_branches()[0].save(folder), "bytes[0] ^= 1"),
        (stateful_model, "bytes[0] ^= 1"),
        (float_model, "MCS_WRITE(float, bytes, 2) += 0.01f"),
        (float_model, "MCS_WRITE(float, bytes, 2) = NAN"),
    ],
)
def test_the_self_test_passes_until_a_fault_is_planted(make, fault, tmp_path):
    model, library = make(tmp_path), tmp_path / "lib"
    first_cut = mcusplit.analyze(model).cuts[0].after
    plan = mcusplit.generate(model, [], library, form="c", split_at=[first_cut]).plan
    mcusplit.record(library, tmp_path / "g.npz")
    header = library / "net_selftest.h"
    cli_json("selftest", library, "--golden", tmp_path / "g.npz", "--samples", 4, "-o", header)
    (library / "boot.c").write_text(
        '#include "net_selftest.h"\nint main(void) { const int early = net_selftest();\n'
        "return early != MCS_ERROR_NOT_READY || net_init() ? 99 : net_selftest() | net_selftest(); }\n"
    )

    def status():
        flags = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
        subprocess.run(["cc", *flags, "boot.c", "net_model.c", "-lm"], cwd=library, check=True)
        return subprocess.run([library / "a.out"]).returncode

    assert status() == 0
    after_layer(library / "net_model.c", plan.groups[1].trace_points[-1].layer, fault)
    assert status() == 6


def test_the_self_test_of_another_build_does_not_compile(recorded, tmp_path):
    model, out, golden = recorded
    mcusplit.generate(model, [], tmp_path / "lib", form="c")
    shutil.copy(mcusplit.selftest(out, golden, tmp_path / "t.h"), tmp_path / "lib" / "t.c")
    done = subprocess.run(["cc", "-c", "t.c"], cwd=tmp_path / "lib", capture_output=True, text=True)
    assert "export its self-test again" in done.stderr
