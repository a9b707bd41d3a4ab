"""The stage that compresses a job's weights, as far as asked or as its boards need."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from mcusplit.base.errors import InputError
from mcusplit.base.progress import Progress, note_unused, notice
from mcusplit.compiler.job import Job
from mcusplit.compiler.partition import Placement
from mcusplit.ir.graph import Graph, regroup_like
from mcusplit.ir.graph.lut import MAX_INDEX_BITS
from mcusplit.ir.ops.registry import interpret_each
from mcusplit.model.calibrating import CalibrationData
from mcusplit.model.compression import (
    Compressing,
    Target,
    compress_weights,
    describe_compression,
)
from mcusplit.model.compression.layer_inputs import observe_inputs
from mcusplit.model.compression.report import LossMeter
from mcusplit.model.conversion import Converted
from mcusplit.model.frontends import Model
from mcusplit.model.frontends.naming import LayerNamer
from mcusplit.model.judging import after_step, judge_against
from mcusplit.model.quantization.verdict import Judge
from mcusplit.model.samples import seeded_samples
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
        devices = _placed(job, converted, graph, boards).devices
        return sum(device.flash_bytes for device in devices.values())

    format = next((runtime.compression for runtime in runtimes), None)
    target = Target(format, fit_test(job, converted, boards, flash_bytes))
    return compress_and_measure(job, converted, target, progress)


def compress_and_measure(
    job: Job, converted: Converted, target: Target, progress: Progress
) -> Converted:
    plain, options, keeps_state = converted.model.graph, job.calibrating, converted.state == "keep"
    meter, data = None, None
    if interpret_each(plain)[1]:
        if job.compressing.fit or options.calibration is not None:
            raise InputError(
                "mcusplit cannot run all of this model's layers to measure it. Give only --bits."
            )
        if options.min_agreement is not None:
            raise InputError("mcusplit cannot run all of this model's layers for --min-agreement.")
    elif options.calibration is None:
        notice(
            "With no --calibration, biases are not corrected and errors are measured on seeded noise."
        )
        meter = LossMeter(plain, seeded_samples(plain, SEEDED_SAMPLES), None)
    else:
        data = CalibrationData.load(plain, options, converted.format, keeps_state)
        feeds_back = options.quantize != "minmax" and not options.is_noise
        inputs = observe_inputs(plain, data.fitting, progress, with_moments=feeds_back)
        meter = LossMeter(plain, data.every, data.labels, inputs)
    graph = compress_weights(plain, job.compressing, target, meter, progress)
    if job.compressing.bits and not graph.compressed_tensors():
        note_unused(
            f"--bits {job.compressing.bits}", "no weights that can be compressed would shrink"
        )
    verdict = converted.quantization
    if meter:
        namer = LayerNamer(job.source.outline)
        judge = converted.judge or judge_against(
            plain, data, keeps_state, namer, options.min_agreement, progress
        )
        verdict = after_step(judge, graph, verdict, "clustering")
        if verdict.needs_advice and not verdict.advice:
            verdict = replace(verdict, advice=_advice(job.compressing, plain, judge, target, meter))
    return replace(
        converted,
        model=Model(graph, graph),
        groups=regroup_like(graph, plain, converted.groups),
        quantization=verdict,
        compression=describe_compression(plain, graph, meter, one_table=target.format is None),
    )


def _advice(
    asked: Compressing, plain: Graph, judge: Judge, target: Target, meter: LossMeter
) -> str:
    for bits in range((asked.bits or MAX_INDEX_BITS) + 1, MAX_INDEX_BITS + 1):
        wider = compress_weights(plain, Compressing(bits), target, meter, judge.progress)
        if wider.compressed_tensors() and judge.is_sound(fidelity := judge.measure(wider)):
            return f"--bits {bits} repairs it: {fidelity.agreement:.1%} agreement."
    return f"It is sound without {'--fit' if asked.fit else '--bits'}, and then needs more flash."


def fit_test(
    job: Job, converted: Converted, boards: Sequence[Board], flash_bytes: Callable[[Graph], int]
) -> Callable[[Graph], bool] | None:
    most_bytes = job.compressing.max_flash

    def fits(graph: Graph) -> bool:
        is_small = most_bytes is None or flash_bytes(graph) <= most_bytes
        return is_small and (not boards or _placed(job, converted, graph, boards).fits)

    return fits if boards or most_bytes is not None else None


def _placed(job: Job, converted: Converted, graph: Graph, boards: Sequence[Board]) -> Placement:
    """With these weights, and any front end."""
    groups = regroup_like(graph, converted.model.graph, converted.groups)
    trial = replace(converted, model=Model(graph, graph), groups=groups)
    return job.place(job.with_ends(trial, quiet=True), boards, quiet=True)
