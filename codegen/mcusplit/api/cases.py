"""The samples that the options ask for, with their right answers."""

import contextlib
import os
from dataclasses import replace
from pathlib import Path

from mcusplit.base.errors import InputError
from mcusplit.base.progress import note_unused
from mcusplit.compiler.emit.selftest import render_selftest
from mcusplit.device.verification import Cases, Tolerance
from mcusplit.device.verification.cases import nnom_layers
from mcusplit.device.verification.comparer import Wholes
from mcusplit.device.verification.golden import Golden, is_golden
from mcusplit.ir.graph import Array, Tensor
from mcusplit.ir.ops.reference import domain_checker
from mcusplit.model.frontends import Model
from mcusplit.model.samples import (
    DEFAULT_SAMPLE_COUNT,
    SampleFormat,
    Samples,
    load_samples,
    seeded_samples,
)
from mcusplit.options.devices import SampleOptions
from mcusplit.target.plan import DevicePlan, Plan

NO_SAMPLES = Samples(0, lambda _: {})


def cases_for(
    model: Model,
    plan: Plan,
    options: SampleOptions,
    stack: contextlib.ExitStack,
    whole: Model | None = None,
) -> Cases:
    """For all the samples that were given. They last as long as the stack."""
    blank = Cases(
        model, NO_SAMPLES, plan.state == "keep", nnom_layers(plan, model.graph), whole=whole
    )
    return with_samples(blank, plan.samples, options, stack)


def with_samples(
    blank: Cases, format: SampleFormat, options: SampleOptions, stack: contextlib.ExitStack
) -> Cases:
    graph, count = blank.model.graph, options.get("samples")
    inputs, path = options.get("inputs"), options.get("golden")
    if count is not None and count < 1:
        raise InputError("--samples must be at least 1.")
    if options.get("seed") and (inputs is not None or path is not None):
        note_unused("--seed", "the samples are given")
    if path is not None:
        if inputs is not None:
            raise InputError("A recording brings its own inputs. Give --golden or --inputs.")
        golden = Golden.open(Path(path))
        golden.require_of(blank.subject)
        return replace(
            blank, samples=golden.samples(graph, stack).after_warm_up(format.stream), golden=golden
        )
    if inputs is None:
        seed, count = options.get("seed", 0), count or DEFAULT_SAMPLE_COUNT
        count += format.stream.warm_up if format.stream else 0
        seeded = seeded_samples(graph, count, seed, keeps_state=blank.keeps_state)
        return replace(blank, samples=seeded.after_warm_up(format.stream))
    if isinstance(inputs, str | os.PathLike) and is_golden(Path(inputs)):
        samples = Golden.open(Path(inputs)).samples(graph, stack).after_warm_up(format.stream)
    else:
        samples = load_samples(graph, inputs, format, used=count)
    reference = domain_checker(graph, keeps_state=blank.keeps_state)
    if any(operation.domain for operation in reference.operations.values()):
        for sample in samples.first(count):  # TFLM would read out of bounds where this refuses.
            reference.run(sample)
    return replace(blank, samples=samples)


def group_values(plan: Plan, cases: Cases) -> tuple[list[dict[Tensor, Array]], str]:
    """For each sample, all that enters or leaves a group; and who gave the answers."""
    wholes = Wholes(cases.model.graph)
    wanted = {wholes.require(t): None for g in plan.groups for t in (*g.inputs, *g.outputs)}
    with cases.expected(list(wanted)) as expected:
        return list(expected.values), expected.reference


def selftest_header(
    plan: Plan,
    device: DevicePlan,
    model: Model,
    values: list[dict[Tensor, Array]],
    tolerance: Tolerance,
) -> bytes:
    wholes = Wholes(model.graph)
    recorded = {
        g.id: [[wholes.part(t, each) for t in (*g.inputs, *g.outputs)] for each in values]
        for g in (plan.groups[id] for id in device.groups)
    }
    return render_selftest(plan.name, device, recorded, tolerance.rtol, tolerance.atol)
