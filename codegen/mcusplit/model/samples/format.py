"""How raw data becomes a model's input. firmware/include/mcs_prepare.h does the same on a device."""

import math

import msgspec
import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.base.records import Record
from mcusplit.ir.graph import Array, Graph
from mcusplit.model.samples.stream import Stream
from mcusplit.options.choices import ChannelOrder


class Preprocessing(Record, frozen=True):
    """real = (raw - mean) * scale, with one value for all channels or one for each."""

    scale: tuple[float, ...] = (1.0,)
    mean: tuple[float, ...] = (0.0,)
    channel_order: ChannelOrder = "rgb"
    """What the model expects. Raw pixels are always RGB."""
    resize: bool = False
    window: int | None = None
    """Rows of a log that make one sample."""
    stride: int | None = None
    """Rows from one window to the next; by default they do not overlap."""
    columns: tuple[str, ...] = ()
    """Which columns of a CSV file to read, by heading or by number from 1."""
    front_end: str | None = None
    """PRESET[:KEY=VALUE,...]. Its features are then the raw data, and its frames the rows."""

    @property
    def is_declared(self) -> bool:
        """Choosing columns is about files, and changes no value."""
        return self != Preprocessing(columns=self.columns)

    def check(self, graph: Graph) -> None:
        if not self.is_declared:
            return
        if len(graph.inputs) != 1 or not graph.inputs[0].shape:
            raise InputError(
                f"Preprocessing serves a model with one input, and {graph.name} has "
                f"{len(graph.inputs)}. Prepare the data yourself, and pass an .npz."
            )
        tensor = graph.inputs[0]
        channels = self.channels(tensor.shape)
        for name, values in (("--scale", self.scale), ("--mean", self.mean)):
            if len(values) not in (1, channels) or not all(map(math.isfinite, values)):
                raise InputError(f"{name} takes one number, or {channels}: one for each channel.")
        if self.window is not None and (self.window < 1 or tensor.elements % self.window):
            raise InputError(
                f"--window {self.window} does not divide the input's shape {tensor.shape}."
            )
        has_rows = self.window is not None or self.front_end is not None
        if self.stride is not None and not (has_rows and 0 < self.stride < 1 << 20):
            raise InputError("--stride must be at least 1, and needs --window or --front-end.")
        if self.front_end is not None and (self.resize or self.channel_order != "rgb"):
            raise InputError(
                "--resize and --channel-order are for images, and not for --front-end."
            )
        if (self.resize or self.channel_order != "rgb") and not is_image(tensor.shape):
            raise InputError(
                f"--resize and --channel-order need an image input, not the shape {tensor.shape}."
            )
        if self.channel_order != "rgb" and channels != 3:
            raise InputError(f"--channel-order needs three channels, and the input has {channels}.")

    def channels(self, shape: tuple[int, ...]) -> int:
        return math.prod(shape) // self.window if self.window and self.window > 0 else shape[-1]

    def apply(self, raw: Array, shape: tuple[int, ...]) -> Array:
        """One sample, already of the input's size."""
        values = raw.reshape(-1, self.channels(shape)).astype(np.float32)
        values = values[:, ::-1] if self.channel_order == "bgr" else values
        return np.asarray(
            (values - np.array(self.mean, np.float32)) * np.array(self.scale, np.float32)
        )


class SampleFormat(Record, frozen=True):
    preprocessing: Preprocessing = Preprocessing()
    axes: dict[str, tuple[int, ...]] = msgspec.field(default_factory=dict)
    """For inputs and outputs that a device holds in another order: the source's axis for each."""
    stream: Stream | None = None
    """Set where the device takes a signal as it comes."""
    class_labels: tuple[str, ...] = ()

    def in_source_layout(self, name: str, samples: Array) -> Array:
        order = np.argsort(self.axes.get(name, range(samples.ndim - 1)))
        return samples.transpose(0, *(1 + order))


def is_image(shape: tuple[int, ...]) -> bool:
    return len(shape) == 4 and shape[0] == 1 and shape[3] in (1, 3)


def resized(image: Array, height: int, width: int) -> Array:
    """Takes the pixel under each new pixel's centre, which a microcontroller can do as well."""
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for new, old in zip((height, width), image.shape, strict=False)
    )
    return np.asarray(image[rows][:, columns])
