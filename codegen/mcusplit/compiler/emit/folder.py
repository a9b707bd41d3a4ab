"""Puts a project on disk without losing anything that is there."""

import contextlib
import hashlib
import itertools
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from mcusplit.base.errors import InputError
from mcusplit.base.progress import notice
from mcusplit.compiler.emit.plans import Project
from mcusplit.target.plan import PLAN_FILE, Plan, read_plan

STAGING_PREFIX = ".staging-"
Contents = Mapping[Path, bytes | None]
"""What each file should hold; None for a file that should not exist."""


@contextlib.contextmanager
def replacing_project(
    folder: Path, project: Project, check: Callable[[list[Path]], None] = lambda _: None
) -> Iterator[None]:
    """Writes the project. If that or the block fails, an earlier project is put back, firmware too.

    `check` is given the files that are about to change or go, and may refuse.
    """
    with _naming_os_errors(folder):
        earlier = _earlier_plan(folder)
        # The plan goes first: however the writing ends, the folder is then known as ours.
        wanted: dict[Path, bytes | None] = {folder / PLAN_FILE: project.plan.to_json()}
        files: dict[Path, bytes | None] = {
            folder / name: None for name in (earlier.files if earlier else ())
        }
        files |= {folder / name: content for name, content in project.files.items()}
        wanted |= files
        before = {path: _read(path) for path in wanted}
        check([path for path in wanted if before[path] not in (None, wanted[path])])
        edits = _set_aside_edits(folder, earlier, before, files)
        before |= dict.fromkeys(edits)
        images = {path: _read(path) for path in _images(folder, earlier)}
    try:
        with _naming_os_errors(folder):
            _apply(folder, {**edits, **wanted})
        yield
    except BaseException:
        if earlier:
            # SCons must not take the restored images for those it has just built.
            records = dict.fromkeys(folder.glob(".pio/build/*/.sconsign*"))
            _apply(folder, {**before, **images, **records}, executable=set(images))
        raise
    for path in edits:
        notice(f"A file that you had changed was replaced; your version is now {path}.")


@contextlib.contextmanager
def _naming_os_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror}. Choose another folder with -o."
        ) from error


def _earlier_plan(folder: Path) -> Plan | None:
    if not folder.exists() or (
        folder.is_dir() and all(each.name.startswith(STAGING_PREFIX) for each in folder.iterdir())
    ):
        return None
    if not (folder / PLAN_FILE).is_file():
        raise InputError(
            f"{folder} exists and was not written by mcusplit, so it is left alone. "
            "Choose a new or empty folder with -o."
        )
    try:
        return read_plan(folder)
    except InputError as error:
        raise InputError(
            f"{folder} is left alone; choose another folder with -o. {error}"
        ) from error


def _images(folder: Path, plan: Plan | None) -> list[Path]:
    patterns = ("*.elf", "firmware.*") if plan else ()
    return [path for pattern in patterns for path in folder.glob(f".pio/build/*/{pattern}")]


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def _set_aside_edits(
    folder: Path, earlier: Plan | None, before: Contents, wanted: Contents
) -> Contents:
    """A copy of each file that is about to go and is not as mcusplit wrote it."""
    written = {folder / name: digest for name, digest in earlier.files.items()} if earlier else {}
    copies = {}
    for path, content in wanted.items():
        old = before[path]
        if (
            old is not None
            and old != content
            and hashlib.sha256(old).hexdigest() != written.get(path)
        ):
            names = (path.with_name(f"{path.name}.edited{n or ''}") for n in itertools.count())
            copies[next(name for name in names if not name.exists())] = old
    return copies


def _apply(folder: Path, contents: Contents, executable: set[Path] | None = None) -> None:
    """Everything is written beside the project first, so a full disk changes nothing."""
    changes = {path: content for path, content in contents.items() if _read(path) != content}
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=folder) as staging:
        staged = {path: Path(staging, str(index)) for index, path in enumerate(changes)}
        for path, content in changes.items():
            if content is not None:
                staged[path].write_bytes(content)
                if path in (executable or ()):
                    staged[path].chmod(0o755)
        for path, content in changes.items():
            if content is not None:
                path.parent.mkdir(parents=True, exist_ok=True)
                staged[path].replace(path)
    for path in (path for path, content in changes.items() if content is None):
        path.unlink()
        with contextlib.suppress(OSError):  # It stops at the first folder that is not empty.
            os.removedirs(path.parent)
