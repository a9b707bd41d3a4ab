"""mcusplit.toml, which stands in for the arguments that a command line leaves out."""

import difflib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from mcusplit.base.errors import InputError
from mcusplit.base.progress import notice
from mcusplit.base.toml import read_toml
from mcusplit.options.declaration import PROJECT_FILE, PROJECT_FILE_FORMAT

# A flag replaces whatever the file gives of its family, since these exclude or belong to each other.
_FAMILIES = (
    {"split_at", "auto", "parts", "config"},
    {"bits", "fit"},
    {"inputs", "golden"},
    {"emulate", "ports"},
    {"emulate", "require_hardware"},
)
_NOT_IN_FILES = ("as_json", "project_file", "ignores_project")


def project_folder(model: Path, output: Path | None) -> Path:
    return output or Path(f"mcusplit-{model.stem}")


@dataclass(frozen=True)
class ProjectFile:
    path: Path
    values: dict[str, Any]
    """Those that apply to this command."""
    overridden: set[str]
    """The arguments that the command line gave, with those that they exclude."""


def fill_in(
    context: click.Context, arguments: dict[str, Any], whole: click.Command
) -> ProjectFile | None:
    """`whole` is the command that has every option that the file may hold."""
    named, is_ignored = arguments.pop("project_file"), arguments.pop("ignores_project")
    path, file = named or Path(PROJECT_FILE), None
    if not is_ignored and (named or path.exists()):
        values = _suited(_read(path, context, whole), arguments, path.parent, context.command.name)
        given = {x for x in arguments if context.get_parameter_source(x) != ParameterSource.DEFAULT}
        given = given.union(*(family for family in _FAMILIES if _is_set(family & given, arguments)))
        taken = {x: value for x, value in values.items() if x in arguments and x not in given}
        for name in taken:
            context.set_parameter_source(name, ParameterSource.DEFAULT_MAP)
        # A flag that only repeats the file leaves the project the file's own.
        repeated = {x for x in given & values.keys() if _is_equal(arguments.get(x), values[x])}
        arguments |= taken
        if taken and not taken.keys() & {"model", "folder"}:
            notice(f"Further options come from {path}; --no-project leaves it out.")
        file = ProjectFile(path, values, given - repeated)
    for name in ("model", "folder"):
        if arguments.get(name, True) is None:
            raise InputError(
                f"Name the {name}, as in `mcusplit {context.command.name} {name.upper()}`, or give "
                f'a {PROJECT_FILE} in this folder a line such as model = "model.tflite".'
            )
    return file


def _is_equal(given: object, own: object) -> bool:
    return (
        _is_same(given, own) if isinstance(given, Path) and isinstance(own, Path) else given == own
    )


def _is_set(names: set[str], arguments: dict[str, Any]) -> bool:
    return any(arguments[name] is not False for name in names)


def _suited(
    values: dict[str, Any], arguments: dict[str, Any], folder: Path, command: str | None
) -> dict[str, Any]:
    """The file speaks of `run`, and some of its keys mean something else to other commands."""
    if arguments.get("is_training"):
        return {}
    if "model" in values:
        values.setdefault("output", folder / project_folder(values["model"], None))
    if "folder" in arguments:
        is_own = arguments["folder"] is None or _is_same(arguments["folder"], values.get("output"))
        return values | {"folder": values.get("output")} if is_own else {}
    if arguments["model"] is not None and not _is_same(arguments["model"], values.get("model")):
        if command == "record":
            return {}
        # Trust in one file's code is no trust in another's.
        for name in ("allow_code", "custom_objects", *(["output"] if "model" in values else [])):
            values.pop(name, None)
    if command == "record" or arguments.get("form"):
        values.pop("output", None)
    if command != "run" and (values.keys() & {"inputs", "golden"} or "calibration" not in values):
        values.pop("labels", None)
    if command != "run" and "calibration_labels" in values:
        values["labels"] = values["calibration_labels"]
    return values


def _is_same(given: Path, own: Path | None) -> bool:
    return own is not None and given.resolve() == own.resolve()


def _read(path: Path, context: click.Context, whole: click.Command) -> dict[str, Any]:
    """The values as the command's own options would give them, by the names of its arguments."""
    table = read_toml(path, "project")
    if (version := table.pop("format", PROJECT_FILE_FORMAT)) != PROJECT_FILE_FORMAT:
        raise InputError(
            f"{path} has format {version!r}, and this release reads {PROJECT_FILE_FORMAT}. "
            "Upgrade mcusplit, or correct that line."
        )
    parameters = {
        spelling.removeprefix("--").replace("_", "-"): parameter
        for parameter in whole.params
        if parameter.name not in _NOT_IN_FILES
        for spelling in (parameter.name or "", *parameter.opts)
        if spelling.startswith("--") or spelling in ("model", "boards", "ports", "libraries")
    }
    values: dict[str, Any] = {}
    for key, value in table.items():
        if not (parameter := parameters.get(key.replace("_", "-"))):
            raise InputError(f"{path} has the unknown key {key!r}. {_hint(key, value, parameters)}")
        if parameter.name in values:
            raise InputError(f"{path} gives {key} twice, in two spellings. Keep one.")
        try:
            words = _as_words(value, parameter, path.parent)
            values[parameter.name or ""] = parameter.process_value(context, words)
        except click.BadParameter as error:
            raise InputError(f"{path}, key {key}: {error.message.rstrip('.')}.") from error
    return values


def _hint(key: str, value: object, parameters: dict[str, click.Parameter]) -> str:
    word = key.lower().lstrip("-").replace("_", "-")
    if word.removeprefix("no-") in parameters.keys() - {word}:
        return f"Write it as {word.removeprefix('no-')} = false."
    (nearest,) = difflib.get_close_matches(word, [*parameters, "format"], n=1, cutoff=0)
    return f"The nearest is {nearest!r}." + (
        " Keys go at the top, in no [table]." if isinstance(value, dict) else ""
    )


def _as_words(value: object, parameter: click.Parameter, folder: Path) -> object:
    if isinstance(parameter, click.Option) and parameter.is_flag:
        if not isinstance(value, bool):
            raise click.BadParameter("give true or false, without quotes")
        return value
    if parameter.name == "input_shapes" and isinstance(value, dict):
        return [f"{name}={_joined(sizes)}" for name, sizes in value.items()]
    if parameter.name in ("mean", "scale", "input_shapes"):
        value = _joined(value)
    items = value if isinstance(value, list) and parameter.multiple else [value]
    if not all(type(item) in (str, int, float) for item in items):
        raise click.BadParameter(
            "give " + ("a list, or " if parameter.multiple else "") + "one text or number"
        )
    words = [_located(str(item), parameter, folder) for item in items]
    return words if parameter.multiple else words[0]


def _joined(value: object) -> object:
    is_numbers = isinstance(value, list) and all(type(item) in (int, float) for item in value)
    return ",".join(map(str, value)) if is_numbers and isinstance(value, list) else value


def _located(word: str, parameter: click.Parameter, folder: Path) -> str:
    """Paths count from the file's own folder."""
    if not word or re.search(r"[\x00-\x1f]", word):
        raise click.BadParameter("it is empty or holds an escape such as \\n; write paths with /")
    is_path = (
        isinstance(parameter.type, click.Path)
        or (parameter.name == "calibration" and word != "random")
        or (parameter.name == "boards" and re.search(r"\.toml(:|$)", word, re.IGNORECASE))
    )
    # Joined as text, since a board's settings may follow its path.
    return os.path.join(folder, os.path.expanduser(word)) if is_path else word  # noqa: PTH111, PTH118
