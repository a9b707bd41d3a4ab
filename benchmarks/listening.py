"""Streaming models and front ends on qemu-m4, and hours of sound through the library on the PC."""

import logging
import subprocess
from pathlib import Path

import numpy as np

import mcusplit
from common import BOARD, Places, report
from support.sliding_models import gesture_network
from support.speech import RATE, manifest

HOURS = 10
_LISTENER = """
#include <stdio.h>
#include "net_audio.h"
int main(void) {
    static int16_t samples[500];
    size_t count;
    if (net_init() != MCS_OK) return 1;
    while ((count = fread(samples, 2, 500, stdin)) > 0) {
        if (net_push_audio(samples, count) != MCS_OK) return 1;
    }
    return 0;
}
"""


def measure(places: Places) -> bool:
    logging.getLogger("mcusplit").setLevel(logging.ERROR)
    folder, wake_word, kws = places.scratch / "project", manifest("okay_nabu"), places.model("kws")

    def instructions(model: Path, hop: int | None = None) -> int:
        preprocessing = mcusplit.Preprocessing(stride=hop)
        result = mcusplit.run(
            model, [BOARD], folder, samples=1, incremental=bool(hop), preprocessing=preprocessing
        )
        assert result.ok
        return result.devices[0].instructions or 0

    def front_end_cycles(model: Path, text: str | None = None) -> int:
        preprocessing = mcusplit.Preprocessing(front_end=text)
        result = mcusplit.run(
            model, [BOARD], folder, samples=1, profile=True, preprocessing=preprocessing
        )
        profile = result.devices[0].profile
        assert result.ok and profile  # noqa: PT018
        return int(
            sum(x.time for x in profile.layers if x.operator.endswith(("SPECTRUM", "FEATURES")))
        )

    def hop_percent(model: Path, hop: int) -> float:
        return 100 * instructions(model, hop) / instructions(model)

    program = _built_listener(wake_word, places.scratch / "library")
    gestures = gesture_network().save(places.scratch)
    return all(
        [
            report(
                "okay_nabu, instructions",
                instructions(wake_word.with_suffix(".tflite")),
                most=70_000,
            ),
            report("kws at a hop of 2, % of the instructions", hop_percent(kws, 2), most=50),
            report(
                "Conv1D at a hop of 8, % of the instructions", hop_percent(gestures, 8), most=25
            ),
            report("micro front end, cycles for 3 frames", front_end_cycles(wake_word)),
            report("kws's MFCC in float, cycles", front_end_cycles(kws, "mlperf-kws")),
            report("  in fixed point", front_end_cycles(kws, "mlperf-kws:arithmetic=fixed")),
            report("A minute of sound, peak KiB", short_kib := _peak_kib(program, 1)),
            report(f"{HOURS} hours of it", _peak_kib(program, 60 * HOURS), most=short_kib + 256),
        ]
    )


def _built_listener(model: Path, folder: Path) -> Path:
    mcusplit.generate(model, ["host"], folder, form="c", name="net")
    (folder / "main.c").write_text(_LISTENER)
    sources = [folder / "main.c", *folder.glob("net_*.c")]
    subprocess.run(
        ["cc", "-O2", f"-I{folder}", *sources, "-lm", "-o", folder / "listen"], check=True
    )
    return folder / "listen"


def _peak_kib(program: Path, minutes: int) -> int:
    minute = np.random.default_rng(0).normal(0, 2000, 60 * RATE).astype(np.int16).tobytes()
    with subprocess.Popen([program], stdin=subprocess.PIPE) as process:
        assert process.stdin
        process.stdin.writelines([minute] * minutes)
        status = Path(f"/proc/{process.pid}/status").read_text()
    assert process.returncode == 0
    return int(status.partition("VmHWM:")[2].split()[0])
