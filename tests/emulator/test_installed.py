"""Installs the project into a new environment, away from the checkout, and runs the demo.

Tests stay off the network, so that environment borrows this one's third-party packages.
"""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from support.environment import CHECKOUT

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-index", "--no-build-isolation"]


def copy_of_repository(folder):
    listed = subprocess.check_output(
        ["git", "ls-files", "-coz", "--exclude-standard"], cwd=CHECKOUT, text=True
    )
    for name in listed.split("\0"):
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "copy"]):
        subprocess.run(["git", *arguments], cwd=folder, check=True)
    return folder


def new_environment(folder, without):
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not any(name in entry.name for name in without):
            (packages / entry.name).symlink_to(entry)
    return folder / "bin"


@pytest.mark.parametrize(("source", "reference"), [("wheel", "tflite-micro"), ("git", "numpy")])
def test_the_demo_runs_once_installed(source, reference, tmp_path, wheel):
    repository = copy_of_repository(tmp_path / "repository")
    if source == "wheel":
        subprocess.run(
            [*PIP, "wheel", *OFFLINE, "--no-deps", "-w", tmp_path, repository], check=True
        )
        programs = new_environment(tmp_path / "env", ["mcusplit"])
        target = list(tmp_path.glob("*.whl"))
    else:  # Also shows the whole job with the tflite-micro wheel absent.
        programs = new_environment(tmp_path / "env", ["mcusplit", "tflite_micro", "ai_edge_litert"])
        target = ["--no-deps", f"git+{repository.as_uri()}"]
    subprocess.run([programs / "python", *PIP[1:], "install", *OFFLINE, *target], check=True)
    shutil.rmtree(repository)
    assert list(programs.parent.glob("lib/*/site-packages/mcusplit/py.typed"))

    result = json.loads(
        subprocess.check_output([programs / "mcusplit", "demo", "--json"], cwd=tmp_path)
    )
    assert (result["ok"], result["reference"], len(result["devices"])) == (True, reference, 2)
    assert result["true"][:3] == ["Ankle boot", "Pullover", "Trouser"]
    assert sum(map(str.__eq__, result["predicted"], result["true"])) >= 8
    assert sum(device["model_flash_bytes"] for device in result["devices"]) > 48 * 1024
