"""The copies of TFLM and NNoM that a back end can be built on: TOML files in boards/runtimes."""

import functools
import re
from collections.abc import Collection
from pathlib import Path
from typing import Literal, get_args

import msgspec

from mcusplit.base import resources
from mcusplit.base.errors import InputError
from mcusplit.base.records import Record
from mcusplit.base.toml import read_toml
from mcusplit.options.choices import BackendName

BACKEND_NAMES: tuple[BackendName, ...] = get_args(BackendName)
DEFAULT_BACKEND = BACKEND_NAMES[0]
FOLDER = resources.BOARDS / "runtimes"
# SCons expands `$`, and a shell sees the include paths.
PLAIN_PATH = re.compile(r"[\w ./:+@,=~-]+\Z")


class Runtime(Record, frozen=True):
    name: str
    backend: BackendName
    description: str
    dependency: str
    """For lib_deps."""
    how_to_get: str
    marker: str
    """A file by which a local copy is known."""
    sources: tuple[str, ...]
    """Of a local copy, as PlatformIO's source filter."""
    include_folders: tuple[str, ...]
    flags: tuple[str, ...] = ()
    is_cxx: bool = False
    stack_bytes: int = 0
    """The least that it needs."""
    arithmetic: Literal["tflm", "nnom"] = "tflm"
    """Whose results it gives."""
    is_fetched: bool = False
    """Whether PlatformIO can get and build it, for a real board."""
    is_for_idf: bool = False
    """Whether ESP-IDF's registry has it."""
    idf_component: str | None = None
    """What an ESP-IDF project must hold otherwise."""
    framework: Literal["arduino"] | None = None
    first_include: str | None = None
    takes_error_reporter: bool = False
    reset_method: str = "Reset"
    kernels: Literal["cmsis-nn", "esp-nn", "old-esp-nn"] = "cmsis-nn"
    """The tuned ones that it may be built with, whose scratch the arena leaves room for."""
    per_channel_dense: bool = True
    compression: Literal["decode", "metadata"] | None = None
    missing_operators: tuple[str, ...] = ()

    @property
    def package(self) -> tuple[str, str]:
        """The dependency as library.json wants it: a name, and a version or a URL."""
        name, _, version = self.dependency.partition("@")
        return (name, version) if version else (self.description, self.dependency)


@functools.cache
def known_runtimes() -> dict[str, Runtime]:
    return {
        path.stem: msgspec.convert({"name": path.stem} | read_toml(path, "runtime"), Runtime)
        for path in sorted(FOLDER.glob("*.toml"), key=lambda path: path.stem)
    }


@functools.cache
def resolver_methods() -> dict[str, str]:
    """For each operator that TFLM has."""
    lines = (FOLDER / "tflm-operators.txt").read_text("utf-8").splitlines()
    return dict(line.split() for line in lines if not line.startswith("#"))


def identify_runtime(folder: Path, wanted: Collection[str | None]) -> Runtime:
    """A copy that could be several is taken for one that a board names, or else for the first."""
    found = [each for each in known_runtimes().values() if (folder / each.marker).exists()]
    if not found:
        ways = (f"  {each.description}: {each.how_to_get}" for each in known_runtimes().values())
        raise InputError(
            "\n".join(
                [f"{folder} is no whole copy of TFLM or NNoM. --library takes one of:", *ways]
            )
        )
    if not PLAIN_PATH.match(folder.resolve().as_posix()):
        raise InputError(
            f"PlatformIO cannot build in {folder}. Move it to a path with plainer characters."
        )
    return next((each for each in found if each.name in wanted), found[0])
