"""The files that a command reads, which it must never write over."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from mcusplit.base.errors import InputError
from mcusplit.model.frontends import model_files
from mcusplit.model.samples.files import IMAGE_SUFFIXES, paths_ending_in
from mcusplit.model.samples.sound import SOUND_SUFFIXES
from mcusplit.model.streaming.manifest import Manifest
from mcusplit.options.declaration import declared
from mcusplit.options.verbs import CompressOptions, RunOptions
from mcusplit.target.board.specification import board_file, specifications
from mcusplit.target.plan import PLAN_FILE, read_plan

_OPTIONS_THAT_ARE_READ = sorted(
    name
    for name, each in (declared(RunOptions) | declared(CompressOptions)).items()
    if each.is_read
)


def input_files(
    model: object, boards: Sequence[str] = (), options: Mapping[str, object] = {}
) -> list[Path]:
    """`model` may also be a project's folder."""
    found = [file for name in _OPTIONS_THAT_ARE_READ for file in sample_files(options.get(name))]
    found += filter(None, map(board_file, specifications(boards)))
    if isinstance(model, str | os.PathLike):
        found += project_files(Path(model)) or model_files(Path(model))
        with contextlib.suppress(InputError):
            found += [each.model_path(Path(model)) for each in [Manifest.at(model)] if each]
    return found


def sample_files(data: object) -> list[Path]:
    if not isinstance(data, str | os.PathLike):
        return []
    path = Path(data)
    return paths_ending_in(path, (*IMAGE_SUFFIXES, *SOUND_SUFFIXES)) if path.is_dir() else [path]


def project_files(folder: Path) -> list[Path]:
    if not (folder / PLAN_FILE).is_file():
        return []
    try:
        names = list(read_plan(folder).files)
    except InputError:
        names = []
    return [folder / name for name in (PLAN_FILE, *names)]


def _identities(path: Path) -> Iterator[object]:
    """Links, and names in another case on some systems, lead to the same file."""
    yield os.path.realpath(path)
    with contextlib.suppress(OSError):
        status = path.stat()
        if status.st_ino:
            yield status.st_dev, status.st_ino


def require_apart(outputs: Iterable[object], inputs: Iterable[Path]) -> None:
    """Outputs that are None were not asked for."""
    read = {identity: path for path in inputs for identity in _identities(path)}
    written: dict[object, Path] = {}
    for output in (Path(each) for each in outputs if isinstance(each, str | os.PathLike)):
        for identity in _identities(output):
            if identity in read:
                raise InputError(
                    f"Writing {output} would replace an input, {read[identity]}. Give the output a "
                    "name of its own."
                )
            if identity in written:
                raise InputError(
                    f"Two outputs would be written to {output}. Give each its own name."
                )
        written |= dict.fromkeys(_identities(output), output)
