import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from mcusplit.base import resources
from mcusplit.base.tools import find_program
from mcusplit.target.board import load_board, twin_of

CHECKOUT = Path(__file__).resolve().parents[2]
SHARED = CHECKOUT.parent / "shared"
MLPERF = ("ad01", "kws", "resnet", "vww")
SANITIZED_HOST = str(Path(__file__).with_name("sanitized-host.toml"))
MCUSPLIT = [sys.executable, "-m", "mcusplit"]


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_tools(*tools):
    for tool in tools:
        if not find_program(tool):
            unavailable(f"{tool} is not installed")


def require_boards(*names):
    for board in map(load_board, names):
        board = twin_of(board) or board
        require_tools(*board.build_tools, *board.emulator_tools)


def platformio(*arguments, cwd, **variables):
    """Offline, and with a core folder of its own."""
    settings = {
        "PLATFORMIO_CORE_DIR": str(cwd / ".pio" / "core"),
        "PLATFORMIO_SETTING_ENABLE_TELEMETRY": "false",
        "PLATFORMIO_DISABLE_UPGRADE_CHECK": "true",
    }
    return subprocess.run(
        [sys.executable, "-m", "platformio", *arguments],
        cwd=cwd,
        env=os.environ | settings | variables,
        capture_output=True,
        text=True,
    )


def arduino_image(sketch, libraries, folder):
    """As the Arduino IDE builds it for a Mega."""
    require_tools("arduino-builder")
    (folder / "build").mkdir()
    command = ["arduino-builder", "-compile", "-fqbn=arduino:avr:mega:cpu=atmega2560"]
    command += ["-hardware=/usr/share/arduino/hardware", "-hardware=/usr/share/arduino-builder"]
    command += ["-tools=/usr/share/arduino-builder", f"-libraries={libraries}"]
    command += ["-prefs=compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__"]
    subprocess.run([*command, f"-build-path={folder / 'build'}", sketch], check=True)
    return folder / "build" / f"{sketch.name}.elf"


def shared_file(name):
    if not (SHARED / name).exists():
        unavailable(f"../shared/{name} is absent")
    return SHARED / name


def shared_model(name):
    return shared_file(f"models/{name}.tflite")


def edited_board(name, folder, *replacements):
    text = (resources.BOARDS / f"{name}.toml").read_text()
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    path = folder / f"edited-{name}.toml"
    path.write_text(text)
    return str(path)


def replace_in_file(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def run_mcusplit(arguments, **options):
    return subprocess.run([*MCUSPLIT, *arguments], capture_output=True, text=True, **options)


def cli(*arguments, status=0, **options):
    done = run_mcusplit(list(map(str, arguments)), **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)


def packed_host(folder):
    (folder / "packed.toml").write_text('kernels = "packed"\n' + Path(SANITIZED_HOST).read_text())
    return str(folder / "packed.toml")


def run_in_pytorch(script, folder):
    """In the environment that `make test-slow` installs, which also has torchaudio and librosa."""
    python = CHECKOUT / ".tools" / "pytorch" / "bin" / "python"
    if not python.exists():
        unavailable("PyTorch is not installed; `make test-slow` installs it")
    done = subprocess.run([python, "-c", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
