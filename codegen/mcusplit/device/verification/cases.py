"""A model's samples and their right answers: from the judges, or from a recording."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mcusplit.device.verification.golden import Golden, Provenance, write_golden
from mcusplit.device.verification.right_answers import RightAnswers, right_answers
from mcusplit.ir.graph import Graph, Layer, Tensor
from mcusplit.model.frontends import Model
from mcusplit.model.samples import Samples
from mcusplit.target.plan import Plan


@dataclass(frozen=True)
class Cases:
    model: Model
    samples: Samples
    keeps_state: bool
    as_nnom: frozenset[Layer] = frozenset()
    golden: Golden | None = None
    """Where the samples came from, if so do the answers."""
    first_index: int = 0
    whole: Model | None = None
    """What gives the outputs, where the model is an incremental form of it."""

    @property
    def subject(self) -> Provenance:
        return Provenance.of(self.model, self.keeps_state, self.as_nnom)

    @contextlib.contextmanager
    def expected(self, wanted: Sequence[Tensor]) -> Iterator[RightAnswers]:
        with (
            self.golden.expected(wanted, self.first_index, self.samples.count)
            if self.golden
            else right_answers(
                self.model, wanted, self.samples, keeps_state=self.keeps_state, as_nnom=self.as_nnom
            )
        ) as expected:
            if self.whole and not self.golden:
                self._take_outputs_from(self.whole, expected)
            yield expected

    def _take_outputs_from(self, whole: Model, expected: RightAnswers) -> None:
        (own,), (its,), outputs = self.model.graph.inputs, whole.graph.inputs, whole.graph.outputs
        samples = replace(self.samples, make=lambda index: {its: self.samples.make(index)[own]})
        with right_answers(whole, outputs, samples) as right:
            for tensor, twin in zip(self.model.graph.outputs, outputs, strict=True):
                for index, values in enumerate(right.store.samples_of(twin)):
                    expected.store.write(tensor, index, values)

    def first(self, count: int | None) -> "Cases":
        return replace(self, samples=self.samples.first(count, is_asked=True))

    def leading_to(self, index: int) -> "Cases":
        """That sample, after all the earlier ones if they leave state behind."""
        first = 0 if self.keeps_state and self.model.graph.states() else index
        samples = Samples(index + 1 - first, lambda place: self.samples.make(first + place))
        return replace(self, samples=samples, first_index=self.first_index + first)

    def record(self, path: Path) -> str:
        """Writes a golden file. Returns who gave the answers."""
        graph = self.model.graph
        with self.expected([t for layer in graph.layers for t in layer.outputs]) as expected:
            write_golden(path, self.subject, graph, self.samples, expected)
            return expected.reference


def nnom_layers(plan: Plan, graph: Graph) -> frozenset[Layer]:
    """Found by their tensors, since layers lose the source's numbers when they are written."""
    layers = set()
    devices = (
        d for d in plan.devices if (own := d.board.used_runtime) and own.arithmetic == "nnom"
    )
    for id in (id for device in devices for id in device.groups):
        inputs = {tensor.name for tensor in plan.groups[id].inputs}
        needed = {tensor.name for tensor in plan.groups[id].outputs}
        for layer in reversed(graph.layers):
            if any(tensor.name in needed for tensor in layer.outputs):
                layers.add(layer)
                needed |= {tensor.name for tensor in layer.activations} - inputs
    return frozenset(layers)
