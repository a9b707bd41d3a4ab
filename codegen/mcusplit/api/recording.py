"""Golden files: making them, verifying against them, and exporting them as C."""

import contextlib
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from mcusplit.api.cases import (
    NO_SAMPLES,
    cases_for,
    group_values,
    selftest_header,
    with_samples,
)
from mcusplit.api.documenting import documented
from mcusplit.api.files import replacing_file
from mcusplit.api.input_files import input_files, require_apart
from mcusplit.api.unused import note_unused_without_boards
from mcusplit.base.errors import InputError, explaining_os_errors
from mcusplit.base.progress import Progress, no_progress
from mcusplit.compiler.compressing import compress_for_boards
from mcusplit.compiler.job import Job
from mcusplit.compiler.pipeline import Caller, writing_project
from mcusplit.device.verification import Cases, Tolerance
from mcusplit.model.quantization import QuantizationReport, falls_short
from mcusplit.options.declaration import PathName, declared, with_defaults
from mcusplit.options.models import PlanOptions, StreamOptions
from mcusplit.options.verbs import RecordOptions, SelftestOptions
from mcusplit.target.board import DEFAULT_BACKEND
from mcusplit.target.plan import (
    PLAN_FILE,
    DevicePlan,
    Plan,
    load_reference,
    load_whole,
    read_firmware_plan,
)


@dataclass(frozen=True)
class Recorded:
    output: Path
    samples: int
    tensors: int
    fingerprint: str
    reference: str
    quantization: QuantizationReport | None = None

    @property
    def ok(self) -> bool:
        return not falls_short(self.quantization)


@documented(RecordOptions)
@explaining_os_errors()
def record(
    model: object,
    output: PathName,
    boards: Sequence[str] = (),
    *,
    progress: Progress = no_progress,
    **options: Unpack[RecordOptions],
) -> Recorded:
    """Stores inputs and every layer's right outputs. `model` may also be a project's folder."""
    is_planning = bool(
        boards or options.keys() & {*declared(PlanOptions), *declared(StreamOptions)}
    )
    options = with_defaults(options, RecordOptions)
    require_apart([output], input_files(model, boards, options))
    converted = None
    with contextlib.ExitStack() as stack:
        if isinstance(model, str | os.PathLike) and Path(model, PLAN_FILE).is_file():
            if is_planning:
                raise InputError(
                    f"{model} has its boards, cuts and quantisation already. Leave those options out."
                )
            plan = read_firmware_plan(Path(model))
            cases = cases_for(
                load_reference(Path(model), plan),
                plan,
                options,
                stack,
                load_whole(Path(model), plan),
            )
        elif boards:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            caller = Caller(progress, lambda _: None)
            with writing_project(model, boards, scratch, options, caller) as (compiled, _):
                converted = compiled.converted
                cases = cases_for(
                    converted.model, compiled.project.plan, options, stack, converted.whole
                )
        else:
            if options["backend"] != DEFAULT_BACKEND:
                raise InputError("A back end may change the right answers. Give its --board too.")
            note_unused_without_boards(options)
            job = Job.open(model, options)
            converted = job.with_ends(compress_for_boards(job, job.convert(progress), (), progress))
            blank = Cases(
                converted.model, NO_SAMPLES, converted.state == "keep", whole=converted.whole
            )
            cases = with_samples(blank, converted.format, options, stack)
        cases = cases.first(options.get("samples"))
        progress("Recording", 0, 1)
        with replacing_file(Path(output)) as staged:
            reference = cases.record(staged)
    graph = cases.model.graph
    tensors = len(graph.inputs) + sum(len(layer.outputs) for layer in graph.layers)
    return Recorded(
        Path(output),
        cases.samples.count,
        tensors,
        cases.subject.fingerprint,
        reference,
        converted.quantization if converted else None,
    )


@documented(SelftestOptions)
@explaining_os_errors()
def selftest(
    folder: PathName, golden: PathName, output: PathName, **options: Unpack[SelftestOptions]
) -> Path:
    """Writes a C header that checks one device's groups against the first samples of a recording."""
    options = with_defaults(options, SelftestOptions)
    device, samples = options.get("device"), options["samples"]
    require_apart([output], input_files(folder, options={"golden": golden}))
    plan, tolerance = read_firmware_plan(Path(folder)), Tolerance(options["rtol"], options["atol"])
    chosen, model = _one_device(plan, device), load_reference(Path(folder), plan)
    with contextlib.ExitStack() as stack:
        cases = cases_for(model, plan, {"golden": golden, "samples": samples}, stack)
        values, _ = group_values(plan, cases.first(samples))
    with replacing_file(Path(output)) as staged:
        staged.write_bytes(selftest_header(plan, chosen, model, values, tolerance))
    return Path(output)


def _one_device(plan: Plan, number: int | None) -> DevicePlan:
    devices = {device.address - 1: device for device in plan.boards}
    if number is None and len(devices) == 1:
        return plan.boards[0]
    if number not in devices:
        raise InputError(
            f"Each device has its own self-test. Give --device, one of {list(devices)}."
        )
    return devices[number]
