"""Paths in the commands that messages suggest."""

import os
import shlex
import subprocess
import sys


def as_argument(path: str | os.PathLike[str]) -> str:
    """As it must be typed in this system's shell."""
    text = os.fspath(path)
    if text.startswith("-"):
        text = f"{os.curdir}{os.sep}{text}"
    return subprocess.list2cmdline([text]) if sys.platform == "win32" else shlex.quote(text)
