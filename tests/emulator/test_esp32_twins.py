"""What the ESP32's twins count, and where they are stricter than the chip."""

import pytest

import mcusplit
from support.faults import build_with

S3 = "qemu-esp32s3"
ALIGNED = "static uint8_t bytes[48] MCS_ALIGNED(16); uint8_t *at = bytes + %d;"


def assembly(text, offset=0):
    return f'{ALIGNED % offset} __asm__ volatile("{text}" : "+r"(at) : : "a11", "memory");'


def test_trapped_instructions_count_one_each_in_loops_too(tmp_path):
    body = "mulsh a11, %%0, %%0\\n nop\\n ee.zero.q q1\\n ee.vld.128.ip q0, %%0, 0\\n"
    counts = []
    for rounds in (1, 1001):
        statement = assembly(f"movi a11, %d\\n loop a11, 1f\\n {body} 1:" % rounds)
        out = build_with(statement, S3, tmp_path)
        counts.append(mcusplit.verify(out, samples=2).devices[0].instructions)
    assert counts[1] - counts[0] == 4 * 1000


@pytest.mark.parametrize(
    ("statement", "board", "cause"),
    [
        (assembly("ee.vld.128.ip q0, %0, 0", 8), S3, 9),
        (assembly("ee.vst.l.64.ip q0, %0, 0", 4), S3, 9),
        (
            assembly(
                "movi a11, 127\\n s8i a11, %0, 0\\n ee.vldbc.8 q0, %0\\n ee.vadds.s16 q0, q0, q0"
            ),
            S3,
            64,
        ),
        (assembly("ee.zero.q q0"), "qemu-esp32", 0),
    ],
    ids=["load", "store", "saturation", "no vector unit"],
)
def test_it_faults_where_the_chip_would_go_on_with_other_values(statement, board, cause, tmp_path):
    with pytest.raises(mcusplit.DeviceFaultError, match=f"fault status 0x{cause:08x}"):
        mcusplit.verify(build_with(statement, board, tmp_path))


def test_deep_calls_and_growing_frames_keep_their_registers(tmp_path):
    """Each level's sum lives in a window that is spilt, and its array needs MOVSP."""
    statement = (
        "__attribute__((noinline)) int sum(int n) { if (n == 0) return 0;"
        "int below = sum(n - 1); volatile int own[n]; own[n - 1] = n;"
        "return below + (int)((int64_t)own[n - 1] * 0x40000000 * below >> 62) + own[n - 1]; }"
        "volatile int depth = 20; if (sum(depth) != 210) return MCS_ERROR_BACKEND;"
    )
    assert mcusplit.verify(build_with(statement, "qemu-esp32", tmp_path), samples=1).ok
