"""The scratch that Espressif's esp-nn 1.2.3 asks TFLM for. Only its ESP32-S3 convolutions want much:
they copy the filters, and often the input, into the layout of the vector unit."""

from mcusplit.ir.graph import INT8, Layer
from mcusplit.ir.ops import Unsupported
from mcusplit.ir.ops.window import Axis, Window

CHIPS_WITH_PLAIN_KERNELS = ("esp32", "esp32s2", "esp32c2", "esp32c3", "esp32c6", "esp32h2")
VECTOR_BYTES = 16
HALF_VECTOR_BYTES = 8
CONVOLUTION_SLACK_BYTES = 64
DEPTHWISE_SLACK_BYTES = 32
# A depthwise layer with a larger copy than these copies only the rows of one window.
MOST_PADDED_COPY_BYTES = 40 << 10
MOST_WIDENED_COPY_BYTES = 48 << 10


def scratch_bytes(layer: Layer, chip: str | None, *, is_old: bool = False) -> int:
    """A chip that is not known is taken for an ESP32-S3."""
    source, weights = (*layer.inputs, None, None)[:2]
    if not source or source.dtype != INT8 or not source.shape:
        return 0
    if layer.operator == "SOFTMAX":
        return 4 * source.shape[-1]
    is_convolution = layer.operator in ("CONV_2D", "DEPTHWISE_CONV_2D")
    if (
        not is_convolution
        or not weights
        or len(weights.shape) != 4
        or chip in CHIPS_WITH_PLAIN_KERNELS
    ):
        return 0
    try:
        window = Window.of(layer, source, *weights.shape[1:3])
    except Unsupported:
        return 0  # TFLM refuses it too, when the arena is measured.
    if layer.operator == "CONV_2D":
        return _convolution_bytes(window, source.shape[3], weights.shape[0])
    return _depthwise_bytes(window, source.shape[3], weights.shape[3], is_old=is_old)


def _rounded_up(count: int, step: int) -> int:
    return count + -count % step


def _overhang(axis: Axis) -> int:
    """What esp-nn takes to lie beyond the last input, which is up to a stride too much."""
    return axis.output_size * axis.stride + axis.taps - 1 - axis.input_size


def _pixels(window: Window, more_rows: int = 0, more_columns: int = 0) -> int:
    return (window.rows.input_size + more_rows) * (window.columns.input_size + more_columns)


def _convolution_bytes(window: Window, depth: int, filters: int) -> int:
    rows, columns = window.rows, window.columns
    if window.taps == rows.stride == columns.stride == 1:
        padded_depth, pixels = _rounded_up(depth, HALF_VECTOR_BYTES), _pixels(window)
        vectors = filters + (16 if pixels >= 8 else 0) + (pixels if padded_depth != depth else 0)
        return vectors * padded_depth + CONVOLUTION_SLACK_BYTES
    sums_bytes, line = 4 * filters + CONVOLUTION_SLACK_BYTES, columns.taps * depth
    if line < VECTOR_BYTES <= line * rows.taps:
        unrolled = _rounded_up(line * rows.taps, VECTOR_BYTES)
        return sums_bytes + (filters + 1) * unrolled + 2 * VECTOR_BYTES
    lines = columns.taps * _rounded_up(depth, VECTOR_BYTES) + _rounded_up(line, VECTOR_BYTES)
    borders = (
        (2 * rows.padding, 2 * columns.padding),
        (max(0, _overhang(rows)), max(0, _overhang(columns))),
    )
    copied_pixels = sum(_pixels(window, *each) for each in borders if any(each))
    return sums_bytes + filters * rows.taps * lines + copied_pixels * depth


def _depthwise_bytes(window: Window, depth: int, filters: int, *, is_old: bool) -> int:
    """Before version 1.1, the whole input was copied whatever its size."""
    rows, columns = window.rows, window.columns
    multiplier, is_3_by_3 = filters // depth, rows.taps == columns.taps == 3
    output_pixels = rows.output_size * columns.output_size
    widened_bytes = 2 * depth * (window.taps * multiplier + _pixels(window))
    if multiplier == 1 and is_3_by_3 and depth % VECTOR_BYTES == 0:
        is_padded = rows.padding or columns.padding
        border = [2 * x.padding if is_padded else _overhang(x) for x in (rows, columns)]
        copy_bytes = _pixels(window, *border) * depth if any(border) else 0
        if copy_bytes > MOST_PADDED_COPY_BYTES and not is_old:
            copy_bytes = rows.taps * (columns.input_size + border[1]) * depth
        return window.taps * depth + copy_bytes + VECTOR_BYTES
    if multiplier > 1 or depth < 4:
        needed_bytes = widened_bytes if multiplier % 4 == 0 else 0
    elif depth % HALF_VECTOR_BYTES:
        lanes = _rounded_up(depth, HALF_VECTOR_BYTES)
        copies = (2 * window.taps, 2 * _pixels(window), output_pixels)
        return sum(_rounded_up(x * lanes, VECTOR_BYTES) for x in copies) + 12 * lanes + VECTOR_BYTES
    elif is_3_by_3 and depth > HALF_VECTOR_BYTES:
        border = [2 * x.padding + max(0, _overhang(x)) for x in (rows, columns)]
        places = window.taps + _pixels(window, *border) + output_pixels
        needed_bytes = places * _rounded_up(depth, VECTOR_BYTES) + DEPTHWISE_SLACK_BYTES
        needed_bytes = max(needed_bytes, widened_bytes if is_old else 0)
    elif is_3_by_3 or is_old or widened_bytes <= MOST_WIDENED_COPY_BYTES:
        needed_bytes = widened_bytes
    else:
        needed_bytes = 2 * depth * (window.taps + rows.taps * columns.input_size)
    return needed_bytes + DEPTHWISE_SLACK_BYTES
