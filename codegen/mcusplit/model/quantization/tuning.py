"""Tries the ways to quantise one float graph on some of the samples, and keeps what helps."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from mcusplit.base.progress import Progress
from mcusplit.ir.graph import Graph, Tensor
from mcusplit.ir.ops import interpret_all
from mcusplit.ir.ops.control import Loop
from mcusplit.model.quantization.calibration import Calibration, calibrate
from mcusplit.model.quantization.equalizing import choose_gains, with_gains
from mcusplit.model.quantization.fidelity import Fidelity, Yardstick
from mcusplit.model.quantization.formats import Format, fixed_output
from mcusplit.model.quantization.gates import find_gates
from mcusplit.model.quantization.interface import Form
from mcusplit.model.quantization.quantizer import Quantizer
from mcusplit.model.quantization.ranges import expected_ranges, narrowed_ranges
from mcusplit.model.quantization.rewriting import Rounding
from mcusplit.model.samples import Samples

# One trial's work in products, with what a value and a layer cost here beside those.
TRIAL_WORK, WORK_PER_VALUE, WORK_PER_LAYER = 3e9, 30, 3e5
TRIAL_SAMPLES = 24, 96
TRIAL_OUTLIERS = 6
# What a remedy must divide the loss by, to be worth its time or its change to the firmware.
LEAST_BENEFIT = 1.15
Narrowing = Literal["none", "saturation", "clipping"]


@dataclass(frozen=True)
class Setting:
    samples: Samples
    """Those that may shape the model."""
    keeps_state: bool
    per_channel_dense: bool
    progress: Progress


class Basis:
    """A float graph, and what it does on some samples."""

    def __init__(self, form: Form, samples: Samples, setting: Setting, *, in_detail: bool) -> None:
        self.form, self.samples, self.quantizer = form, samples, Quantizer(form.graph)
        self.calibration = calibrate(
            form.graph,
            form.fed(samples),
            setting.keeps_state,
            setting.progress,
            in_detail=in_detail,
        )
        self.nearest = Rounding(setting.per_channel_dense, self.calibration.means)
        self.with_feedback = replace(self.nearest, moments=self.calibration.moments, done={})


@dataclass(frozen=True, eq=False)
class Recipe:
    basis: Basis
    feeds_back: bool = False
    narrowing: Narrowing = "none"
    wide: frozenset[Tensor] = field(default_factory=frozenset)

    @cached_property
    def formats(self) -> dict[Tensor, Format]:
        quantizer, calibration = self.basis.quantizer, self.basis.calibration
        wide, graph = quantizer.widened(self.wide), quantizer.graph
        if self.narrowing == "none":
            narrow = expected_ranges(graph, calibration)
        else:
            narrow = narrowed_ranges(graph, calibration, clips=self.narrowing == "clipping")
        fixed = (t for x in graph.all_layers() if fixed_output(x.operator) for t in x.outputs)
        as_seen = wide.union(*(quantizer.class_of.get(tensor, ()) for tensor in fixed))
        ranges = {t: calibration.ranges[t] if t in as_seen else x for t, x in narrow.items()}
        return quantizer.formats(ranges, wide)

    @cached_property
    def graph(self) -> Graph:
        rounding = self.basis.with_feedback if self.feeds_back else self.basis.nearest
        return self.basis.quantizer.build(self.formats, rounding)

    def all_wide(self) -> "Recipe":
        return replace(self, wide=frozenset(self.basis.quantizer.class_of))


def affordable_samples(graph: Graph) -> int:
    work = sum(
        each.macs
        + WORK_PER_VALUE * sum(t.elements for t in each.outputs)
        + WORK_PER_LAYER
        * (each.steps * len(layer.bodies[0].layers) if isinstance(each, Loop) else 1)
        for layer, each in interpret_all(graph).items()
    )
    return int(np.clip(TRIAL_WORK // max(work, 1), *TRIAL_SAMPLES))


class Tuner:
    def __init__(self, graph: Graph, setting: Setting) -> None:
        self._setting, samples = setting, setting.samples
        self.form = Form.of(graph)
        self._bases: dict[tuple[Form, int], Basis] = {}
        self._evened: dict[tuple[Basis, bool], Basis | None] = {}
        self._results: dict[Recipe, Fidelity] = {}
        self.outliers = self._basis(self.form, samples).calibration.outliers()
        usual = np.setdiff1d(np.arange(samples.count), self.outliers)
        self._usual = samples.chosen(usual)
        tried = [usual[: affordable_samples(graph)].tolist(), self.outliers[:TRIAL_OUTLIERS]]
        # Outliers are all tried, but count for no more than their share.
        self._weights = np.concatenate(
            [
                np.full(len(some), len(every) / max(len(some), 1))
                for some, every in zip(tried, (usual.tolist(), self.outliers), strict=True)
            ]
        )
        self.yardstick = Yardstick(
            graph, samples.chosen([*tried[0], *tried[1]]), setting.keeps_state
        )

    def _basis(self, form: Form, samples: Samples) -> Basis:
        key = (form, samples.count)
        if key not in self._bases:
            self._bases[key] = Basis(form, samples, self._setting, in_detail=True)
        return self._bases[key]

    def calibration(self, form: Form) -> Calibration:
        """Without the outliers."""
        return self._basis(form, self._usual).calibration

    def fidelity(self, recipe: Recipe) -> Fidelity:
        if recipe not in self._results:
            samples, progress = self.yardstick.samples, self._setting.progress
            given = []
            for each in recipe.basis.form.answers(recipe.graph, samples, self._setting.keeps_state):
                given.append(each)
                progress("Trying a way to quantise", len(given), samples.count)
            self._results[recipe] = self.yardstick.measure(given)
        return self._results[recipe]

    def loss(self, recipe: Recipe) -> float:
        return float(np.average(self.fidelity(recipe).losses, weights=self._weights))

    def untuned(self, form: Form) -> Recipe:
        return Recipe(self._basis(form, self._setting.samples))

    def tuned(self, form: Form, *, is_wide: bool = False, opens_gates: bool = False) -> Recipe:
        """It starts from plain ranges and rounding, and takes each step only if that helps."""
        best = self.untuned(form)
        best = best.all_wide() if is_wide else best

        def steps() -> Iterator[Recipe]:
            if self.outliers:
                yield replace(best, basis=self._basis(form, self._usual))
            yield replace(best, feeds_back=True)
            if not is_wide:
                yield replace(best, narrowing="saturation")
            if evened := self._equalized(best.basis, False):
                yield replace(best, basis=evened)
            if (is_wide or opens_gates) and (evened := self._equalized(best.basis, True)):
                yield replace(best, basis=evened)
            if not is_wide:
                yield replace(best, narrowing="clipping")

        for recipe in steps():
            is_new = recipe.narrowing == best.narrowing or recipe.formats != best.formats
            is_slower = recipe.basis.form.opened_gates > best.basis.form.opened_gates
            if is_new and self.loss(recipe) * (LEAST_BENEFIT if is_slower else 1) < self.loss(best):
                best = recipe
        return best

    def _equalized(self, basis: Basis, opens_gates: bool) -> Basis | None:
        key, graph = (basis, opens_gates), basis.form.graph
        gates = find_gates(graph) if opens_gates else []
        if basis.quantizer.trained.formats or (opens_gates and not gates):
            return None
        if key not in self._evened:
            gains = choose_gains(graph, basis.calibration, gates=gates)
            opened = sum(gate.output in gains for gate in gates)
            form = replace(basis.form, graph=with_gains(graph, gains, gates), opened_gates=opened)
            self._evened[key] = self._basis(form, basis.samples) if gains else None
        return self._evened[key]
