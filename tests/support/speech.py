"""Synthetic speech, and the wake-word models of the pymicro-wakeword package."""

import subprocess
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import soundfile
import soxr

from support.environment import require_tools

RATE = 16000
WAKE_WORDS = ("okay_nabu", "alexa", "hey_jarvis", "hey_mycroft")


def manifest(name):
    return Path(
        distribution("pymicro-wakeword").locate_file(f"pymicro_wakeword/models/{name}.json")
    )


def spoken(text, folder, voice="en-us"):
    """At 16 kHz, from -1 to 1."""
    require_tools("espeak-ng")
    subprocess.run(
        ["espeak-ng", "-v", voice, "-s", "140", "-w", folder / "said.wav", text], check=True
    )
    return soxr.resample(*soundfile.read(folder / "said.wav"), RATE).clip(-1, 1)


def saved(path, *parts):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.concatenate(parts), RATE, "PCM_16")
    return path


def with_pauses(folder, *texts):
    pause = np.zeros(RATE * 3 // 2)
    return saved(
        folder / "speech.wav", *(x for text in texts for x in (pause, spoken(text, folder))), pause
    )
