"""Many samples of the demo model over the link."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

from common import Places, report
from mcusplit import build, generate, verify
from mcusplit.cli import demo
from mcusplit.device.link.port import SerialPort

MANY_SAMPLES = 10_000
FEW_SAMPLES = 1_000
COUNTED_SAMPLES = 100
WINDOW_BYTES = 256


def measure(places: Places) -> bool:
    folder = places.scratch / "host"
    generate(demo.MODEL, ["host"], folder)
    build(folder)
    (_, few_mib), (seconds, many_mib) = (_verify(folder, n) for n in (FEW_SAMPLES, MANY_SAMPLES))
    return all(
        [
            report(f"{MANY_SAMPLES:,} samples on host, seconds", seconds, most=60),
            report("  peak memory, MiB", many_mib, most=round(few_mib * 1.05)),
            report(f"  peak memory with {FEW_SAMPLES:,} samples, MiB", few_mib),
            report(
                f"Payload at a {WINDOW_BYTES}-byte window, % of the wire",
                _payload_percent(places.scratch / "m4"),
                least=85,
            ),
        ]
    )


def _verify(folder: Path, samples: int) -> tuple[float, float]:
    """Seconds, and the peak memory in MiB of the largest of its processes."""
    command = [sys.executable, "-m", "mcusplit", "verify", str(folder), f"--samples={samples}"]
    start = time.perf_counter()
    with subprocess.Popen([*command, "--json"], stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        result = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    if not result["ok"]:
        sys.exit(f"The verification failed: {result}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def _payload_percent(folder: Path) -> float:
    """Of all that crosses the port in both directions, greeting and retries included."""
    plan = generate(demo.MODEL, ["qemu-m4"], folder).plan
    assert plan.devices[0].board.link.window_bytes == WINDOW_BYTES
    build(folder)
    wire = bytearray()
    read, write = SerialPort.read, SerialPort.write

    def counted_read(port: SerialPort, size: int = 1) -> bytes:
        wire.extend(data := read(port, size))
        return data

    def counted_write(port: SerialPort, data: bytes) -> int | None:
        wire.extend(data)
        return write(port, data)

    with mock.patch.multiple(SerialPort, read=counted_read, write=counted_write):
        assert verify(folder, samples=COUNTED_SAMPLES).ok
    sample_bytes = sum(tensor.size_bytes for tensor in (*plan.inputs, *plan.outputs))
    return 100 * COUNTED_SAMPLES * sample_bytes / len(wire)
