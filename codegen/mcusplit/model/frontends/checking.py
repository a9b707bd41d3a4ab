"""Runs a converted graph against its source, so that a wrong import goes no further."""

import contextlib
from collections.abc import Iterator, Mapping

import numpy as np

from mcusplit.base.errors import ConversionError, InputError, UnsupportedError
from mcusplit.base.progress import notice
from mcusplit.ir.graph import Array, Graph, Tensor
from mcusplit.ir.ops import Reference, interpret_all
from mcusplit.ir.ops.running import OutOfDomainError, value_of
from mcusplit.model.frontends.source import Retyping, Source
from mcusplit.model.samples import SampleFormat, seeded_samples
from mcusplit.model.samples.seeded import plain_samples

# Of the largest value. Where a model rounds to 8 bits, a last bit can become a whole step.
IMPORT_TOLERANCE = 1e-3
ROUNDING_IMPORT_TOLERANCE = 0.05


def check_import(
    source: Source, graph: Graph, format: SampleFormat, retyping: Retyping | None
) -> None:
    if retyping:
        notice(
            f"{graph.name} has {' and '.join(retyping.types)} values, which become float32, in its "
            "inputs and outputs too. They mean the same, with about 7 digits."
        )
    for sample, results in _runs(source, graph):
        # `split` can write layers that nothing runs; for firmware they are refused later.
        if results is not None:
            _compare(source, graph, format, retyping, sample, results)


def _compare(
    source: Source,
    graph: Graph,
    format: SampleFormat,
    retyping: Retyping | None,
    sample: Mapping[Tensor, Array],
    results: list[Array],
) -> None:
    fed = {t.name: format.in_source_layout(t.name, sample[t][None])[0] for t in graph.inputs}
    ours = [
        (original.name, format.in_source_layout(tensor.name, values[None])[0])
        for tensor, values, original in zip(
            graph.outputs, results, source.outline.outputs, strict=True
        )
    ]

    def worst(theirs: Mapping[str, Array]) -> tuple[float, str]:
        return max((relative_difference(own, theirs[name]), name) for name, own in ours)

    rounds = any(layer.operator == "QUANTIZE" for layer in graph.layers)
    tolerance = ROUNDING_IMPORT_TOLERANCE if rounds else IMPORT_TOLERANCE
    theirs = (retyping.runner if retyping else source.runner(source.outline))(fed)
    error, name = worst(theirs)
    if error > tolerance:
        raise ConversionError(
            f"Converted, {graph.name} differs from the original by {error:.2%} in {name!r}, so "
            "nothing was written. Check for layers that act at random or only in training; "
            "otherwise this is a fault in mcusplit, which converting to .tflite yourself avoids."
        )
    constants = (t.data for x in graph.layers for t in x.weights if t.data is not None)
    if any((abs(data) >= np.finfo(np.float32).max).any() for data in constants):
        for name in (name for name, own in ours if np.isfinite(own[np.isinf(theirs[name])]).any()):
            raise UnsupportedError(
                f"Output {name!r} of {graph.name} holds infinities, where a board's sums stop at the "
                "largest float. Export it with a finite mask, such as -1e9, or without that output."
            )
    if not retyping:
        return
    types = " and ".join(retyping.types)
    try:
        error, name = worst(source.runner(source.outline)(fed))
    except UnsupportedError:
        notice(f"{graph.name} cannot be run in {types} here, so it was checked in float32 only.")
        return
    if error > (tolerance if types == "float64" else ROUNDING_IMPORT_TOLERANCE):
        raise UnsupportedError(
            f"In float32, output {name!r} of {graph.name} differs by {error:.2%} from what it is in "
            f"{types}, which boards lack. Export the model in float32, and check its answers there."
        )


def _runs(
    source: Source, graph: Graph
) -> Iterator[tuple[Mapping[Tensor, Array], list[Array] | None]]:
    """Samples, each with the converted graph's outputs if anything here can run that."""
    try:
        interpret_all(graph)
    except UnsupportedError:
        (sample,) = plain_samples(graph, 1)
        yield sample, source.run_converted(graph, sample)
        return
    try:
        (sample,) = seeded_samples(graph, 1)
    except InputError:
        notice(
            f"Seeded inputs take {graph.name} outside a layer's domain, so it was checked against "
            "the original only where that gives numbers."
        )
        (sample,) = plain_samples(graph, 1)
    for each in (sample, *_padded(graph, sample)):
        with contextlib.suppress(*[OutOfDomainError] * (each is not sample)):
            values = Reference(graph, estimates=True).run(each)
            yield each, [value_of(tensor, values) for tensor in graph.outputs]


def _padded(graph: Graph, sample: Mapping[Tensor, Array]) -> Iterator[dict[Tensor, Array]]:
    """Noise has no masked steps. This ends in the value that the model first tests for."""
    tests = (x for x in graph.layers if x.operator in ("EQUAL", "NOT_EQUAL"))
    constants = (t.data for x in tests for t in x.inputs if t and t.data is not None)
    filler = next((data.item() for data in constants if data.size == 1), None)
    if filler is not None and np.isfinite(filler):
        padded = {tensor: values.copy() for tensor, values in sample.items()}
        for values in (values for values in padded.values() if values.ndim > 1):
            values[:, values.shape[1] // 2 + 1 :] = np.array(filler).astype(values.dtype)
        yield padded


def relative_difference(ours: Array, right: Array) -> float:
    """As a share of the largest right value. It is infinite where shapes or NaNs differ."""
    counts = np.isfinite(right)
    if ours.shape != right.shape or not np.isfinite(ours[counts]).all():
        return np.inf
    true = right[counts].astype(np.float64)
    return float(
        np.abs(ours[counts] - true).max(initial=0) / max(np.abs(true).max(initial=0), 1e-6)
    )
