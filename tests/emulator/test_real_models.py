"""The MLPerf Tiny models and some single layers, held to the figures that the docs give."""

import statistics

import pytest

from support import speed_figures
from support.checks import assert_prediction_holds
from support.environment import MLPERF, cli_json, require_boards, shared_file, shared_model
from support.speed_figures import FOR_SIZE, PLAIN, Figures

pytestmark = pytest.mark.usefixtures("wheel")
MOST_GROWTH = 1.02
RECORDED = speed_figures.recorded()


@pytest.mark.sweep(per=lambda row: "cores=2" in row.board or row.board)
@pytest.mark.parametrize(
    "row",
    [
        pytest.param(row, marks=[pytest.mark.sweep(keep=0)] if row.board == "simavr-mega" else [])
        for row in RECORDED.values()
        if row.options != FOR_SIZE
    ],
    ids=lambda row: " ".join(row.key),
)
def test_a_model_is_exact_and_no_figure_has_worsened(row, tmp_path):
    """Where there are cycles, a kernel may execute more instructions to save some."""
    require_boards(row.board)
    path = shared_file(speed_figures.model_file(row.model))
    result = speed_figures.run_once(path, row.board, row.options, tmp_path)
    (device,) = result.devices
    assert (result.ok, result.reference) == (True, "tflite-micro")
    found = Figures.of(*row.key, device)
    for figure in ("cycles" if row.cycles else "instructions", "arena_bytes", "model_flash_bytes"):
        # The lower bound keeps the docs current, and fails a timer that stands still.
        share = getattr(found, figure) / getattr(row, figure)
        assert 0.9 <= share <= MOST_GROWTH, f"{figure}: see `benchmarks/run.py kernels --save`"
    assert_prediction_holds(path, row.board, device, **speed_figures.keywords(row.options))


@pytest.mark.parametrize(
    ("board", "least"),
    [
        ("qemu-m4", 2.2),
        ("nucleo_l4r5zi", 1.95),
        ("qemu-m0", 2.6),
        ("pico", 2.25),
        ("qemu-m55", 1.6),
        ("qemu-rv32", 3.5),
        ("qemu-esp32", 4),
        ("qemu-esp32s3", 4),
    ],
)
def test_the_recorded_figures_beat_the_baseline(board, least):
    theirs = speed_figures.baselines(shared_file("baselines").parent)
    ratios = [theirs[board, model] / RECORDED[board, model, PLAIN].time for model in MLPERF]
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
    fastest, smallest = (
        RECORDED["qemu-m4", name, x] for x in (PLAIN, f"{PLAIN} --optimize=ram{flags}")
    )
    assert smallest.arena_bytes * MOST_GROWTH <= most_bytes
    assert smallest.cycles * MOST_GROWTH <= 1.1 * fastest.cycles


@pytest.mark.parametrize("board", ["qemu-esp32", "qemu-esp32s3", "pico"])
@pytest.mark.parametrize("name", ["kws", "resnet", "vww"])
def test_the_recorded_second_core_saves_nearly_half(board, name):
    one, two = (RECORDED[each, name, PLAIN].time for each in (board, f"{board}:cores=2"))
    assert 1.7 * MOST_GROWTH <= one / two <= 2.02


def test_the_recorded_arenas_of_the_s3_are_near_the_m4s():
    own = [row for row in RECORDED.values() if row.board == "qemu-esp32s3"]
    assert len(own) > 10
    for row in own:
        assert row.arena_bytes <= 1.25 * RECORDED["qemu-m4", row.model, row.options].arena_bytes


@pytest.mark.sweep
@pytest.mark.parametrize(("name", "cut"), [("ad01", 4), ("kws", 6), ("resnet", 5), ("vww", 12)])
def test_a_split_model_is_exact(name, cut, tmp_path):
    boards = ["--board", "qemu-m4"] * 2
    result = cli_json(
        "run", shared_model(name), *boards, "--split-at", cut, "--samples", 3, "-o", tmp_path
    )
    assert (result["ok"], result["samples"], result["reference"]) == (True, 3, "tflite-micro")
    assert [device["groups"] for device in result["devices"]] == [["group_0"], ["group_1"]]
