"""`Partition`: a model of any format in segments, to inspect, run, refine and save."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.base.progress import no_progress, notice
from mcusplit.ir.graph import Array, Graph, Layer, all_cuts, regroup, split
from mcusplit.ir.graph.grouping import balanced_cuts, branch_segments
from mcusplit.model.calibrating import Calibrating
from mcusplit.model.conversion import Demands, convert, relative_difference
from mcusplit.model.cutting import Grouped, Grouping
from mcusplit.model.frontends.source import Runner
from mcusplit.model.frontends.tflite import write_tflite
from mcusplit.model.quantization.wording import warnings
from mcusplit.model.samples import Data
from mcusplit.model.samples.seeded import plain_samples

if TYPE_CHECKING:
    import networkx as nx

Result = TypeVar("Result")


@dataclass(frozen=True)
class Segment:
    name: str
    layers: tuple[int, ...]
    """The source's own numbers."""
    operators: tuple[str, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    weight_bytes: int


class Partition(Grouped):
    """Made by `mcusplit.segment`. It never changes; its methods return new ones."""

    @property
    def segments(self) -> list[Segment]:
        """In run order."""
        return [
            Segment(
                group.name,
                tuple(layer.number for layer in group.layers),
                tuple(layer.operator for layer in group.layers),
                tuple(tensor.name for tensor in group.inputs),
                tuple(tensor.name for tensor in group.outputs),
                sum(layer.weight_bytes for layer in group.layers),
            )
            for group in self._grouping.groups
        ]

    def at_branches(self) -> "Partition":
        """Cuts every segment at its forks and merges."""
        chains = {
            layer: index
            for index, chain in enumerate(branch_segments(self._source.outline))
            for layer in chain
        }

        pieces: dict[tuple[Graph, int], list[Layer]] = {}
        for group in self._grouping.groups:
            for layer in group.layers:
                pieces.setdefault((group, chains[layer]), []).append(layer)
        return self._with(pieces.values())

    def subdivide(
        self,
        *,
        count: int | None = None,
        max_weight_bytes: int | None = None,
        by: Callable[[Segment], Sequence[int]] | None = None,
        only: Collection[str] | None = None,
    ) -> "Partition":
        """Cuts all segments, or those named in `only`, in one of three ways.

        `count` makes that many balanced parts of each, or as many as it can. `max_weight_bytes` makes
        the fewest parts within that size. `by` returns the numbers of the layers to cut after.
        """
        if sum(each is not None for each in (count, max_weight_bytes, by)) != 1:
            raise InputError("Give exactly one of count, max_weight_bytes and by.")
        segments = self.segments
        for name in set(only or ()) - {segment.name for segment in segments}:
            raise InputError(
                f"There is no segment {name!r}. They are {[each.name for each in segments]}."
            )
        members: list[Sequence[Layer]] = []
        for group, segment in zip(self._grouping.groups, segments, strict=True):
            if only is not None and segment.name not in only:
                cuts: Sequence[int] = ()
            elif max_weight_bytes is not None:
                cuts = self._cuts_within(group, max_weight_bytes)
            else:
                cuts = (
                    by(segment)
                    if by
                    else self._balanced(group, min(count or 0, len(all_cuts(group)) + 1))
                )
            members += [part.layers for part in split(group, cuts)]
        return self._with(members)

    def _balanced(self, group: Graph, parts: int) -> list[int]:
        """Layers stay with the activations and normalisations that fuse into them."""
        return balanced_cuts(
            group,
            parts,
            {a.number for a, b in pairwise(group.layers) if self._source.blocks_fusion(a, b)},
        )

    def _cuts_within(self, group: Graph, limit_bytes: int) -> list[int]:
        for parts in range(1, len(all_cuts(group)) + 2):
            cuts = self._balanced(group, parts)
            if all(
                sum(x.weight_bytes for x in part.layers) <= limit_bytes
                for part in split(group, cuts)
            ):
                return cuts
        largest = max(group.layers, key=lambda layer: layer.weight_bytes)
        raise InputError(
            f"{group.name} cannot be cut into parts of {limit_bytes:,} bytes: {largest.label} alone "
            f"has {largest.weight_bytes:,}. Raise the limit."
        )

    def _with(self, members: Iterable[Sequence[Layer]]) -> "Partition":
        return Partition(self._source, Grouping(regroup(self._source.outline, list(members))))

    @cached_property
    def _runners(self) -> list[Runner]:
        return [self._source.runner(group) for group in self._grouping.groups]

    def intermediates(self, *inputs: Array, **named: Array) -> dict[str, Array]:
        """Runs one sample, segment by segment. Returns the inputs and all that leaves a segment."""
        outline = self._source.outline
        given = dict(zip((tensor.name for tensor in outline.inputs), inputs, strict=False)) | named
        values = {}
        for tensor in outline.inputs:
            array = given.get(tensor.name, given.get(outline.aliases.get(tensor.name, "")))
            if array is None or tensor.shape not in (np.shape(array), (1, *np.shape(array))):
                found = "nothing" if array is None else np.shape(array)
                raise InputError(
                    f"Input {tensor.name!r} takes an array of shape {tensor.shape}, and got {found}."
                )
            if tensor.dtype.kind != "f" and np.asarray(array).dtype.kind == "f":
                raise InputError(
                    f"Input {tensor.name!r} takes {tensor.dtype} values. Quantise them first."
                )
            values[tensor.name] = np.asarray(array, tensor.dtype).reshape(tensor.shape)
        for run in self._runners:
            values |= run(values)
        return values

    def __call__(self, *inputs: Array, **named: Array) -> Array | list[Array]:
        """The model's output, or a list of them."""
        values = self.intermediates(*inputs, **named)
        outputs = [values[tensor.name] for tensor in self._source.outline.outputs]
        return outputs if len(outputs) > 1 else outputs[0]

    def same_function(
        self, other: "Partition", *, samples: int = 4, tolerance: float = 1e-4
    ) -> bool:
        """Whether both give the same outputs on seeded inputs, within this share of the largest."""
        ours, theirs = self._source.outline, other._source.outline
        if [(t.shape, t.dtype) for t in ours.inputs] != [
            (t.shape, t.dtype) for t in theirs.inputs
        ] or len(ours.outputs) != len(theirs.outputs):
            return False
        for sample in plain_samples(ours, samples):
            a, b = (each.intermediates(*sample.values()) for each in (self, other))
            if any(
                relative_difference(a[x.name], b[y.name]) > tolerance
                for x, y in zip(ours.outputs, theirs.outputs, strict=True)
            ):
                return False
        return True

    def same_structure(self, other: "Partition") -> bool:
        """Whether the segments hold the same operators and connect alike; names and weights aside."""
        import networkx as nx

        graphs = self.to_networkx(), other.to_networkx()
        return bool(
            nx.is_isomorphic(
                *graphs, node_match=lambda a, b: a["segment"].operators == b["segment"].operators
            )
        )

    def to_networkx(self) -> "nx.DiGraph[str]":
        """Nodes are segment names, with a `segment`; edges have the `tensors` that pass along them."""
        import networkx as nx

        graph: nx.DiGraph[str] = nx.DiGraph()
        writers: dict[str, str] = {}
        for segment in self.segments:
            graph.add_node(segment.name, segment=segment)
            for name in (name for name in segment.inputs if name in writers):
                graph.add_edge(writers[name], segment.name)
                graph.edges[writers[name], segment.name].setdefault("tensors", []).append(name)
            writers |= dict.fromkeys(segment.outputs, segment.name)
        return graph

    def save(
        self, saver: Callable[[Segment, bytes], Result], *, calibration: Data | None = None
    ) -> list[Result]:
        """Calls `saver` with each segment and its .tflite file, int8 if there is calibration data."""
        converted = convert(
            self._source, self._grouping, Calibrating(calibration), Demands(), no_progress
        )
        for warning in warnings(converted.quantization):
            notice(warning)
        return [
            saver(segment, write_tflite(group))
            for segment, group in zip(self.segments, converted.groups, strict=True)
        ]
