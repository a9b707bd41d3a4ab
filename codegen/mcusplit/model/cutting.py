"""Turns the user's choice of cuts into groups of a source's outline."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.base.progress import notice
from mcusplit.ir.graph import Graph, Layer, all_cuts, regroup, split
from mcusplit.ir.graph.grouping import Region, balanced_cuts, parts_between, smallest_cuts
from mcusplit.model.frontends import Loading, Source, open_source
from mcusplit.model.samples.files import read_json

LOPSIDED_SHARE = 1.6
"""Times an even share of the weights."""


@dataclass(frozen=True)
class Cuts:
    split_at: Sequence[int] = ()
    auto: int | None = None
    parts: int | None = None
    config: str | os.PathLike[str] | None = None
    per_layer: bool = False

    def given(self) -> list[str]:
        stated = {
            **vars(self),
            "split_at": list(self.split_at) or None,
            "per_layer": self.per_layer or None,
        }
        return [name for name, value in stated.items() if value is not None]


@dataclass(frozen=True)
class Grouping:
    """Groups of a source's outline."""

    groups: Sequence[Graph]
    split_at: tuple[int, ...] = ()
    """Empty unless the groups follow one another in the order of the layers."""
    is_chosen: bool = True
    """False where the user left the cuts to the planner."""


class Grouped:
    """A model that is open and has its cuts."""

    def __init__(self, source: Source, grouping: Grouping) -> None:
        self._source, self._grouping = source, grouping


def open_in_groups(model: object, loading: Loading, cuts: Cuts) -> tuple[Source, Grouping]:
    if not isinstance(model, Grouped):
        source = open_source(model, loading)
        return source, choose_groups(source, cuts)
    if cuts.given():
        raise InputError("A Partition has its cuts already. Refine them with its own methods.")
    return model._source, model._grouping


def choose_groups(source: Source, cuts: Cuts) -> Grouping:
    outline = source.outline
    chosen = cuts.given()
    if len(chosen) > 1:
        raise InputError(
            f"{' and '.join('--' + name.replace('_', '-') for name in chosen)} exclude each "
            "other. Give one."
        )
    if cuts.config is not None:
        return Grouping(regroup(outline, parts_between(outline, _read_regions(Path(cuts.config)))))
    split_at = list(cuts.split_at)
    if cuts.per_layer:
        split_at = [cut.after for cut in all_cuts(outline)]
    elif cuts.auto is not None:
        split_at = smallest_cuts(outline, cuts.auto)
    elif cuts.parts is not None:
        split_at = balanced_cuts(
            outline, cuts.parts, {first.number for first, _ in fusions(source)}
        )
    groups = split(outline, split_at)
    if cuts.per_layer:
        groups = regroup(outline, [group.layers for group in groups], "layer")
    if cuts.auto is not None:
        _report_shares(groups)
    return Grouping(groups, tuple(sorted(split_at)), bool(chosen))


def _report_shares(groups: Sequence[Graph]) -> None:
    weights = np.array([sum(layer.weight_bytes for layer in group.layers) for group in groups])
    shares = weights / max(weights.sum(), 1)
    text = f"The groups hold {', '.join(f'{share:.1%}' for share in shares)} of the weights."
    is_lopsided = shares.max() * len(groups) > LOPSIDED_SHARE or not shares.min()
    notice(
        text + (f" That is lopsided; --parts {len(groups)} balances them." if is_lopsided else "")
    )


def fusions(source: Source) -> list[tuple[Layer, Layer]]:
    writers = {tensor: layer for layer in source.outline.layers for tensor in layer.outputs}
    pairs = (
        (writers.get(tensor), layer)
        for layer in source.outline.layers
        for tensor in layer.activations
    )
    return [
        (first, second) for first, second in pairs if first and source.blocks_fusion(first, second)
    ]


def _read_regions(path: Path) -> list[Region]:
    values = read_json(path)
    compiler = values.get("compiler") if isinstance(values, dict) else None
    parts = compiler.get("sub_configs") if isinstance(compiler, dict) else None
    if not parts or not isinstance(parts, list):
        raise InputError(
            f"{path} lists no parts. Write them under compiler.sub_configs; see docs/splitting.md."
        )

    def names(index: int, key: str) -> list[str]:
        found = parts[index].get(key) if isinstance(parts[index], dict) else None
        found = [found] if isinstance(found, str) else found
        if (
            not found
            or not isinstance(found, list)
            or not all(isinstance(name, str) for name in found)
        ):
            raise InputError(
                f"Part {index} of {path} needs {key!r}, as a list of tensor names in quotes."
            )
        return found

    return [
        (names(index, "start_tensor_names"), names(index, "end_tensor_names"))
        for index in range(len(parts))
    ]
