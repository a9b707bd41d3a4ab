"""Accepts a verification's arguments before anything is written or built, and then carries it out."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from mcusplit.api.cases import cases_for
from mcusplit.api.diagnosis import Diagnosis
from mcusplit.api.files import replacing_file, writable_path
from mcusplit.api.reporting import describe_failure
from mcusplit.api.rig import Rig
from mcusplit.api.scoring import BoxScorer, drawn_paths, save_pictures
from mcusplit.api.unused import note_unused_for_verifying
from mcusplit.base.errors import InputError, McusplitError
from mcusplit.base.npz import write_npz
from mcusplit.base.progress import Progress, note_unused
from mcusplit.device.verification import Cases, Tolerance, Verification, Workload, run_workload
from mcusplit.device.verification.results import AGREEMENT, Limit
from mcusplit.ir.graph import Array
from mcusplit.model.conversion import Converted
from mcusplit.model.frontends import Model
from mcusplit.model.quantization import QuantizationReport
from mcusplit.model.samples import load_labels
from mcusplit.model.samples.class_labels import labels_from_folders
from mcusplit.model.samples.classes import require_labels_suit
from mcusplit.options.devices import VerifyOptions
from mcusplit.target.plan import Plan


@dataclass(frozen=True)
class Verifier:
    rig: Rig
    workload: Workload
    options: VerifyOptions
    outputs_path: Path | None
    scorer: BoxScorer | None
    pictures: dict[Path, Path]
    """Where each is to be drawn."""

    @staticmethod
    def prepare(
        plan: Plan,
        model: Model,
        whole: Model | None,
        options: VerifyOptions,
        stack: contextlib.ExitStack,
    ) -> "Verifier":
        """It lasts as long as the stack."""
        _require_sound(options)
        outputs_path = writable_path(options.get("save_outputs"), "outputs")
        rig = Rig.prepare(plan, options)
        cases = cases_for(model, rig.plan, options, stack, whole)
        scorer = BoxScorer.of(plan, cases, options)
        labels = None if scorer else _class_numbers(plan, cases, options)
        if labels is None and not scorer and options.get("min_accuracy") is not None:
            raise InputError("--min-accuracy needs --labels.")
        pictures = drawn_paths(options, cases.samples.paths)
        note_unused_for_verifying(options, rig)
        workload = Workload(
            rig.plan,
            cases.first(options.get("samples")),
            Tolerance(options["rtol"], options["atol"]),
            options["repeat"],
            labels,
            options.get("inputs") is not None or options.get("golden") is not None,
        )
        return Verifier(rig, workload, options, outputs_path, scorer, pictures)

    def run(
        self,
        folder: Path,
        progress: Progress,
        *,
        was_flashed: bool = False,
        converted: Converted | None = None,
    ) -> Verification:
        """What ends it early carries the results so far, as its `result`."""
        options = self.options
        diagnosis = Diagnosis(
            folder,
            self.rig,
            self.workload,
            finds_layers=options["trace"],
            profiles=options["profile"],
            may_flash=was_flashed or options["reflash"],
            flash_command=options.get("flash_command"),
            progress=progress,
        )
        with self.rig.connect(folder, was_flashed=was_flashed) as sessions:
            diagnosis.note_builds(sessions)
            result, stop = run_workload(folder, self.workload, sessions, progress)
        result = replace(result, damage=self.rig.plan.damage)
        result = self.scorer.scored(result, folder) if self.scorer else result
        limits = list(_limits(result, options)) if result.samples else []
        if converted:
            report = converted.quantization
            result = replace(result, quantization=report, compression=converted.compression)
            limits += _agreement_limit(report)
        result = replace(result, ok=result.ok and all(each.ok for each in limits), limits=limits)
        try:
            if self.outputs_path and result.samples:
                with replacing_file(self.outputs_path) as staged:
                    write_npz(staged, result.outputs)
            if self.pictures and result.predictions is None:
                note_unused(
                    "--save-pictures", "the outputs are no classes, and there is no --decode"
                )
            save_pictures(result.predictions or (), self.pictures)
            result = diagnosis.with_reproducers(result)
            if stop:
                raise stop
            return diagnosis.with_traces(result)
        except (McusplitError, KeyboardInterrupt, SystemExit) as error:
            error.result = replace(result, ok=False, error=describe_failure(error))  # type: ignore[union-attr]
            raise


def _class_numbers(plan: Plan, cases: Cases, options: VerifyOptions) -> Array | None:
    graph, samples, ranking = cases.model.graph, cases.samples, plan.samples.results
    if (given := options.get("labels")) is None:
        return labels_from_folders(samples, plan.samples, graph)
    labels = load_labels(given, samples.result_count, samples.paths)
    output = graph.outputs[0]
    require_labels_suit(replace(output, shape=(ranking.classes,)) if ranking else output, labels)
    return labels


def _require_sound(options: VerifyOptions) -> None:
    accuracy, latency_ms = options.get("min_accuracy"), options.get("max_latency_ms")
    has_labels = options.get("labels") is not None
    has_given_samples = options.get("inputs") is not None or options.get("golden") is not None
    problems = {
        "--repeat must be at least 1.": options["repeat"] < 1,
        "--max-latency must be more than 0.": latency_ms is not None and not latency_ms > 0,
        "--min-accuracy is a share from 0 to 1.": accuracy is not None and not 0 <= accuracy <= 1,
        "--labels needs --inputs or --golden, with a sample for each.": has_labels
        and not has_given_samples,
    }
    for problem in (problem for problem, holds in problems.items() if holds):
        raise InputError(problem)


def _limits(result: Verification, options: VerifyOptions) -> Iterator[Limit]:
    if (most_ms := options.get("max_latency_ms")) is not None:
        estimate = (
            ", as estimated from what the emulator executed" if result.latency_is_estimate else ""
        )
        yield Limit(
            "latency",
            result.latency_ms <= most_ms,
            f"The slowest inference took {result.latency_ms:,.3f} ms{estimate}; the limit is "
            f"{most_ms:g}.",
        )
    if (least := options.get("min_accuracy")) is not None and result.accuracy:
        yield Limit(
            "accuracy",
            result.accuracy.share >= least,
            f"The accuracy is {result.accuracy.share:.2%}; the least allowed is {least:.2%}.",
        )
    if least is not None and result.precision:
        share = result.precision.map50
        yield Limit(
            "accuracy",
            share >= least,
            f"The mAP50 is {share:.2%}; the least allowed is {least:.2%}.",
        )


def _agreement_limit(report: QuantizationReport | None) -> list[Limit]:
    if report is None or report.least_agreement is None:
        return []
    held = f"The agreement is {report.agreement:.1%}; the least allowed is {report.least_agreement:.1%}."
    return [Limit(AGREEMENT, report.failure is None, report.failure or held)]
