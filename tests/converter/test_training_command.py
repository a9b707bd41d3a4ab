"""`mcusplit record --training`, run in this process, as TensorFlow is slow to import."""

import json
import logging
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from click.testing import CliRunner

import mcusplit
from mcusplit.cli import commands
from mcusplit.options import choices as types
from support.training import close, dense


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The terminal turns this off, and other tests listen at the root.
    monkeypatch.setattr(logging.getLogger("mcusplit"), "propagate", True)
    model = dense("softmax")
    model.save("net.keras")
    return model


def record(arguments):
    return CliRunner().invoke(commands.mcusplit, ["record", "net.keras", *arguments.split()])


@pytest.mark.parametrize(
    ("format", "name"), [("npz", "net.training.npz"), ("nntrainer", "net.info")]
)
def test_the_command_writes_what_the_function_does(model, format, name):
    result = record(
        "--training --loss cross_softmax --optimizer adam --learning-rate 0.1 --iterations 3 "
        f"--batch 2 --seed 7 --input-kind int --format {format} --show loss --json"
    )
    assert result.exit_code == 0, result.output
    expected = mcusplit.record_training(
        model,
        "expected",
        loss="cross_softmax",
        optimizer="adam",
        learning_rate=0.1,
        iterations=3,
        batch=2,
        seed=7,
        input_kind="int",
        format=format,
    )
    assert Path(name).read_bytes() == Path("expected").read_bytes()
    losses = [step.loss for step in expected.steps]
    assert json.loads(result.stdout) == {
        "ok": True,
        "output": name,
        "format": format,
        "layers": ["y"],
        "losses": losses,
    }
    assert "step2/y/loss" in result.stderr
    assert "weight" not in result.stderr


def test_samples_are_preprocessed(model):
    x = np.arange(6, dtype=np.uint8).reshape(3, 2)
    np.save("x.npy", x)
    np.save("y.npy", np.eye(3))
    result = record("--training --inputs x.npy --labels y.npy --scale 1/4 -o golden")
    assert result.exit_code == 0, result.output
    step = mcusplit.read_training("golden").steps[0]
    close(step.loss, np.mean((model(x / 4).numpy() - np.eye(3)) ** 2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--loss mse --batch 2", "--loss, --batch. Add --training"),
        ("--format npz", "Add --training"),
        ("--training --board host --split-at 1", "Leave out --board, --split-at"),
        ("--training --calibration random", "Leave out --calibration"),
        ("--training --samples 3", "Give --batch"),
        ("--training --iterations 0", "--iterations must be"),
        ("--training -o net.keras", "would replace"),
        ("--training -o absent/golden.npz", "folder that exists"),
    ],
)
def test_options_that_do_not_go_together_are_refused(model, arguments, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = record(arguments)
    assert result.exit_code == 2
    assert message in result.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_command_offers_the_functions_choices():
    offered = {each.name: each.type for each in commands.record.params}
    for name, choices in {
        "loss": types.Loss,
        "optimizer": types.Optimizer,
        "input_kind": types.InputKind,
        "format": types.TrainingFormat,
        "show": types.ValueKind,
    }.items():
        assert tuple(offered[name].choices) == get_args(choices)
