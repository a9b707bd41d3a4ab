"""The function that writes a compressed file, and the step that compresses for firmware."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack, get_args

from mcusplit.api.files import replacing_file
from mcusplit.api.input_files import input_files, require_apart
from mcusplit.api.options import Job, PathName, PlanOptions, boards_with_backends, refuse_unknown
from mcusplit.api.unused import note_unused_without_boards
from mcusplit.base.errors import InputError, explaining_os_errors
from mcusplit.base.progress import Progress, no_progress, note_unused, notice
from mcusplit.compiler.partition import place
from mcusplit.device.verification.compressed_files import require_same_outputs
from mcusplit.ir.graph import Graph, regroup
from mcusplit.ir.ops.registry import interpret_each
from mcusplit.model.compression import (
    CompressionReport,
    Target,
    apply_spec,
    compress_weights,
    describe_compression,
    spec_text,
)
from mcusplit.model.compression.report import LossMeter
from mcusplit.model.conversion import Converted, calibration_samples
from mcusplit.model.frontends import Model
from mcusplit.model.frontends.tflite import read_tflite, write_tflite
from mcusplit.model.frontends.tflite.compressed import LutFormat, why_not_compressible
from mcusplit.model.frontends.tflite.reader import read_tensor_names
from mcusplit.model.samples import load_labels, seeded_samples
from mcusplit.target.board import Board, runtime_of

SEEDED_SAMPLES = 8


@dataclass(frozen=True)
class Compressed:
    output: Path
    plain_file_bytes: int
    file_bytes: int
    compression: CompressionReport


@explaining_os_errors()
def compress(
    model: object,
    output: PathName,
    *,
    spec: PathName | None = None,
    format: LutFormat = "decode",
    boards: Sequence[str] = (),
    save_spec: PathName | None = None,
    save_expanded: PathName | None = None,
    progress: Progress = no_progress,
    **options: Unpack[PlanOptions],
) -> Compressed:
    """Writes a .tflite file in one of TFLM's compressed formats. With a spec, no value changes."""
    refuse_unknown(options, PlanOptions)
    if format not in get_args(LutFormat):
        raise InputError(f"--format is decode or metadata, not {format!r}.")
    read = input_files(model, boards, {**options, "spec": spec})
    require_apart([output, save_spec, save_expanded], read)
    job, known = Job.open(model, options), boards_with_backends(boards, options)
    if (spec is None) != job.compressing.is_asked:
        raise InputError(
            "Give one of --spec, which is lossless, and --bits or --fit, which are not."
        )
    given = Path(model) if isinstance(model, str | Path) else None
    original = given.read_bytes() if given and job.source.group_folder is None else None
    if not known:
        note_unused_without_boards(options)
    elif spec is not None:
        note_unused("--board", "the spec decides what is compressed")
    if spec is not None:
        if job.calibrating.calibration is not None:
            note_unused("--calibration", "a spec changes no value")
        if not (given and original):
            raise InputError(
                "A spec numbers the tensors of a .tflite file. For other models, use --bits."
            )
        plain = read_tflite(original, given)
        graph = apply_spec(plain, read_tensor_names(original), Path(spec), format)
        report = describe_compression(plain, graph, None, one_table=False)
    else:
        converted = job.convert(progress, known)
        fits = _fit_test(job, converted, known, lambda graph: len(write_tflite(graph, lut=format)))
        graph, report = _compress(job, converted, Target(format, fits), progress)
    _require_format_suits(graph, format)
    content, expanded = write_tflite(graph, lut=format), write_tflite(graph)
    require_same_outputs(content, expanded)
    files = {Path(output): content}
    if save_expanded:
        files[Path(save_expanded)] = expanded
    if save_spec:
        files[Path(save_spec)] = spec_text(graph, read_tensor_names(expanded)).encode()
    with contextlib.ExitStack() as stack:  # None takes its place until all are written.
        for path, data in files.items():
            stack.enter_context(replacing_file(path)).write_bytes(data)
    return Compressed(Path(output), len(original or expanded), len(content), report)


def _require_format_suits(graph: Graph, format: LutFormat) -> None:
    """Tensors that came compressed have not been checked against it yet."""
    graphs = (graph, *graph.subgraphs)
    for each in graphs:
        for tensor in each.compressed_tensors():
            if problem := why_not_compressible(each, tensor, format):
                raise InputError(f"The compressed tensor {tensor.name!r} {problem}.")
    listed = [bool(each.compressed_tensors()) for each in graphs]
    if format == "metadata" and listed != sorted(listed, reverse=True):
        raise InputError(
            "TFLM takes that format only if every subgraph, up to the last compressed one, has a "
            "compressed tensor. Use --format decode."
        )


def compressed_for(
    job: Job, converted: Converted, boards: Sequence[Board], progress: Progress
) -> Converted:
    """For firmware. The expanded model becomes the reference."""
    came_compressed = bool(converted.model.graph.compressed_tensors())
    runtimes = [runtime_of(board) for board in boards if board.runtime]
    for runtime in (each for each in runtimes if each.compression is None):
        if job.compressing.is_asked:
            raise InputError(
                f"{runtime.description} cannot run compressed weights. Use --backend native, or TFLM "
                "with runtime=tflite-micro or esp-tflite-micro."
            )
        if came_compressed:
            notice(
                f"{runtime.description} cannot run compressed weights, so it gets them expanded."
            )
    if not job.compressing.is_asked:
        return converted

    def flash_bytes(graph: Graph) -> int:
        return sum(
            device.flash_bytes
            for device in place(graph, boards, job.goal, quiet=True).devices.values()
        )

    format = next((runtime.compression for runtime in runtimes), None)
    target = Target(format, _fit_test(job, converted, boards, flash_bytes))
    graph, report = _compress(job, converted, target, progress)
    model, groups = Model(graph, graph), _same_groups(converted, graph)
    return replace(converted, model=model, groups=groups, compression=report)


def _compress(
    job: Job, converted: Converted, target: Target, progress: Progress
) -> tuple[Graph, CompressionReport]:
    plain, data, labels = converted.model.graph, job.calibrating.calibration, job.calibrating.labels
    meter = None
    if interpret_each(plain)[1]:
        if job.compressing.fit or data is not None:
            raise InputError(
                "mcusplit cannot run all of this model's layers to measure it. Give only --bits."
            )
    elif data is None:
        notice(
            "With no --calibration, biases are not corrected and errors are measured on seeded noise."
        )
        meter = LossMeter(plain, seeded_samples(plain, SEEDED_SAMPLES), None, is_real=False)
    else:
        samples = calibration_samples(plain, data, converted.format, converted.state == "keep")
        meter = LossMeter(
            plain,
            samples,
            None if labels is None else load_labels(labels, samples.count, samples.paths),
            is_real=True,
        )
    graph = compress_weights(plain, job.compressing, target, meter, progress)
    if job.compressing.bits and not graph.compressed_tensors():
        note_unused(
            f"--bits {job.compressing.bits}", "no weights that can be compressed would shrink"
        )
    return graph, describe_compression(plain, graph, meter, one_table=target.format is None)


def _same_groups(converted: Converted, graph: Graph) -> list[Graph]:
    counterparts = dict(zip(converted.model.graph.layers, graph.layers, strict=True))
    members = [[counterparts[layer] for layer in group.layers] for group in converted.groups]
    return regroup(graph, members, converted.groups[0].name.split("_")[0])


def _fit_test(
    job: Job, converted: Converted, boards: Sequence[Board], flash_bytes: Callable[[Graph], int]
) -> Callable[[Graph], bool] | None:
    most_bytes = job.compressing.max_flash

    def fits(graph: Graph) -> bool:
        given = _same_groups(converted, graph) if job.grouping.is_chosen else ()
        is_small = most_bytes is None or flash_bytes(graph) <= most_bytes
        return is_small and (not boards or place(graph, boards, job.goal, given, quiet=True).fits)

    return fits if boards or most_bytes is not None else None
