"""The shortcuts that the other tests take give what the real processes give."""

import shutil

import pytest

import mcusplit
from mcusplit.base.progress import no_progress
from mcusplit.device.building import build_devices
from support.builder import residual_network
from support.environment import cli, require_boards
from support.shortcuts import taking_shortcuts

pytestmark = pytest.mark.real_processes


@pytest.mark.sweep(keep=2)
@pytest.mark.parametrize(
    "boards",
    [
        ["host"],
        ["qemu-m4", "qemu-m0", "qemu-m55", "qemu-rv32"],
        ["renode-stm32f4", "renode-nrf52840"],
        ["qemu-xtensa"],
        ["qemu-esp32s3"],
        ["teensy41"],
    ],
    ids=" ".join,
)
def test_direct_builds_equal_platformios(boards, tmp_path):
    require_boards(*boards)
    real, direct = tmp_path / "real", tmp_path / "direct"
    chain = {"link": "chain", "split_at": range(len(boards) - 1)} if boards[1:] else {}
    plan = mcusplit.generate(residual_network().save(tmp_path), boards, real, **chain).plan
    shutil.copytree(real, direct)
    devices = [device.emulated() for device in plan.devices]
    devices += [plan.traced(devices[0])] if boards[0] in ("qemu-m4", "teensy41") else []
    build_devices(real, devices, no_progress)
    with taking_shortcuts():
        build_devices(direct, devices, no_progress)
    assert [(folder / ".pio" / "core").exists() for folder in (real, direct)] == [True, False]
    images = [path.relative_to(real) for path in real.glob(".pio/build/*/*.elf")]
    assert len(images) == 2 * len(devices)
    assert [x for x in images if (real / x).read_bytes() != (direct / x).read_bytes()] == []


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("analyze net.tflite --board qemu-m4", 0),
        ("generate net.tflite --as c -o out --json", 0),
        ("analyze missing.tflite", 2),
        ("analyze --no-such-option", 2),
    ],
)
def test_a_command_prints_the_same_in_this_process(command, status, tmp_path):
    residual_network().save(tmp_path)
    real = cli(*command.split(), cwd=tmp_path, status=status)
    shutil.rmtree(tmp_path / "out", ignore_errors=True)
    with taking_shortcuts():
        here = cli(*command.split(), cwd=tmp_path, status=status)
    assert (here.stdout, here.stderr) == (real.stdout, real.stderr)
