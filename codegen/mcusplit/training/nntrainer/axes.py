"""Where nntrainer keeps each value of a tensor that Keras holds with its channels last."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.ir.graph import Array
from mcusplit.training.recording import RecordedLayer, TrainingRecording

Layout = Literal["plain", "channels_first", "pooled"] | tuple[int, ...]
"""`pooled` is a vector that nntrainer holds as channels, where its dense layer does not look. A tuple
is a flattened image: for each of nntrainer's features, the number that Keras gives it."""
Shape = tuple[int, ...]

CONVOLUTIONS = ("Conv1D", "Conv2D")
NORMALIZATIONS = ("BatchNormalization", "LayerNormalization")
ACTIVATIONS = ("Activation", "ELU", "LeakyReLU", "ReLU", "Softmax")
_POOLS = tuple(f"{kind}Pooling{rank}D" for kind in ("Average", "Max") for rank in (1, 2))
_GLOBAL_POOLS = tuple(f"Global{kind}" for kind in _POOLS)
_ON_IMAGES = (*CONVOLUTIONS, *_POOLS, *_GLOBAL_POOLS, "UpSampling2D")
_MERGES = ("Add", "Multiply", "Subtract", "ops.Add", "ops.__operators__.add")
# How many inputs each of the layers that work along the last axis may have.
_ON_ROWS = {
    **dict.fromkeys(("Dense", "Embedding", "GRU", "LSTM", "Reshape", "SimpleRNN"), (1,)),
    **dict.fromkeys(("GRUCell", "SimpleRNNCell"), (2,)),
    **dict.fromkeys(("LSTMCell", "MultiHeadAttention"), (3,)),
    "Attention": (2, 3),
}
_KNOWN = (
    *_ON_IMAGES,
    *_ON_ROWS,
    *_MERGES,
    *NORMALIZATIONS,
    *ACTIVATIONS,
    "Concatenate",
    "Dropout",
    "Flatten",
)
_ELEMENTWISE = (
    "elu",
    "gelu",
    "leaky_relu",
    "linear",
    "mish",
    "relu",
    "relu6",
    "selu",
    "sigmoid",
    "silu",
    "softplus",
    "swish",
    "tanh",
)
# Any other value gives a layer weights, inputs or outputs that nntrainer's does not have.
_REQUIRED_CONFIG = {
    "center": True,
    "go_backwards": False,
    "groups": 1,
    "lora_rank": None,
    "mask_zero": False,
    "renorm": False,
    "return_state": False,
    "rms_scaling": False,
    "scale": True,
    "score_mode": "dot",
    "time_major": False,
    "use_gate": False,
    "use_scale": False,
}
_MOST_AXES = 4


class LayoutError(InputError):
    def __init__(self, layer: RecordedLayer, problem: str) -> None:
        super().__init__(
            f"Cannot write {layer.name} ({layer.kind}) for nntrainer: {problem}. Change the layer, or "
            "use --format npz."
        )


def arranged(values: Array, layout: Layout) -> Array:
    if isinstance(layout, tuple):
        return values[..., list(layout)]
    return np.moveaxis(values, -1, 1) if layout == "channels_first" else values


def input_order(layer: RecordedLayer) -> Sequence[int]:
    """nntrainer's multi-head attention takes the key before the value."""
    return (0, 2, 1) if layer.kind == "MultiHeadAttention" else range(len(layer.inputs))


def require_known(layer: RecordedLayer) -> None:
    if layer.kind not in _KNOWN:
        raise LayoutError(layer, "its axis order there is not known")
    for key, value in _REQUIRED_CONFIG.items():
        if layer.config.get(key, value) != value:
            raise LayoutError(layer, f"the layout for {key}={layer.config[key]} is not known")


def layouts_of(recording: TrainingRecording) -> dict[str, Layout]:
    """For every tensor. Inputs get their channels first where the layers work on images."""
    shapes = {name: values.shape for name, values in recording.inputs.items()}
    for layer in recording.layers:
        require_known(layer)
        outputs = recording.steps[0].layers[layer.name].outputs
        shapes.update(zip(layer.outputs, (each.shape for each in outputs), strict=True))
        # nntrainer states an embedding's input as (batch, 1, 1, length), and Keras adds an axis.
        is_padded = layer.kind == "Embedding" and shapes[layer.inputs[0]][1:-1] == (1, 1)
        ranks = (len(shapes[name]) for name in (*layer.inputs, *layer.outputs))
        if max(ranks) > _MOST_AXES and not is_padded:
            raise LayoutError(layer, f"its tensors there have at most {_MOST_AXES} axes")

    def starting_from(start: Layout) -> dict[str, Layout]:
        layouts = {name: start if len(shapes[name]) > 2 else "plain" for name in recording.inputs}
        for layer in recording.layers:
            given = [layouts[name] for name in layer.inputs]
            layout = _output_layout(layer, given, shapes)
            _require_activation_suits(layer, layout, len(shapes[layer.outputs[0]]))
            layouts.update(dict.fromkeys(layer.outputs, layout))
        return layouts

    if not any(_prefers_channels_first(layer, shapes) for layer in recording.layers):
        return starting_from("plain")
    try:
        return starting_from("channels_first")
    except LayoutError as first:
        try:
            return starting_from("plain")
        except LayoutError:
            raise first from None


def _has_channels_first(layer: RecordedLayer) -> bool:
    return layer.config.get("data_format") == "channels_first"


def _prefers_channels_first(layer: RecordedLayer, shapes: Mapping[str, Shape]) -> bool:
    if layer.kind not in NORMALIZATIONS:
        return layer.kind in _ON_IMAGES and not _has_channels_first(layer)
    is_image = len(shapes[layer.inputs[0]]) == _MOST_AXES
    return is_image and (layer.kind == "LayerNormalization" or axes_of(layer, _MOST_AXES) == [3])


def axes_of(layer: RecordedLayer, rank: int) -> list[int]:
    return [int(axis) % rank for axis in np.atleast_1d(layer.config.get("axis", -1))]


def _output_layout(
    layer: RecordedLayer, given: Sequence[Layout], shapes: Mapping[str, Shape]
) -> Layout:
    first, sizes = given[0], [shapes[name] for name in layer.inputs]
    if layer.kind == "Concatenate" and "pooled" not in given and len(sizes[0]) == 2:
        return _joined(layer, given, sizes)
    if any(each != first for each in given):
        raise LayoutError(layer, "its inputs would have different axis orders there")
    if layer.kind in _MERGES:
        if len(sizes) < 2 or len(set(sizes)) > 1:
            raise LayoutError(layer, "it needs several inputs of one shape")
    elif layer.kind != "Concatenate" and len(sizes) not in _ON_ROWS.get(layer.kind, (1,)):
        raise LayoutError(layer, f"it cannot have {len(sizes)} input(s) there")
    if layer.kind in _ON_IMAGES:
        if first != ("plain" if _has_channels_first(layer) else "channels_first"):
            raise LayoutError(layer, "its input would not have its channels first there")
        return "pooled" if len(shapes[layer.outputs[0]]) == 2 else first
    if layer.kind == "Flatten":
        if _has_channels_first(layer):
            raise LayoutError(layer, "the layout for data_format=channels_first is not known")
        numbers = np.arange(np.prod(sizes[0][1:])).reshape(1, *sizes[0][1:])
        return _features(arranged(numbers, first).ravel().tolist())
    if layer.kind in _ON_ROWS:
        _require_rows(layer, first)
        return "plain"
    return first


def _require_rows(layer: RecordedLayer, layout: Layout) -> None:
    if layout == "pooled":
        raise LayoutError(layer, "after global pooling, it needs a Flatten layer before it there")
    # A dense layer's kernel can follow the features of a flattened image, row by row.
    if layout != "plain" and not (layer.kind == "Dense" and isinstance(layout, tuple)):
        raise LayoutError(layer, "its input would have another axis order there")
    expected = ("query", "value", "key")[: len(layer.inputs)]
    if layer.kind == "MultiHeadAttention" and layer.parameters != expected:
        raise LayoutError(layer, "it takes a query, a key and a value there")
    if layer.kind == "Attention" and len(set(layer.parameters)) > 1:
        raise LayoutError(layer, "it takes no mask there")


def _features(numbers: list[int]) -> Layout:
    return "plain" if numbers == sorted(numbers) else tuple(numbers)


def _joined(layer: RecordedLayer, given: Sequence[Layout], sizes: Sequence[Shape]) -> Layout:
    if axes_of(layer, 2) != [1]:
        raise LayoutError(layer, "it cannot join batches there")
    numbers: list[int] = []
    for layout, (_, width) in zip(given, sizes, strict=True):
        numbers += (len(numbers) + arranged(np.arange(width), layout)).tolist()
    return _features(numbers)


def _require_activation_suits(layer: RecordedLayer, layout: Layout, rank: int) -> None:
    """nntrainer's softmax runs along its own last axis."""
    name = layer.config.get("activation")
    if layer.kind == "Softmax":
        if axes_of(layer, rank) != [rank - 1]:
            raise LayoutError(layer, "a softmax runs along the last axis there")
    elif layer.kind not in ("Activation", "Dense", *CONVOLUTIONS) or name in _ELEMENTWISE:
        return
    elif name != "softmax":
        raise LayoutError(layer, "its activation is not known there")
    if layout in ("channels_first", "pooled"):
        raise LayoutError(layer, "its softmax needs a Flatten layer before it there")
