"""With real PyTorch on the CPU, which `make test-slow` installs in an environment of its own."""

import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

import mcusplit
from support.environment import CHECKOUT, cli, unavailable

PYTHON = CHECKOUT / ".tools" / "pytorch" / "bin" / "python"


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """The page's script and the other models share a process, as PyTorch is slow to import."""
    if not PYTHON.exists():
        unavailable("PyTorch is not installed; `make test-slow` installs it")
    folder = tmp_path_factory.mktemp("pytorch")
    script = "".join(blocks("python")) + Path(__file__).with_name("torch_models.py").read_text()
    done = subprocess.run([PYTHON, "-c", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder


def blocks(language):
    page = (CHECKOUT / "docs" / "pytorch.md").read_text()
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


def test_the_page_leads_to_a_board_and_both_exporters_give_pytorchs_answers(exported):
    commands = [shlex.split(line) for block in blocks("sh") for line in block.splitlines()]
    printed = [cli(*words[1:], cwd=exported).stdout for words in commands if words[0] == "mcusplit"]
    assert "DAMAGED" not in "".join(printed)
    assert float(re.search(r"Accuracy on the devices: ([\d.]+)%", printed[1])[1]) > 90
    assert (exported / "waves-library" / "library.properties").is_file()

    paths = sorted(exported.glob("*_*.onnx"))
    assert len(paths) == 6
    for path in paths:
        recorded = np.load(exported / f"{path.stem.split('_')[0]}.npz")
        saved = exported / "outputs.npz"
        options = {"inputs": recorded["inputs"], "save_outputs": saved}
        assert mcusplit.run(path, ["host"], exported / "project", **options).ok, path.name
        (outputs,) = np.load(saved).values()
        np.testing.assert_allclose(
            outputs.reshape(recorded["outputs"].shape), recorded["outputs"], atol=2e-5
        )
