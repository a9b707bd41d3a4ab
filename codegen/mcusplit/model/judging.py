"""Judges for lossy steps that start from a model which may have come quantised."""

from dataclasses import replace

from mcusplit.base.progress import Progress
from mcusplit.ir.graph import Graph
from mcusplit.model.calibrating import NOISE, RANDOM_JUDGING_SAMPLES, CalibrationData
from mcusplit.model.quantization import QuantizationReport
from mcusplit.model.quantization.fidelity import Yardstick
from mcusplit.model.quantization.interface import Form
from mcusplit.model.quantization.report import Namer
from mcusplit.model.quantization.verdict import Judge
from mcusplit.model.samples import seeded_samples


def judge_against(
    graph: Graph,
    data: CalibrationData | None,
    keeps_state: bool,
    namer: Namer,
    least_agreement: float | None,
    progress: Progress,
) -> Judge:
    if data:
        yardstick = Yardstick(graph, data.judging, keeps_state, data.judging_labels)
    else:
        noise = seeded_samples(graph, RANDOM_JUDGING_SAMPLES, keeps_state=keeps_state)
        yardstick = Yardstick(graph, noise, keeps_state)
    measured_on = data.measured_on if data else NOISE
    return Judge(
        yardstick,
        Form.of(graph),
        namer,
        "the model as given",
        measured_on,
        least_agreement,
        progress,
    )


def after_step(
    judge: Judge, graph: Graph, before: QuantizationReport | None, step: str
) -> QuantizationReport:
    """A report in need of advice has none only if the step itself is at fault."""
    report = judge.report(graph)
    if before:
        report = replace(report, remedies=before.remedies, cost=before.cost)
    if not report.needs_advice:
        return report
    if before and before.needs_advice:
        advice = f"That is so without {step} too, and then: {before.advice}"
        return replace(report, layers_at_fault=before.layers_at_fault, advice=advice)
    if judge.measured_on == NOISE:
        return replace(report, advice="Give --calibration typical inputs, to fit and to judge by.")
    return report
