"""Bare cores, PlatformIO's boards, bases, and settings that raise limits."""

import json

import pytest

import mcusplit
from mcusplit.ir.graph import INT8, INT16
from mcusplit.target.board import load_board
from support.builder import Builder, residual_network
from support.environment import cli

STM32 = {"core": "stm32", "cpu": "cortex-m4", "mcu": "stm32g474ret6", "f_cpu": "170000000L"}


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.setenv("PLATFORMIO_CORE_DIR", str(tmp_path / "core"))
    (boards := tmp_path / "core/platforms/vendor/boards").mkdir(parents=True)
    origin = {"version": "1.2.3", "spec": {"owner": "platformio", "name": "vendor", "uri": None}}
    (boards.parent / ".piopm").write_text(json.dumps(origin))

    def write(build, frameworks=("arduino",), **upload):
        upload = {"maximum_size": 8 << 20, "maximum_ram_size": 327680, **upload}
        manifest = {"name": "Mine", "build": build, "frameworks": frameworks, "upload": upload}
        (boards / "mine.json").write_text(json.dumps(manifest))

    return write


def board_file(folder, text, name="own"):
    (folder / f"{name}.toml").write_text(f"format = 1\n{text}")
    return str(folder / f"{name}.toml")


@pytest.mark.parametrize(
    ("build", "kernels", "twin", "flash_bytes", "ram_bytes"),
    [
        (STM32, "dsp", "qemu-m4", 8 << 20, 327680),
        ({"cpu": "cortex-m0"}, "armv6m", "qemu-m0", 8 << 20, 327680),
        ({"march": "rv32imac"}, "packed", "qemu-rv32", 8 << 20, 327680),
        ({"mcu": "atmega328p"}, "avr", "simavr-mega", 8 << 20, 327680),
        ({"mcu": "esp32"}, "lx6", "qemu-esp32", 1_310_720, 124_580),
        (
            {"mcu": "esp32s3", "arduino": {"partitions": "default_8MB.csv"}},
            "pie",
            "qemu-esp32s3",
            3_342_336,
            345_856,
        ),
        ({"mcu": "esp32s2"}, "packed", "qemu-xtensa", 1_310_720, 327680),
        ({"mcu": "msp430f5529"}, "portable", None, 8 << 20, 327680),
    ],
)
def test_a_manifest_gives_the_core_and_the_memory(
    build, kernels, twin, flash_bytes, ram_bytes, install, caplog
):
    install(build)
    board = load_board("mine")
    assert (board.kernels, board.twin and board.twin.board) == (kernels, twin)
    assert (board.flash_bytes, board.ram_bytes) == (flash_bytes, ram_bytes)
    assert ("portable kernels" in caplog.text) == (kernels == "portable")


def test_a_manifests_board_makes_a_project_and_says_what_is_guessed(install, tmp_path, caplog):
    install(STM32, protocol="stlink")
    plan = mcusplit.generate(residual_network().save(tmp_path), ["mine"], tmp_path / "out").plan
    board = plan.devices[0].board
    assert (board.clock_hz, board.upload.finds_board_by) == (170_000_000, "serial")
    assert "platformio/vendor@1.2.3\nboard = mine" in (tmp_path / "out/platformio.ini").read_text()
    assert "are guesses" in caplog.text
    assert load_board(board_file(tmp_path, 'base = "mine"\nram_bytes = 9000')).ram_bytes == 9000
    with pytest.raises(mcusplit.InputError, match="Nearest: mine"):
        load_board("mines")


def test_a_manifest_with_no_arduino_core_is_a_bare_core_and_a_damaged_one_is_named(install):
    install(STM32, ["zephyr"])
    assert load_board("mine").is_bare
    install(STM32, maximum_size="much")
    with pytest.raises(mcusplit.InputError, match=r"mine\.json.*maximum_size"):
        load_board("mine")


def test_a_file_gives_only_what_differs_from_its_base(tmp_path):
    board_file(tmp_path, 'base = "nucleo_f446re"\n[platformio]\nboard = "nucleo_f446ze"', "first")
    board = load_board(board_file(tmp_path, 'base = "first.toml"\nram_bytes = 70000'))
    base = load_board("nucleo_f446re")
    assert (board.name, board.ram_bytes, board.has_run) == ("own", 70000, "unknown")
    assert (board.platformio.board, board.platformio.flags) == (
        "nucleo_f446ze",
        base.platformio.flags,
    )
    assert (board.kernels, board.timing) == (base.kernels, base.timing)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('base = "own.toml"', "back to itself"),
        ('base = "pico:ram=1K"', "no settings"),
        ("base = 4", "name of a board"),
        ('base = "picco"', "Nearest: pico"),
        ('bse = "pico"', "nearest is `base`"),
    ],
)
def test_bad_bases_are_explained(text, cause, tmp_path):
    with pytest.raises(mcusplit.InputError, match=cause):
        load_board(board_file(tmp_path, text))


def test_portable_kernels_are_said_unless_chosen(tmp_path, caplog):
    text = 'flash_bytes = 99999\nram_bytes = 9999\n[platformio]\nplatform = "a"\nboard = "b"'
    load_board(board_file(tmp_path, text) + ":kernels=portable")
    assert not caplog.text
    load_board(board_file(tmp_path, text))
    assert "portable kernels" in caplog.text


@pytest.mark.parametrize(("dtype", "is_said"), [(INT8, False), (INT16, True)])
def test_layers_that_fall_back_to_portable_kernels_are_said(dtype, is_said, tmp_path, caplog):
    net = Builder(dtype=dtype)
    net.conv(net.input(1, 12, 10, 8), 8)
    mcusplit.analyze(net.save(tmp_path), ["pico"])
    assert ("runs in portable kernels" in caplog.text) == is_said


def test_settings_raise_memory_and_set_the_clock(tmp_path, caplog):
    model = residual_network().save(tmp_path)
    slow, fast = (
        mcusplit.analyze(model, [f"pico:flash=16M,clock={clock}"]).devices[0]
        for clock in ("62.5MHz", "125000000")
    )
    assert (slow.flash_limit_bytes, slow.compute_ms) == (
        16 << 20,
        pytest.approx(2 * fast.compute_ms),
    )
    assert "linker script must provide" in caplog.text
    assert load_board("esp32dev:clock=80M").platformio.options == {"board_build.f_cpu": "80000000L"}
    for setting, cause in (("pico:clock=80", "clock=80MHz"), ("qemu-m4:ram=8M", "out of range")):
        with pytest.raises(mcusplit.InputError, match=cause):
            load_board(setting)


def test_a_bare_core_says_what_it_assumes_and_has_no_build(tmp_path):
    given = [
        residual_network().save(tmp_path),
        "--board=cortex-m33:ram=128K",
        "-o",
        tmp_path / "out",
    ]
    said = cli("run", *given, status=2).stderr
    assert "taken to have flash=2097152,clock=100000000" in said
    assert "--emulate" in said
    assert "--as cmake" in said
    assert "--emulate" in cli("generate", *given).stdout
    assert "bare core" in cli("build", tmp_path / "out", status=2).stderr


def test_a_damaged_platformio_ini_is_named(tmp_path):
    (tmp_path / "platformio.ini").write_text("[env\n")
    assert "platformio.ini" in cli("doctor", "--board=mine", cwd=tmp_path, status=2).stderr
