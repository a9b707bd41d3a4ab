"""What the project file said when a project was generated, so that later commands can tell whether the
project is still the one that it describes."""

import contextlib
import hashlib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from mcusplit.api.files import replacing_file
from mcusplit.api.input_files import input_files
from mcusplit.base.errors import InputError
from mcusplit.base.progress import notice
from mcusplit.base.records import Record
from mcusplit.model.frontends import load_model
from mcusplit.target.board import Board, load_board
from mcusplit.target.board.specification import board_file
from mcusplit.target.plan import PLAN_FILE, REFERENCE_FILE, SOURCE_FILE, Plan, read_plan

RECIPE_FILE = "recipe.json"
FORMAT_VERSION = 1
# These change no generated file, or only say where it goes.
_NO_INGREDIENTS = ("output", "labels", "allow_code", "max_accuracy_drop")
_LOSSY = ("calibration", "bits", "fit")


class Recipe(Record, frozen=True):
    version: int
    plan: str
    """SHA-256 of the plan.json that it belongs to."""
    keys: dict[str, str]
    """SHA-256 of each key's value, or of the files that it names."""
    overridden: tuple[str, ...]
    """The keys that flags stood in for."""


def _digest_of_files(paths: Collection[Path]) -> str:
    total = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()


def _digest(name: str, value: Any) -> str | None:
    """Not of paths, which differ from one checkout to another. None where a file is absent."""
    if name == "boards":
        value = [_board_words(each) for each in value]
    elif name == "libraries":
        value = [path.name for path in value]
    elif value != "random" and (
        files := input_files(value if name == "model" else None, (), {name: value})
    ):
        return _digest_of_files(files) if all(path.is_file() for path in files) else None
    return hashlib.sha256(msgspec.json.encode(value, enc_hook=str)).hexdigest()


def _board_words(specification: str) -> list[str]:
    """As they were written, since a bundled board's own file may change from release to release."""
    file = board_file(specification)
    if file is None or not file.is_file():
        return [specification]
    return [_digest_of_files([file]), specification.rpartition(file.name)[2]]


def _digests(values: Mapping[str, Any], names: Collection[str]) -> dict[str, str | None]:
    return {
        x: _digest(x, values[x]) for x in sorted(values) if x in names and x not in _NO_INGREDIENTS
    }


def _plan_digest(folder: Path) -> str | None:
    return _digest_of_files([folder / PLAN_FILE]) if (folder / PLAN_FILE).is_file() else None


@contextlib.contextmanager
def noting_recipe(
    folder: Path, values: Mapping[str, Any], names: Collection[str], overridden: Collection[str]
) -> Iterator[None]:
    """Around a block that may write the project. `names` are the options that generating takes."""
    keys = _digests(values, set(names) - set(overridden))
    earlier_plan, is_written = _plan_digest(folder), False
    try:
        yield
        is_written = True
    finally:
        plan = _plan_digest(folder)
        if plan and (is_written or plan != earlier_plan):
            known = {name: digest for name, digest in keys.items() if digest}
            recipe = Recipe(FORMAT_VERSION, plan, known, tuple(sorted({*names} & {*overridden})))
            if recipe != _read_recipe(folder):
                with replacing_file(folder / RECIPE_FILE) as staged:
                    staged.write_bytes(msgspec.json.format(msgspec.json.encode(recipe)) + b"\n")


def _read_recipe(folder: Path) -> Recipe | None:
    try:
        return msgspec.json.decode((folder / RECIPE_FILE).read_bytes(), type=Recipe)
    except (OSError, msgspec.DecodeError):
        return None


def out_of_date(folder: Path, values: Mapping[str, Any], names: Collection[str]) -> list[str]:
    """The keys whose values, or whose files, are not those that the project was generated from."""
    plan_digest = _plan_digest(folder)
    if plan_digest is None:
        return []
    recipe = _read_recipe(folder)
    if recipe is None or recipe.plan != plan_digest:
        return _unlike_the_plan(read_plan(folder), values)
    now = _digests(values, set(names) - set(recipe.overridden))
    for name in (name for name, digest in now.items() if digest is None):
        notice(
            f"{values[name]} is not here, so whether {folder} was generated from it is not known."
        )
    return [
        x for x in sorted({*now, *recipe.keys}) if now.get(x, "") not in (None, recipe.keys.get(x))
    ]


def _unlike_the_plan(plan: Plan, values: Mapping[str, Any]) -> list[str]:
    """For a project that was generated some other way, as far as its plan shows."""
    changed, unknown = [], True
    boards = [load_board(each) for each in values.get("boards", ())]
    if boards and (
        len(boards) != plan.board_count
        or any(not _is_planned_as(boards[d.address - 1], d.board) for d in plan.devices)
    ):
        changed.append("boards")
    is_exact = not any(map(values.get, _LOSSY)) and SOURCE_FILE not in plan.files
    if is_exact and "model" in values:
        with contextlib.suppress(InputError):
            content, unknown = load_model(values["model"]).content, False
            if hashlib.sha256(content).hexdigest() != plan.files.get(REFERENCE_FILE):
                changed.append("model")
    if unknown and "model" in values and not changed:
        notice(
            f"The project has no {RECIPE_FILE}, so whether it was generated from {values['model']} as "
            "that is now is not known. `mcusplit generate` writes one."
        )
    return changed


def _is_planned_as(named: Board, planned: Board) -> bool:
    """The planner may have taken a larger partition, or for ESP-IDF the room of Bluetooth."""
    roomiest = named.choosing(named.larger_flash_choice) if named.larger_flash_choice else named
    return (
        planned.name == named.name
        and planned.flash_bytes in (named.flash_bytes, roomiest.flash_bytes)
        and planned.ram_bytes - named.ram_bytes in (0, named.bluetooth_ram_bytes)
    )
