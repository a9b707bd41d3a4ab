"""Kernels, back ends and options are each declared once, and all that depends on them agrees."""

import inspect
import re
from dataclasses import replace

import click
import pytest

import mcusplit
from mcusplit.base import resources
from mcusplit.cli.commands import mcusplit as commands
from mcusplit.compiler.backends.maker import BACKENDS
from mcusplit.compiler.costs import load_speed
from mcusplit.compiler.costs.fits import fit_path, load_fit
from mcusplit.compiler.kernels import family_named
from mcusplit.compiler.kernels.families import family_names
from mcusplit.target.board import known_boards, load_board
from mcusplit.target.board.runtimes import BACKEND_NAMES
from support.cost_digest import kernel_digests, probe_steps

VERBS = [name for name in mcusplit.__all__ if name.islower()]
COMMAND_LINES_OWN = {"as_json", "project_file", "ignores_project", "named_model"}


@pytest.mark.parametrize("name", family_names())
def test_each_family_has_a_current_fit_on_every_core_that_may_run_it(name):
    family = family_named(name)
    cores = {x.costs for x in known_boards() if family in family_named(x.kernels).chain}
    assert cores
    digests = kernel_digests(family)
    for core in cores:
        assert fit_path(name, core).exists(), "Run `make costs`."
        fit = load_fit(name, core)
        assert fit.digests == digests, f"The fit on {core} is stale. Run `make costs`."
        assert fit.kernels.keys() == {kernel.fit_name() for kernel in family.kernels}, core
        untimed = {name for name, each in fit.kernels.items() if not each.work}
        assert untimed <= {"accumulate", "pull", "require"}, (
            f"The corpus never times {untimed} on {core}."
        )


def test_a_changed_header_makes_the_fit_stale_and_a_comment_does_not(tmp_path, monkeypatch):
    family = family_named("packed")
    before = kernel_digests(family)
    (tmp_path / "kernels").mkdir()
    for header in (resources.FIRMWARE / "kernels").glob("*.h"):
        (tmp_path / "kernels" / header.name).write_text(header.read_text() + "/* A remark. */")
    monkeypatch.setattr(resources, "FIRMWARE", tmp_path)
    assert kernel_digests(family) == before
    (tmp_path / "kernels" / "mcs_folded.h").write_text("")
    assert kernel_digests(family) != before


def test_a_kernel_with_no_fit_is_an_error():
    step = next(probe_steps(family_named("portable")))
    unknown = type("Unknown", (type(step.kernel),), {"name": "unknown"})
    fields = {name: getattr(step.kernel, name) for name in step.kernel.__dataclass_fields__}
    parameters = inspect.signature(unknown).parameters
    kernel = unknown(**{name: value for name, value in fields.items() if name in parameters})
    with pytest.raises(mcusplit.McusplitError, match="unknown has no fitted cost"):
        load_speed(load_board("qemu-m4")).whole(replace(step, kernel=kernel))


def test_every_back_end_that_can_be_named_exists():
    assert tuple(BACKENDS) == BACKEND_NAMES


@pytest.mark.parametrize("name", VERBS)
def test_a_verb_is_listed_and_describes_its_arguments(name):
    assert name in dir(mcusplit)
    verb = getattr(mcusplit, name)
    for argument, parameter in inspect.signature(verb).parameters.items():
        assert parameter.kind != parameter.VAR_KEYWORD
        assert re.search(rf"^ *{argument}: \S|`{argument}`", verb.__doc__, re.MULTILINE)


@pytest.mark.parametrize("name", sorted({*VERBS} & {*commands.commands} - {"record", "split"}))
def test_a_command_and_its_function_have_the_same_defaults(name):
    parameters = inspect.signature(getattr(mcusplit, name)).parameters
    parts = {*COMMAND_LINES_OWN, "output", *mcusplit.Preprocessing.__struct_fields__}
    for option in commands.commands[name].params:
        if isinstance(option, click.Option) and option.name not in parts:
            default = parameters[option.name].default
            if default not in (None, (), inspect.Parameter.empty):
                assert option.default == default, option.name
