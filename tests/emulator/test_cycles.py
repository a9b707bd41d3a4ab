"""The estimate of cycles, against sums from the tables of Arm's Technical Reference Manuals."""

import subprocess

import pytest
from msgspec.structs import replace

import mcusplit
from mcusplit.device.cycles import counter, start_counter
from mcusplit.target.board import Timing, load_board
from support.builder import residual_network
from support.environment import cli, edited_board, require_boards

PROGRAM = """
.syntax unified
.thumb
.word 0x20001000, reset
.thumb_func
reset:
    ldr r1, =0x20000100
    ldr r2, =constants
    movs r3, #0
    {prologue}
    bl mcs_server_run
.thumb_func
mcs_port_lap_ticks:
    ldr r0, =0xE000ED0C
    ldr r1, =0x05FA0004
    str r1, [r0]  @ A reset, which ends QEMU.
    b .
.ltorg
.balign 128
.thumb_func
mcs_server_run:
    {code}
    b mcs_port_lap_ticks
.balign 128
constants: .word 0
.space 4096
.section .like_debugging, "x"  @ Its marks of code and data have addresses from 0 too.
.rept 100; nop; .word 0; .endr
"""
ENABLE_FLOATS = "ldr r4, =0xE000ED88; mov r5, #0xF00000; str r5, [r4]; isb"


def estimate(folder, name, code, **flash):
    board = load_board(name)
    board = replace(board, timing=Timing(board.timing.core, **flash))
    source, elf = folder / "program.s", folder / "program.elf"
    source.write_text(PROGRAM.format(code=code, prologue=ENABLE_FLOATS * (name == "qemu-m4")))
    flags = [*board.build.cpu_flags, "-nostdlib", "-Wl,-Ttext=0,-e,0"]
    subprocess.run([board.build.compiler, *flags, source, "-o", elf], check=True)
    counting = start_counter(board, elf, folder)
    qemu = [board.emulator.program, "-M", board.emulator.machine, "-kernel", elf, "-no-reboot"]
    qemu += ["-display", "none", "-serial", "none", "-icount", "shift=0", *counting.qemu_options]
    subprocess.run(qemu, check=True, timeout=30, capture_output=True)
    return counting.take()


@pytest.mark.parametrize(
    ("board", "code", "cycles"),
    [
        ("qemu-m4", "smlad r0, r4, r5, r0; smlal r4, r5, r0, r0; sxtb16 r0, r4; movs r0, #1", 4),
        ("qemu-m4", "ldr r0, [r1]; ldr r4, [r1, #4]; ldrsb r8, [r1, r3]", 2 + 1 + 1),
        ("qemu-m4", "ldr r0, [r1]; nop; ldr r4, [r1, #4]", 2 + 1 + 2),
        ("qemu-m4", "ldr r0, [r2]; ldr r4, [r1, r0]", 2 + 2),
        ("qemu-m4", "adds r1, #4; ldr r0, [r1]", 1 + 3),
        ("qemu-m4", "cmp r1, #4; ldr r0, [r1]", 1 + 2),
        ("qemu-m4", "str r0, [r1]; strb r0, [r1, r3]; strd r4, r5, [r1]", 1 + 2 + 3),
        ("qemu-m4", "ldm r1, {r4-r9}; push {r4, r5}; pop {r4, r5}; ldrd r4, r5, [r1]", 7 + 3 * 3),
        ("qemu-m4", "vldr s0, [r1]; vmla.f32 s0, s1, s2; vadd.f32 s0, s1, s2", 2 + 3 + 1),
        ("qemu-m4", "vdiv.f32 s0, s1, s2; vsqrt.f32 s0, s1; vpush {d0-d1}", 14 + 14 + 5),
        ("qemu-m4", "movs r0, #100; 1: subs r0, #1; bne 1b", 1 + 2 * 100 + 99),
        ("qemu-m4", "movs r0, #100; 1: subs.w r0, #1; bne 1b", 1 + 2 * 100 + 2 * 99),
        ("qemu-m0", "ldr r0, [r1]; ldr r4, [r1, #4]; str r0, [r1]; muls r0, r4", 2 + 2 + 2 + 1),
        ("qemu-m0", "ldm r1!, {r4-r7}; movs r0, #10; 1: subs r0, #1; bne 1b", 5 + 1 + 20 + 9),
        ("qemu-m0", "bl 1f; b 2f; 1: push {lr}; pop {pc}; nop; 2: nop", 3 + 2 + 4 + 2 + 1),
    ],
)
def test_instructions_weigh_what_the_manuals_say(board, code, cycles, tmp_path):
    around = {"qemu-m4": 2, "qemu-m0": 3}[board]  # The call's refill, and the last branch.
    assert estimate(tmp_path, board, code).whole.total == around + cycles


@pytest.mark.parametrize(
    ("cache_bytes", "misses"), [(0, 3 * 64), (248, 3 * 32), (256, 32), (4096, 32)]
)
def test_constants_wait_for_each_line_that_the_cache_has_lost(cache_bytes, misses, tmp_path):
    three_passes = """movs r0, #3; 1: mov r4, r2; movs r5, #64
        2: ldr r6, [r4], #4; ldr r7, [r1]; subs r5, #1; bne 2b; subs r0, #1; bne 1b"""
    flash = {"flash_wait_cycles": 5, "flash_line_bytes": 8, "code_cache_bytes": 1024}
    found = estimate(tmp_path, "qemu-m4", three_passes, cache_bytes=cache_bytes, **flash)
    assert found.whole.constant_waits == 5 * misses


@pytest.mark.parametrize(
    ("caches", "passes"),
    [({"code_cache_bytes": 256}, 1), ({"code_cache_bytes": 64}, 10), ({"cache_bytes": 256}, 1)],
)
def test_a_loop_is_fetched_again_only_if_it_outgrows_its_cache(caches, passes, tmp_path):
    sixteen_lines = "movs r0, #10; 1: .rept 60; nop; .endr; subs r0, #1; bne 1b"
    found = estimate(
        tmp_path, "qemu-m4", sixteen_lines, flash_wait_cycles=5, flash_line_bytes=8, **caches
    )
    assert found.whole.code_waits == passes * (5 + 15 * 3)


def test_code_in_ram_gets_no_estimate_and_a_notice(tmp_path, caplog):
    return_from_ram = "movw r0, #0x4770; strh r0, [r1]; adds r1, #1; blx r1"
    assert estimate(tmp_path, "qemu-m4", return_from_ram) is None
    assert "no cycles are estimated" in caplog.text


@pytest.mark.usefixtures("wheel")
def test_each_board_of_a_chain_has_its_own_cycles_and_wait_states(tmp_path):
    require_boards("qemu-rv32")
    model, options = residual_network().save(tmp_path), {"split_at": [2], "samples": 1}
    slow = edited_board("qemu-m4", tmp_path, ("[timing]", "[timing]\nflash_wait_cycles = 3"))
    chained = mcusplit.run(model, ["qemu-m0", slow], tmp_path / "a", link="chain", **options)
    apart = mcusplit.run(model, ["qemu-rv32", "qemu-m4"], tmp_path / "b", **options)
    (first, waiting), (untimed, plain) = chained.devices, apart.devices
    assert first.instructions < first.cycles < 2 * first.instructions
    assert chained.latency_ms == pytest.approx((first.cycles + waiting.cycles) / 100_000)
    assert (first.flash_wait_cycles, plain.flash_wait_cycles, untimed.cycles) == (None, None, None)
    assert waiting.flash_wait_cycles > 0
    assert waiting.cycles - waiting.flash_wait_cycles == pytest.approx(plain.cycles, rel=0.01)
    said = cli("verify", tmp_path / "b", "--samples", 1).stdout
    assert "device0_qemu_rv32 is in instructions, as no cycles are estimated" in said
    assert "device1_qemu_m4 is in cycles, as estimated" in said


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [("find_program", lambda _: None, "needs a C compiler"), ("PLUGIN_VERSIONS", (999,), "plugin")],
)
def test_without_the_counter_a_run_keeps_instructions_and_says_why(
    name, value, reason, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(counter, "_plugin", counter._plugin.__wrapped__)
    monkeypatch.setattr(counter, name, value)
    result = mcusplit.run(residual_network().save(tmp_path), ["qemu-m4"], tmp_path / "o", samples=1)
    assert (result.ok, result.devices[0].cycles) == (True, None)
    assert result.devices[0].instructions > 0
    assert reason in caplog.text
