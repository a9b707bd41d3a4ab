"""`--quantize best`: the cheapest model that holds its accuracy."""

import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from mcusplit.base.progress import Progress
from mcusplit.model.quantization.calibration import Calibration
from mcusplit.model.quantization.gates import find_gates
from mcusplit.model.quantization.interface import Form
from mcusplit.model.quantization.sensitivity import Probe, probe_tensors, widening_order
from mcusplit.model.quantization.tuning import LEAST_BENEFIT, Recipe, Tuner, affordable_samples

Remedy = Callable[[Form, Calibration], Form | None]

GOOD_LOSS = 10**-2.5  # 25 dB
# Where int16 throughout is not that good either, a model may have this many times its loss.
NEAR_WIDEST = 2
PROBED_SHARE = 1 / 4


@dataclass(frozen=True)
class Search:
    tuner: Tuner
    remedies: Sequence[Remedy]
    """Those that cost nothing on the device, and are tried before int16."""
    least_agreement: float
    progress: Progress

    def best(self, start: Recipe) -> Recipe:
        tuner, form, recipe = self.tuner, self.tuner.form, start
        for remedy in self.remedies:
            if self._holds(recipe, GOOD_LOSS):
                break
            if changed := remedy(form, tuner.calibration(form)):
                tried = tuner.tuned(changed)
                if self._is_clearly_better(tried, recipe):
                    form, recipe = changed, tried
        if self._holds(recipe, GOOD_LOSS):
            return recipe
        if find_gates(form.graph):
            recipe = tuner.tuned(form, opens_gates=True)
            if self._holds(recipe, GOOD_LOSS):
                return recipe
        widest = recipe.all_wide()
        if self._is_clearly_better(own := tuner.tuned(form, is_wide=True), widest):
            widest = replace(own, narrowing=recipe.narrowing)
        return self._narrowest(widest) if self._is_clearly_better(widest, recipe) else recipe

    def probes(self, recipe: Recipe) -> list[Probe]:
        """Of the recipe in int8."""
        form, quantizer, yardstick = recipe.basis.form, recipe.basis.quantizer, self.tuner.yardstick
        count = round(PROBED_SHARE * affordable_samples(form.graph))
        return probe_tensors(
            quantizer,
            replace(recipe, wide=frozenset()).formats,
            form.fed(yardstick.samples.first(count)),
            lambda index, given: yardstick.loss(index, form.joined(given)),
            self.progress,
        )

    def _narrowest(self, widest: Recipe) -> Recipe:
        order = widening_order(widest.basis.quantizer, self.probes(widest))
        recipes = [
            replace(widest, wide=frozenset(t for probe in order[:count] for t in probe.tensors))
            for count in range(len(order))
        ]
        most_loss = max(GOOD_LOSS, NEAR_WIDEST * self.tuner.loss(widest))
        can_hold = self._holds(widest, most_loss)

        def suffices(recipe: Recipe) -> bool:
            return (
                self._holds(recipe, most_loss) if can_hold else self.tuner.loss(recipe) <= most_loss
            )

        return [*recipes, widest][bisect.bisect_left(recipes, True, key=suffices)]

    def _holds(self, recipe: Recipe, most_loss: float) -> bool:
        fidelity = self.tuner.fidelity(recipe)
        return (
            not fidelity.faults
            and fidelity.agreement >= self.least_agreement
            and self.tuner.loss(recipe) <= most_loss
        )

    def _is_clearly_better(self, one: Recipe, other: Recipe) -> bool:
        return LEAST_BENEFIT * self.tuner.loss(one) < self.tuner.loss(other)
