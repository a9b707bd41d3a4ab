"""The keyword arguments that several functions share."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, TypedDict, TypeVar

from mcusplit.api.segments import Partition
from mcusplit.base.errors import InputError
from mcusplit.base.progress import Progress, note_unused
from mcusplit.compiler.backends import Optimize, backend_of
from mcusplit.compiler.partition import Goal, Objective
from mcusplit.model.compression import Compressing
from mcusplit.model.conversion import (
    Calibrating,
    Converted,
    Demands,
    State,
    convert,
)
from mcusplit.model.cutting import Cuts, Grouping, choose_groups
from mcusplit.model.frontends import Loading, Source, open_source
from mcusplit.model.samples import Data, Preprocessing
from mcusplit.model.samples.class_labels import ClassLabels
from mcusplit.target.board import BackendName, Board, load_board, runtime_of, with_backends
from mcusplit.target.plan import Wiring

PathName = str | os.PathLike[str]
_Part = TypeVar("_Part", Cuts, Calibrating, Loading, Goal, Compressing)


class ModelOptions(TypedDict, total=False):
    split_at: Sequence[int]
    auto: int | None
    parts: int | None
    config: PathName | None
    per_layer: bool
    calibration: Data | None
    labels: Data | None
    preprocessing: Preprocessing
    state: State | None
    input_shapes: Mapping[str, Sequence[int]]
    allow_code: bool
    custom_objects: PathName | None
    providers: Sequence[str]


class PlanOptions(ModelOptions, total=False):
    backend: BackendName
    libraries: Sequence[PathName]
    objective: Objective
    link: Wiring
    baud: int | None
    optimize: Optimize
    stream_input: bool
    prune: bool
    bits: int | None
    fit: bool
    max_flash: int | None
    max_accuracy_drop: float | None


class ProjectOptions(PlanOptions, total=False):
    name: str | None
    class_labels: ClassLabels | None


class RigOptions(TypedDict, total=False):
    ports: Sequence[str]
    emulate: bool
    require_hardware: bool
    timeout_seconds: float | None
    offload_after: int | None


class SampleOptions(TypedDict, total=False):
    inputs: Data | None
    golden: PathName | None
    samples: int | None
    seed: int


class RecordOptions(ProjectOptions, SampleOptions, total=False):
    pass


class VerifyOptions(RigOptions, SampleOptions, total=False):
    labels: Data | None
    repeat: int
    rtol: float
    atol: float
    max_latency_ms: float | None
    min_accuracy: float | None
    save_outputs: PathName | None
    junit: PathName | None
    profile: bool
    trace: bool
    reflash: bool
    flash_command: str | None


class RunOptions(ProjectOptions, VerifyOptions, total=False):
    calibration_labels: Data | None


def refuse_unknown(options: Mapping[str, object], known: type) -> None:
    for unknown in options.keys() - known.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {unknown!r}")


@dataclass(frozen=True)
class Job:
    """A model that has been opened and cut."""

    source: Source
    grouping: Grouping
    calibrating: Calibrating
    goal: Goal
    compressing: Compressing

    @staticmethod
    def open(model: object, options: ModelOptions) -> "Job":
        cuts, loading = _part(Cuts, options), _part(Loading, options)
        if loading.custom_objects and not loading.allow_code:
            raise InputError("--custom-objects runs that file's code. Give --allow-code with it.")
        if isinstance(model, Partition):
            if cuts.given():
                raise InputError(
                    "A Partition has its cuts already. Refine them with its own methods."
                )
            source, grouping = model._source, model._grouping
        else:
            source = open_source(model, loading)
            grouping = choose_groups(source, cuts)
        if loading.providers and source.group_folder != "onnx":
            note_unused("--providers", "the model is not ONNX")
        if loading.custom_objects and source.group_folder != "h5":
            note_unused("--custom-objects", "the model is not from Keras")
        return Job(
            source,
            grouping,
            _part(Calibrating, options),
            _part(Goal, options),
            _part(Compressing, options),
        )

    def convert(self, progress: Progress, boards: Sequence[Board] = ()) -> Converted:
        demands = Demands(
            all(runtime_of(board).per_channel_dense for board in boards if board.runtime),
            any(backend_of(board).wants_powers_of_two for board in boards),
            self.compressing.is_asked,
        )
        return convert(self.source, self.grouping, self.calibrating, demands, progress)


def _part(kind: type[_Part], options: Mapping[str, Any]) -> _Part:
    return kind(**{each.name: options[each.name] for each in fields(kind) if each.name in options})


def boards_with_backends(
    names: Sequence[str], options: PlanOptions, form: str | None = None
) -> list[Board]:
    return with_backends(
        load_boards(names),
        options.get("backend", "native"),
        options.get("libraries", ()),
        is_for_idf=form == "esp-idf",
    )


def load_boards(names: Sequence[str]) -> list[Board]:
    return [load_board(os.fspath(name)) for name in ([names] if isinstance(names, str) else names)]
