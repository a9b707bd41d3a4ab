"""Runs groups on this PC, in the NumPy reference."""

import functools
import time
from collections.abc import Sequence
from pathlib import Path

from mcusplit.device.link.session import Inference
from mcusplit.ir.graph import Array, Graph
from mcusplit.ir.ops import Reference
from mcusplit.model.frontends import Model
from mcusplit.target.plan import GroupPlan, Plan, load_stored_model


@functools.lru_cache(64)
def _load(folder: Path, path: str, digest: str | None) -> Model:
    return load_stored_model(folder, path, digest)


class LocalSession:
    def __init__(self, folder: Path, plan: Plan) -> None:
        self._folder, self._plan = folder, plan
        self._references: dict[int, Reference] = {}

    def graph(self, group: GroupPlan) -> Graph:
        return _load(self._folder, group.file, self._plan.files.get(group.file)).graph

    def reset(self, group: GroupPlan) -> None:
        self._references.pop(group.id, None)

    def infer(self, group: GroupPlan, inputs: Sequence[Array]) -> Inference:
        graph, start = self.graph(group), time.monotonic()
        if group.id not in self._references:
            self._references[group.id] = Reference(graph, keeps_state=self._plan.state == "keep")
        values = self._references[group.id].run(dict(zip(graph.inputs, inputs, strict=True)))
        outputs = [values[t] if t.data is None else t.data for t in graph.outputs]
        return Inference(outputs, 0, time.monotonic() - start)
