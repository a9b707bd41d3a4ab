"""Runs an example's commands as its README gives them, in a copy."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from support.environment import CHECKOUT


def run_example(name, folder):
    """Returns the copy, and all that the commands printed."""
    listed = [
        "git",
        "ls-files",
        "-coz",
        "--exclude-standard",
        f"examples/{name}",
        "codegen/mcusplit/cli/demo",
    ]
    for path in filter(None, subprocess.check_output(listed, cwd=CHECKOUT, text=True).split("\0")):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / path, folder / path)
    copy, printed = folder / "examples" / name, ""
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    for command in re.findall(r"^    (\S.*)", (copy / "README.md").read_text(), re.MULTILINE):
        done = subprocess.run(
            shlex.split(command),
            cwd=copy,
            env=environment | {"PATH": search_path},
            capture_output=True,
            text=True,
        )
        printed += done.stdout + done.stderr
        assert done.returncode == 0, printed
    return copy, printed
