"""How far what the devices returned lies from the model that the user gave."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mcusplit.ir.graph import Array, Graph, Tensor
from mcusplit.ir.ops import Reference
from mcusplit.model.samples import Samples
from mcusplit.model.samples.classes import top_class
from mcusplit.model.samples.given import to_real, to_stored


@dataclass(frozen=True)
class Drift:
    relative_error: float
    """Root mean square of the error, over that of the source's outputs."""
    top_agreement: float
    """The share of samples in which the first output picks the same class."""


def measure_drift(
    source: Graph, deployed: Graph, samples: Samples, returned: Mapping[Tensor, Array]
) -> Drift:
    reference = Reference(source, estimates=True)
    squared_error = squared_size = agreements = 0.0
    for index, sample in enumerate(samples):
        pairs = zip(source.inputs, deployed.inputs, strict=True)
        values = reference.run({own: to_stored(own, to_real(t, sample[t]))[0] for own, t in pairs})
        theirs = [to_real(t, values[t] if t.data is None else t.data) for t in source.outputs]
        ours = [to_real(tensor, returned[tensor][index]) for tensor in deployed.outputs]
        squared_error += sum(np.square(a - b).sum() for a, b in zip(ours, theirs, strict=True))
        squared_size += sum(np.square(each).sum() for each in theirs)
        agreements += top_class(ours[0]) == top_class(theirs[0])
    return Drift(float(np.sqrt(squared_error / (squared_size or 1))), agreements / samples.count)
