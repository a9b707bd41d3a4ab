"""Pixels as cameras send them, read as firmware/include/mcs_colours.h reads them."""

import numpy as np

from mcusplit.ir.graph import UINT8, Array

# In the order of mcs_pixel_format_t, with the bytes of a pixel.
PIXEL_BYTES = {
    "RGB888": 3,
    "GREY8": 1,
    "RGB565_BIG_ENDIAN": 2,
    "RGB565_LITTLE_ENDIAN": 2,
    "YUYV": 2,
    "UYVY": 2,
    "YUYV_FULL_RANGE": 2,
    "UYVY_FULL_RANGE": 2,
}
_RGB565_TOPS, _RGB565_SHIFTS = np.array([31, 63, 31]), np.array([11, 5, 0])
# ITU-R BT.601, in thousandths: red, green and blue from Y, U and V.
_FROM_LIMITED = np.array([[1164, 0, 1596], [1164, -391, -813], [1164, 2018, 0]])
_FROM_FULL = np.array([[1000, 0, 1402], [1000, -344, -714], [1000, 1772, 0]])
_GREY_WEIGHTS = np.array([19595, 38470, 7471])


def is_yuv(format: str) -> bool:
    return "Y" in format[:2]


def _yuv_terms(format: str) -> tuple[Array, int, int]:
    """The factors, the Y of black, and which of a pixel's bytes is Y."""
    is_full = format.endswith("FULL_RANGE")
    return _FROM_FULL if is_full else _FROM_LIMITED, 0 if is_full else 16, format.index("Y")


def with_channels(levels: Array, channels: int) -> Array:
    """Grey becomes colour, or colour grey as in Pillow."""
    if levels.shape[-1] > channels:
        return np.asarray(levels @ _GREY_WEIGHTS + 32768 >> 16, UINT8)[..., None]
    return np.broadcast_to(levels, (*levels.shape[:-1], channels))


def decoded(frame: Array, format: str) -> Array:
    """From [row, column, byte] to [row, column, RGB or grey]."""
    if format in ("RGB888", "GREY8"):
        return frame
    if not is_yuv(format):
        words = np.ascontiguousarray(frame).view(">u2" if "BIG" in format else "<u2")
        return np.asarray((words >> _RGB565_SHIFTS & _RGB565_TOPS) * 255 // _RGB565_TOPS, UINT8)
    (factors, black, place), wide = _yuv_terms(format), frame.astype(np.int64)
    u, v = (wide[:, first::2, 1 - place].repeat(2, 1) - 128 for first in (0, 1))
    thousandths = np.stack([np.maximum(wide[..., place] - black, 0), u, v], -1) @ factors.T
    return np.asarray(np.minimum((thousandths.clip(0) + 500) * 4194 >> 22, 255), UINT8)


def encoded(picture: Array, format: str) -> Array:
    """The frame in which a camera would send it."""
    levels = with_channels(picture, 1 if format == "GREY8" else 3)
    if format in ("RGB888", "GREY8"):
        return levels
    if not is_yuv(format):
        words = ((levels * _RGB565_TOPS + 127) // 255 << _RGB565_SHIFTS).sum(-1, keepdims=True)
        return np.asarray(words.astype(">u2" if "BIG" in format else "<u2").view(UINT8))
    factors, black, place = _yuv_terms(format)
    yuv = levels @ np.linalg.inv(factors / 1000).T + [black, 128, 128]
    shared = ((yuv[:, ::2, 1:] + yuv[:, 1::2, 1:]) / 2).reshape(len(yuv), -1)
    pairs = np.stack([shared, yuv[..., 0]] if place else [yuv[..., 0], shared], -1)
    return np.asarray(pairs.round().clip(0, 255), UINT8)
