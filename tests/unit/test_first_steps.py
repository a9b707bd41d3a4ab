"""`init`, the help, and what `analyze` says first."""

import re
import tomllib

import pytest

from mcusplit.cli import help
from mcusplit.cli.commands import mcusplit as commands
from mcusplit.ir.graph import FLOAT32, INT8
from support.builder import Builder
from support.environment import cli, cli_json, shared_model


@pytest.mark.parametrize(("shape", "dtype"), [((1, 16, 20, 3), FLOAT32), ((1, 9, 4, 1), INT8)])
def test_init_writes_a_file_that_works_and_whose_comments_are_keys(shape, dtype, tmp_path):
    net, file = Builder(dtype=dtype), tmp_path / "mcusplit.toml"
    net.conv(net.input(*shape), 2)
    model = net.save(tmp_path).rename(tmp_path / 'my "né\\t".tflite')
    assert "mcusplit run" in cli("init", model.name, "--board=pico", cwd=tmp_path).stdout
    assert cli_json("analyze", cwd=tmp_path)["devices"][0]["board"] == "pico"
    text = file.read_text()
    keys = tomllib.loads(re.sub(r"^# ([a-z-]+ = )", r"\1", text, flags=re.MULTILINE)).keys()
    flags = {flag for option in commands.commands["run"].params for flag in option.opts}
    assert {key for key in keys if f"--{key}" not in flags} == {"format", "model", "boards"}
    assert ("camera" in keys, "calibration" in keys) == (dtype == FLOAT32,) * 2
    assert "already" in cli("init", model, cwd=tmp_path, status=2).stderr
    assert file.read_text() == text


def test_init_writes_nothing_for_what_is_no_model(tmp_path):
    (tmp_path / "notes.tflite").write_text("Not a model.")
    for name in ("notes.tflite", "absent.tflite"):
        assert name in cli("init", name, cwd=tmp_path, status=2).stderr
    assert not (tmp_path / "mcusplit.toml").exists()


def test_help_has_every_option_of_run_under_a_task_with_the_common_ones_first():
    listed = " ".join([help.COMMON, *help.OPTION_TASKS.values()]).split()
    known = {option.name for command in commands.commands.values() for option in command.params}
    assert {option.name for option in commands.commands["run"].params} - {*listed} == {"model"}
    assert {*listed} - known == {"help"}
    assert {*" ".join(help.COMMAND_TASKS.values()).split()} == commands.commands.keys()
    assert re.search(r"Common options:\n +--board", cli("run", "--help").stdout)


def test_analyze_gives_the_inferences_time_apart_from_the_links():
    given = ["analyze", shared_model("kws"), "--board=teensy41", "--baud=9600"]
    result = cli_json(*given)
    assert result["link_ms"] > 10 * result["compute_ms"]
    assert result["link_ms"] + result["compute_ms"] == pytest.approx(result["latency_ms"])
    assert f"{result['compute_ms']:.1f} ms for one inference.\nApart" in cli(*given).stdout
