"""How an option is declared: as a key of a TypedDict, annotated with an `Option`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, cast, get_args

PROJECT_FILE, PROJECT_FILE_FORMAT = "mcusplit.toml", 1
PathName = str | os.PathLike[str]
Syntax = Literal[
    "text",
    "layer_numbers",
    "names",
    "number",
    "numbers",
    "shapes",
    "size_bytes",
    "milliseconds",
    "share",
]
_Options = TypeVar("_Options", bound=Mapping[str, object])


@dataclass(frozen=True)
class Option:
    help: str
    default: object = None
    shown_default: str = ""
    """In words, where the value depends on something else."""
    flags: tuple[str, ...] = ()
    """Where they are not the name with dashes."""
    metavar: str | None = None
    syntax: Syntax | None = None
    """How it is typed, where its type does not say."""
    least: int | None = None
    is_positive: bool = False
    is_read: bool = False
    """It may name a file, which no output may replace."""
    commands: tuple[str, ...] | None = None
    """The commands that offer it, where not all do whose function takes it."""
    parts: type | None = None
    """The options that are typed in its place."""


def declared(kind: type) -> dict[str, Option]:
    return {name: get_args(annotation)[1] for name, annotation in kind.__annotations__.items()}


def type_of(kind: type, name: str) -> Any:
    return get_args(kind.__annotations__[name])[0]


def defaults(kind: type) -> dict[str, Any]:
    """Those that are not None."""
    return {name: x.default for name, x in declared(kind).items() if x.default is not None}


def with_defaults(given: _Options, kind: type) -> _Options:
    """An unknown option fails as in any Python call."""
    for unknown in given.keys() - declared(kind).keys():
        raise TypeError(f"unexpected keyword argument {unknown!r}")
    return cast(_Options, defaults(kind) | dict(given))
