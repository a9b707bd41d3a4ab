"""Starts a project file that suits a model."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mcusplit.base.errors import InputError, UnsupportedError, explaining_os_errors
from mcusplit.base.progress import notice
from mcusplit.compiler.job import Job
from mcusplit.compiler.rendering.templates import render
from mcusplit.model.quantization.quantizer import is_float
from mcusplit.options.declaration import PROJECT_FILE, PROJECT_FILE_FORMAT, PathName, defaults
from mcusplit.options.models import ModelOptions
from mcusplit.target.board import load_boards
from mcusplit.target.board.specification import specifications

FIRST_BOARD = "qemu-m4"
# A smaller input with channels is more likely a spectrogram than a picture.
LEAST_PICTURE_SIDE = 16


@dataclass(frozen=True)
class Started:
    file: Path
    next_steps: list[str]


@explaining_os_errors()
def init(model: PathName, boards: Sequence[str] = ()) -> Started:
    """Writes a commented project file in the current folder, for the `model` on these `boards`."""
    file, path = Path(PROJECT_FILE), Path(model)
    if file.exists():
        raise InputError(f"There is a {file} here already. Edit it, or move it away first.")
    names = specifications(boards) or [FIRST_BOARD]
    known = load_boards(names)
    shapes, needs_samples = _inspect(path)
    text = render(
        "mcusplit.toml",
        format=PROJECT_FILE_FORMAT,
        model=_toml(path.as_posix()),
        boards=_toml(names),
        is_real=(is_real := any(board.is_real for board in known)),
        needs_samples=needs_samples,
        takes_pictures=len(shapes) == 1 and _may_be_picture(shapes[0]),
    )
    file.write_text(text, "utf-8")
    choices = {
        "Name your board in it; `mcusplit boards` lists them.": not boards,
        "Set `calibration` in it to typical inputs, as the model is in float.": needs_samples,
        "`mcusplit analyze` says whether the model fits, and how long it takes.": True,
        "`mcusplit run` builds it and checks it in an emulator; set `inputs` for predictions.": True,
        "`mcusplit run --port PORT` does the same on the board.": is_real
        and not any(board.is_bare for board in known),
        "`mcusplit generate --as arduino` writes a library; so do platformio, cmake and others.": True,
    }
    return Started(file, [step for step, applies in choices.items() if applies])


def _inspect(path: Path) -> tuple[list[tuple[int, ...]], bool]:
    """The inputs' shapes, and whether it is in float."""
    try:
        graph = Job.open(path, defaults(ModelOptions)).source.outline
    except (InputError, UnsupportedError) as error:
        if not path.exists() or "--" not in str(error):
            raise
        notice(f"{error} In {PROJECT_FILE}, an option is a key without its first two dashes.")
        return [], True
    return [tensor.shape for tensor in graph.inputs], is_float(graph)


def _may_be_picture(shape: tuple[int, ...]) -> bool:
    if len(shape) != 4:
        return False
    channels, *sides = sorted(shape[1:])
    return channels in (1, 3) and min(sides) >= LEAST_PICTURE_SIDE


def _toml(value: object) -> str:
    """JSON's strings and lists are TOML's."""
    return json.dumps(value, ensure_ascii=False)
