"""Where a picture lies in a model's input, and what a camera sends."""

import re
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal

from mcusplit.base.errors import InputError
from mcusplit.base.records import Record
from mcusplit.ir.graph import Array
from mcusplit.ir.ops.blending import Extent, blended
from mcusplit.ir.ops.colours import is_yuv

USUAL_FILL = 114
"""As in Ultralytics' letterbox."""
PIXEL_FORMATS = {
    "rgb565": "RGB565_BIG_ENDIAN",
    "rgb565-le": "RGB565_LITTLE_ENDIAN",
    "rgb888": "RGB888",
    **dict.fromkeys(("grey", "gray", "grayscale"), "GREY8"),
    **dict.fromkeys(("yuyv", "yuv422"), "YUYV"),
    "uyvy": "UYVY",
    "yuyv-full": "YUYV_FULL_RANGE",
    "uyvy-full": "UYVY_FULL_RANGE",
}


@dataclass(frozen=True)
class Framing:
    kind: str = "stretch"
    share: float = 1
    """Of the shorter side, that a crop keeps."""
    fill: int = 0

    @staticmethod
    def read(text: str) -> "Framing":
        kind, colon, value = (part.strip() for part in text.lower().partition(":"))
        if kind in ("stretch", "crop", "letterbox") and not colon:
            return Framing(kind, fill=USUAL_FILL * (kind == "letterbox"))
        if kind == "crop" and re.fullmatch(r"1(\.0*)?|0?\.[1-9]\d*", value):
            return Framing(kind, share=float(value))
        if kind == "letterbox" and re.fullmatch(r"[0-9]{1,3}", value) and int(value) < 256:
            return Framing(kind, fill=int(value))
        raise InputError(
            f"--framing cannot take {text!r}. It is stretch; crop, or crop:0.875 to keep that share; "
            "or letterbox, or letterbox:0 for bars of that level."
        )

    def whole(self) -> "Framing":
        """For a picture that stands in for a camera's frame, which is cropped further later."""
        return replace(self, share=1)

    def covered(self, size: tuple[int, ...]) -> tuple[int, int]:
        """What a picture is resized to cover, before it is cropped to that size."""
        return round(size[0] / self.share), round(size[1] / self.share)

    def extents(self, picture: tuple[int, ...], size: tuple[int, ...]) -> tuple[Extent, Extent]:
        """Down and across. They round as torchvision's crop does, and as Ultralytics' letterbox."""
        scaled, offsets = [*size[:2]], [0, 0]
        ratios = [Fraction(x, side) for x, side in zip(self.covered(size), picture, strict=False)]
        if self.kind == "crop":
            scaled = [int(side * max(ratios)) for side in picture[:2]]
            offsets = [-round((x - side) / 2) for x, side in zip(scaled, size, strict=False)]
        elif self.kind == "letterbox":
            scaled = [max(round(side * min(ratios)), 1) for side in picture[:2]]
            offsets = [(side - x) // 2 for x, side in zip(scaled, size, strict=False)]
        down, across = map(Extent, picture, scaled, offsets, size)
        return down, across

    def fitted(self, picture: Array, size: tuple[int, ...], interpolation: str) -> Array:
        return blended(picture, *self.extents(picture.shape, size), interpolation, self.fill)


class Camera(Record, frozen=True):
    width: int
    height: int
    format: str

    @staticmethod
    def read(text: str) -> "Camera":
        match = re.fullmatch(r"\s*(\d{1,5})\s*[x*\u00d7]\s*(\d{1,5})\s*:\s*(\S+)\s*", text.lower())
        if not match or not (format := PIXEL_FORMATS.get(match[3].replace("_", "-"))):
            raise InputError(
                f"--camera cannot take {text!r}. Give WIDTHxHEIGHT:FORMAT, as in 320x240:rgb565. The "
                f"formats are {', '.join(PIXEL_FORMATS)}."
            )
        width, height = int(match[1]), int(match[2])
        if not 0 < min(width, height) <= max(width, height) <= 4096 or (
            is_yuv(format) and width % 2
        ):
            raise InputError(
                "A camera's sides have from 1 to 4,096 pixels, and YUV422 an even width."
            )
        return Camera(width, height, format)

    @property
    def size(self) -> tuple[int, int]:
        return self.height, self.width


class Results(Record, frozen=True):
    """How to read a model's outputs as classes or boxes."""

    kind: Literal["top", "boxes", "centroids", "postprocess"]
    outputs: tuple[int, ...]
    """Their places among the model's, in the operator's order."""
    classes: int
    gains: tuple[float, float] = (1, 1)
    offsets: tuple[float, float] = (0, 0)
    """For x and y, into the pixels of the device's input."""
