"""Accuracy, limits, JUnit and the pytest plugin."""

import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import mcusplit
from mcusplit.base.errors import InputError
from mcusplit.cli.values import milliseconds
from mcusplit.target.plan import elf_path, read_plan
from support.builder import residual_network
from support.checks import judged_values
from support.environment import cli, cli_json, edited_board, replace_in_file
from support.faults import flip_weights
from support.networks import stateful_model, two_branches
from support.ports import PtyBoard, remote_board

pytestmark = pytest.mark.usefixtures("wheel")
IMAGES = np.random.default_rng(0).integers(-128, 128, (10, 6, 7, 3), np.int8)
USERS_TEST = """
import numpy as np

def test_scores(device):
    image = np.load("x.npy")[0]
    assert device.infer(image).tolist() == np.load("y.npy").tolist()
    assert device.latency_ms >= 0
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """For a real board that happens to be the PC, with samples and the wheel's scores for them."""
    folder = tmp_path_factory.mktemp("results")
    model, name = residual_network().save(folder), residual_network().graph().outputs[0].name
    scores = np.array([each[name] for each in judged_values(model, {name}, IMAGES)])
    np.save(folder / "x.npy", IMAGES)
    np.save(folder / "y.npy", scores[0])
    (folder / "test_board.py").write_text(USERS_TEST)
    real = ('[emulator]\nkind = "process"', '[twin]\nboard = "host"\ndifferences = "none"')
    mcusplit.generate(model, [edited_board("host", folder, real)], folder / "out")
    mcusplit.build(folder / "out")
    mcusplit.build(folder / "out", emulate=True)
    return folder, scores


def images(folder):
    device = read_plan(folder / "out").devices[0]
    return elf_path(folder / "out", device), elf_path(folder / "out", device.emulated())


def outcomes(path):
    cases = ElementTree.parse(path).iter("testcase")
    return {case.get("name"): [x.tag for x in case if x.tag != "properties"] for case in cases}


def properties(path):
    found = ElementTree.parse(path).iter("property")
    return {each.get("name").rpartition(".")[2]: each.get("value") for each in found}


def test_accuracy_and_its_limit(project, tmp_path):
    folder, scores = project
    picks = scores.reshape(10, 5).argmax(1)
    labels = np.concatenate([picks[:7], (picks[7:] + 1) % 5])
    np.save(tmp_path / "labels.npy", labels)
    confusion = np.zeros((5, 5), int)
    np.add.at(confusion, (labels, picks), 1)
    command = [
        "verify",
        "out",
        "--emulate",
        "--inputs",
        "x.npy",
        "--labels",
        tmp_path / "labels.npy",
    ]
    result = cli_json(*command, "--min-accuracy", "70%", cwd=folder)
    assert result["accuracy"] == {
        "share": 0.7,
        "classes": [0, 1, 2, 3, 4],
        "confusion": confusion.tolist(),
    }
    limits = ["--min-accuracy", 0.71, "--max-latency", "10s", "--junit", tmp_path / "r.xml"]
    assert "FAILED: The accuracy is 70.00%" in cli(*command, *limits, cwd=folder, status=1).stdout
    assert list(outcomes(tmp_path / "r.xml").values()) == [[], [], [], ["failure"]]
    first = mcusplit.verify(folder / "out", emulate=True, inputs=IMAGES, labels=labels, samples=7)
    assert first.accuracy.share == 1


def test_a_time_equal_to_its_limit_passes(tmp_path):
    out = tmp_path / "out"
    mcusplit.generate(residual_network().save(tmp_path), ["host"], out)
    # 9,700 * 1e-6 * 1,000 is more than 9.7.
    lap = "(uint32_t)(1e6 * (double)elapsed / CLOCKS_PER_SEC)"
    replace_in_file(next(out.rglob("host.c")), lap, "9700")
    mcusplit.build(out)
    result = cli_json("verify", out, "--max-latency", "9700us")
    assert (result["devices"][0]["microseconds"], result["latency_ms"]) == (9700, 9.7)
    assert "FAILED" in cli("verify", out, "--max-latency", "9699us", status=1).stdout
    with mcusplit.connect(out) as device:
        device.infer(IMAGES[0])
        assert device.latency_ms == 9.7


@pytest.mark.parametrize(("text", "ms"), [("1.001s", 1001), ("1400us", 1.4), (" 2.5 ", 2.5)])
def test_times_are_read_without_rounding_twice(text, ms):
    assert milliseconds(None, None, text) == ms


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_accuracy": 0.5}, "needs --labels"),
        ({"labels": np.zeros(8)}, "needs --inputs"),
        ({"inputs": IMAGES, "labels": np.zeros(9)}, "each of the 10 samples"),
        ({"inputs": IMAGES, "labels": np.full(10, 5)}, "has 5 classes"),
        ({"max_latency_ms": float("nan")}, "more than 0"),
        ({"repeat": 0}, "at least 1"),
        ({"require_hardware": True}, "exclude each other"),
    ],
)
def test_options_that_cannot_hold_are_refused_and_reported(options, message, project, tmp_path):
    with pytest.raises(InputError, match=message):
        mcusplit.verify(project[0] / "out", emulate=True, junit=tmp_path / "r.xml", **options)
    assert outcomes(tmp_path / "r.xml") == {"every sample ran": ["error"]}


def test_junit_blames_the_device_and_keeps_names_as_text(tmp_path):
    net = residual_network()
    object.__setattr__(net.layers[2].outputs[0], "name", '<a b="&">\x01')
    out = tmp_path / "out"
    mcusplit.generate(net.save(tmp_path), ["host"] * 2, out, split_at=[2])
    flip_weights(out / "src/device0_host/net_model.c", 2)
    mcusplit.build(out)
    mcusplit.verify(out, junit=tmp_path / "r.xml")
    assert list(outcomes(tmp_path / "r.xml").values()) == [[], ["failure"], ["skipped"]]
    text = ElementTree.parse(tmp_path / "r.xml").find(".//failure").text
    assert '<a b="&">' in text
    assert "layer 2 (CONV_2D)" in text


def test_hardware_is_told_from_emulation(project, tmp_path):
    out, (real, twin) = project[0] / "out", images(project[0])
    options = {"require_hardware": True, "samples": 1}
    with PtyBoard(real, tmp_path / "tty").running() as port:
        (device,) = mcusplit.verify(out, ports=[port], **options).devices
    assert (device.emulated, device.build_hash) == (False, read_plan(out).devices[0].fingerprint)
    with PtyBoard(twin, tmp_path / "tty").running() as port:
        assert mcusplit.verify(out, ports=[port], samples=1).devices[0].emulated
        with pytest.raises(mcusplit.DeviceError, match="built for an emulator"):
            mcusplit.verify(out, ports=[port], **options)
    with pytest.raises(InputError, match="nothing says which"):
        mcusplit.verify(out, **options)
    with pytest.raises(InputError, match="is an emulated board"):
        mcusplit.run(project[0] / "net.tflite", ["host"], tmp_path / "other", **options)


@pytest.mark.slow
def test_one_pytest_test_runs_on_an_emulator_a_port_and_a_remote_port(project, tmp_path):
    folder, report = project[0], tmp_path / "r.xml"

    def outcome(*options):
        command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", f"--junitxml={report}"]
        subprocess.run([*command, "test_board.py", *options], cwd=folder, capture_output=True)
        return outcomes(report)["test_scores"], properties(report).get("emulated")

    chosen, hardware = "--mcusplit-project=out", "--mcusplit-require-hardware"
    assert outcome(chosen, "--mcusplit-emulate") == ([], "True")
    with PtyBoard(images(folder)[0], tmp_path / "tty").running() as port:
        assert outcome(chosen, f"--mcusplit-port={port}", hardware) == ([], "False")
    assert properties(report).keys() >= {"build_hash", "retries", "resets"}
    with remote_board(images(folder)[0]) as (url, _):
        assert outcome(chosen, f"--mcusplit-port={url}") == ([], "False")
    assert outcome() == (["skipped"], None)
    assert outcome(hardware) == outcome(chosen, hardware) == (["error"], None)


def test_a_connection_to_a_chain_takes_and_returns_tensors_by_name(tmp_path):
    net, outputs = two_branches()
    model, random = net.save(tmp_path, outputs), np.random.default_rng(0)
    mcusplit.generate(model, ["host"] * 3, tmp_path / "out", split_at=[1, 3], link="chain")
    batch = {t.name: random.integers(-128, 128, (2, *t.shape), np.int8) for t in net.inputs}
    with mcusplit.connect(tmp_path / "out") as device:
        for index, right in enumerate(judged_values(model, {t.name for t in outputs}, batch)):
            sample = {name: values[index] for name, values in batch.items()}
            np.testing.assert_equal(device.infer(sample), right)
            np.testing.assert_equal(device.expected(sample), right)
        first = outputs[0]
        real = (right[first.name].astype(int) - first.zero_point) * first.scale
        np.testing.assert_allclose(device.infer(sample, real=True)[first.name], real)
        with pytest.raises(InputError, match="Give a mapping"):
            device.infer(batch["left"][0])


def test_a_connection_keeps_state_until_it_is_reset(tmp_path):
    mcusplit.generate(stateful_model(tmp_path), ["host"], tmp_path / "out")
    sample = IMAGES[0, 0, :4]
    with mcusplit.connect(tmp_path / "out") as device:
        first, second = device.infer(sample), device.infer(sample)
        device.reset()
        np.testing.assert_equal(device.infer(sample), first)
        np.testing.assert_equal(device.expected(sample), first)
    assert any((first[name] != second[name]).any() for name in first)
