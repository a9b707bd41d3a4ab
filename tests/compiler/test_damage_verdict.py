"""A model that quantising has damaged is never called OK."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

import mcusplit
from support import ailing_models as models
from support.builder import Builder
from support.environment import cli, cli_json

pytestmark = pytest.mark.usefixtures("wheel")


@pytest.fixture
def arguments(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    case = models.sensor(tmp_path)
    np.save("samples.npy", case.calibration)
    return [case.path, "--calibration", "samples.npy"]


def last_paragraph(done):
    text = " ".join(done.stdout.split())
    assert "OK" not in text
    return text[text.rindex("DAMAGED: ") :]


@pytest.mark.parametrize("command", ["analyze", "generate", "run"])
def test_the_last_line_names_the_layer_and_the_repair(command, arguments):
    done = cli(command, *arguments, "--board", "host")
    assert done.stdout.strip().splitlines()[-1].startswith("DAMAGED: ")
    said = last_paragraph(done)
    assert "50 held-out samples" in said
    assert "At fault: the input 'window'" in said
    assert "'centred' (layer 0)" in said
    assert "--quantize best repairs it" in said


def test_a_project_remembers_its_damage(arguments, tmp_path):
    arguments += ["--board", "host", "-o", "out", "--report", "r.html"]
    figures = cli_json("run", *arguments)["quantization"]
    assert figures["damaged"]
    assert figures["agreement"] < 0.8
    assert len(figures["outputs"][0]["channel_snr_db"]) == 5
    done = cli("verify", "out", "--junit", "j.xml")
    assert "--quantize best repairs it" in last_paragraph(done)
    properties = {
        x.get("name"): x.get("value") for x in ElementTree.parse("j.xml").iter("property")
    }
    assert "--quantize best" in properties["damage"]
    assert "DAMAGED" in (tmp_path / "r.html").read_text()


def test_min_agreement_makes_it_a_failure_and_the_advice_works(arguments):
    arguments += ["--board", "host", "--min-agreement", "90%"]
    assert "FAILED: The agreement" in cli("run", *arguments, status=1).stdout
    assert not json.loads(cli("run", *arguments, "--json", status=1).stdout)["ok"]
    repaired = cli("run", *arguments, "--quantize", "best").stdout
    assert ("OK" in repaired, "DAMAGED" in repaired) == (True, False)
    assert "moved into the preprocessing" in " ".join(repaired.split())


def test_lost_scores_fail_though_the_boxes_are_right(tmp_path):
    case = models.detector(tmp_path)
    written = mcusplit.generate(
        case.path, ["host"], tmp_path / "out", calibration=case.calibration, min_agreement=0.1
    )
    (output,) = written.quantization.outputs
    assert min(output.channel_snr_db[:4]) > 25 > 10 > max(output.channel_snr_db[4:])
    assert written.quantization.faults == ["'detections' loses its channels 4, 5, 6"]
    assert written.quantization.layers_at_fault[0].startswith("'detections'")


def test_clustering_is_judged_too(tmp_path):
    net = Builder(1)
    net.dense(net.dense(net.input(1, 64, zero_point=0), 64), 32)
    samples = np.random.default_rng(0).uniform(-0.7, 0.7, (80, 64))
    reports = [
        mcusplit.generate(
            net.save(tmp_path), ["host"], tmp_path / "out", bits=bits, calibration=samples
        ).quantization
        for bits in (1, 6)
    ]
    assert [report.damaged for report in reports] == [True, False]
    assert "--bits" in reports[0].advice


def test_a_sound_model_is_ok(tmp_path):
    case = models.plain(tmp_path)
    result = mcusplit.run(
        case.path, ["host"], tmp_path / "out", calibration=case.calibration, min_agreement=0.9
    )
    assert (result.ok, result.damage) == (True, None)
