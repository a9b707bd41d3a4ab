"""Golden files: making them, verifying against them, and exporting them as C."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from mcusplit.api.compression import compressed_for
from mcusplit.api.files import replacing_file
from mcusplit.api.models import Planned
from mcusplit.api.options import (
    Job,
    PathName,
    PlanOptions,
    RecordOptions,
    SampleOptions,
    refuse_unknown,
)
from mcusplit.emit.selftest import render_selftest
from mcusplit.errors import InputError
from mcusplit.frontends import Model
from mcusplit.ops.reference import domain_checker
from mcusplit.plan import PLAN_FILE, DevicePlan, Plan, load_reference, read_plan
from mcusplit.progress import Progress, no_progress
from mcusplit.samples import (
    DEFAULT_SAMPLE_COUNT,
    SampleFormat,
    Samples,
    load_samples,
    seeded_samples,
)
from mcusplit.verification import Answers, Tolerance
from mcusplit.verification.answers import nnom_layers
from mcusplit.verification.golden import Golden, is_golden
from mcusplit.verification.referee import Wholes


@dataclass(frozen=True)
class Recorded:
    output: Path
    samples: int
    tensors: int
    fingerprint: str
    reference: str


def record(
    model: object,
    output: PathName,
    boards: Sequence[str] = (),
    *,
    progress: Progress = no_progress,
    **options: Unpack[RecordOptions],
) -> Recorded:
    """Stores inputs and every layer's right outputs. `model` may also be a project's folder."""
    refuse_unknown(options, RecordOptions)
    with contextlib.ExitStack() as stack:
        if isinstance(model, str | os.PathLike) and Path(model, PLAN_FILE).is_file():
            if boards or options.keys() & PlanOptions.__annotations__.keys():
                raise InputError(
                    f"{model} has its boards, cuts and quantisation already. Leave those options out."
                )
            plan = read_firmware_plan(Path(model))
            answers = answers_for(load_reference(Path(model), plan), plan, options, stack)
        elif boards:
            planned = Planned.of(model, boards, options, progress)
            answers = answers_for(planned.converted.model, planned.render().plan, options, stack)
        else:
            if options.get("backend", "native") != "native":
                raise InputError("A back end may change the right answers. Give its --board too.")
            job = Job.open(model, options)
            converted = compressed_for(job, job.convert(progress), (), progress)
            blank = Answers(converted.model, _NO_SAMPLES, converted.state == "keep")
            answers = _with_samples(blank, converted.format, options, stack)
        answers = answers.first(options.get("samples"))
        progress("Recording", 0, 1)
        with replacing_file(Path(output)) as staged:
            reference = answers.record(staged)
    graph = answers.model.graph
    tensors = len(graph.inputs) + sum(len(layer.outputs) for layer in graph.layers)
    return Recorded(
        Path(output), answers.samples.count, tensors, answers.subject.fingerprint, reference
    )


def selftest(
    folder: PathName,
    golden: PathName,
    output: PathName,
    *,
    device: int | None = None,
    samples: int = 1,
    rtol: float = Tolerance.rtol,
    atol: float = Tolerance.atol,
) -> Path:
    """Writes a C header that checks one device's groups against the first samples of a recording."""
    plan, tolerance = read_firmware_plan(Path(folder)), Tolerance(rtol, atol)
    chosen, model = _one_device(plan, device), load_reference(Path(folder), plan)
    groups, wholes = [plan.groups[id] for id in chosen.groups], Wholes(model.graph)
    wanted = {wholes.require(t): None for group in groups for t in (*group.inputs, *group.outputs)}
    with contextlib.ExitStack() as stack:
        answers = answers_for(model, plan, {"golden": golden, "samples": samples}, stack).first(
            samples
        )
        values = list(stack.enter_context(answers.expected(list(wanted))).values)
    recorded = {
        g.id: [[wholes.part(t, each) for t in (*g.inputs, *g.outputs)] for each in values]
        for g in groups
    }
    with replacing_file(Path(output)) as staged:
        staged.write_bytes(
            render_selftest(plan.name, chosen, recorded, tolerance.rtol, tolerance.atol)
        )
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


def read_firmware_plan(folder: Path) -> Plan:
    plan = read_plan(folder)
    if not plan.devices:
        raise InputError(
            f"{folder} holds groups but no firmware. Write that with `mcusplit generate`."
        )
    return plan


_NO_SAMPLES = Samples(0, lambda _: {})


def answers_for(
    model: Model, plan: Plan, options: SampleOptions, stack: contextlib.ExitStack
) -> Answers:
    """For all the samples that were given. They last as long as the stack."""
    blank = Answers(model, _NO_SAMPLES, plan.state == "keep", nnom_layers(plan, model.graph))
    return _with_samples(blank, plan.samples, options, stack)


def _with_samples(
    blank: Answers, format: SampleFormat, options: SampleOptions, stack: contextlib.ExitStack
) -> Answers:
    graph, count = blank.model.graph, options.get("samples")
    inputs, path = options.get("inputs"), options.get("golden")
    if count is not None and count < 1:
        raise InputError("--samples must be at least 1.")
    if path is not None:
        if inputs is not None:
            raise InputError("A recording brings its own inputs. Give --golden or --inputs.")
        golden = Golden.open(Path(path))
        golden.require_of(blank.subject)
        return replace(blank, samples=golden.samples(graph, stack), golden=golden)
    if inputs is None:
        seed, count = options.get("seed", 0), count or DEFAULT_SAMPLE_COUNT
        return replace(
            blank, samples=seeded_samples(graph, count, seed, keeps_state=blank.keeps_state)
        )
    if isinstance(inputs, str | os.PathLike) and is_golden(Path(inputs)):
        samples = Golden.open(Path(inputs)).samples(graph, stack)
    else:
        samples = load_samples(graph, inputs, format)
    reference = domain_checker(graph, keeps_state=blank.keeps_state)
    if any(operation.domain for operation in reference.operations.values()):
        for sample in samples.first(count):  # TFLM would read out of bounds where this refuses.
            reference.run(sample)
    return replace(blank, samples=samples)
