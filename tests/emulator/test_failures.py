import re
import signal
import subprocess
import time

import psutil
import pytest

import mcusplit
from support.builder import residual_network
from support.environment import MCUSPLIT, cli, edited_board
from support.faults import build_with

DEEP_STACK = "volatile uint8_t deep[%d]; for (unsigned i = 0; i < sizeof deep; ++i) deep[i] = 1;"
UNALIGNED = "uint8_t *volatile odd = arena + 1; (void)*(volatile uint32_t *)(void *)odd;"


@pytest.mark.real_processes
def test_stale_firmware_is_named(tmp_path):
    out = build_with("", "qemu-m4", tmp_path)
    mcusplit.generate(residual_network(seed=1).save(tmp_path), ["qemu-m4"], out)
    with pytest.raises(mcusplit.StaleFirmwareError, match="mcusplit build"):
        mcusplit.verify(out)


def test_a_hard_fault_is_reported_with_its_place(tmp_path):
    out = build_with("__builtin_trap();", "qemu-m4", tmp_path)
    with pytest.raises(mcusplit.DeviceFaultError, match="hard fault") as raised:
        mcusplit.verify(out)
    address = re.search(r"address (0x\w+)", str(raised.value))[1]
    (elf,) = out.glob(".pio/build/*/firmware.elf")
    assert "net_invoke" in subprocess.check_output(
        ["arm-none-eabi-addr2line", "-f", "-e", elf, address], text=True
    )


@pytest.mark.parametrize(
    ("statement", "board", "message"),
    [
        (
            "volatile uint8_t deep[4096]; deep[0] = 1;"
            '__asm__ volatile("push {r0}\\n pop {pc}" : : "r"(deep[0]));',
            "qemu-m7",
            "hard fault at address 0x00000000",
        ),
        ("__builtin_trap();", "host", "crashed with signal"),
        ("for (volatile int spin = 1; spin;) {}", "qemu-m4", "hangs"),
        (UNALIGNED, "qemu-m0", "hard fault"),
        (UNALIGNED, "qemu-xtensa", "hard fault"),
        (DEEP_STACK % 2000, "qemu-rv32", "hard fault at address 0x00000000"),
        (DEEP_STACK % 7500, "simavr-mega", "the stack overflowed"),
        (DEEP_STACK % 1100, "uno_r4_minima", "hard fault at address 0x00000000"),
        (DEEP_STACK % 1100, "qemu-m55", "hard fault at address 0x00000000"),
    ],
    ids=lambda value: value[:20],
)
def test_a_failed_inference_gives_its_own_error_and_no_tensor(statement, board, message, tmp_path):
    out = build_with(statement, board, tmp_path)
    done = cli(
        "verify", out, "--emulate", "--timeout", 2, "--save-outputs", tmp_path / "y.npz", status=1
    )
    assert message in done.stderr
    assert not (tmp_path / "y.npz").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_emulator_stops_with_the_command(number, tmp_path):
    out = build_with("for (volatile int spin = 1; spin;) {}", "qemu-m4", tmp_path)
    with subprocess.Popen(
        [*MCUSPLIT, "verify", out, "--timeout", "100"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        emulators = []
        while not emulators:
            assert command.poll() is None
            time.sleep(0.2)
            emulators = [
                child
                for child in psutil.Process(command.pid).children()
                if "qemu" in " ".join(child.cmdline()[:1])
            ]
        command.send_signal(number)
        assert "Traceback" not in command.communicate(timeout=30)[1]
    assert command.returncode in (128 + number, -signal.SIGKILL)
    _, alive = psutil.wait_procs(emulators, timeout=5)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


@pytest.mark.real_processes
def test_the_linker_has_the_last_word_on_fitting(tmp_path):
    board = edited_board(
        "qemu-m4", tmp_path, ("firmware_ram_bytes = ", "firmware_ram_bytes = 0 # ")
    )
    model = residual_network().save(tmp_path)
    limit = mcusplit.analyze(model, [board]).devices[0].ram_bytes
    with pytest.raises(mcusplit.DoesNotFitError, match=f"bytes of RAM and has {limit:,}"):
        mcusplit.run(model, [f"{board}:ram={limit}"], tmp_path / "out")
