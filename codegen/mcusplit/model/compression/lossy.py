"""Clusters weights: to one width, or to the widths that fit with the least error."""

import bisect
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TypeGuard

import numpy as np

from mcusplit.base.errors import DoesNotFitError, InputError
from mcusplit.base.progress import Progress
from mcusplit.ir.graph import Graph, Layer, Tensor
from mcusplit.ir.graph.lut import MAX_INDEX_BITS, Lut, table_axis
from mcusplit.ir.ops import Operation
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.registry import interpret_each
from mcusplit.model.compression.clustering import cluster
from mcusplit.model.compression.report import LossMeter
from mcusplit.model.frontends.tflite.compressed import why_not_compressible
from mcusplit.model.simplify.fusion import CHANNEL_AXES, bias_index
from mcusplit.model.simplify.joining import rewire
from mcusplit.options.choices import LutFormat

# What a compressed tensor costs beside its indices and tables: records in a file, or code.
OVERHEAD_BYTES = 256
SENSITIVITY_BITS = 3
Widths = Mapping[Tensor, int]


@dataclass(frozen=True)
class Compressing:
    bits: int | None = None
    fit: bool = False
    max_flash: int | None = None
    max_accuracy_drop: float | None = None
    """In percentage points."""

    def __post_init__(self) -> None:
        if self.bits is not None and (self.fit or not 0 < self.bits <= MAX_INDEX_BITS):
            raise InputError(f"--bits takes 1 to {MAX_INDEX_BITS}, and excludes --fit.")
        if self.max_flash is not None and not self.fit:
            raise InputError("--max-flash goes with --fit, which may lose accuracy to meet it.")
        if self.max_accuracy_drop is not None and not (
            self.is_asked and self.max_accuracy_drop >= 0
        ):
            raise InputError(
                "--max-accuracy-drop takes points from 0 up, and goes with --bits or --fit."
            )

    @property
    def is_asked(self) -> bool:
        return self.bits is not None or self.fit


@dataclass(frozen=True)
class Target:
    format: LutFormat | None
    """None for the native kernels alone, which take one table for a whole tensor."""
    fits: Callable[[Graph], bool] | None

    def axis(self, tensor: Tensor) -> int | None:
        return table_axis(tensor) if self.format else None

    def size_bytes(self, tensor: Tensor, bits: int) -> int:
        """At most; a table may turn out shorter."""
        axis = self.axis(tensor)
        count = 1 if axis is None else tensor.shape[axis]
        entries = count * min(2**bits, tensor.elements // count)
        return -(-tensor.elements * bits // 8) + entries * tensor.dtype.itemsize + OVERHEAD_BYTES


def compress_weights(
    graph: Graph, options: Compressing, target: Target, meter: LossMeter | None, progress: Progress
) -> Graph:
    """Without a meter there is no bias correction, and nothing to measure by."""
    if options.max_accuracy_drop is not None and (meter is None or meter.labels is None):
        raise InputError("--max-accuracy-drop needs --calibration and --labels.")
    clusterer = _Clusterer(graph, target, meter)
    if options.bits is None:
        assert meter is not None
        compressed = _fit(clusterer, options, target, meter, progress)
    else:
        tensors = [
            t for t in clusterer.tensors if target.size_bytes(t, options.bits) < t.size_bytes
        ]
        for done, tensor in enumerate(tensors):
            progress("Clustering", done, len(tensors))
            clusterer.clustered(tensor, options.bits)
        compressed = clusterer.graph(dict.fromkeys(tensors, options.bits))
    if meter and options.max_accuracy_drop is not None:
        drop = meter.accuracy_drop(compressed)
        if drop > options.max_accuracy_drop:
            raise DoesNotFitError(
                f"That costs {drop:.2f} points of accuracy, over the "
                f"{options.max_accuracy_drop:g} allowed. "
                "Allow more, or give more bits or more flash."
            )
    return compressed


class _Clusterer:
    def __init__(self, graph: Graph, target: Target, meter: LossMeter | None) -> None:
        self._graph, self._target, self._trial = graph, target, meter
        self._operations, _ = interpret_each(graph)
        self.clustered = functools.cache(self._cluster)
        users: dict[Tensor, list[Layer]] = {}
        for layer in graph.layers:
            for tensor in layer.weights:
                users.setdefault(tensor, []).append(layer)
        self.tensors = [
            t for t, layers in users.items() if all(self._may_cluster(x, t) for x in layers)
        ]

    def _may_cluster(self, layer: Layer, tensor: Tensor) -> bool:
        assert tensor.data is not None
        if len(tensor.shape) < 2 or not np.isfinite(tensor.data).all():
            return False
        if self._target.format:
            alone = Graph("", (layer,), (), self._graph.outputs)
            return why_not_compressible(alone, tensor, self._target.format) is None
        return is_stored_compressed(self._operations.get(layer)) and tensor is layer.inputs[1]

    def _cluster(self, tensor: Tensor, bits: int) -> Tensor:
        assert tensor.data is not None
        axis = self._target.axis(tensor)
        values = cluster(tensor.data, 2**bits, axis)
        return replace(tensor, data=values, index_bits=Lut.of(values, axis).bits_needed)

    def graph(self, widths: Widths) -> Graph:
        counterparts = {tensor: self.clustered(tensor, bits) for tensor, bits in widths.items()}
        layers = (
            self._corrected(layer, rewire(layer, counterparts)) for layer in self._graph.layers
        )
        return replace(self._graph, layers=tuple(layers))

    def _corrected(self, old: Layer, new: Layer) -> Layer:
        """The bias takes back what clustering adds to each channel on average."""
        conv = self._operations.get(old)
        if not (self._trial and self._trial.is_real and isinstance(conv, Convolution)):
            return new
        place = bias_index(old)
        bias = old.inputs[place] if place < len(old.inputs) else None
        if old.operator not in CHANNEL_AXES or new.inputs[1] is old.inputs[1] or bias is None:
            return new
        changed = interpret_each(Graph("", (new,), (), ()))[0][new]
        assert isinstance(changed, Convolution)
        errors = changed.weights.astype(np.float64) - conv.weights
        drift = replace(conv, weights=errors).sums(self._trial.mean(conv.sources[0])).mean(0)
        values = conv.finish.bias - (drift if bias.dtype.kind == "f" else np.rint(drift))
        if bias.dtype.kind != "f":
            values = np.clip(values, np.iinfo(bias.dtype).min, np.iinfo(bias.dtype).max)
        name = f"{bias.name}/for/{old.outputs[0].name}"
        corrected = replace(
            bias, name=name, data=values.astype(bias.dtype).reshape(bias.shape), index_bits=0
        )
        return replace(new, inputs=(*new.inputs[:place], corrected))


def is_stored_compressed(operation: Operation | None) -> TypeGuard[Convolution]:
    """By the native kernels of every core. Depthwise weights are few, and sensitive."""
    return (
        isinstance(operation, Convolution)
        and operation.groups == 1
        and operation.output_channels >= 4
    )


def _fit(
    clusterer: _Clusterer,
    options: Compressing,
    target: Target,
    meter: LossMeter,
    progress: Progress,
) -> Graph:
    if target.fits is None and options.max_accuracy_drop is None:
        raise InputError(
            "--fit needs something to fit: --board, --max-flash or --max-accuracy-drop."
        )
    plain = clusterer.graph({})
    if target.fits and target.fits(plain):
        return plain
    steps = _steps_by_harm(clusterer, target, meter, progress)

    def after(count: int) -> Graph:
        return clusterer.graph(dict(steps[:count]))

    fits, allowed = target.fits, options.max_accuracy_drop or 0
    if fits is None:
        counts = range(1, len(steps) + 1)
        return after(
            bisect.bisect_left(counts, True, key=lambda n: meter.accuracy_drop(after(n)) > allowed)
        )
    count = bisect.bisect_left(range(len(steps) + 1), True, key=lambda count: fits(after(count)))
    if count > len(steps):
        raise DoesNotFitError(
            "It does not fit even with one bit for each weight. Compression saves flash and no RAM; "
            "`mcusplit analyze` says which is short."
        )
    return after(count)


def _steps_by_harm(
    clusterer: _Clusterer, target: Target, meter: LossMeter, progress: Progress
) -> list[tuple[Tensor, int]]:
    """Each narrows one tensor. Those that cost the least error for each byte come first."""
    steps: list[tuple[float, int, Tensor, int]] = []
    for done, tensor in enumerate(clusterer.tensors):
        progress("Measuring sensitivity", done, len(clusterer.tensors))
        sizes = {
            b: size
            for b in range(1, MAX_INDEX_BITS + 1)
            if (size := target.size_bytes(tensor, b)) < tensor.size_bytes
        }
        if not sizes:
            continue
        errors = {
            bits: meter.weight_error(tensor, clusterer.clustered(tensor, bits)) ** 2
            for bits in sizes
        }
        probe = min(SENSITIVITY_BITS, max(sizes))
        sensitivity = meter.output_error(clusterer.graph({tensor: probe})) ** 2 / max(
            errors[probe], 1e-12
        )
        size, error = tensor.size_bytes, 0.0
        while smaller := [bits for bits in sizes if sizes[bits] < size]:
            harm, bits = min(((errors[b] - error) / (size - sizes[b]), -b) for b in smaller)
            steps.append((max(harm, 0) * sensitivity, len(steps), tensor, -bits))
            size, error = sizes[-bits], errors[-bits]
    return [(tensor, bits) for *_, tensor, bits in sorted(steps, key=lambda step: step[:2])]
