"""`verify` against a library in the user's own image, and profiles on emulated cores."""

import subprocess
from pathlib import Path

import pytest
import serial

import mcusplit
from mcusplit.base import resources
from mcusplit.device.link.emulators import emulate
from mcusplit.target.board import load_board
from support.builder import residual_network
from support.environment import (
    arduino_image,
    cli,
    replace_in_file,
    require_boards,
    shared_model,
)
from support.faults import after_layer

pytestmark = pytest.mark.usefixtures("wheel")
SKETCH = """
#include "net_link.h"
#include "net_selftest.h"

static net_link_t link;

void setup() {
    Serial.begin(115200);
    net_link_begin(&link, Serial);
    if (net_init() != MCS_OK || net_selftest() != MCS_OK) {
        for (;;) {}
    }
}

void loop() {
    if (!net_link_poll(&link)) {
        Serial.println(analogRead(0));
    }
}
"""


def library(folder, board, form, path):
    mcusplit.generate(residual_network().save(folder), [board], path, form=form)
    mcusplit.record(path, folder / "g.npz")
    mcusplit.selftest(
        path, folder / "g.npz", next(path.rglob("net_model.h")).with_name("net_selftest.h")
    )
    return path


def cortex_image(sources, *flags):
    board, ports = load_board("qemu-m4"), resources.FIRMWARE / "ports"
    memory = {"FLASH_ORIGIN": 0, "FLASH_BYTES": 1 << 20, "RAM_ORIGIN": board.build.ram_origin}
    memory |= {"RAM_BYTES": 1 << 16, "STACK_BYTES": 2048}
    command = [board.build.compiler, *board.build.cpu_flags, *board.build.link_flags, *flags, "-Os"]
    command += ["-Wall", "-Wextra", "-Werror", "-I.", f"-I{ports}", f"-T{ports / 'bare.ld'}"]
    command += [f"-Wl,--defsym=MCS_{name}={value}" for name, value in memory.items()]
    command += [*sources.glob("*.c"), *(ports / name for name in board.build.port_sources)]
    command += [Path(__file__).with_name("own_firmware.c"), "-lm", "-o", "app.elf"]
    subprocess.run(command, cwd=sources, check=True)
    return emulate(board, sources / "app.elf")


def test_a_c_application_is_verified_between_its_own_inferences(tmp_path):
    sources = library(tmp_path, "qemu-m4", "c", tmp_path / "lib")
    assert "link poll" in cli("verify", sources, status=2).stderr
    with cortex_image(sources) as emulation:
        result = mcusplit.verify(sources, ports=[emulation.url], repeat=2)
        assert (result.ok, result.devices[0].emulated) == (True, True)
        with serial.serial_for_url(emulation.url, timeout=30) as port:
            port.readline()
            assert port.readline() == b"0\n"  # It has its model back.
    after_layer(sources / "net_model.c", 2, "bytes[9] ^= 0x80; bytes[70] ^= 0x80")
    with cortex_image(sources) as emulation:
        assert "-DMCS_TRACE" in cli("verify", sources, "--port", emulation.url, status=1).stdout
    with cortex_image(sources, "-DMCS_TRACE") as emulation:
        found = mcusplit.verify(sources, ports=[emulation.url]).devices[0].difference.layer
    assert (found.number, found.values_differing) == (2, 2)


def test_a_sketch_that_prints_is_verified_on_a_mega(tmp_path):
    require_boards("simavr-mega")
    sources = library(tmp_path, "megaatmega2560", "arduino", tmp_path / "libraries" / "net")
    sketch = tmp_path / "app" / "app.ino"
    sketch.parent.mkdir()
    sketch.write_text(SKETCH)
    with emulate(
        load_board("simavr-mega"), arduino_image(sketch, sources.parent, tmp_path)
    ) as emulation:
        result = mcusplit.verify(sources, ports=[emulation.url], samples=2, timeout_seconds=30)
    assert result.ok
    assert result.latency_ms >= result.devices[0].microseconds / 1000 > 1


def test_the_profile_adds_up_to_the_normal_builds_cycles(tmp_path):
    options = {"split_at": [3], "samples": 1, "profile": True, "max_latency_ms": 1}
    result = mcusplit.run(shared_model("kws"), ["qemu-m4:flash=44K"], tmp_path / "out", **options)
    (device,) = result.devices
    times = {layer.number: layer.time for layer in device.profile.layers}
    assert list(times) == [*range(10), 11, 12]  # Layer 10 is a reshape.
    assert sum(times.values()) == pytest.approx(device.cycles, rel=0.001)
    counts = (layer.instructions for layer in device.profile.layers)
    assert sum(counts) == pytest.approx(device.instructions, rel=0.001)
    assert times[2] == pytest.approx(times[8], rel=0.2)
    assert times[2] > 10 * times[9] > 10 * times[11]
    assert (device.profile.unit, device.bit_exact) == ("cycles", True)
    assert result.latency_ms == pytest.approx(device.cycles / 100_000)  # At 100 MHz.
    assert (result.ok, result.latency_is_estimate) == (False, True)


@pytest.mark.real_processes
def test_the_measured_stack_grows_with_a_local_array(tmp_path):
    out = tmp_path / "out"
    options = {"samples": 1, "profile": True}
    before = mcusplit.run(residual_network().save(tmp_path), ["qemu-m4"], out, **options)
    start = "mcs_run_group_0(void) {"
    local = "volatile uint8_t local[400]; local[0] = 1; (void)local[0];"
    replace_in_file(out / "src/device0_qemu_m4/net_model.c", start, start + local)
    mcusplit.build(out)
    after = mcusplit.verify(out, **options)
    grown = after.devices[0].profile.stack_bytes - before.devices[0].profile.stack_bytes
    assert 400 - 16 <= grown <= 400 + 16
    assert not after.devices[0].profile.stack_is_lower_bound
