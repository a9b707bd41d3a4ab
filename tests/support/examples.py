"""Runs the commands of an example or of a page as they are written, with an installed mcusplit."""

import os
import re
import shlex
import subprocess

from mcusplit.base import resources
from support.installed import copy_files


def run_commands(commands, folder, programs):
    """Returns all that they printed."""
    search_path = os.pathsep.join([str(programs), os.environ["PATH"], str(resources.RENODE)])
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    printed = ""
    for command in commands:
        # Of the borrowed packages, the new environment has the modules and not the programs.
        words = shlex.split(re.sub("^pytest", "python -m pytest", command))
        done = subprocess.run(
            words,
            cwd=folder,
            env=environment | {"PATH": search_path},
            capture_output=True,
            text=True,
        )
        printed += done.stdout + done.stderr
        assert done.returncode == 0, printed
    return printed


def run_example(name, folder, programs):
    """Returns its copy, and all that the commands printed."""
    copy_files(folder, f"examples/{name}", "codegen/mcusplit/cli/demo")
    copy = folder / "examples" / name
    commands = re.findall(r"^    (\S.*)", (copy / "README.md").read_text(), re.MULTILINE)
    return copy, run_commands(commands, copy, programs)
