"""Clusters weights: to one width, or to the widths that fit with the least error."""

import bisect
from dataclasses import dataclass

from mcusplit.base.errors import DoesNotFitError, InputError
from mcusplit.base.progress import Progress
from mcusplit.ir.graph import Graph, Tensor
from mcusplit.ir.graph.lut import MAX_INDEX_BITS
from mcusplit.model.compression.clusterer import Clusterer, Target
from mcusplit.model.compression.report import LossMeter

SENSITIVITY_BITS = 3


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


def compress_weights(
    graph: Graph, options: Compressing, target: Target, meter: LossMeter | None, progress: Progress
) -> Graph:
    """Without a meter there is no bias correction, and nothing to measure by."""
    if options.max_accuracy_drop is not None and (meter is None or meter.labels is None):
        raise InputError("--max-accuracy-drop needs --calibration and --labels.")
    clusterer = Clusterer(graph, target, meter.inputs if meter else None)
    if options.bits is None:
        assert meter is not None
        compressed = _fit(clusterer, options, target, meter, progress)
    else:
        tensors = [
            t for t in clusterer.tensors if target.size_bytes(t, options.bits) < t.size_bytes
        ]
        for done, tensor in enumerate(tensors):
            progress("Clustering", done, len(tensors))
            clusterer.final(tensor, options.bits)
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


def _fit(
    clusterer: Clusterer,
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
    clusterer: Clusterer, target: Target, meter: LossMeter, progress: Progress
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
