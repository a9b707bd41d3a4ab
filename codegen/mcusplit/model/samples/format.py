"""How raw data becomes a model's input. firmware/include/mcs_prepare.h does the same on a device."""

import math

import msgspec
import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.base.records import Record
from mcusplit.ir.graph import Array, Graph
from mcusplit.ir.ops.blending import INTERPOLATIONS
from mcusplit.ir.ops.colours import decoded, encoded, with_channels
from mcusplit.model.samples.pictures import Camera, Framing, Results
from mcusplit.model.samples.stream import Stream
from mcusplit.options.choices import ChannelOrder, Interpolation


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
    interpolation: Interpolation = "nearest"
    framing: str = "stretch"
    """Or crop[:SHARE], or letterbox[:LEVEL]."""
    camera: str | None = None
    """WIDTHxHEIGHT:FORMAT. The device then takes its frames."""

    @property
    def resizes(self) -> bool:
        return self.resize or (self.interpolation, self.framing, self.camera) != (
            "nearest",
            "stretch",
            None,
        )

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
        if self.resizes or self.channel_order != "rgb":
            self._check_for_images(tensor.shape)
        if self.channel_order != "rgb" and channels != 3:
            raise InputError(f"--channel-order needs three channels, and the input has {channels}.")

    def _check_for_images(self, shape: tuple[int, ...]) -> None:
        options = "--resize, --interpolation, --framing, --camera and --channel-order"
        if self.front_end is not None or (self.camera and self.window):
            raise InputError(f"{options} are for images, and not for --front-end or --window.")
        if not is_image(shape):
            raise InputError(f"{options} need an image input, not the shape {shape}.")
        if self.interpolation not in INTERPOLATIONS:
            raise InputError(f"--interpolation is one of {', '.join(INTERPOLATIONS)}.")
        Framing.read(self.framing)
        if self.camera is not None:
            Camera.read(self.camera)

    def fitted(self, picture: Array, shape: tuple[int, ...]) -> Array:
        """At the input's size, by way of the camera's frame if there is one."""
        if self.camera:
            camera = Camera.read(self.camera)
            picture = decoded(self.as_frame(picture, camera), camera.format)
        if picture.shape[2] != shape[3]:
            picture = with_channels(picture, shape[3])
        return Framing.read(self.framing).fitted(picture, shape[1:3], self.interpolation)

    def as_frame(self, picture: Array, camera: Camera) -> Array:
        if picture.shape[:2] != camera.size:
            picture = Framing.read(self.framing).whole().fitted(picture, camera.size, "antialias")
        return encoded(picture, camera.format)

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
    camera: Camera | None = None
    """Set where the device takes its frames. Of the preprocessing, only the framing is then left."""
    results: Results | None = None

    @property
    def framing(self) -> Framing:
        """Of a picture in the device's input."""
        own = Framing.read(self.preprocessing.framing)
        return own.whole() if self.camera else own

    def in_source_layout(self, name: str, samples: Array) -> Array:
        order = np.argsort(self.axes.get(name, range(samples.ndim - 1)))
        return samples.transpose(0, *(1 + order))


def is_image(shape: tuple[int, ...]) -> bool:
    return len(shape) == 4 and shape[0] == 1 and shape[3] in (1, 3)
