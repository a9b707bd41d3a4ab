"""A library is run against the reference before it is written."""

import shutil

import pytest

import mcusplit
from mcusplit.base import resources
from mcusplit.target.board import load_board
from support.builder import Builder, residual_network
from support.environment import cli, replace_in_file, require_boards
from support.networks import bottlenecks
from support.tall_graphs import tall_model

pytestmark = pytest.mark.usefixtures("wheel")


@pytest.fixture
def without(monkeypatch):
    def hide(*programs):
        monkeypatch.setattr(
            "mcusplit.api.library_run.find_program", lambda name: name not in programs
        )

    return hide


@pytest.fixture
def kernels(tmp_path, monkeypatch):
    """A copy to plant faults in."""
    monkeypatch.setattr(resources, "FIRMWARE", shutil.copytree(resources.FIRMWARE, tmp_path / "f"))
    return resources.FIRMWARE / "kernels"


@pytest.mark.parametrize(
    ("board", "place", "are_own"),
    [
        ("pico", "qemu-m0", True),
        ("teensy41", "qemu-m7", True),
        ("esp32-c3-devkitm-1", "host", True),
        pytest.param("esp32-s3-devkitc-1:cores=2", "qemu-esp32s3", True, marks=pytest.mark.slow),
        ("megaatmega2560", "host", False),
    ],
)
def test_it_runs_with_its_own_kernels_where_they_can(board, place, are_own, tmp_path):
    require_boards(place)
    model = residual_network().save(tmp_path)
    (run,) = mcusplit.generate(model, [board], tmp_path / "out", form="arduino").runs
    assert (run.board, run.has_own_kernels, run.reference) == (place, are_own, "tflite-micro")


@pytest.mark.sweep
@pytest.mark.slow
@pytest.mark.parametrize("board", ["qemu-m0", "qemu-m4", "qemu-m55", "qemu-esp32s3:cores=2"])
def test_portable_kernels_stand_in_for_those_of_a_core_that_is_not_here(board, without, tmp_path):
    without(load_board(board).emulator.program)
    model, cuts = tall_model(range(len(board), len(board) + 3), tmp_path)
    options = {"split_at": cuts, "optimize": "ram", "state": "keep"}
    (run,) = mcusplit.generate(model, [board], tmp_path / "out", form="c", **options).runs
    assert (run.board, run.has_own_kernels, run.samples) == ("host", False, 3)


def test_compressed_streamed_and_split_models_are_run(without, tmp_path):
    without("qemu-system-arm")
    options = {"bits": 4, "optimize": "ram", "stream_input": True, "split_at": [4]}
    model, boards = (
        bottlenecks(width=128, height=6).save(tmp_path),
        ["nano33ble", "esp32-c3-devkitm-1"],
    )
    runs = mcusplit.generate(model, boards, tmp_path / "out", form="cmake", **options).runs
    assert [(run.samples, run.has_own_kernels) for run in runs] == [(3, False), (3, True)]


@pytest.mark.parametrize(
    ("board", "fault", "said"),
    [
        ("host", "first +", "differs from the reference on host"),
        ("uno_r4_minima", "first +", "differs from the reference on qemu-m4"),
        ("host", "(__builtin_trap(), first) +", "crashed"),
        ("uno_r4_minima", "(__builtin_trap(), first) +", "crashed"),
        ("host", "first + no_such_name +", "could not be built"),
    ],
)
def test_wrong_code_is_not_handed_over(board, fault, said, kernels, tmp_path):
    require_boards(board)
    net, out = Builder(), tmp_path / "out"
    x = net.input(1, 5, 3)
    net.layer("REDUCE_MAX", [x, net.constant([2])], net.like(x, (1, 5)), "ReducerOptions")
    replace_in_file(
        kernels / "mcs_reduce.h", "source, input, first +", f"source, input, {fault} 1 +"
    )
    with pytest.raises(mcusplit.ConversionError, match=said):
        mcusplit.generate(net.save(tmp_path), [board], out, form="c")
    assert not out.exists()
    assert not mcusplit.generate(net.save(tmp_path), [board], out, form="c", verify=False).runs


@pytest.mark.slow
def test_the_command_says_what_was_checked_and_what_was_not(tmp_path):
    arguments = ["generate", residual_network().save(tmp_path), "-o", tmp_path / "out"]
    said = cli(*arguments, "--as", "c").stdout
    assert "matches the tflite-micro wheel on 3 seeded samples. It ran on this PC" in said
    assert "Checked" not in cli(*arguments, "--as", "c", "--no-verify").stdout
    assert "Checked" in cli(*arguments, "--board", "host", "--verify").stdout
    said = cli(*arguments, "--as", "c", env={"PATH": str(tmp_path)}).stdout
    assert "NOT checked" in said
    assert "no working C compiler" in said
