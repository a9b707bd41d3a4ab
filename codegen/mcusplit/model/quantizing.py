"""The stage that quantises a float model as the user asks, judges the result, and tries its advice."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec
import numpy as np

from mcusplit.base.progress import Progress, note_unused, notice
from mcusplit.ir.graph import FLOAT32, INT16, Graph, Layer
from mcusplit.model.calibrating import NOISE, Calibrating, CalibrationData
from mcusplit.model.quantization import QuantizationReport, interface
from mcusplit.model.quantization.calibration import NotFinite
from mcusplit.model.quantization.fidelity import Yardstick
from mcusplit.model.quantization.inferring import inferred_ranges
from mcusplit.model.quantization.interface import Form
from mcusplit.model.quantization.masks import with_gentle_masks
from mcusplit.model.quantization.quantizer import Quantizer, require_finite_weights
from mcusplit.model.quantization.report import Namer
from mcusplit.model.quantization.rewriting import STAY_FLOAT, Rounding, has_int16_form
from mcusplit.model.quantization.scales import NeedsCalibration
from mcusplit.model.quantization.search import Remedy, Search
from mcusplit.model.quantization.tuning import Basis, Recipe, Setting, Tuner
from mcusplit.model.quantization.verdict import LAYERS_BLAMED, Judge
from mcusplit.model.samples import SampleFormat, Samples
from mcusplit.model.simplify.recognizing import with_known_forms

# Of the worst tensor's harm.
BLAMED_HARM = 0.25
OUTLIERS_NAMED = 5


@dataclass(frozen=True)
class Quantized:
    graph: Graph
    format: SampleFormat
    report: QuantizationReport | None
    judge: Judge | None = None
    in_int8: Graph | None = None
    """If it has remedies, the model without them, to set their cost against."""


@dataclass(frozen=True)
class Quantizing:
    graph: Graph
    format: SampleFormat
    options: Calibrating
    keeps_state: bool
    per_channel_dense: bool
    namer: Namer
    progress: Progress

    def as_trained(self, noise: Samples | None) -> Quantized | str:
        """With the model's own scales, or why they do not suffice."""
        quantizer = Quantizer(self.graph)
        if not quantizer.trained.formats:
            return "some of its layers compute with the rounded values as integers"
        ranges = inferred_ranges(quantizer.graph, quantizer.operations, quantizer.trained)
        try:
            formats = quantizer.formats(ranges, quantizer.widened(()))
        except NeedsCalibration as lack:
            writer = next((x for x in self.graph.layers if lack.tensor in x.outputs), None)
            place = f"the output of {self.namer(writer)}" if writer else f"{lack.tensor.name!r}"
            return f"{place} has no scale, and none follows from the scales before it"
        graph = quantizer.build(formats, Rounding(self.per_channel_dense))
        if noise is None:
            return Quantized(graph, self.format, None)
        yardstick = Yardstick(self.graph, noise, self.keeps_state)
        judge = self.judge(yardstick, Form.of(self.graph), NOISE)
        judge = replace(judge, compared_with="the model as exported")
        report = replace(judge.report(graph), advice="Give --calibration with typical inputs.")
        is_guessed = any(quantizer.trained.formats.keys().isdisjoint(x) for x in quantizer.classes)
        if report.damaged and is_guessed:
            return (
                f"{' and '.join(report.layers_at_fault)} cannot do with the ranges that follow from "
                "the scales before"
            )
        return Quantized(graph, self.format, report, judge)

    def calibrated(self, data: CalibrationData) -> Quantized:
        try:
            return _Calibrated(self, data).result()
        except NotFinite as error:
            raise NotFinite(int(data.places[error.index]), error.tensor) from None

    def judge(self, yardstick: Yardstick, form: Form, measured_on: str) -> Judge:
        least = self.options.min_agreement
        return Judge(
            yardstick, form, self.namer, "the float model", measured_on, least, self.progress
        )


class _Calibrated:
    def __init__(self, job: Quantizing, data: CalibrationData) -> None:
        self._job, self._data, self._mode = job, data, job.options.quantize
        self._setting = Setting(data.fitting, job.keeps_state, job.per_channel_dense, job.progress)
        self._graph = with_gentle_masks(with_known_forms(job.graph), data.fitting, job.keeps_state)
        require_finite_weights(self._graph)
        self._is_trained = bool(Quantizer(self._graph).trained.formats)
        if self._is_trained and self._mode in ("best", "int16"):
            note_unused(f"--quantize {self._mode}", "the model keeps the scales that it came with")
            self._mode = "int8"

    @cached_property
    def _tuner(self) -> Tuner:
        return Tuner(self._graph, self._setting)

    @cached_property
    def _search(self) -> Search:
        job = self._job
        remedies: list[Remedy] = []
        (tensor, *others), preprocessing = job.graph.inputs, job.format.preprocessing
        is_plain = not others and tensor.dtype == FLOAT32 and tensor.shape
        if is_plain and preprocessing.channels(tensor.shape) == tensor.shape[-1]:
            remedies += [interface.without_normalisation, interface.with_scaled_input]
        if self._data.labels is None:  # They number the values of the whole output.
            remedies.append(interface.with_split_outputs)
        return Search(self._tuner, remedies, job.options.min_agreement or 0, job.progress)

    @cached_property
    def _in_int8(self) -> Recipe:
        if self._mode == "minmax" or (self._job.options.is_noise and self._mode == "int8"):
            form = Form.of(self._graph)
            return Recipe(Basis(form, self._data.fitting, self._setting, in_detail=False))
        return self._tuner.tuned(self._tuner.form)

    @cached_property
    def _yardstick(self) -> Yardstick:
        job, data = self._job, self._data
        return Yardstick(job.graph, data.judging, job.keeps_state, data.judging_labels)

    def _judge(self, recipe: Recipe) -> Judge:
        return self._job.judge(self._yardstick, recipe.basis.form, self._data.measured_on)

    def result(self) -> Quantized:
        if self._mode == "int16":
            recipe = self._tuner.tuned(self._tuner.form, is_wide=True)
        else:
            recipe = self._search.best(self._in_int8) if self._mode == "best" else self._in_int8
        judge, form = self._judge(recipe), recipe.basis.form
        report = replace(judge.report(recipe.graph), remedies=list(self._remedies(recipe)))
        if self._mode == "best" and not report.remedies:
            report.remedies.append("to int8 throughout, with the model's own inputs and outputs")
        if report.needs_advice:
            report = self._advised(report, recipe)
        self._note_outliers(recipe)
        self._note_floats(recipe)
        plain = self._in_int8 if self._mode == "best" else recipe
        plain = self._tuner.untuned(self._tuner.form) if self._mode == "int16" else plain
        in_int8 = None if recipe is plain else plain.graph
        return Quantized(recipe.graph, _format_for(form, self._job.format), report, judge, in_int8)

    def _advised(self, report: QuantizationReport, recipe: Recipe) -> QuantizationReport:
        in_float = "Without --calibration the model stays float, and keeps its answers."
        if self._job.options.is_noise:
            return replace(report, advice="Give --calibration typical inputs, and not noise.")
        if self._is_trained:
            return replace(report, advice="Train or export it with scales that suit these samples.")
        if self._mode == "minmax":
            self._mode = "int8"
            del self._in_int8
            tried = [("Leaving out --quantize minmax", self._in_int8)]
        else:
            tried = []
        if not recipe.wide and report.damaged:
            report = replace(report, layers_at_fault=self._blamed(recipe) or report.layers_at_fault)
        for option, other in self._alternatives(tried):
            fidelity = self._judge(other).measure(other.graph)
            if self._judge(other).is_sound(fidelity):
                how = "".join(f", {each}" for each in self._remedies(other))
                advice = f"{option} repairs it: {fidelity.agreement:.1%} agreement{how}."
                return replace(report, advice=advice)
        return replace(report, advice=f"No choice of --quantize repairs it. {in_float}")

    def _alternatives(self, first: Sequence[tuple[str, Recipe]]) -> Iterator[tuple[str, Recipe]]:
        yield from first
        if self._mode != "best":
            yield "--quantize best", self._search.best(self._in_int8)
        if self._mode != "int16":
            yield "--quantize int16", self._tuner.tuned(self._tuner.form, is_wide=True)

    def _blamed(self, recipe: Recipe) -> list[str]:
        probes, layers = self._search.probes(recipe), recipe.basis.quantizer.graph.layers
        if probes[0].harm * len(probes) < self._tuner.loss(recipe) / 2:
            return []  # It is the weights.
        names: list[str] = []
        for probe in (each for each in probes if each.harm >= BLAMED_HARM * probes[0].harm):
            tensors = set(probe.tensors)
            writers = [
                x
                for x in layers
                if any(
                    not tensors.isdisjoint(y.outputs) for y in Graph("", (x,), (), ()).all_layers()
                )
            ]
            if inputs := [t for t in recipe.basis.form.graph.inputs if t in tensors]:
                reader = _first_working(
                    [x for x in layers if not tensors.isdisjoint(x.activations)]
                )
                names.append(f"the input {inputs[0].name!r}")
                names += [self._job.namer(reader)] if reader else []
            elif writer := _first_working(
                sorted(writers, key=lambda x: x.operator != "CONCATENATION")
            ):
                names.append(self._job.namer(writer))
        return list(dict.fromkeys(names))[:LAYERS_BLAMED]

    def _remedies(self, recipe: Recipe) -> Iterator[str]:
        form, namer, graph = recipe.basis.form, self._job.namer, recipe.graph
        if form.moved:
            moved = " and ".join(dict.fromkeys(map(namer, form.moved)))
            yield f"with {moved} moved into the preprocessing"
        elif form.prepares_input:
            yield "with a scale for each channel of the input in the preprocessing"
        for name, split in form.splits.items():
            parts = ", ".join(map(repr, split.parts))
            yield f"with the output {name!r} split along axis {split.axis} into {parts}"
        if form.opened_gates:
            yield f"with a scale for each channel around {form.opened_gates} of its swishes"
        working = [x for x in recipe.basis.quantizer.graph.layers if x.operator != "RESHAPE"]
        wide = [
            layer
            for layer in working
            if any(
                recipe.formats[t].dtype == INT16 for t in recipe.basis.quantizer.variables(layer)
            )
        ]
        if wide and not self._is_trained:
            ends = [repr(t.name) for t in (*graph.inputs, *graph.outputs) if t.dtype == INT16]
            yield f"with int16 activations in {len(wide)} of {len(working)} layers" + (
                f" and in {', '.join(ends)}" if ends else ""
            )

    def _note_outliers(self, recipe: Recipe) -> None:
        if recipe.basis.samples.count < self._data.fitting.count:
            places, paths = self._data.places[self._tuner.outliers], self._data.every.paths
            named = [str(paths[at] if paths else at) for at in places[:OUTLIERS_NAMED]]
            more = f" and {len(places) - len(named)} more" if len(places) > len(named) else ""
            notice(
                f"Calibration sample{'s' * (len(places) > 1)} {', '.join(named)}{more} went far beyond "
                "the others, and did not set the ranges. Inputs like that will be clipped; "
                "--quantize int16 has room for more."
            )

    def _note_floats(self, recipe: Recipe) -> None:
        quantizer = recipe.basis.quantizer
        slow = {
            layer.operator
            for layer in quantizer.plain_operations
            if layer.operator not in STAY_FLOAT and not has_int16_form(layer.operator)
            if any(recipe.formats[t].dtype == INT16 for t in quantizer.variables(layer))
        }
        if slow:
            notice(
                f"TFLM has no int16 form of {', '.join(sorted(slow))}, so those layers run in float "
                "between conversions, which is slow."
            )


def _first_working(layers: Sequence[Layer]) -> Layer | None:
    return next((x for x in layers if x.operator not in ("PAD", "RESHAPE")), None)


def _format_for(form: Form, format: SampleFormat) -> SampleFormat:
    """The same raw data then means the same to the new graph."""
    axes = {name: order for name, order in format.axes.items() if name not in form.splits}
    for name, split in form.splits.items():
        axes |= dict.fromkeys(split.parts, format.axes[name]) if name in format.axes else {}
    declared = format.preprocessing
    if form.prepares_input:
        mean = np.array(declared.mean) + form.mean / np.array(declared.scale)
        scale = np.array(declared.scale) * form.scale
        declared = msgspec.structs.replace(
            declared, mean=tuple(mean.tolist()), scale=tuple(scale.tolist())
        )
    return msgspec.structs.replace(format, preprocessing=declared, axes=axes)
