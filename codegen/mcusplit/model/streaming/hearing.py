"""A declared front end, fitted to one model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.ir.graph import FLOAT32, Array, Graph, Tensor
from mcusplit.ir.graph.sketch import Sketch
from mcusplit.ir.ops import Reference
from mcusplit.ir.ops.spectrum import SPECTRUM
from mcusplit.model.samples import Data, Preprocessing, SampleFormat, Samples, load_samples
from mcusplit.model.samples.files import read_arrays
from mcusplit.model.samples.front_end import FrontEnd, read_front_end
from mcusplit.model.samples.given import to_stored
from mcusplit.model.samples.stream import Stream
from mcusplit.model.simplify import fold_constants
from mcusplit.model.simplify.joining import rewire, with_distinct_names
from mcusplit.model.streaming.front_end import front_end_graph
from mcusplit.model.streaming.layout import Layout, clip_length, fit_layout


@dataclass(frozen=True)
class Hearing:
    layout: Layout
    preprocessing: Preprocessing
    """Which applies to the features."""
    has_memory: bool
    """The model keeps state, so it gets each frame once."""

    @staticmethod
    def of(graph: Graph, format: SampleFormat, *, keeps_state: bool) -> "Hearing | None":
        preprocessing = format.preprocessing
        if preprocessing.front_end is None:
            return None
        (tensor,) = graph.inputs
        axes = format.axes.get(tensor.name, range(len(tensor.shape)))
        layout = fit_layout(read_front_end(preprocessing.front_end), tensor, axes)
        frames, has_memory = layout.shape[0], keeps_state and bool(graph.states())
        if preprocessing.window not in (None, frames):
            raise InputError(f"The model's input holds {frames} frames. Leave --window out.")
        if has_memory and preprocessing.stride not in (None, frames):
            raise InputError(
                f"{graph.name} keeps state, so it takes each frame once, {frames} at a time. Leave "
                "--stride out, or give --state reset if each window stands alone."
            )
        if has_memory:
            require_no_clip(layout.settings, "a model that keeps state")
        return Hearing(layout, preprocessing, has_memory)

    def stream(self, frames: int, stride: int | None) -> Stream:
        """For inputs of so many frames."""
        settings = self.layout.settings
        assert settings.step
        span, stride = clip_length(settings, frames), frames if self.has_memory else stride
        hop = stride * settings.step if stride else span
        return Stream(span, hop, settings.axes, front_end=settings)

    def arranging(self, graph: Graph) -> Graph:
        """The model, taking [frames, axes, features]."""
        (source,), sketch = graph.inputs, Sketch("features", graph.layers[0].number)
        features = replace(sketch.like(source, self.layout.shape), name="features")
        sketch.rename(sketch.transpose(features, self.layout.order), source)
        return with_distinct_names(
            replace(graph, layers=(*sketch.layers, *graph.layers), inputs=(features,))
        )

    def before(self, graph: Graph, stream: Stream, lines: Array, *, is_continuous: bool) -> Graph:
        """For a model that takes [frames, axes, features]."""
        (features,), number = graph.inputs, graph.layers[0].number
        front = front_end_graph(
            self.layout.settings, stream.span, features, lines, keeps_noise=is_continuous
        )
        layers = (*(replace(layer, number=number) for layer in front.layers), *graph.layers)
        joined = replace(graph, layers=layers, inputs=front.inputs)
        return with_distinct_names(_without_float_samples(joined))

    def lines(self, tensor: Tensor) -> Array:
        """The gain and the offset that --mean and --scale give each axis and feature."""
        shape = (-1, channels := self.preprocessing.channels(tensor.shape))
        scales, means = (
            np.broadcast_to(x, channels)
            for x in (self.preprocessing.scale, self.preprocessing.mean)
        )
        ones = np.ones(tensor.elements).reshape(shape)
        lines = np.stack(
            [self.layout.in_own_order(ones * x) for x in (scales, -means * scales)], -1
        )
        if (lines != lines[0]).any():
            raise InputError(
                "--mean and --scale would differ from frame to frame. Give one number each."
            )
        return np.asarray(lines[0])

    def features_of(self, graph: Graph, data: Data) -> Samples:
        """The model's own inputs, from a signal."""
        (tensor,), preprocessing = graph.inputs, self.preprocessing
        stream = self.stream(self.layout.shape[0], preprocessing.stride)
        output = Tensor("features", self.layout.shape, FLOAT32)
        front = front_end_graph(
            self.layout.settings, stream.span, output, np.array([1, 0]), keeps_noise=self.has_memory
        )
        format = SampleFormat(Preprocessing(columns=preprocessing.columns), stream=stream)
        signals, reference = load_samples(front, data, format), Reference(front)
        features = [self.layout.arranged(reference.run(signal)[output]) for signal in signals]

        def make(index: int) -> dict[Tensor, Array]:
            return {
                tensor: to_stored(tensor, preprocessing.apply(features[index], tensor.shape))[0]
            }

        return replace(signals, make=make)


def _without_float_samples(graph: Graph) -> Graph:
    """A spectrogram inside the model can read the 16-bit signal itself, which spares its floats' RAM."""
    (signal,), layers = graph.inputs, []
    same = {signal}
    for layer in graph.layers:
        reads_signal = bool(layer.activations) and layer.activations[0] in same
        same.update(
            layer.outputs if reads_signal and layer.operator in ("DEQUANTIZE", "RESHAPE") else ()
        )
        is_direct = reads_signal and layer.operator == SPECTRUM
        layers.append(rewire(layer, {layer.activations[0]: signal}) if is_direct else layer)
    return fold_constants(replace(graph, layers=tuple(layers)))


def require_no_clip(settings: FrontEnd, stream: str) -> None:
    """A stream has no whole clip to look at, and no ends to pad."""
    changes = {
        "peak=no and a fixed gain, such as gain=2 for sound that reaches half of the range": settings.peak
        != "no",
        "pad=no": settings.pad != "no",
        "top_db=0": settings.top_db > 0,
        "ref=1": settings.ref != "1",
        "no length": settings.length is not None,
    }
    if wanted := [change for change, holds in changes.items() if holds]:
        raise InputError(
            f"The front end looks at a whole clip, which {stream} never has. Give --front-end "
            f"{'; '.join(wanted)}. Its features then only come near those of the training."
        )


def load_features(graph: Graph, data: Data, format: SampleFormat, *, keeps_state: bool) -> Samples:
    """For a model without its front end: a signal goes through that here."""
    hearing = Hearing.of(graph, format, keeps_state=keeps_state)
    if hearing and not _holds_features(graph, data):
        return hearing.features_of(graph, data)
    return load_samples(graph, data, format)


def _holds_features(graph: Graph, data: Data) -> bool:
    """Rather than a signal: arrays with the sizes of the model's input."""
    if not isinstance(data, np.ndarray | Mapping):
        if Path(data).suffix.lower() not in (".npy", ".npz"):
            return False
        data = read_arrays(Path(data))
    array = np.asarray(next(iter(data.values()), ()) if isinstance(data, Mapping) else data)
    sizes = (
        sorted(size for size in x if size > 1) for x in (array.shape[1:], graph.inputs[0].shape)
    )
    return next(sizes) == next(sizes)
