"""Clusters a convolution's weights so that its outputs change least, and not the weights."""

from dataclasses import replace

import numpy as np

from mcusplit.ir.graph import Array, Tensor
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.model.compression.clustering import cluster
from mcusplit.model.quantization.feedback import (
    Moments,
    Nearest,
    filters_of,
    in_stored_order,
    round_with_feedback,
)
from mcusplit.model.quantization.weights import LARGEST_BIAS

ROUNDS = 2
STRETCHES = np.geomspace(0.7, 1.4, 9)
WEIGHTS_FOR_A_TABLE = 50_000


def refined(
    operator: str,
    conv: Convolution,
    weights: Tensor,
    count: int,
    moments: Moments,
    axis: int | None,
) -> Tensor:
    """With `count` values in all, or for each filter if there is an axis."""
    filters, quantization = filters_of(conv), weights.quantization
    if axis is None and quantization and quantization.scales.size > 1:
        steps, factors = _with_own_scales(conv, count, moments)
        scales = (quantization.scales * factors.ravel()).astype(np.float32)
        weights = replace(weights, quantization=replace(quantization, scales=scales))
    else:
        rows = filters.reshape(1 if axis is None else conv.output_channels, -1)
        tables = [np.unique(row) for row in cluster(rows, count, 0)]
        padded = np.array([np.pad(each, (0, count - len(each)), "edge") for each in tables])
        shape = (1, 1) if axis is None else filters.shape[:2]
        steps = round_with_feedback(filters, moments, _nearest_in(padded.reshape(*shape, -1)))
    return replace(weights, data=in_stored_order(operator, conv, steps.astype(weights.dtype)))


def _nearest_in(tables: Array) -> Nearest:
    """Sorted tables, by [group, filter, entry]."""
    tables = tables.astype(np.float32)
    borders = (tables[..., 1:] + tables[..., :-1]) / 2
    if tables.shape[:2] == (1, 1):
        return lambda values: tables.ravel()[np.searchsorted(borders.ravel(), values)]
    return lambda values: np.take_along_axis(tables, (values > borders).sum(-1, keepdims=True), -1)


def _with_own_scales(conv: Convolution, count: int, moments: Moments) -> tuple[Array, Array]:
    """Filters share the table, so each is stretched to suit it. Returns them, and by how much."""
    filters = filters_of(conv).astype(np.float32)
    if len(np.unique(filters)) <= count:
        return filters, np.ones(conv.output_channels)
    importance = moments.variances[:, None, :]
    sizes = np.sqrt(np.square(filters).mean(2, keepdims=True))
    factors = np.sqrt(sizes * np.abs(filters).max(2, keepdims=True)) + 1e-3
    for _ in range(ROUNDS):
        values = (filters / factors).ravel()
        some = np.random.default_rng(0).choice(values, min(values.size, WEIGHTS_FOR_A_TABLE), False)
        table = np.unique(cluster(some, count, None))
        unit = np.abs(table).max() / 127 or 1
        nearest, factors = _nearest_in(np.unique(np.rint(table / unit))[None, None]), factors * unit
        errors = [
            (np.square(nearest(filters / tried) * tried - filters) * importance).sum(2)
            for tried in (factors * stretch for stretch in STRETCHES.astype(np.float32))
        ]
        factors = factors * STRETCHES[np.argmin(errors, 0)][..., None]
    least = np.abs(conv.finish.bias.reshape(factors.shape)) / (2 * LARGEST_BIAS)
    factors = np.maximum(factors, np.clip(least, 1 / 64, 1))
    return round_with_feedback(filters / factors, moments, nearest), factors
