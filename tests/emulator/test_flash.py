"""Flashing through the real PlatformIO, with the local platform standing where a vendor's would."""

import json
import shutil
import subprocess
import sys

import pytest

import mcusplit
from mcusplit.device.link.emulators import emulate
from mcusplit.target.board import load_board
from support.builder import residual_network
from support.environment import cli, edited_board, replace_in_file, require_boards

pytestmark = pytest.mark.real_processes
RECORD = "import json, sys; print(json.dumps(sys.argv[2:]), file=open(sys.argv[1], 'a'))"
UPLOADER = """
env.Replace(UPLOADERFLAGS=env["UPLOADERFLAGS"] + ["$UPLOAD_PORT", "$PIOENV"])
env.AlwaysBuild(env.Alias("upload", images[0], '"$PYTHONEXE" "%s" "%s" $UPLOADERFLAGS'))
"""
SIZES = """env.Replace(SIZETOOL="avr-size", SIZECHECKCMD="$SIZETOOL -A -d $SOURCES", UPLOADERFLAGS=[],
    SIZEPROGREGEXP=r"^(?:.text|.data)\\s+(\\d+).*", SIZEDATAREGEXP=r"^(?:.data|.bss)\\s+(\\d+).*")"""


@pytest.fixture
def vendor_board(tmp_path, monkeypatch):
    require_boards("simavr-mega")
    monkeypatch.setenv("PLATFORMIO_CORE_DIR", str(tmp_path / "core"))
    vendor = tmp_path / "vendor"
    mcusplit.generate(residual_network().save(tmp_path), ["simavr-mega"], vendor)
    shutil.copytree(vendor / "boards", vendor / "platform" / "boards")
    (tmp_path / "record.py").write_text(RECORD)
    builder = vendor / "platform" / "builder" / "main.py"
    replace_in_file(builder, "env.Replace(SIZETOOL=None, SIZECHECKCMD=None)", SIZES)
    builder.write_text(builder.read_text() + UPLOADER % (tmp_path / "record.py", tmp_path / "log"))

    def board(*replacements):
        scons = f"platformio/tool-scons @ symlink://{vendor}/tool-scons"
        return edited_board(
            "megaatmega2560",
            tmp_path,
            ("platformio/atmelavr@5.2.0", f"symlink://{vendor}/platform"),
            (
                '"megaatmega2560"',
                f'"device0_simavr_mega"\noptions = {{platform_packages = "{scons}"}}',
            ),
            *replacements,
        )

    return board


def recorded(folder):
    return [json.loads(line) for line in (folder / "log").read_text().splitlines()]


def test_each_probe_gets_its_own_firmware(vendor_board, tmp_path):
    board = vendor_board(('"port"', '"serial"\nserial_flags = ["-c", "adapter serial {serial}"]'))
    out = tmp_path / "out"
    plan = mcusplit.generate(tmp_path / "net.tflite", [board] * 2, out, split_at=[3]).plan
    cli("flash", out, "--port", "serial:066A", "--port", "serial:066B")
    assert recorded(tmp_path) == [
        ["-c", f"adapter serial {number}", device.name]
        for number, device in zip(("066A", "066B"), plan.devices, strict=True)
    ]
    assert len(list(out.glob(".pio/build/*/firmware.elf"))) == 2
    assert not (out / ".pio" / "core").exists()


def test_run_builds_flashes_and_verifies_a_real_board(vendor_board, tmp_path, wheel):
    board, model, out = vendor_board(), tmp_path / "net.tflite", tmp_path / "out"
    mcusplit.generate(model, [board], out)
    ((name, image),) = mcusplit.build(out).items()
    with emulate(load_board("simavr-mega"), image.elf) as emulation:
        result = mcusplit.run(model, [board], out, ports=[emulation.url], samples=2)
    assert recorded(tmp_path) == [[emulation.url, name]]
    (device,) = result.devices
    assert (result.ok, device.emulated, device.twin) == (True, False, None)
    assert device.microseconds > 0
    assert device.arena_bytes < device.ram_bytes < device.flash_bytes


def test_a_vendor_build_is_held_to_the_reserved_memory(vendor_board, tmp_path):
    out = tmp_path / "out"
    mcusplit.generate(tmp_path / "net.tflite", [f"{vendor_board()}:reserve-ram=4K"], out)
    (source,) = out.glob("src/*/net_model.c")
    replace_in_file(source, "memory[NET_ARENA_BYTES]", "memory[5000]")
    with pytest.raises(mcusplit.DoesNotFitError, match="RAM and has 4,096"):
        mcusplit.build(out)


def test_flash_is_measured_where_a_platform_leaves_some_out(vendor_board, tmp_path):
    """As the Pico's does with the model's constants."""
    out, builder = tmp_path / "out", tmp_path / "vendor" / "platform" / "builder" / "main.py"
    replace_in_file(builder, "(?:.text|.data)", "(?:.data)")
    mcusplit.generate(tmp_path / "net.tflite", [vendor_board()], out)
    (image,) = mcusplit.build(out).values()
    said = subprocess.run(["avr-size", image.elf], capture_output=True, check=True).stdout
    text_bytes, data_bytes = map(int, said.splitlines()[1].split()[:2])
    assert image.flash_bytes == text_bytes + data_bytes


def test_a_custom_command_gets_names_as_they_are(tmp_path):
    out, port = tmp_path / "my out", "COM 3; $(x) {elf}"
    mcusplit.generate(residual_network().save(tmp_path), ["qemu-m4"], out)
    assert "need no flashing" in cli("flash", out, status=2).stderr
    command = f'"{sys.executable}" -c "{RECORD}" "{tmp_path / "log"}" --to={{port}} {{elf}}'
    cli("flash", out, "--port", port, "--flash-command", command)
    (elf,) = out.glob(".pio/build/*/firmware.elf")
    assert recorded(tmp_path) == [[f"--to={port}", str(elf)]]
    failing = f'"{sys.executable}" -c "exit(\'no probe\')"'
    assert "no probe" in cli("flash", out, "--flash-command", failing, status=1).stderr
