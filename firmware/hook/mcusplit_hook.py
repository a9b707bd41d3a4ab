"""Generates a library from each model of a PlatformIO project, whenever the model has changed.

Written by `mcusplit hook`. In platformio.ini:

    extra_scripts = pre:mcusplit_hook.py
    custom_mcusplit_model = model.tflite            ; or several, one on each line
    custom_mcusplit_options = --class-labels labels.txt
    custom_mcusplit_board = esp32dev:reserve-ram=40K  ; by default, the environment's board
    custom_mcusplit_command = /path/to/mcusplit     ; if it is not on PATH

Options may also follow a model on its line, and then apply to that one alone.
"""

import hashlib
import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from SCons.Script import DefaultEnvironment

env = DefaultEnvironment()
PROJECT = Path(env.subst("$PROJECT_DIR"))
LIBRARIES = Path(env.subst("$PROJECT_WORKSPACE_DIR"), "mcusplit", env.subst("$PIOENV"))


def option(name: str) -> str:
    return str(env.GetProjectOption(f"custom_mcusplit_{name}", "")).strip()


def words(text: str) -> list[str]:
    return shlex.split(text.replace("\\", "\\\\"))


def find_command() -> str:
    wanted = option("command") or "mcusplit"
    found = shutil.which(wanted) or shutil.which(wanted, path=str(Path(sys.executable).parent))
    if not found:
        sys.exit(f"{wanted} was not found. Install it, or set custom_mcusplit_command to its path.")
    return found


def call(command: list[str]) -> str:
    done = subprocess.run(command, cwd=PROJECT, stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        sys.exit(f"mcusplit failed, so nothing was built: {shlex.join(command)}")
    return done.stdout


def digest(arguments: list[str], version: str) -> str:
    """Of the arguments, and of every file or folder that one of them names."""
    total = hashlib.sha256(json.dumps([version, arguments]).encode())
    for argument in arguments:
        path = PROJECT / argument.removeprefix("--").rpartition("=")[2].partition(".toml:")[0]
        found = [path, path.with_name(f"{path.name}.toml"), path.with_name(f"{path.name}.data")]
        for file in [*found, *(sorted(path.rglob("*")) if path != PROJECT else ())]:
            if file.is_file():
                total.update(file.read_bytes())
    return total.hexdigest()


def board_arguments(program: str) -> list[str]:
    if option("board"):
        return ["--board", option("board")]
    arguments = [f"--board={env.get('BOARD')}"]
    asking = subprocess.run(
        [program, "doctor", "--json", *arguments], cwd=PROJECT, capture_output=True
    )
    return arguments if "tools" in json.loads(asking.stdout) else []


def main() -> None:
    if not option("model"):
        sys.exit("mcusplit_hook.py needs custom_mcusplit_model in platformio.ini.")
    program = find_command()
    version = call([program, "--version"])
    current = set()
    for line in filter(str.strip, option("model").splitlines()):
        model = [line.strip()] if (PROJECT / line.strip()).exists() else words(line)
        arguments = [*words(option("options")), *model]
        folder = LIBRARIES / hashlib.sha256(line.strip().encode()).hexdigest()[:12]
        stamp = folder / "inputs.sha256"
        wanted = digest(
            [*arguments, "mcusplit.toml", option("board"), env.get("BOARD", "")], version
        )
        if not stamp.is_file() or stamp.read_text() != wanted:
            print(f"Generating a library from {model[0]}", flush=True)
            stamp.unlink(missing_ok=True)
            output = ["--as=platformio", f"--output={folder}", *board_arguments(program)]
            call([program, "generate", *arguments, *output])
            stamp.write_text(wanted)
        current.add(folder)
    for stale in set(LIBRARIES.iterdir()) - current:  # A model that has gone must not still link.
        shutil.rmtree(stale)
    env.Append(LIBSOURCE_DIRS=[str(LIBRARIES)])


main()
