"""The MLPerf Tiny models, held to the figures that the docs give."""

import csv
import statistics

import pytest

import mcusplit
from support.checks import assert_prediction_holds
from support.environment import (
    CHECKOUT,
    MLPERF,
    cli_json,
    require_boards,
    shared_file,
    shared_model,
)

pytestmark = pytest.mark.usefixtures("wheel")
MOST_GROWTH = 1.02
with (CHECKOUT / "docs" / "speed.csv").open() as file:
    RECORDED = [row for row in csv.DictReader(file) if row["options"] != "-Os"]


def keywords(flags):
    options = {
        "--no-prune": ("prune", False),
        "--prune": ("prune", True),
        "--stream-input": ("stream_input", True),
    }
    options |= {"--optimize=ram": ("optimize", "ram"), "--bits=4": ("bits", 4)}
    return dict(options[flag] for flag in flags.split())


@pytest.mark.sweep(per=lambda row: (row["board"], row["options"]))
@pytest.mark.parametrize("row", RECORDED, ids=lambda row: "{board} {model} {options}".format(**row))
def test_a_model_is_exact_and_no_figure_has_worsened(row, tmp_path):
    require_boards(row["board"])
    path, options = shared_model(row["model"]), keywords(row["options"])
    result = mcusplit.run(path, [row["board"]], tmp_path, samples=1, **options)
    (device,) = result.devices
    assert (result.ok, result.reference) == (True, "tflite-micro")
    for figure in ("instructions", "arena_bytes", "model_flash_bytes"):
        # The lower bound keeps the docs current, and fails a timer that stands still.
        share = getattr(device, figure) / int(row[figure])
        assert 0.9 <= share <= MOST_GROWTH, f"{figure}: see `benchmarks/run.py kernels --save`"
    assert_prediction_holds(path, row["board"], device, **options)


@pytest.mark.parametrize(
    ("board", "core", "peer", "least"),
    [
        ("qemu-m4", "cortex-m4", "tflm-cmsis-nn", 2.0),
        ("qemu-m55", "cortex-m55", "tflm-cmsis-nn", 1.6),
        ("qemu-m0", "cortex-m0plus", "tflm-cmsis-nn", 1.8),
        ("qemu-rv32", "rv32imc", "tflm-reference", 3.5),
    ],
)
def test_the_recorded_figures_beat_the_baseline(board, core, peer, least):
    with shared_file("baselines/peers.csv").open() as file:
        theirs = {
            x["model"]: x for x in csv.DictReader(file) if (x["core"], x["peer"]) == (core, peer)
        }
    ours = {x["model"]: x for x in RECORDED if (x["board"], x["options"]) == (board, "--no-prune")}
    ratios = [int(theirs[m]["instructions"]) / int(ours[m]["instructions"]) for m in MLPERF]
    assert statistics.geometric_mean(ratios) >= least * MOST_GROWTH
    assert min(ratios) >= MOST_GROWTH


@pytest.mark.parametrize(
    ("name", "flags", "most_bytes"),
    [
        ("kws", "", 5500),
        ("resnet", "", 13_500),
        ("vww", "", 32_000),
        ("vww", " --stream-input", 16_000),
    ],
)
def test_the_recorded_smallest_schedules_are_small_and_nearly_as_fast(name, flags, most_bytes):
    own = {x["options"]: x for x in RECORDED if (x["board"], x["model"]) == ("qemu-m4", name)}
    fastest, smallest = own["--no-prune"], own[f"--no-prune --optimize=ram{flags}"]
    assert int(smallest["arena_bytes"]) * MOST_GROWTH <= most_bytes
    assert int(smallest["instructions"]) * MOST_GROWTH <= 1.1 * int(fastest["instructions"])


@pytest.mark.sweep
@pytest.mark.parametrize(("name", "cut"), [("ad01", 4), ("kws", 6), ("resnet", 5), ("vww", 12)])
def test_a_split_model_is_exact(name, cut, tmp_path):
    boards = ["--board", "qemu-m4"] * 2
    result = cli_json(
        "run", shared_model(name), *boards, "--split-at", cut, "--samples", 3, "-o", tmp_path
    )
    assert (result["ok"], result["samples"], result["reference"]) == (True, 3, "tflite-micro")
    assert [device["groups"] for device in result["devices"]] == [["group_0"], ["group_1"]]
