"""The stage that compresses a job's weights, as far as asked or as its boards need."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from mcusplit.base.errors import InputError
from mcusplit.base.progress import Progress, note_unused, notice
from mcusplit.compiler.job import Job
from mcusplit.compiler.partition import place
from mcusplit.ir.graph import Graph, regroup_like
from mcusplit.ir.ops.registry import interpret_each
from mcusplit.model.compression import (
    CompressionReport,
    Target,
    compress_weights,
    describe_compression,
)
from mcusplit.model.compression.report import LossMeter
from mcusplit.model.conversion import Converted, calibration_samples
from mcusplit.model.frontends import Model
from mcusplit.model.samples import load_labels, seeded_samples
from mcusplit.target.board import Board, runtime_of

SEEDED_SAMPLES = 8


def compress_for_boards(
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
    target = Target(format, fit_test(job, converted, boards, flash_bytes))
    graph, report = compress_and_measure(job, converted, target, progress)
    model, groups = (
        Model(graph, graph),
        regroup_like(graph, converted.model.graph, converted.groups),
    )
    return replace(converted, model=model, groups=groups, compression=report)


def compress_and_measure(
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


def fit_test(
    job: Job, converted: Converted, boards: Sequence[Board], flash_bytes: Callable[[Graph], int]
) -> Callable[[Graph], bool] | None:
    most_bytes = job.compressing.max_flash

    def fits(graph: Graph) -> bool:
        given = (
            regroup_like(graph, converted.model.graph, converted.groups)
            if job.grouping.is_chosen
            else ()
        )
        is_small = most_bytes is None or flash_bytes(graph) <= most_bytes
        return is_small and (not boards or place(graph, boards, job.goal, given, quiet=True).fits)

    return fits if boards or most_bytes is not None else None
