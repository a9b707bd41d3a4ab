"""The functions that work on a model and need no device."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack, get_args

from mcusplit.api.documenting import documented
from mcusplit.api.input_files import input_files, require_apart
from mcusplit.api.library_run import LibraryRun, run_generated
from mcusplit.api.reporting import HtmlReport
from mcusplit.api.segments import Partition
from mcusplit.api.unused import note_unused_without_boards
from mcusplit.base.errors import DoesNotFitError, InputError, UnsupportedError, explaining_os_errors
from mcusplit.base.progress import Progress, no_progress, note_unused, notice
from mcusplit.compiler.compressing import compress_for_boards
from mcusplit.compiler.emit import (
    render_groups,
    replacing_project,
)
from mcusplit.compiler.job import Job, choose_boards
from mcusplit.compiler.pacing import place_in_time
from mcusplit.compiler.partition.analysis import Analysis, analyze_source
from mcusplit.compiler.pipeline import Caller, Compiled, writing_project
from mcusplit.compiler.rendering.groups import groups_folder, source_files, tflite_files
from mcusplit.device.building.platformio import why_not_buildable
from mcusplit.device.verification import Tolerance
from mcusplit.device.verification.chain import ChainCheck, check_source_files, check_tflite_files
from mcusplit.ir.graph import Array
from mcusplit.ir.ops import interpret_all
from mcusplit.model.compression import CompressionReport
from mcusplit.model.conversion import Converted
from mcusplit.model.quantization import QuantizationReport, falls_short
from mcusplit.model.samples import Data, SampleFormat, Samples, load_samples, seeded_samples
from mcusplit.model.samples.seeded import plain_samples
from mcusplit.model.samples.sound import sound_paths
from mcusplit.model.streaming.hearing import load_features
from mcusplit.options.choices import LibraryForm
from mcusplit.options.declaration import PathName, with_defaults
from mcusplit.options.models import ModelOptions
from mcusplit.options.verbs import AnalyzeOptions, GenerateOptions, SplitOptions
from mcusplit.report import Subject
from mcusplit.target.plan import Plan

CHAIN_SAMPLES = 3


@dataclass(frozen=True)
class Written:
    plan: Plan
    quantization: QuantizationReport | None
    checks: Sequence[ChainCheck] = ()
    compression: CompressionReport | None = None
    runs: Sequence[LibraryRun] = ()

    @property
    def ok(self) -> bool:
        return all(check.ok for check in self.checks) and not falls_short(self.quantization)


@documented(ModelOptions)
def segment(model: object, **options: Unpack[ModelOptions]) -> Partition:
    """The model in the segments that the options cut, or in one."""
    options = with_defaults(options, ModelOptions)
    job = Job.open(model, options)
    return Partition(job.source, job.grouping)


@documented(AnalyzeOptions)
@explaining_os_errors()
def analyze(
    model: object,
    boards: Sequence[str] = (),
    *,
    progress: Progress = no_progress,
    **options: Unpack[AnalyzeOptions],
) -> Analysis:
    """Lists the layers and cuts, and says whether the model fits the boards."""
    options = with_defaults(options, AnalyzeOptions)
    report = options.get("report")
    require_apart([report], input_files(model, boards, options))
    with HtmlReport(report, model_name(model)) as page:
        known, job = choose_boards(boards, options), Job.open(model, options)
        if not known:
            note_unused_without_boards(options)
        converted, placement, problem = None, None, None
        has_data = options.get("calibration") is not None or options.get("labels") is not None
        try:
            asks_for_more = job.calibrating.asks_for_more or job.compressing.is_asked
            if known or has_data or job.adds_ends or asks_for_more:
                converted = compress_for_boards(job, job.convert(progress, known), known, progress)
            if converted and known:
                converted, placement = place_in_time(job, converted, known)
                placement.require_fit()
            elif converted:
                converted = job.with_ends(converted)
        except (UnsupportedError, DoesNotFitError) as error:
            problem = str(error)
        graph = converted.model.graph if converted else job.source.outline
        errors = converted.quantization if converted else None
        page.subject = Subject(graph, placement, errors, problem)
    split_at = placement.split_at if placement else job.grouping.split_at
    return analyze_source(job.source, split_at, placement, problem, converted)


def model_name(model: object) -> str:
    """For as long as it has not been opened."""
    return Path(model).stem if isinstance(model, str | os.PathLike) else "The model"


def keeping(inputs: Sequence[Path]) -> Callable[[list[Path]], None]:
    """For `replacing_project`."""
    return lambda changes: require_apart(changes, inputs)


@documented(SplitOptions)
@explaining_os_errors()
def split(
    model: object,
    output: PathName,
    *,
    progress: Progress = no_progress,
    **options: Unpack[SplitOptions],
) -> Written:
    """Writes each group as files, and runs those in a chain against the model. It takes any operator."""
    options = with_defaults(options, SplitOptions)
    job, folder = Job.open(model, options), Path(output)
    verify, inputs = options["verify"], options.get("inputs")
    tolerance = Tolerance(options["rtol"], options["atol"])
    source, groups, converted = job.source, job.grouping.groups, None
    try:
        converted = job.convert(progress, is_for_files=True)
    except UnsupportedError as error:
        if source.group_folder is None or job.calibrating.calibration is not None:
            raise
        notice(f"Only groups/{source.group_folder} is written, as {error}")
    if job.calibrating.preprocessing.front_end:
        notice("The groups hold the model alone. Its front end is in what `generate` writes.")
    if job.calibrating.preprocessing.camera:
        notice("The groups hold the model alone. Its camera is in what `generate` writes.")
    files, own_paths = source_files(source, groups)
    files |= tflite_files(converted.groups) if converted else {}
    if inputs is not None and not verify:
        note_unused("--inputs", "nothing is run with --no-verify")
    # Samples are read before anything is written, so that bad ones lose nothing.
    own_samples = _source_samples(job, inputs) if verify and own_paths else []
    samples = _converted_samples(converted, inputs) if verify and converted else None
    project = render_groups(source.outline, job.grouping, files, converted)
    with replacing_project(folder, project, keeping(input_files(model, (), options))):
        pass
    checks = []
    if own_samples:
        progress("Checking the groups", 0, 1)
        checks.append(
            check_source_files(
                source, groups, [folder / path for path in own_paths], own_samples, tolerance
            )
        )
    if converted and samples:
        paths = [
            folder / groups_folder(groups) / "tflite" / f"{group.name}.tflite" for group in groups
        ]
        checks.append(check_tflite_files(converted, paths, samples, tolerance))
    return Written(project.plan, converted.quantization if converted else None, checks)


def _source_samples(job: Job, inputs: Data | None) -> list[dict[str, Array]]:
    outline = job.source.outline
    is_raw = (
        job.calibrating.preprocessing.is_declared
        or Path(str(inputs)).is_dir()
        or sound_paths(inputs)
    )
    if inputs is not None and is_raw:
        notice(
            f"Raw data is prepared for the converted model only, so groups/{job.source.group_folder} "
            "is checked on seeded samples and not on --inputs."
        )
    if inputs is None or is_raw:
        samples = plain_samples(outline, CHAIN_SAMPLES)
    else:
        samples = load_samples(outline, inputs, SampleFormat(job.calibrating.preprocessing))
    return [{tensor.name: values for tensor, values in sample.items()} for sample in samples]


def _converted_samples(converted: Converted, inputs: Data | None) -> Samples | None:
    graph = converted.model.graph
    try:
        interpret_all(graph)
    except UnsupportedError:
        notice("The tflite groups were not run, as mcusplit does not support some of their layers.")
        return None
    if inputs is not None:
        return load_features(graph, inputs, converted.format, keeps_state=converted.state == "keep")
    try:
        return seeded_samples(graph, CHAIN_SAMPLES, keeps_state=converted.state == "keep")
    except InputError:
        notice("The tflite groups were not run, as seeded samples do not suit them. Give --inputs.")
        return None


@documented(GenerateOptions)
@explaining_os_errors()
def generate(
    model: object,
    boards: Sequence[str],
    output: PathName,
    *,
    progress: Progress = no_progress,
    **options: Unpack[GenerateOptions],
) -> Written:
    """Writes the PlatformIO project, or a library for the user's own firmware."""
    options = with_defaults(options, GenerateOptions)
    folder, form, verify = Path(output), options.get("form"), options.get("verify")
    if form not in (None, *get_args(LibraryForm)):
        raise InputError(f"Unknown form {form!r}. Choose from: {', '.join(get_args(LibraryForm))}.")
    if form and not boards:
        notice(
            "With no --board, the library has portable kernels, which are several times slower than "
            "tuned ones, and no limits were checked. Name at least the core, as in "
            "--board cortex-m4:flash=512K,ram=128K."
        )
        boards = ["host"]

    def approve(compiled: Compiled) -> Sequence[LibraryRun]:
        _note_risks(compiled.project.plan, folder)
        if verify or (verify is None and form):
            return run_generated(
                compiled.placement, compiled.converted, compiled.naming, compiled.project
            )
        return []

    caller = Caller(progress, approve, keeping(input_files(model, boards, options)))
    with writing_project(model, boards, folder, options, caller, form) as (compiled, runs):
        converted = compiled.converted
        return Written(
            compiled.project.plan, converted.quantization, (), converted.compression, runs
        )


def _note_risks(plan: Plan, folder: Path) -> None:
    boards = [device.board for device in plan.boards]
    if not plan.library:
        is_vendors = any(board.platformio for board in boards)
        if problem := why_not_buildable(folder, is_in_commands=is_vendors):
            notice(problem)
        return
    if plan.library == "zephyr":
        notice("The module follows Zephyr's documentation, and has never been built with Zephyr.")
    for board in boards:
        if not (board.reserved_flash_bytes or board.reserved_ram_bytes):
            notice(
                f"No memory is reserved for your application on {board.name}, so the model "
                "may fit alone and not beside it. Say what yours takes, as in --board "
                "esp32dev:reserve-ram=40K,reserve-flash=600K."
            )
