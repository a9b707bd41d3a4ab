"""Programs and files of every earlier release still work. tests/releases/store.py adds a release."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import mcusplit
from releases import program
from support.checks import judged_values
from support.environment import CHECKOUT, cli, cli_json

pytestmark = pytest.mark.slow
RELEASES = CHECKOUT / "tests" / "releases"


@pytest.fixture(params=sorted(x.parent.name for x in RELEASES.glob("*/stored.tar.xz")))
def release(request, tmp_path, monkeypatch):
    shutil.unpack_archive(RELEASES / request.param / "stored.tar.xz", tmp_path)
    monkeypatch.chdir(tmp_path)
    return RELEASES / request.param


def test_its_names_arguments_flags_and_results_remain(release, tmp_path):
    promised = set((release / "surface.txt").read_text().splitlines())
    assert len(promised) > 500
    assert promised - program.surface(tmp_path) == set()


def test_its_firmware_builds_speaks_the_link_and_matches_its_recording(release):
    cli("build", "project", "--no-project")
    result = cli_json("verify", "project", "--golden", "golden.npz", "--no-project")
    assert result["ok"]
    assert (result["samples"], len(result["devices"])) == (2, 2)


def test_its_project_file_regenerates_its_folder_which_matches_its_recording(release):
    assert cli_json("run")["ok"]
    assert cli_json("verify")["samples"] == 2


def test_its_board_files_open(release):
    boards = sorted(Path("boards").glob("*.toml"))
    assert len(boards) > 15
    for board in boards:
        assert mcusplit.doctor([str(board)])
    for name in ("esp32dev", "qemu-m4", "megaatmega2560"):
        assert mcusplit.analyze("fashion.tflite", [f"boards/{name}.toml"]).devices


def test_its_training_archive_opens_whole(release):
    recording = mcusplit.read_training("training.npz")
    assert (len(recording.steps), recording.settings.optimizer) == (2, "adam")
    first = recording.steps[0]
    (inputs,), (labels,) = recording.inputs.values(), recording.labels.values()
    kernel, bias = recording.initial_weights["dense"].values()
    assert first.loss == pytest.approx(np.mean((inputs @ kernel + bias - labels) ** 2), 1e-5)


def test_its_c_program_compiles_against_a_new_library(release, wheel):
    plan = mcusplit.generate("fashion.tflite", [], "net", form="c", name="net", verify=False).plan
    sources = sorted(Path("net").glob("*.c"))
    command = ["cc", "-std=c99", "-O1", "-Wall", "-Wextra", "-Werror", "-Inet"]
    subprocess.run([*command, RELEASES / "program.c", *sources, "-lm", "-o", "program"], check=True)
    image, name = np.load("images.npy")[:1], plan.groups[0].outputs[0].name
    scores = subprocess.check_output(["./program"], input=image.tobytes())
    assert scores == judged_values(Path("fashion.tflite"), {name}, image)[0][name].tobytes()
