"""Writes the files that the user names, whole or not at all."""

import contextlib
import errno
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from mcusplit.base.errors import FULL_DISK_ERRORS, InputError


@contextlib.contextmanager
def replacing_file(path: Path) -> Iterator[Path]:
    """Gives a file to write beside the path, which takes its place if the block succeeds."""
    try:
        if path.is_dir():
            raise IsADirectoryError(errno.EISDIR, "it is a folder")
        with tempfile.TemporaryDirectory(dir=path.parent) as staging:
            yield Path(staging, "file")
            Path(staging, "file").replace(path)
    except OSError as error:
        way_out = "Free some space" if error.errno in FULL_DISK_ERRORS else "Choose another file"
        raise InputError(f"Cannot write {path}: {error.strerror}. {way_out}.") from error


def write_verdict(path: Path, content: bytes) -> None:
    """No file is better than that of an earlier run, which could be taken for this one's."""
    try:
        with replacing_file(path) as staged:
            staged.write_bytes(content)
    except InputError:
        with contextlib.suppress(OSError):
            path.unlink()
        raise


def writable_path(name: str | os.PathLike[str] | None, what: str) -> Path | None:
    """Refuses at the start what would fail only after a long run."""
    if name is not None and (Path(name).is_dir() or not Path(name).parent.is_dir()):
        raise InputError(f"Cannot save {what} as {name}. Name a file in a folder that exists.")
    return None if name is None else Path(name)
