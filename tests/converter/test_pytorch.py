"""With real PyTorch on the CPU, which `make test-slow` installs in an environment of its own."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import mcusplit
from support.environment import CHECKOUT, cli, run_in_pytorch


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """The page's script and the other models share a process, as PyTorch is slow to import."""
    folder = tmp_path_factory.mktemp("pytorch")
    script = "".join(blocks("python")) + Path(__file__).with_name("torch_models.py").read_text()
    run_in_pytorch(script, folder)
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
