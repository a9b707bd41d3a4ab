"""A layer's weights, or their gradients, in nntrainer's order and axes."""

from collections.abc import Mapping

import numpy as np

from mcusplit.ir.graph import Array
from mcusplit.training.nntrainer.axes import (
    CONVOLUTIONS,
    NORMALIZATIONS,
    Layout,
    LayoutError,
    arranged,
    axes_of,
)
from mcusplit.training.recording import RecordedLayer

_STATISTICS = ("moving_mean", "moving_variance")
_NORMALIZATION_ORDER = (*_STATISTICS, "gamma", "beta")


def require_all_trained(layer: RecordedLayer, gradients: Mapping[str, Array]) -> None:
    """The files mark no missing gradient, so all that follows one would be misread."""
    if set(layer.weights) - {*gradients, *_STATISTICS}:
        raise LayoutError(layer, "it has frozen weights, and the reader expects their gradients")


def arranged_weights(
    layer: RecordedLayer, weights: Mapping[str, Array], layout: Layout, rank: int
) -> dict[str, Array]:
    """The layout and rank are those of the layer's input."""
    result = dict(weights)
    if layer.kind in CONVOLUTIONS:
        result["kernel"] = np.moveaxis(weights["kernel"], (-1, -2), (0, 1))
    elif layer.kind == "Dense" and isinstance(layout, tuple):
        result["kernel"] = weights["kernel"][list(layout)]
    elif layer.kind in NORMALIZATIONS:
        result = {
            name: _following_input(layer, weights[name], layout, rank)
            for name in _NORMALIZATION_ORDER
            if name in weights
        }
    elif layer.kind in ("GRU", "GRUCell") and "bias" in weights and weights["bias"].ndim == 2:
        result["input_bias"], result["recurrent_bias"] = result.pop("bias")
    return result


def _following_input(layer: RecordedLayer, values: Array, layout: Layout, rank: int) -> Array:
    axes = axes_of(layer, rank)
    if 0 in axes or axes != sorted(axes) or (layer.kind == "BatchNormalization" and len(axes) > 1):
        raise LayoutError(layer, f"the layout for the axes {axes} is not known")
    if layout == "channels_first":
        return np.moveaxis(values, -1, 0) if rank - 1 in axes else values
    return arranged(values, layout)
