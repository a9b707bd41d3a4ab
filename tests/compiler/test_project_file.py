"""mcusplit.toml, as the commands use it."""

import numpy as np
import pytest

from mcusplit.target.plan import read_plan
from support.builder import residual_network
from support.environment import cli, cli_json, edited_board

BASE = 'format = 1\nmodel = "models/net.tflite"\nboards = ["host"]\n'


@pytest.fixture
def repository(tmp_path):
    (tmp_path / "models").mkdir()
    residual_network().save(tmp_path / "models")
    return tmp_path


def with_file(repository, text, encoding="utf-8"):
    (repository / "mcusplit.toml").write_text(text, encoding)
    return {"cwd": repository}


@pytest.mark.real_processes
@pytest.mark.slow
def test_bare_commands_work_and_a_second_run_rebuilds_nothing(repository):
    here = with_file(repository, BASE + "split-at = [2]\nsamples = 3\n", "utf-8-sig")
    result = cli_json("run", **here)
    assert (result["ok"], result["samples"], len(result["devices"][0]["groups"])) == (True, 3, 2)

    def stamps():
        paths = (repository / "mcusplit-net").rglob("*")
        return {
            x: x.stat().st_mtime_ns
            for x in paths
            if x.suffix in (".c", ".h", ".o", ".elf", ".tflite")
        }

    before = stamps()
    assert any(path.suffix == ".o" for path in before)
    cli("run", **here)
    cli("build", **here)
    assert stamps() == before
    cli("record", **here)
    assert cli_json("verify", "--golden", "net.golden.npz", **here)["samples"] == 3
    assert cli_json("analyze", **here)["split_at"] == [2]


def test_flags_override_it_with_all_that_they_exclude(repository):
    text = BASE + 'split_at = "2,4"\noptimize = "ram"\nstream-input = true\noutput = "out"\n'
    here = with_file(repository, text)
    cli("generate", "--board", "qemu-m0", "--auto", 1, "--no-stream-input", **here)
    plan = read_plan(repository / "out")
    assert ([x.board.name for x in plan.devices], len(plan.groups)) == (["qemu-m0"], 2)
    assert not plan.groups[0].streams_input
    assert cli_json("analyze", "models/net.tflite", "--no-project", **here)["devices"] == []


def test_another_model_or_a_library_leaves_its_output_alone(repository):
    here = with_file(repository, BASE + 'output = "out"\n')
    done = cli("generate", residual_network().save(repository, name="other"), **here)
    assert "Further options come from mcusplit.toml" in done.stderr
    cli("generate", "--as", "c", **here)
    assert {x.parent.name for x in repository.glob("*/plan.json")} == {
        "mcusplit-other",
        "mcusplit-net",
    }


def test_paths_count_from_the_file(repository, tmp_path_factory):
    edited_board("host", repository)
    np.save(repository / "raw.npy", np.zeros((2, 6, 7, 3)))
    text = 'model = "models/net.tflite"\nboard = "edited-host.toml:ram=64K"\ninputs = "raw.npy"\n'
    with_file(repository, text + "mean = [1, 2, 3.5]\nscale = 0.5\n")
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    assert cli_json("run", "--project", repository / "mcusplit.toml", cwd=elsewhere)["samples"] == 2
    assert read_plan(repository / "mcusplit-net").samples.preprocessing.mean == (1, 2, 3.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + 'optimise = "ram"', "unknown key 'optimise'. The nearest is 'optimize'"),
        (BASE + "no-prune = true", "Write it as prune = false"),
        (BASE + "[options]\nbits = 4", "no [table]"),
        (BASE + 'optimize = "size"', "key optimize: 'size' is not one of"),
        (BASE + 'emulate = "false"', "give true or false"),
        (BASE + "bits = true", "one text or number"),
        (BASE + "bits = 4.5", "not a valid integer"),
        (BASE + 'board = "pico"', "twice"),
        ('model = "models\\net.tflite"', "write paths with /"),
        ("model = net.tflite", "line 1"),
        ("format = 2", "Upgrade mcusplit"),
        ('boards = ["host"]', "Name the model"),
    ],
)
def test_a_faulty_file_is_explained(text, message, repository):
    assert message in cli_json("run", status=2, **with_file(repository, text))["error"]


def test_a_board_file_names_the_nearest_key(tmp_path):
    board = edited_board("pico", tmp_path, ("clock_hz", "clock_mhz"))
    assert "The nearest is `clock_hz`" in cli("doctor", "--board", board, status=2).stderr
