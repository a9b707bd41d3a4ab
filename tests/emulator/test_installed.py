import json
import subprocess

import pytest

from support.installed import installed


@pytest.mark.parametrize(("source", "reference"), [("wheel", "tflite-micro"), ("git", "numpy")])
def test_the_demo_runs_once_installed(source, reference, tmp_path, tmp_path_factory, wheel):
    without = [("tflite_micro", "ai_edge_litert")] if reference == "numpy" else []
    programs = installed(source, tmp_path_factory.getbasetemp(), *without)
    assert list(programs.parent.glob("lib/*/site-packages/mcusplit/py.typed"))

    result = json.loads(
        subprocess.check_output([programs / "mcusplit", "demo", "--json"], cwd=tmp_path)
    )
    assert (result["ok"], result["reference"], len(result["devices"])) == (True, reference, 2)
    assert result["true"][:3] == ["Ankle boot", "Pullover", "Trouser"]
    assert sum(map(str.__eq__, result["predicted"], result["true"])) >= 8
    assert sum(device["model_flash_bytes"] for device in result["devices"]) > 48 * 1024
