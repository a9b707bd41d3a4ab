"""Runs the group files that `split` wrote, one after another, against the whole model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mcusplit.device.verification.right_answers import right_answers
from mcusplit.device.verification.tolerance import Tolerance, largest_gap
from mcusplit.ir.graph import Array, Graph
from mcusplit.model.conversion import Converted
from mcusplit.model.frontends import Source, load_model
from mcusplit.model.samples import Samples


@dataclass(frozen=True)
class ChainCheck:
    files: str
    """The folder of the files that ran."""
    samples: int
    ok: bool
    largest_difference: float


def _judge(
    files: str, pairs: list[tuple[Array, Array]], sample_count: int, tolerance: Tolerance
) -> ChainCheck:
    if any(np.shape(ours) != np.shape(right) for ours, right in pairs):
        return ChainCheck(files, sample_count, False, np.inf)
    numeric = [(ours, right) for ours, right in pairs if right.dtype.kind in "biuf"]
    return ChainCheck(
        files,
        sample_count,
        not any(tolerance.differs(*pair).any() for pair in pairs),
        max((largest_gap(*pair) for pair in numeric), default=0.0),
    )


def _arrays_in(ours: Any, right: Any) -> Iterator[tuple[Array, Array]]:
    """ONNX also has sequences and maps. Where the whole model gives NaN, so may its parts."""
    if isinstance(ours, dict) and isinstance(right, dict):
        yield from _arrays_in([*ours, *ours.values()], [*right, *right.values()])
    elif isinstance(ours, list) and isinstance(right, list):
        yield np.asarray(len(ours)), np.asarray(len(right))
        for pair in zip(ours, right, strict=False):
            yield from _arrays_in(*pair)
    else:
        ours, right = np.asarray(ours), np.asarray(right)
        if right.dtype.kind == "f" and ours.shape == right.shape:
            counts = ~(np.isnan(ours) & np.isnan(right))
            ours, right = ours[counts], right[counts]
        yield ours, right


def check_source_files(
    source: Source,
    groups: Sequence[Graph],
    paths: Sequence[Path],
    samples: Sequence[Mapping[str, Array]],
    tolerance: Tolerance,
) -> ChainCheck:
    """In the source's own framework."""
    whole = source.runner(source.outline)
    runners = [source.file_runner(path, group) for path, group in zip(paths, groups, strict=True)]
    pairs: list[tuple[Array, Array]] = []
    for sample in samples:
        values = dict(sample)
        for run in runners:
            values |= run(values)
        for name, right in whole(sample).items():
            pairs += _arrays_in(values[name], right) if name in values else []
    return _judge(paths[0].parent.name, pairs, len(samples), tolerance)


def check_tflite_files(
    converted: Converted, paths: Sequence[Path], samples: Samples, tolerance: Tolerance
) -> ChainCheck:
    """In TFLM where it can be had. Every tensor that leaves a group is compared."""
    keeps_state = converted.state == "keep"
    values = [{tensor.name: array for tensor, array in sample.items()} for sample in samples]
    for path in paths:
        part = load_model(path)
        fed = [{tensor: each[tensor.name] for tensor in part.graph.inputs} for each in values]
        with right_answers(
            part, part.graph.outputs, Samples(len(fed), fed.__getitem__), keeps_state=keeps_state
        ) as results:
            for each, result in zip(values, results.values, strict=True):
                each |= {tensor.name: np.array(result[tensor]) for tensor in part.graph.outputs}
    wanted = [tensor for group in converted.groups for tensor in group.outputs]
    with right_answers(converted.model, wanted, samples, keeps_state=keeps_state) as whole:
        pairs = [
            (each[t.name], np.array(right[t]))
            for each, right in zip(values, whole.values, strict=True)
            for t in wanted
        ]
    return _judge(paths[0].parent.name, pairs, samples.count, tolerance)
