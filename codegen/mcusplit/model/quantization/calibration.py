"""What the activations of a float graph look like on real inputs."""

from dataclasses import dataclass, field

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.base.progress import Progress
from mcusplit.ir.graph import FLOAT32, Array, Graph, Tensor
from mcusplit.ir.ops import Reference
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.recurrent import Lstm
from mcusplit.model.samples import Samples

Range = tuple[float, float]


@dataclass
class Calibration:
    ranges: dict[Tensor, Range] = field(default_factory=dict)
    means: dict[Tensor, Array] = field(default_factory=dict)
    """Of each tensor that is multiplied by weights."""


def finite_range(values: Array) -> Range:
    """With zero inside it. Minus infinity is the padding of a maximum, and needs no range."""
    return float(values.min(initial=0, where=np.isfinite(values))), float(values.max(initial=0))


def calibrate(graph: Graph, samples: Samples, keeps_state: bool, progress: Progress) -> Calibration:
    reference = Reference(graph, keeps_state=keeps_state, estimates=True)
    operations = reference.operations.values()
    weighted = {each.sources[0] for each in operations if isinstance(each, Convolution)}
    found = Calibration()
    for index, sample in enumerate(samples):
        values = reference.run(sample)
        for lstm in (each for each in operations if isinstance(each, Lstm)):
            values[lstm.sources[2]] = lstm.cell_history(
                values[lstm.sources[0]], values[lstm.sources[2]]
            )
        for tensor, array in values.items():
            if tensor.dtype != FLOAT32:
                continue
            low, high = finite_range(array)
            if not np.isfinite(high):
                raise InputError(
                    f"Calibration sample {index} makes tensor {tensor.name!r} infinite or NaN. "
                    "Check that the samples are scaled as they were in training."
                )
            earlier = found.ranges.get(tensor, (0.0, 0.0))
            found.ranges[tensor] = min(low, earlier[0]), max(high, earlier[1])
            if tensor in weighted:
                found.means[tensor] = found.means.get(tensor, 0) + array / samples.count
        progress("Calibrating", index + 1, samples.count)
    return found
