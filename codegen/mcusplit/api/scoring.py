"""Says how good a verification's answers are, by the user's labels, and draws them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from mcusplit.api.files import replacing_file
from mcusplit.api.input_files import require_apart
from mcusplit.base.errors import InputError
from mcusplit.device.verification import Cases, Verification
from mcusplit.device.verification.precision import Precision, measure_precision
from mcusplit.device.verification.predictions import Prediction, predictions_of
from mcusplit.device.verification.right_answers import right_answers
from mcusplit.ir.graph import Array
from mcusplit.model.samples import load_samples
from mcusplit.model.samples.box_labels import load_box_labels
from mcusplit.model.samples.files import IMAGE_SUFFIXES
from mcusplit.options.devices import VerifyOptions
from mcusplit.report.pictures import drawn
from mcusplit.target.plan import FLOAT_FILE, Plan, load_reference


@dataclass(frozen=True)
class BoxScorer:
    plan: Plan
    options: VerifyOptions
    labels: Sequence[Array]

    @staticmethod
    def of(plan: Plan, cases: Cases, options: VerifyOptions) -> "BoxScorer | None":
        """None unless the model is a detector and there are labels."""
        results, given = plan.samples.results, options.get("labels")
        if given is None or not results or results.kind == "top":
            return None
        return BoxScorer(
            plan, options, load_box_labels(given, cases.samples.paths, results.classes)
        )

    def scored(self, result: Verification, folder: Path) -> Verification:
        result = replace(result, precision=self._measured(result.predictions or []))
        if FLOAT_FILE not in self.plan.files or result.error:
            return result
        return replace(
            result, float_precision=self._measured(self._in_float(folder, result.samples))
        )

    def _measured(self, predictions: Sequence[Prediction]) -> Precision | None:
        assert self.plan.samples.results
        of_centroids = self.plan.samples.results.kind == "centroids"
        return measure_precision(predictions, self.labels, of_centroids=of_centroids)

    def _in_float(self, folder: Path, count: int) -> list[Prediction]:
        """That model takes pixels, as it has the preprocessing within it."""
        model, format = load_reference(folder, self.plan, FLOAT_FILE), self.plan.samples
        plain = msgspec.structs.replace(
            format.preprocessing, scale=(1,), mean=(0,), channel_order="rgb"
        )
        format, inputs = (
            msgspec.structs.replace(format, preprocessing=plain),
            self.options["inputs"],
        )
        assert inputs is not None
        samples = load_samples(model.graph, inputs, format, used=count, quiet=True).first(count)
        with right_answers(model, model.graph.outputs, samples) as answers:
            return predictions_of(format, model.graph, samples, answers.store.read) or []


def drawn_paths(options: VerifyOptions, pictures: Sequence[Path]) -> dict[Path, Path]:
    """Where --save-pictures puts each. They keep their subfolders."""
    if (folder := options.get("save_pictures")) is None:
        return {}
    if not pictures or pictures[0].suffix.lower() not in IMAGE_SUFFIXES:
        raise InputError("--save-pictures needs --inputs with pictures to draw on.")
    if Path(folder).is_file():
        raise InputError(f"{folder} is a file. Give --save-pictures a folder.")
    root = os.path.commonpath([path.parent for path in pictures])
    names = (path.relative_to(root) for path in pictures)
    targets = [Path(folder, x if x.suffix == ".png" else f"{x}.png") for x in names]
    require_apart(targets, pictures)
    return dict(zip(pictures, targets, strict=True))


def save_pictures(predictions: Sequence[Prediction], paths: dict[Path, Path]) -> None:
    for prediction in predictions:
        if target := paths.get(prediction.file or Path()):
            target.parent.mkdir(parents=True, exist_ok=True)
            with replacing_file(target) as staged:
                drawn(prediction).save(staged, "PNG")
