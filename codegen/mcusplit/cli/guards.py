"""What only the command line knows of: the project file, and the reports of earlier runs."""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from mcusplit.api.input_files import require_apart
from mcusplit.api.reporting import HtmlReport, JunitReport
from mcusplit.base.errors import InputError, McusplitError
from mcusplit.base.progress import notice
from mcusplit.cli.project_file import ProjectFile, project_folder
from mcusplit.cli.recipe import noting_recipe, out_of_date

_OUTPUTS = ("output", "report", "junit", "save_outputs")
# Each report's own words, near its start.
_REPORTS: dict[str, tuple[type[HtmlReport | JunitReport], bytes]] = {
    "report": (HtmlReport, b": mcusplit report</title>"),
    "junit": (JunitReport, b'name="mcusplit.'),
}
_OPENING_BYTES = 4096


@contextlib.contextmanager
def following_project_file(
    file: ProjectFile | None,
    command: str,
    arguments: Mapping[str, Any],
    generating: Collection[str],
) -> Iterator[None]:
    """`generating` names the options that `generate` takes."""
    if file is None:
        yield
        return
    require_apart(map(arguments.get, _OUTPUTS), [file.path])
    if "folder" in arguments and file.values:
        _require_current(file, command, arguments["folder"], generating)
    if command in ("generate", "run"):
        folder = project_folder(arguments["model"], arguments["output"])
        own = file.values.get("output")
        if own is not None and own.resolve() == folder.resolve():
            with noting_recipe(folder, file.values, generating, file.overridden):
                yield
            return
    yield


def _require_current(
    file: ProjectFile, command: str, folder: Path, generating: Collection[str]
) -> None:
    changed = [
        f"the model {file.values[name]}"
        if name == "model" and name in file.values
        else name.replace("_", "-")
        for name in out_of_date(folder, file.values, generating)
    ]
    if not changed:
        return
    problem = (
        f"{folder} is out of date with {file.path}: it was generated before {' and '.join(changed)} "
        "changed. Run `mcusplit run` or `mcusplit generate` again"
    )
    if command == "verify":
        raise InputError(f"{problem}, or name the folder with --no-project to verify it as it is.")
    notice(f"{problem}.")


class EarlierReports:
    """For a command that ends before it gets as far as writing its own."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self._paths: dict[str, Path] = {x: arguments[x] for x in _REPORTS if arguments.get(x)}
        self._versions = {name: _version(path) for name, path in self._paths.items()}

    def outdate(self, error: BaseException) -> None:
        for name, path in self._paths.items():
            kind, mark = _REPORTS[name]
            with contextlib.suppress(McusplitError, OSError):
                if _version(path) == self._versions[name] and _opens_with(path, mark):
                    kind(path, "mcusplit").write(error)


def _version(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.is_file() else None


def _opens_with(path: Path, mark: bytes) -> bool:
    with path.open("rb") as file:
        return mark in file.read(_OPENING_BYTES)
