"""Sets samples aside, and judges on them what a lossy step has left of the user's model."""

from dataclasses import dataclass

import numpy as np

from mcusplit.base.progress import Progress
from mcusplit.ir.graph import Array, Graph
from mcusplit.model.quantization.fidelity import Fidelity, Yardstick
from mcusplit.model.quantization.interface import Form
from mcusplit.model.quantization.report import (
    Namer,
    QuantizationReport,
    layer_errors,
    worst_layers,
)

HELD_OUT_SHARE = 1 / 4
FEWEST_TO_SHARE = 8
MOST_FITTED, MOST_HELD_OUT = 1000, 500
MOST_ANSWER_VALUES = 1 << 22
LAYERS_BLAMED = 3
# Damage that leaves this much agreement is of a kind that agreement does not show.
BLIND_AGREEMENT = 0.9


def shared_out(graph: Graph, count: int, keeps_state: bool) -> tuple[Array, Array]:
    """Which samples may shape the model, and which judge it. Too few must do both."""
    in_order = keeps_state and bool(graph.states())
    order = np.arange(count) if in_order else np.random.default_rng(0).permutation(count)
    if count < FEWEST_TO_SHARE:
        return order, order
    room = max(MOST_ANSWER_VALUES // sum(t.elements for t in graph.outputs), FEWEST_TO_SHARE)
    held = min(int(count * HELD_OUT_SHARE), MOST_HELD_OUT, room)
    return order[:-held][:MOST_FITTED], order[-held:]


@dataclass(frozen=True)
class Judge:
    yardstick: Yardstick
    form: Form
    """What the graphs that it is given were made from."""
    namer: Namer
    compared_with: str
    measured_on: str
    least_agreement: float | None
    progress: Progress

    def measure(self, graph: Graph) -> Fidelity:
        samples, given = self.yardstick.samples, []
        for each in self.form.answers(graph, samples, self.yardstick.keeps_state):
            given.append(each)
            self.progress("Measuring the error", len(given), samples.count)
        return self.yardstick.measure(given)

    def is_sound(self, fidelity: Fidelity) -> bool:
        return not fidelity.faults and fidelity.agreement >= (self.least_agreement or 0)

    def report(self, graph: Graph) -> QuantizationReport:
        """It has no advice yet."""
        fidelity, samples = self.measure(graph), self.form.fed(self.yardstick.samples)
        layers = layer_errors(
            self.form.graph, graph, samples, self.yardstick.keeps_state, self.namer
        )
        worst = worst_layers(layers, LAYERS_BLAMED) if fidelity.faults else []
        blamed = (x.name for x in worst if 2 * x.added_error >= worst[0].added_error)
        return QuantizationReport(
            samples.count,
            layers,
            fidelity.accuracies[0],
            fidelity.accuracies[1],
            agreement=fidelity.agreement,
            damaged=bool(fidelity.faults),
            outputs=fidelity.outputs,
            compared_with=self.compared_with,
            measured_on=self.measured_on,
            faults=fidelity.faults,
            layers_at_fault=list(dict.fromkeys(blamed)),
            failure=self._failure(fidelity),
            least_agreement=self.least_agreement,
        )

    def _failure(self, fidelity: Fidelity) -> str | None:
        least = self.least_agreement
        if least is not None and fidelity.agreement < least:
            return (
                f"The agreement with {self.compared_with} is {fidelity.agreement:.1%}; the least "
                f"allowed is {least:.1%}."
            )
        if least is not None and fidelity.faults and fidelity.agreement >= BLIND_AGREEMENT:
            return (
                "The model is damaged, though its top classes agree, and --min-agreement is given."
            )
        return None
