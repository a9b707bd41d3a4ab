"""Checks every tensor that leaves a group, and blames only the device that went wrong."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.device.cycles import Cycles
from mcusplit.device.link import Passage
from mcusplit.device.verification.results import Difference
from mcusplit.device.verification.store import SampleStore
from mcusplit.device.verification.tolerance import Tolerance
from mcusplit.ir.graph import INT64, Array, Graph, Tensor
from mcusplit.target.plan import GroupPlan, Plan, TensorPlan


class Wholes:
    """Finds a plan's tensors in the reference's graph, where no layer is split by channels."""

    def __init__(self, graph: Graph) -> None:
        self._tensors = {tensor.name: tensor for tensor in graph.tensors()}

    def find(self, described: TensorPlan) -> Tensor | None:
        whole = self._tensors.get(described.part_of[0] if described.part_of else described.name)
        axes = -1 if described.part_of else None
        is_alike = whole and (whole.shape[:axes], whole.dtype.name) == (
            described.shape[:axes],
            described.type,
        )
        return whole if is_alike else None

    def require(self, described: TensorPlan) -> Tensor:
        if whole := self.find(described):
            return whole
        raise InputError(
            f"The plan's tensor {described.name!r} is not the model's. Generate it again."
        )

    def part(self, described: TensorPlan, values: Mapping[Tensor, Array]) -> Array:
        whole = values[self.require(described)]
        return (
            whole[..., described.part_of[1] : described.part_of[2]] if described.part_of else whole
        )


@dataclass
class Tally:
    ticks: int = 0
    """Of the first sample, as is the next."""
    cycles: list[Cycles | None] = field(default_factory=list)
    """For each group."""
    samples_checked: int = 0
    bit_exact: bool = True
    difference: Difference | None = None
    unstable_sample: int | None = None
    was_fed_wrongly: bool = False


class Comparer:
    """Each group was fed what the devices before it really returned."""

    def __init__(self, plan: Plan, graph: Graph, tolerance: Tolerance, store: SampleStore) -> None:
        self._plan, self._tolerance, self._store = plan, tolerance, store
        self.tallies = [Tally() for _ in plan.devices]
        self._tallies = {
            id: tally
            for d, tally in zip(plan.devices, self.tallies, strict=True)
            for id in d.groups
        }
        self._wholes = Wholes(graph)
        for described in (tensor for group in plan.groups for tensor in group.inputs):
            self._wholes.require(described)
        self.wanted = list(
            dict.fromkeys(self._wholes.require(t) for g in plan.groups for t in g.outputs)
        )
        self._checksums = Tensor("checksums", (len(plan.groups),), INT64)

    def judge(
        self, index: int, repeat: int, passage: Passage, right: Mapping[Tensor, Array]
    ) -> None:
        wrong: set[str] = set()
        unjudged: set[int] = set()
        for group in self._plan.groups:
            tally = self._tallies[group.id]
            if (index, repeat) == (0, 0):
                tally.ticks += passage.ticks[group.id]
                tally.cycles.append(passage.cycles.get(group.id))
            # Wrong inputs also spoil whatever state the device keeps.
            is_spoilt = self._plan.keeps_state(group) and tally.was_fed_wrongly
            is_judged = wrong.isdisjoint(tensor.name for tensor in group.inputs) and not is_spoilt
            if not is_judged:
                tally.was_fed_wrongly = True
                unjudged.add(id(tally))
            for tensor in group.outputs:
                returned, expected = passage.values[tensor.name], self._wholes.part(tensor, right)
                tally.bit_exact &= np.array_equal(returned, expected)
                if found := self._tolerance.mismatch(tensor.name, returned, expected):
                    wrong.add(tensor.name)
                    if is_judged and tally.difference is None:
                        tally.difference = Difference(
                            **vars(found), sample=index, repeat=repeat, group=group.name
                        )
        for tally in self.tallies:
            tally.samples_checked += repeat == 0 and id(tally) not in unjudged

    def judge_stability(self, index: int, repeat: int, passage: Passage) -> None:
        """Floats may change from run to run and yet stay within the tolerance."""
        checksums = np.array([_checksum(group, passage) for group in self._plan.groups])
        if repeat == 0:
            self._store.write(self._checksums, index, checksums)
        elif (
            changed := np.flatnonzero(checksums != self._store.read(self._checksums, index))
        ).size:
            tally = self._tallies[int(changed[0])]
            tally.unstable_sample = (
                index if tally.unstable_sample is None else tally.unstable_sample
            )


def _checksum(group: GroupPlan, passage: Passage) -> int:
    return zlib.crc32(b"".join(passage.values[tensor.name].tobytes() for tensor in group.outputs))
