"""What the layers with weights are given on the user's samples."""

from dataclasses import dataclass, field

import numpy as np

from mcusplit.base.progress import Progress
from mcusplit.ir.graph import Array, Graph, Tensor
from mcusplit.ir.ops import Reference
from mcusplit.ir.ops.control import inner_values, mean_pass, with_inner
from mcusplit.ir.ops.convolution import Convolution
from mcusplit.ir.ops.running import value_of
from mcusplit.model.quantization.feedback import Moments
from mcusplit.model.samples import Samples

MEAN_SAMPLES, MOMENT_SAMPLES = 128, 256


@dataclass(frozen=True)
class LayerInputs:
    means: dict[Tensor, Array] = field(default_factory=dict)
    moments: dict[Tensor, Moments] = field(default_factory=dict)
    """By the weights."""


def observe_inputs(
    graph: Graph, samples: Samples, progress: Progress, *, with_moments: bool
) -> LayerInputs:
    reference, found = Reference(graph, estimates=True), LayerInputs()
    convolutions = {
        each: layer.inputs[1]
        for layer, each in with_inner(reference.operations).items()
        if isinstance(each, Convolution)
    }
    totals = {conv.sources[0]: np.zeros(()) for conv in convolutions}
    samples = samples.first(MOMENT_SAMPLES if with_moments else MEAN_SAMPLES)
    for done, values in enumerate(map(reference.run, samples), 1):
        values |= inner_values(reference.operations, values)
        totals = {t: total + mean_pass(t, value_of(t, values)) for t, total in totals.items()}
        for conv, weights in convolutions.items() if with_moments else ():
            if weights and conv.sources[0] in values:
                if weights not in found.moments:
                    found.moments[weights] = Moments(conv)
                found.moments[weights].add(conv, values[conv.sources[0]])
        progress("Observing the layers", done, samples.count)
    found.means.update({tensor: total / samples.count for tensor, total in totals.items()})
    return found
