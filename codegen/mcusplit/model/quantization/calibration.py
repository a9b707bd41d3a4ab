"""What the activations of a float graph look like on real inputs."""

from dataclasses import dataclass, field

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.base.progress import Progress
from mcusplit.ir.graph import FLOAT32, Array, Graph, Tensor
from mcusplit.ir.ops import Reference
from mcusplit.ir.ops.control import inner_values, mean_pass, with_inner
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.recurrent import Lstm
from mcusplit.model.quantization.feedback import Moments
from mcusplit.model.quantization.formats import Range, finite_range
from mcusplit.model.quantization.histogram import Histogram
from mcusplit.model.samples import Samples

# A sample is an outlier if, in some tensor, it goes this many times as far as nine in ten do.
OUTLIER_FACTOR = 3


@dataclass
class Channels:
    """Along the last axis, and with zero inside each range."""

    low: Array
    high: Array
    mean_square: Array


@dataclass
class Calibration:
    ranges: dict[Tensor, Range] = field(default_factory=dict)
    means: dict[Tensor, Array] = field(default_factory=dict)
    """Of each tensor that is multiplied by weights."""
    channels: dict[Tensor, Channels] = field(default_factory=dict)
    histograms: dict[Tensor, Histogram] = field(default_factory=dict)
    moments: dict[Tensor, Moments] = field(default_factory=dict)
    """By the weights."""
    peaks: list[Array] = field(default_factory=list)
    """For each sample, [tensor, side]: how far below and above zero each of `ranges` went."""

    def outliers(self) -> list[int]:
        """At most a tenth of the samples, the farthest first."""
        peaks = np.array(self.peaks).max(2)
        usual = np.quantile(peaks, 0.9, 0, method="lower")
        factors = (peaks / np.where(usual > 0, usual, np.inf)).max(1, initial=0)
        farthest = np.argsort(-factors, kind="stable")[: -(-len(peaks) // 10)]
        return [int(index) for index in farthest if factors[index] > OUTLIER_FACTOR]


def calibrate(
    graph: Graph, samples: Samples, keeps_state: bool, progress: Progress, *, in_detail: bool
) -> Calibration:
    """Ranges and means; the rest only `in_detail`."""
    reference = Reference(graph, keeps_state=keeps_state, estimates=True)
    operations = with_inner(reference.operations)
    convolutions = [
        (weights, each)
        for layer, each in operations.items()
        if isinstance(each, Convolution) and each.sources[0].data is None
        if (weights := layer.inputs[1]) and weights.dtype == FLOAT32
    ]
    weighted = {conv.sources[0] for _, conv in convolutions}
    found = Calibration()
    for index, sample in enumerate(samples):
        values = reference.run(sample)
        values |= inner_values(reference.operations, values)
        for lstm in (each for each in operations.values() if isinstance(each, Lstm)):
            values[lstm.sources[2]] = lstm.cell_history(
                values[lstm.sources[0]], values[lstm.sources[2]]
            )
        peaks = []
        for tensor, array in values.items():
            if tensor.dtype != FLOAT32:
                continue
            low, high = finite_range(array)
            if not np.isfinite(high):
                raise NotFinite(index, tensor)
            earlier = found.ranges.get(tensor, (0.0, 0.0))
            found.ranges[tensor] = min(low, earlier[0]), max(high, earlier[1])
            peaks.append((-low, high))
            if tensor in weighted:
                found.means[tensor] = (
                    found.means.get(tensor, 0) + mean_pass(tensor, array) / samples.count
                )
            if in_detail and tensor.is_activation:
                _add_details(found, tensor, array, samples.count)
        if in_detail:
            found.peaks.append(np.array(peaks, np.float32).reshape(-1, 2))
            for weights, conv in convolutions:
                if weights not in found.moments:
                    found.moments[weights] = Moments(conv)
                found.moments[weights].add(conv, values[conv.sources[0]])
        progress("Calibrating", index + 1, samples.count)
    return found


class NotFinite(InputError):
    def __init__(self, index: int, tensor: Tensor) -> None:
        super().__init__(
            f"Calibration sample {index} makes tensor {tensor.name!r} infinite or NaN. "
            "Check that the samples are scaled as they were in training."
        )
        self.index, self.tensor = index, tensor


def _add_details(found: Calibration, tensor: Tensor, array: Array, count: int) -> None:
    rows = array.reshape(-1, (1, *tensor.shape)[-1])
    if tensor not in found.channels:
        found.histograms[tensor] = Histogram()
        found.channels[tensor] = Channels(*np.zeros((3, rows.shape[1])))
    found.histograms[tensor].add(array)
    channels = found.channels[tensor]
    channels.low = np.minimum(channels.low, rows.min(0))
    channels.high = np.maximum(channels.high, rows.max(0))
    with np.errstate(over="ignore"):
        channels.mean_square += np.einsum("pc,pc->c", rows, rows) / (len(rows) * count)
