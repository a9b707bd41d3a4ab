"""The whole way from a model file to a written project."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from mcusplit.base.errors import InputError
from mcusplit.base.progress import Progress
from mcusplit.compiler.compressing import compress_for_boards
from mcusplit.compiler.emit import (
    Naming,
    Project,
    c_identifier,
    render_library,
    render_project,
    replacing_project,
)
from mcusplit.compiler.job import Job, choose_boards
from mcusplit.compiler.pacing import place_in_time
from mcusplit.compiler.partition import Placement
from mcusplit.compiler.rendering.groups import source_files
from mcusplit.model.conversion import Converted
from mcusplit.options.choices import LibraryForm
from mcusplit.options.models import ProjectOptions

Approval = TypeVar("Approval")


@dataclass(frozen=True)
class Compiled:
    converted: Converted
    placement: Placement
    naming: Naming
    project: Project


@dataclass(frozen=True)
class Caller(Generic[Approval]):
    """Where the verb has a say. Whatever it raises stops the work before anything is lost."""

    progress: Progress
    approve: Callable[[Compiled], Approval]
    allow_changes: Callable[[list[Path]], None] = lambda _: None
    """Given the files that are about to change or go."""
    see_placement: Callable[[Converted, Placement], None] = lambda *_: None
    """Also one that does not fit."""


@contextlib.contextmanager
def writing_project(
    model: object,
    board_names: Sequence[str],
    folder: Path,
    options: ProjectOptions,
    caller: Caller[Approval],
    form: LibraryForm | None = None,
) -> Iterator[tuple[Compiled, Approval]]:
    """If the block fails, an earlier project in the folder is put back."""
    _require_c_name(options.get("name"))
    boards = choose_boards(board_names, options, form)
    job = Job.open(model, options)  # Load and cut.
    converted = job.convert(caller.progress, boards)  # Simplify and quantise.
    converted = compress_for_boards(job, converted, boards, caller.progress)
    converted, placement = place_in_time(job, converted, boards)  # Stream, partition and schedule.
    naming = Naming(
        options.get("name") or c_identifier(converted.model.graph.name),
        converted.format.class_labels,
    )
    caller.see_placement(converted, placement)
    placement.require_fit()
    project = _render(job, converted, placement, naming, form)
    compiled = Compiled(converted, placement, naming, project)
    approval = caller.approve(compiled)
    with replacing_project(folder, project, caller.allow_changes):
        yield compiled, approval


def _require_c_name(name: str | None) -> None:
    if name is not None and name != c_identifier(name):
        raise InputError(
            f"{name!r} cannot be a prefix for C symbols. Try --name {c_identifier(name)}."
        )


def _render(
    job: Job, converted: Converted, placement: Placement, naming: Naming, form: LibraryForm | None
) -> Project:
    if form:
        return render_library(placement, converted, naming, form)
    # The planner's own cuts fall between converted layers, which the source's format cannot express.
    groups = job.grouping.groups
    files = source_files(job.source, groups)[0] if len(placement.groups) == len(groups) else {}
    return render_project(placement, converted, naming, files)
