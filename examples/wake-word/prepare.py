"""Copies the model out of its package, and speaks the test's sound."""

import shutil
import subprocess
from importlib.metadata import distribution

SPEECH = """<speak><break time="1500ms"/>okay nabu<break time="1500ms"/>what is the time
<break time="1500ms"/>okay nabu<break time="700ms"/></speak>"""

for name in ("okay_nabu.json", "okay_nabu.tflite"):
    packaged = distribution("pymicro-wakeword").locate_file(f"pymicro_wakeword/models/{name}")
    shutil.copy(str(packaged), name)
subprocess.run(
    ["espeak-ng", "-m", "-v", "en-us", "-s", "140", "-w", "speech.wav", SPEECH], check=True
)
