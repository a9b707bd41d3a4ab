"""Installs the project into a new environment, away from the checkout.

Tests stay off the network, so that environment borrows this one's third-party packages.
"""

import functools
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from support.environment import CHECKOUT

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-index", "--no-build-isolation"]


def copy_files(folder, *paths):
    """Those of the checkout that git does not ignore."""
    command = ["git", "ls-files", "-coz", "--exclude-standard", *paths]
    for name in subprocess.check_output(command, cwd=CHECKOUT, text=True).split("\0"):
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)


@functools.cache
def installed(source, parent, without=()):
    """From a `wheel` or from `git`. Returns the folder of its programs."""
    folder = parent / "-".join([source, *without])
    copy_files(repository := folder / "repository")
    venv.create(folder / "env", symlinks=True)
    (packages,) = folder.glob("env/lib/python*/site-packages")
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not any(name in entry.name for name in ("mcusplit", *without)):
            (packages / entry.name).symlink_to(entry)
    if source == "wheel":
        subprocess.run([*PIP, "wheel", *OFFLINE, "--no-deps", "-w", folder, repository], check=True)
        target = list(folder.glob("*.whl"))
    else:
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for arguments in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "copy"]):
            subprocess.run(["git", *arguments], cwd=repository, check=True)
        target = ["--no-deps", f"git+{repository.as_uri()}"]
    programs = folder / "env" / "bin"
    subprocess.run([programs / "python", *PIP[1:], "install", *OFFLINE, *target], check=True)
    shutil.rmtree(repository)
    return programs
