import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from platformio.dependencies import get_core_dependencies
from semantic_version import SimpleSpec, Version

import mcusplit
from mcusplit.base import resources
from mcusplit.base.errors import BuildError, InputError
from support.builder import residual_network
from support.checks import judged_values
from support.environment import cli, cli_json, edited_board, replace_in_file, snapshot
from support.faults import flip_weights


@pytest.fixture
def model(tmp_path):
    return residual_network().save(tmp_path)


@pytest.mark.real_processes
@pytest.mark.slow
def test_the_commands_one_by_one_in_a_folder_that_moves(model, tmp_path, wheel):
    cli(
        "generate",
        model,
        "--board",
        "host",
        "--board",
        "host",
        "--split-at",
        2,
        "-o",
        tmp_path / "a",
    )
    assert "mcusplit build" in cli("verify", tmp_path / "a", status=2).stderr
    cli("build", tmp_path / "a")
    moved = (tmp_path / "a").rename(tmp_path / "moved here")
    name = residual_network().graph().outputs[0].name
    expected = judged_values(model, {"image", name}, 3)
    model.unlink()
    cli("build", moved)
    np.save(tmp_path / "in.npy", np.stack([sample["image"][0] for sample in expected]))
    result = cli_json(
        "verify", moved, "--inputs", tmp_path / "in.npy", "--save-outputs", tmp_path / "out.npz"
    )
    assert (result["ok"], result["samples"]) == (True, 3)
    assert [device["instructions"] for device in result["devices"]] == [None, None]
    np.testing.assert_array_equal(
        np.load(tmp_path / "out.npz")[name], [each[name] for each in expected]
    )


def test_one_flipped_weight_fails_and_names_the_device(model, tmp_path):
    out = tmp_path / "out"
    mcusplit.generate(model, ["host"] * 3, out, split_at=[6, 7])
    flip_weights(out / "src" / "device1_host" / "net_model.c", 7)
    mcusplit.build(out)
    result = cli_json("verify", out, status=1)
    assert not result["ok"]
    assert [each["difference"] and each["difference"]["group"] for each in result["devices"]] == [
        None,
        "group_1",
        None,
    ]
    assert re.findall("bit-exact|DIFFERS|fed wrong", cli("verify", out, status=1).stdout) == [
        "bit-exact",
        "DIFFERS",
        "fed wrong",
    ]


@pytest.mark.real_processes
def test_a_failed_build_leaves_the_earlier_project_whole(model, tmp_path):
    def project_files():
        return {
            p: data
            for p, data in snapshot(out).items()
            if ".pio" not in p.parts or p.name == "firmware.elf"
        }

    out = tmp_path / "out"
    assert mcusplit.run(model, ["host"], out).ok
    before = project_files()
    broken = edited_board("host", tmp_path, ("[build]", '[build]\ncpu_flags = ["-fno-such-flag"]'))
    with pytest.raises(BuildError, match="no-such-flag"):
        mcusplit.run(residual_network(seed=1).save(tmp_path, name="other"), [broken], out)
    assert project_files() == before
    assert mcusplit.verify(out).ok


def test_another_reference_file_is_refused(model, tmp_path):
    mcusplit.generate(model, ["host"], tmp_path / "out")
    shutil.copy(residual_network(seed=1).save(tmp_path), tmp_path / "out" / "reference.tflite")
    with pytest.raises(InputError, match="not the model of this plan"):
        mcusplit.verify(tmp_path / "out")


def test_a_model_that_fails_to_start_gives_an_error_and_no_tensor(model, tmp_path):
    out = tmp_path / "out"
    mcusplit.generate(model, ["host"], out)
    replace_in_file(out / "src/device0_host/main.c", "net_init()", "net_init_with_arena(NULL, 0)")
    mcusplit.build(out)
    assert (
        "failed to start"
        in cli("verify", out, "--save-outputs", tmp_path / "y.npz", status=1).stderr
    )
    assert not (tmp_path / "y.npz").exists()


def test_plain_platformio_builds_the_project(model, tmp_path):
    mcusplit.generate(model, ["host"], tmp_path / "out")
    quiet = {
        "PLATFORMIO_SETTING_ENABLE_TELEMETRY": "false",
        "PLATFORMIO_DISABLE_UPGRADE_CHECK": "true",
    }
    subprocess.run(
        [sys.executable, "-m", "platformio", "run"],
        cwd=tmp_path / "out",
        env=os.environ | quiet,
        check=True,
    )
    assert mcusplit.verify(tmp_path / "out").ok


def test_the_scons_shim_has_the_version_that_platformio_wants():
    version = re.search(
        r'"version": "(.*)"',
        (resources.FIRMWARE / "platformio/tool-scons/package.json").read_text(),
    )
    assert Version(version[1]) in SimpleSpec(get_core_dependencies()["tool-scons"])
