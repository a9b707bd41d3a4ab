"""A model that has been opened and cut, with the options of the stages to come."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeVar

from mcusplit.base.errors import InputError
from mcusplit.base.progress import Progress, note_unused
from mcusplit.compiler.backends import backend_of
from mcusplit.compiler.emit.listener import with_listener
from mcusplit.compiler.partition import Goal, Placement, place
from mcusplit.compiler.remedy_cost import with_remedy_cost
from mcusplit.model.calibrating import Calibrating
from mcusplit.model.compression import Compressing
from mcusplit.model.conversion import (
    Converted,
    Demands,
    as_stream,
    convert,
    with_camera_and_decoder,
)
from mcusplit.model.cutting import Cuts, Grouping, open_in_groups
from mcusplit.model.frontends import Loading, Source
from mcusplit.model.streaming.detecting import Detecting
from mcusplit.model.streaming.manifest import Manifest
from mcusplit.model.streaming.streamer import Streamer
from mcusplit.model.vision.decoding import Decoding
from mcusplit.options.choices import LibraryForm
from mcusplit.options.models import PlanOptions
from mcusplit.target.board import Board, load_boards, runtime_of, with_backends

_Stage = TypeVar(
    "_Stage", Cuts, Calibrating, Loading, Goal, Compressing, Decoding, Detecting, Streamer
)


def choose_boards(
    names: Sequence[str], options: PlanOptions, form: LibraryForm | None = None
) -> list[Board]:
    boards = load_boards(names)
    if form:  # The ports are then the application's, so their rates are left alone.
        boards = [board.at_one_rate(board.link.baud) for board in boards]
    boards = with_backends(
        boards, options["backend"], options["libraries"], is_for_idf=form == "esp-idf"
    )
    if form == "zephyr" and any(board.runtime or board.cores > 1 for board in boards):
        raise InputError(
            "--as zephyr is for the native back end on one core. Leave --backend and cores=2 out, or "
            "add what --as c writes to your own module."
        )
    return boards


@dataclass(frozen=True)
class Job:
    source: Source
    grouping: Grouping
    calibrating: Calibrating
    goal: Goal
    compressing: Compressing
    streamer: Streamer

    @staticmethod
    def open(model: object, options: Mapping[str, Any]) -> "Job":
        if manifest := Manifest.at(model):
            model, options = manifest.model_path(Path(str(model))), manifest.options(dict(options))
        cuts, loading = _for_stage(Cuts, options), _for_stage(Loading, options)
        if loading.custom_objects and not loading.allow_code:
            raise InputError("--custom-objects runs that file's code. Give --allow-code with it.")
        source, grouping = open_in_groups(model, loading, cuts)
        if loading.providers and source.group_folder != "onnx":
            note_unused("--providers", "the model is not ONNX")
        if loading.custom_objects and source.group_folder != "h5":
            note_unused("--custom-objects", "the model is not from Keras")
        decoding = _for_stage(Decoding, options)
        # A decoder's threshold is not also that of events.
        detecting = _for_stage(
            Detecting, {**options, "threshold": None} if decoding.decode else options
        )
        return Job(
            source,
            grouping,
            replace(_for_stage(Calibrating, options), decoding=decoding),
            _for_stage(Goal, options),
            _for_stage(Compressing, options),
            replace(_for_stage(Streamer, options), detecting=detecting),
        )

    def convert(
        self, progress: Progress, boards: Sequence[Board] = (), *, is_for_files: bool = False
    ) -> Converted:
        demands = Demands(
            all(runtime_of(board).per_channel_dense for board in boards if board.runtime),
            any(backend_of(board).wants_powers_of_two for board in boards),
            self.compressing.is_asked,
            is_for_files,
        )
        converted = convert(self.source, self.grouping, self.calibrating, demands, progress)
        return with_remedy_cost(converted, boards, self.goal)

    @property
    def adds_ends(self) -> bool:
        preprocessing, decoding = self.calibrating.preprocessing, self.calibrating.decoding
        return bool(
            self.streamer.incremental
            or preprocessing.front_end
            or preprocessing.resizes
            or decoding.decode
        )

    def with_ends(self, converted: Converted, *, quiet: bool = False) -> Converted:
        """What comes before and after the network: a front end or a camera, and a decoder."""
        streamed = as_stream(converted, self.streamer, quiet=quiet)
        if streamed.format.stream and self.goal.stream_input:
            raise InputError(
                "--stream-input is for images. A front end and --incremental take their input as it "
                "comes already, so leave it out."
            )
        return with_camera_and_decoder(streamed, self.calibrating.decoding)

    def place(
        self, converted: Converted, boards: Sequence[Board], *, quiet: bool = False
    ) -> Placement:
        graph, boards = converted.model.graph, with_listener(boards, converted)
        if self.grouping.is_chosen:
            return place(
                graph, boards, self.goal, converted.groups, self.grouping.split_at, quiet=quiet
            )
        placement = place(graph, boards, self.goal, quiet=quiet)
        return placement if self.source.group_folder is None else replace(placement, split_at=())


def _for_stage(kind: type[_Stage], options: Mapping[str, Any]) -> _Stage:
    names = (each.name for each in fields(kind))
    return kind(**{name: options[name] for name in names if options.get(name) is not None})
