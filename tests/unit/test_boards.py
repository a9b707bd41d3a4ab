import json
import re

import pytest

import mcusplit
from mcusplit.target.board import load_board
from support.builder import Builder, residual_network
from support.environment import CHECKOUT, cli, edited_board, platformio

REAL = [board for board in mcusplit.boards() if board.platformio]


def environments(folder):
    done = platformio("project", "config", "--json-output", cwd=folder)
    assert done.returncode == 0, done.stderr
    return {name: dict(options) for name, options in json.loads(done.stdout)}


def wide_image(folder):
    net = Builder()
    net.conv(net.input(1, 96, 96, 8), 8)
    return net.save(folder)


def test_platformio_reads_a_project_of_every_real_board(tmp_path):
    net = Builder()
    tensor = net.input(1, 4)
    for _ in REAL:
        tensor = net.dense(tensor, 4)
    out = tmp_path / "out"
    mcusplit.generate(
        net.save(tmp_path), [b.name for b in REAL], out, split_at=range(len(REAL) - 1)
    )
    found = environments(out)
    assert len(found) == len(REAL) == 21
    for board, options in zip(REAL, found.values(), strict=True):
        assert (options["board"], options["framework"]) == (board.name, ["arduino"])
        assert re.search(r"[@/]\d+\.\d+\.\d+|#\w{40}$", options["platform"])  # pinned
    linted = platformio("project", "config", "--lint", cwd=out)
    assert "free from linting errors" in linted.stdout


def test_the_docs_and_the_listing_say_what_has_run():
    table = (CHECKOUT / "docs" / "boards.md").read_text().splitlines()
    listing = cli("boards").stdout.splitlines()
    for board in mcusplit.boards():
        assert any(
            f"`{board.name}`" in line and board.has_run.lower() in line.lower() for line in table
        )
        assert any(f" {board.name} " in line and board.has_run in line for line in listing)


def test_the_esp32s_static_ram_limit_is_caught_when_planning(tmp_path):
    problem = mcusplit.analyze(wide_image(tmp_path), ["esp32dev"]).problem
    assert "RAM and has 124,580" in problem
    assert ":psram=4M" in problem


def test_psram_takes_an_arena_that_does_not_fit_and_no_other(tmp_path):
    for model, is_outside in ((wide_image, True), (residual_network().save, False)):
        plan = mcusplit.generate(model(tmp_path), ["esp32dev:psram=4M"], tmp_path / "out").plan
        assert plan.devices[0].arena_in_psram == is_outside
        (sketch,) = tmp_path.glob("out/src/*/sketch.cpp")
        assert ("mcs_arduino_psram" in sketch.read_text()) == is_outside
    (options,) = environments(tmp_path / "out").values()
    assert "-DBOARD_HAS_PSRAM" in options["build_flags"][0]


def test_the_first_esp32_has_no_assembly_beside_psram_unless_asked(caplog):
    assert load_board("esp32dev:kernels=lx6,psram=4M").kernels == "lx6"
    assert not caplog.text
    assert load_board("esp32dev:psram=4M").kernels == "packed"
    assert "slower packed kernels" in caplog.text


def test_a_large_model_gets_the_large_partition_unless_flash_is_limited(tmp_path, caplog):
    net = Builder()
    net.dense(net.input(1, 1200), 1000)
    model = net.save(tmp_path)
    mcusplit.generate(model, ["esp32dev"], tmp_path / "out")
    (options,) = environments(tmp_path / "out").values()
    assert options["board_build.partitions"] == "huge_app.csv"
    assert "updates over the air" in caplog.text
    assert not mcusplit.analyze(model, ["esp32dev:flash=1280K"]).fits
    assert not mcusplit.analyze(model, ["esp32dev:reserve-flash=1200K,reserve-ram=120K"]).fits


def test_reserved_memory_is_kept_from_the_model(tmp_path):
    model = residual_network().save(tmp_path)
    (alone,) = mcusplit.analyze(model, ["pico"], optimize="ram").devices
    for memory in ("ram", "flash"):
        spare = getattr(alone, f"{memory}_limit_bytes") - getattr(alone, f"{memory}_bytes")
        assert mcusplit.analyze(model, [f"pico:reserve-{memory}={spare}"], optimize="ram").fits
        assert not mcusplit.analyze(
            model, [f"pico:reserve-{memory}={spare + 1}"], optimize="ram"
        ).fits


@pytest.mark.parametrize(
    ("specification", "message"),
    [
        ("pico:psram=8M", "This board takes"),
        ("pico:reserve-ram=1M", "out of range"),
        ("pico:ram=1K,RAM=2K", "twice"),
        ("pico:reserve-ram=", "Cannot read the size"),
        ("pico:port=COM3,serial=1", "either"),
        ("esp32-s3-devkitc-1:psram=3M", "psram=2M, psram=8M"),
    ],
)
def test_bad_settings_are_explained(specification, message):
    with pytest.raises(mcusplit.InputError, match=message):
        load_board(specification)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[link]", "[link]\nbaud = 1200", "bootloader"),
        ("window_bytes = 256", "window_bytes = 1024", "less than"),
        ('"huge_app.csv"', '"a\\nextra_scripts = b.py"', "options"),
        ('"-DBOARD_HAS_PSRAM"', '"!echo"', "flags"),
        ('"qemu-esp32"', '"pico"', "not emulated"),
    ],
)
def test_bad_board_files_are_explained(old, new, message, tmp_path):
    with pytest.raises(mcusplit.InputError, match=message):
        load_board(edited_board("esp32dev", tmp_path, (old, new)))


@pytest.mark.parametrize(
    ("board", "old", "new", "message"),
    [
        ("pico", "cortex-m0plus", "cortex-m7", "timing.core"),
        ("pico", "cortex-m0plus", "cortex-m4", "which its twin qemu-m0 is not"),
        ("pico", "flash_line_bytes = 8", "flash_line_bytes = 12", "flash_line_bytes"),
        ("pico", "flash_wait_cycles = 56", "flash_wait_cycles = -1", "flash_wait_cycles"),
        ("pico", "flash_wait_cycles = 56", "", "no effect without flash_wait_cycles"),
        ("pico", "cache_bytes = 16384", "cache_bytes = 100", "whole lines"),
        ("pico", "format = 1", "format = 1\ncycles_per_instruction = 2", "no effect beside"),
        ("qemu-m4", "-mcpu=cortex-m4", "-mcpu=cortex-m33", "needs -mcpu=cortex-m4"),
    ],
)
def test_bad_timings_are_explained(board, old, new, message, tmp_path):
    with pytest.raises(mcusplit.InputError, match=message):
        load_board(edited_board(board, tmp_path, (old, new)))
