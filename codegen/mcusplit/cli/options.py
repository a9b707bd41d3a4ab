"""Turns the declared options into the command line's."""

import functools
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import click

from mcusplit.cli import values
from mcusplit.options.declaration import Option, declared, type_of
from mcusplit.options.models import PreprocessingOptions

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]
PATH = click.Path(path_type=Path, readable=False)


def combine(*decorators: Decorator) -> Decorator:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def given(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Without those that the user left at their defaults."""
    context = click.get_current_context()

    def is_given(name: str, value: Any) -> bool:
        if name == "preprocessing":
            return bool(value != type(value)())
        return context.get_parameter_source(name) != click.core.ParameterSource.DEFAULT

    return {name: value for name, value in arguments.items() if is_given(name, value)}


def of(kind: type) -> Decorator:
    """The flags that the command offers of these options."""

    def decorate(command: Command) -> Command:
        offered = {
            name: option
            for name, option in declared(kind).items()
            if option.commands is None or command.__name__ in option.commands
        }
        return combine(
            *(
                combine(of(option.parts), _gathering_preprocessing)
                if option.parts
                else _flag(name, option, type_of(kind, name))
                for name, option in offered.items()
            )
        )(command)

    return decorate


def _flag(name: str, option: Option, annotation: Any) -> Decorator:
    is_union = get_origin(annotation) in (Union, UnionType)
    kind = next(x for x in get_args(annotation) if x is not NoneType) if is_union else annotation
    flags = option.flags or (f"--{name.replace('_', '-')}",)
    shown = option.shown_default
    settings: dict[str, Any] = {"metavar": option.metavar}
    if kind is bool:
        shown = shown or (flags[0].removeprefix("--") if option.default else "")
        flags = (f"{flags[0]}/--no-{flags[0].removeprefix('--')}",)
        settings["default"] = option.default
    else:
        settings["multiple"] = get_origin(kind) in (Sequence, Mapping)
        if option.syntax:
            settings["callback"] = values.READERS[option.syntax]
        elif settings["multiple"]:
            settings["type"] = _click_type(get_args(kind)[0], option)
        else:
            settings["type"] = _click_type(kind, option, get_args(annotation))
        if option.default not in (None, ()):
            settings["default"], shown = option.default, str(option.default)
    text = f"{option.help}  [default: {shown}]" if shown else option.help
    return click.option(*flags, name, help=text, **settings)


def _click_type(kind: Any, option: Option, alternatives: Collection[Any] = ()) -> Any:
    if option.is_read or os.PathLike[str] in (*alternatives, *get_args(kind)):
        return PATH
    if get_origin(kind) is Literal:
        return click.Choice(get_args(kind))
    if option.least is not None:
        return click.IntRange(min=option.least)
    return click.FloatRange(min=0, min_open=True) if option.is_positive else kind


def _gathering_preprocessing(command: Command) -> Command:
    """Replaces the separate flags by the API's one argument."""

    @functools.wraps(command)
    def gather(*positional: Any, **arguments: Any) -> Any:
        from mcusplit.model.samples import Preprocessing

        flags = {name: arguments.pop(name) for name in declared(PreprocessingOptions)}
        typed = {name: value for name, value in flags.items() if value is not None}
        return command(*positional, **arguments, preprocessing=Preprocessing(**typed))

    return gather


_from_file = combine(
    click.option(
        "--project", "project_file", type=PATH, help="Read this in place of mcusplit.toml."
    ),
    click.option(
        "--no-project", "ignores_project", is_flag=True, help="Leave mcusplit.toml unread."
    ),
)
model = combine(click.argument("model", type=PATH, required=False), _from_file)
folder = combine(click.argument("folder", type=PATH, required=False), _from_file)


def named_model(flag: str) -> Decorator:
    return combine(
        click.argument("model", type=PATH, required=False),
        click.option(flag, "named_model", type=PATH, help="The same as MODEL."),
    )


def output(text: str, *more_flags: str, required: bool = False) -> Decorator:
    return click.option("-o", "--output", *more_flags, type=PATH, required=required, help=text)


project_output = output("The project's folder.  [default: mcusplit-MODEL]")
