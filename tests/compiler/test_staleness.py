"""`verify` passes only the project that the user has now."""

import os
import shutil

import numpy as np
import pytest

import mcusplit
from support.builder import residual_network
from support.environment import cli, edited_board, platformio, replace_in_file
from support.faults import flip_weights

PROJECT_FILE = 'model = "net.tflite"\nboards = ["edited-host.toml"]\noutput = "out"\nsamples = 1\n'


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    residual_network().save(folder)
    edited_board("host", folder)
    (folder / "mcusplit.toml").write_text(PROJECT_FILE)
    cli("run", cwd=folder)
    return folder


@pytest.fixture
def repository(built, tmp_path):
    """A copy, as another checkout would be: other paths, and other times."""
    return shutil.copytree(built, tmp_path / "copy", copy_function=shutil.copy, symlinks=True)


def in_file(name, old, new):
    return lambda folder: replace_in_file(folder / name, old, new)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (residual_network(seed=1).save, "the model net.tflite"),
        (in_file("mcusplit.toml", "edited-host.toml", "qemu-m4"), "boards"),
        (in_file("mcusplit.toml", "host.toml", "host.toml:ram=64K"), "boards"),
        (in_file("edited-host.toml", '"portable"', '"packed"'), "boards"),
        (in_file("mcusplit.toml", "samples = 1", 'optimize = "ram"'), "optimize"),
    ],
)
def test_a_change_to_what_the_project_file_names_is_found(change, named, repository):
    change(repository)
    (repository / "j.xml").write_text('<testsuites><testsuite name="mcusplit.out" /></testsuites>')
    said = cli("verify", "--junit", "j.xml", cwd=repository, status=2).stderr
    assert f"generated before {named} changed" in said
    assert "out of date" in (repository / "j.xml").read_text()


def test_what_changes_no_generated_file_is_no_reason(repository):
    replace_in_file(repository / "mcusplit.toml", "samples = 1", "# fewer\nsamples = 2")
    assert "Note" not in cli("verify", cwd=repository).stderr
    (repository / "net.tflite").unlink()
    assert "net.tflite is not here" in cli("verify", cwd=repository).stderr


def test_a_flag_that_overrode_the_file_is_remembered(repository):
    cli("run", "--board", "host", cwd=repository)
    cli("verify", cwd=repository)
    residual_network(seed=1).save(repository)
    assert "out of date" in cli("build", cwd=repository).stderr
    cli("verify", "out", cwd=repository, status=2)
    cli("verify", "out", "--no-project", cwd=repository)


def test_a_project_with_no_recipe_is_judged_by_its_plan(repository):
    (repository / "out" / "recipe.json").unlink()
    cli("verify", cwd=repository)
    residual_network(seed=1).save(repository)
    replace_in_file(repository / "mcusplit.toml", "edited-host.toml", "qemu-m4")
    assert "boards and the model net.tflite" in cli("verify", cwd=repository, status=2).stderr


@pytest.mark.parametrize(
    "name", ["src/device0_edited_host/net_model.c", "include/mcs_conv.h", "platformio.ini"]
)
def test_a_source_that_was_edited_and_not_built_is_named(name, repository):
    path = repository / "out" / name
    original, times = path.read_bytes(), (path.stat().st_atime, path.stat().st_mtime)
    path.write_bytes(original + b"\n")
    os.utime(path, times)
    with pytest.raises(mcusplit.StaleFirmwareError, match=f"{name} changed after it was built"):
        mcusplit.verify(repository / "out")
    path.write_bytes(original)
    assert mcusplit.verify(repository / "out", samples=1).ok


def test_an_image_from_plain_platformio_is_judged_by_the_times(repository):
    out = repository / "out"
    (source,) = out.glob("src/*/net_model.c")
    shutil.rmtree(out / ".pio")
    source.write_text(source.read_text() + "/* mine */\n")
    assert platformio("run", cwd=out).returncode == 0
    assert mcusplit.verify(out, inputs=np.zeros((1, 6, 7, 3))).ok
    flip_weights(source, 0)
    with pytest.raises(mcusplit.StaleFirmwareError, match=r"net_model\.c changed"):
        mcusplit.verify(out)
