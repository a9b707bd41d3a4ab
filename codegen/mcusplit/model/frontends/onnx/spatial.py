"""ONNX operators on images. One-dimensional ones become images of a single row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcusplit.ir.graph import FLOAT32, Tensor
from mcusplit.ir.ops.base import require
from mcusplit.ir.ops.window import SAME, VALID
from mcusplit.model.frontends.onnx.importer import Importer, Node, Value, channels_last

Borders = list[tuple[int, int]]


@dataclass(frozen=True)
class _Geometry:
    image: Tensor
    output_shape: tuple[int, ...]
    kernel: list[int]
    strides: list[int]
    dilations: list[int]
    leading: list[int] | None
    """The padding before each axis; None where the node asks for SAME_UPPER."""

    @staticmethod
    def of(importer: Importer, node: Node, kernel: Sequence[int]) -> "_Geometry":
        count, mode = len(kernel), node.settings.get("auto_pad", "NOTSET")
        require(count in (1, 2), "works on three spatial axes")
        axes = channels_last(count + 2)

        def two(values: Sequence[int], filler: int) -> list[int]:
            return [filler] * (2 - count) + list(values[:count])

        def as_image(shape: Sequence[int]) -> tuple[int, ...]:
            return (shape[0], *two(shape[1:-1], 1), shape[-1])

        source = importer.value(node.inputs[0], axes).tensor
        found = _Geometry(
            importer.reshape(source, as_image(source.shape)),
            as_image(importer.output_shape(node, axes)),
            two(kernel, 1),
            two(node.settings.get("strides", [1, 1]), 1),
            two(node.settings.get("dilations", [1, 1]), 1),
            None if mode == "SAME_UPPER" else two(node.settings.get("pads", [0, 0]), 0),
        )
        if mode != "SAME_LOWER":
            return found
        return replace(found, leading=[-(-max(found._overhang(axis), 0) // 2) for axis in (0, 1)])

    def _overhang(self, axis: int) -> int:
        """How far the windows reach beyond the image, on both sides together."""
        reach = (self.kernel[axis] - 1) * self.dilations[axis] + 1
        last_start = (self.output_shape[axis + 1] - 1) * self.strides[axis]
        return last_start + reach - self.image.shape[axis + 1]

    def _centred(self, axis: int) -> int:
        return max(self._overhang(axis), 0) // 2

    def borders(self) -> Borders:
        """All the padding that the windows touch."""
        leading = self.leading or [self._centred(0), self._centred(1)]
        return [(n, max(self._overhang(axis) - n, 0)) for axis, n in enumerate(leading)]

    def padding(self) -> tuple[int, Borders]:
        """TFLite's padding mode, and the borders that must be added first for it to agree."""
        is_same = all(
            self.output_shape[axis + 1] == -(-self.image.shape[axis + 1] // self.strides[axis])
            and before == self._centred(axis)
            for axis, (before, _) in enumerate(self.borders())
        )
        return (SAME, [(0, 0)] * 2) if is_same else (VALID, self.borders())

    def padded(self, importer: Importer, borders: Borders, value: float = 0) -> Tensor:
        if not any(map(any, borders)):
            return self.image
        sizes = np.array([(0, 0), *borders, (0, 0)])
        inputs = [
            self.image,
            importer.constant(sizes),
            *([importer.constant(value, FLOAT32)] if value else []),
        ]
        return importer.emit("PADV2" if value else "PAD", inputs, self.image.shape + sizes.sum(1))

    def options(self, padding: int) -> dict[str, int]:
        return {"padding": padding, "stride_h": self.strides[0], "stride_w": self.strides[1]}


def _result(importer: Importer, node: Node, image: Tensor) -> Value:
    axes = channels_last(len(importer.output_shape(node)))
    return Value(importer.reshape(image, importer.output_shape(node, axes)), axes)


def conv(importer: Importer, node: Node) -> Value:
    weights = importer.array(node, 1, "weights")
    require(weights.dtype == FLOAT32, f"computes with {weights.dtype}")
    shape = _Geometry.of(importer, node, weights.shape[2:])
    weights = weights.reshape(*weights.shape[:2], *shape.kernel)
    bias = importer.constant(
        importer.array(node, 2, "bias", np.zeros(shape.output_shape[3])), FLOAT32
    )
    mode, borders = shape.padding()
    options = shape.options(mode) | {
        "dilation_h_factor": shape.dilations[0],
        "dilation_w_factor": shape.dilations[1],
    }
    operator, table, order = "CONV_2D", "Conv2DOptions", (0, 2, 3, 1)
    if node.settings.get("group", 1) == shape.image.shape[3] > 1:
        operator, table, order = "DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions", (1, 2, 3, 0)
        options["depth_multiplier"] = len(weights) // shape.image.shape[3]
    filters = importer.constant(
        weights.transpose(order), FLOAT32, importer.trained(node.inputs[1], 0, order.index(0))
    )
    image = importer.emit(
        operator,
        [shape.padded(importer, borders), filters, bias],
        shape.output_shape,
        table,
        **options,
    )
    return _result(importer, node, image)


def conv_transpose(importer: Importer, node: Node) -> Value:
    """Computes the whole output, and then crops it as the node's padding says."""
    weights = importer.array(node, 1, "weights")
    shape = _Geometry.of(importer, node, weights.shape[2:])
    is_plain = (
        node.settings.get("group", 1) == 1
        and shape.dilations == [1, 1]
        and "output_shape" not in node.settings
    )
    require(
        is_plain and "SAME" not in node.settings.get("auto_pad", ""),
        "has groups, dilation or automatic padding",
    )
    assert shape.leading is not None
    weights = weights.reshape(*weights.shape[:2], *shape.kernel).transpose(1, 2, 3, 0)
    filters = importer.constant(weights, FLOAT32, importer.trained(node.inputs[1], 1, 0))
    bias = importer.constant(importer.array(node, 2, "bias", np.zeros(len(weights))), FLOAT32)
    whole = list(shape.output_shape)
    for axis in (0, 1):
        spread = (shape.image.shape[axis + 1] - 1) * shape.strides[axis] + shape.kernel[axis]
        whole[axis + 1] = max(spread, shape.leading[axis] + whole[axis + 1])
    inputs = [importer.constant(whole), filters, shape.image, bias]
    image = importer.emit(
        "TRANSPOSE_CONV", inputs, whole, "TransposeConvOptions", **shape.options(VALID)
    )
    if image.shape != shape.output_shape:
        bounds = importer.constant([0, *shape.leading, 0]), importer.constant(shape.output_shape)
        image = importer.emit("SLICE", [image, *bounds], shape.output_shape)
    return _result(importer, node, image)


def pool(importer: Importer, node: Node) -> Value:
    shape = _Geometry.of(importer, node, node.settings["kernel_shape"])
    require(
        shape.dilations == [1, 1] and not any(node.outputs[1:]), "has dilation, or returns indices"
    )
    mode, borders = shape.padding()
    if node.operator == "MaxPool":
        operator, image = "MAX_POOL_2D", shape.padded(importer, borders, -np.inf)
    elif node.settings.get("count_include_pad") and (
        "SAME" in node.settings.get("auto_pad", "")
        or any(node.settings.get("pads", ()))
        or (any(map(any, shape.borders())) and not node.settings.get("ceil_mode"))
    ):
        require(
            not node.settings.get("ceil_mode"), "both counts its padding and rounds its size up"
        )
        operator, image, mode = "AVERAGE_POOL_2D", shape.padded(importer, shape.borders()), VALID
    else:
        require(not any(map(any, borders)), "leaves uneven padding out of its average")
        operator, image = "AVERAGE_POOL_2D", shape.image
    options = shape.options(mode) | {
        "filter_height": shape.kernel[0],
        "filter_width": shape.kernel[1],
    }
    return _result(
        importer,
        node,
        importer.emit(operator, [image], shape.output_shape, "Pool2DOptions", **options),
    )


def _scales_match_sizes(importer: Importer, node: Node, *, floors: bool) -> bool:
    """ONNX places its samples by the stated scales, and TFLite by the ratio of the sizes."""
    scales = importer.array(node, 2 if importer.opset >= 11 else 1, "scales", ())
    axes, policy = (
        node.settings.get("axes", range(4)),
        node.settings.get("keep_aspect_ratio_policy"),
    )
    if policy in ("not_larger", "not_smaller") and not len(scales):
        old_sizes = np.take(importer.trace[node.inputs[0]].shape, axes)
        ratios = importer.array(node, 3, "sizes") / old_sizes
        scales = [ratios.min() if policy == "not_larger" else ratios.max()] * len(axes)
    for axis, scale in zip(axes, scales, strict=False):
        old, new = importer.trace[node.inputs[0]].shape[axis], importer.output_shape(node)[axis]
        places = np.arange(new)
        picks_alike = floors and np.array_equal(np.floor(places / scale), places * old // new)
        if not (picks_alike or np.isclose(scale, new / old, 1e-6, 0)):
            return False
    return True


def resize(importer: Importer, node: Node) -> Value:
    require(len(importer.output_shape(node)) == 4, "resizes something other than an image")
    axes = channels_last(4)
    image, shape = importer.value(node.inputs[0], axes).tensor, importer.output_shape(node, axes)
    for index in range(1, len(node.inputs)):
        importer.array(node, index, "sizes")
    require(all(shape), "resizes to nothing")
    mode, placing = (
        node.settings.get("mode", "nearest"),
        node.settings.get(
            "coordinate_transformation_mode", "half_pixel" if importer.opset >= 11 else "asymmetric"
        ),
    )
    rounding = node.settings.get("nearest_mode", "round_prefer_floor")
    is_whole = all(new % old == 0 for new, old in zip(shape, image.shape, strict=True))
    centres = placing in ("half_pixel", "pytorch_half_pixel")
    is_nearest = mode == "nearest" and (
        (placing == "asymmetric" and (rounding == "floor" or importer.opset < 11))
        or (centres and is_whole and rounding.startswith("round"))
    )
    is_linear = mode == "linear" and (centres or placing in ("asymmetric", "align_corners"))
    require(
        (shape[0], shape[3]) == (image.shape[0], image.shape[3]),
        "resizes the batch or the channels",
    )
    require(not (is_linear and node.settings.get("antialias")), "resizes with antialiasing")
    require(
        not (is_nearest and importer.opset < 11)
        or all(new >= old or old % new == 0 for new, old in zip(shape, image.shape, strict=True)),
        "shrinks by a fraction, for which operator set 10 does not say how to round",
    )
    require(
        is_nearest or is_linear,
        f"resizes as {mode} with {placing}"
        + (
            f" and {rounding}, from {image.shape[1:3]} to {shape[1:3]}" if mode == "nearest" else ""
        ),
    )
    require(
        is_nearest or image.dtype == FLOAT32 or image.quantization,
        f"interpolates {image.dtype}",
    )
    require(
        placing == "align_corners" or _scales_match_sizes(importer, node, floors=is_nearest),
        "has a scale that gives no whole size; state the exact sizes instead",
    )
    require(
        placing != "pytorch_half_pixel"
        or all(new > 1 or old == 1 for new, old in zip(shape, image.shape, strict=True)),
        "shrinks an axis to 1 with pytorch_half_pixel",
    )
    operator, table = (
        ("RESIZE_BILINEAR", "ResizeBilinearOptions")
        if is_linear
        else ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighborOptions")
    )
    options = {"align_corners": placing == "align_corners", "half_pixel_centers": centres}
    return Value(
        importer.emit(operator, [image, importer.constant(shape[1:3])], shape, table, **options),
        axes,
    )
