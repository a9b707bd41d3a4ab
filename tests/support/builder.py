"""Builds graphs with seeded weights, scaled so that outputs neither collapse nor saturate."""

import math
from dataclasses import replace

import numpy as np

from mcusplit.ir.graph import (
    FLOAT32,
    INT8,
    INT16,
    INT32,
    INT64,
    Graph,
    Layer,
    Options,
    Quantization,
    Tensor,
)
from mcusplit.model.frontends.tflite import write_tflite

SAME, VALID = 0, 1
NONE, RELU, RELU_N1_TO_1, RELU6 = range(4)


def quantization(scales, zero_points=0, axis=0):
    scales = np.atleast_1d(scales).astype(np.float32)
    return Quantization(scales, np.broadcast_to(np.int64(zero_points), scales.shape), axis)


def reach(tensor):
    """Roughly the largest real magnitude that the tensor holds."""
    return tensor.scale * 2 ** (8 * tensor.dtype.itemsize - 1) if tensor.quantization else 1.0


def output_size(size, taps, stride, dilation, padding):
    return math.ceil((size if padding == SAME else size - (taps - 1) * dilation) / stride)


class Builder:
    def __init__(self, seed=0, dtype=INT8):
        self.random = np.random.default_rng(seed)
        self.dtype = dtype
        self.inputs, self.layers = [], []
        self.allows_other_judges = False
        self.axis = None
        self._names = 0

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def tensor(self, shape, dtype, quantization=None, data=None, name=None, **rest):
        self._names += 1
        shape = tuple(int(size) for size in shape)
        return Tensor(name or f"t{self._names}", shape, np.dtype(dtype), quantization, data, **rest)

    def activation(self, shape, reach=1.0, zero_point=None, dtype=None, name=None):
        dtype = self.dtype if dtype is None else np.dtype(dtype)
        if dtype == FLOAT32:
            return self.tensor(shape, dtype, name=name)
        if zero_point is None:
            zero_point = (
                0 if dtype == INT16 else self.pick(-128, 0, *self.random.integers(-90, 90, 2))
            )
            zero_point += 128 if dtype.kind == "u" else 0
        scale = reach * self.random.uniform(0.7, 1.4) / 2 ** (8 * dtype.itemsize - 1)
        return self.tensor(shape, dtype, quantization(scale, zero_point), name=name)

    def like(self, source, shape):
        return self.tensor(shape, source.dtype, source.quantization)

    def input(self, *shape, **options):
        self.inputs.append(self.activation(shape, **options))
        return self.inputs[-1]

    def constant(self, values, dtype=INT32, quantization=None):
        values = np.asarray(values, dtype)
        return self.tensor(values.shape, dtype, quantization, values)

    def random_constant(self, shape, like=None):
        like = like or self.activation(shape)
        if like.dtype == FLOAT32:
            return self.constant(self.random.uniform(-1, 1, shape), FLOAT32)
        limits = np.iinfo(like.dtype)
        values = self.random.integers(limits.min, limits.max, shape, endpoint=True)
        return self.constant(values, like.dtype, like.quantization)

    def layer(self, operator, inputs, output, table="", **options):
        outputs = output if isinstance(output, list) else [output]
        layer = Layer(
            len(self.layers), operator, tuple(inputs), tuple(outputs), Options(table, options)
        )
        self.layers.append(layer)
        return output

    def weighted(
        self,
        source,
        shape,
        axis,
        output_shape,
        *,
        per_channel=True,
        has_bias=True,
        weights=None,
        gain=1.0,
        bias_type=None,
    ):
        """The source with weights and a bias, and an output tensor to suit."""
        channels = shape[axis]
        depth = math.prod(shape) // channels
        output = self.activation(output_shape, reach(source) * 1.5)
        if source.dtype == FLOAT32:
            values = self.constant(self.random.normal(0, depth**-0.5, shape), FLOAT32)
            return [source, values, self.random_constant([channels]) if has_bias else None], output
        scales = (
            gain * self.random.uniform(0.3, 1.5, channels if per_channel else 1) / 74 / depth**0.5
        )
        weights = (
            self.random.integers(-127, 128, shape)
            if weights is None
            else np.broadcast_to(weights, shape)
        )
        values = self.constant(weights, INT8, quantization(scales, axis=axis))
        bias = None
        if has_bias:
            bias_scales = values.quantization.scales * np.float32(source.scale)
            steps = np.clip(
                self.random.normal(0, reach(output) / 4, channels) / bias_scales, -(2**30), 2**30
            )
            bias_type = bias_type or (INT64 if source.dtype == INT16 else INT32)
            bias = self.constant(steps, bias_type, quantization(bias_scales))
        return [source, values, bias], output

    def conv(
        self,
        source,
        channels,
        kernel=(3, 3),
        stride=(1, 1),
        dilation=(1, 1),
        padding=SAME,
        activation=NONE,
        groups=1,
        depthwise=False,
        **weighting,
    ):
        sizes = map(output_size, source.shape[1:3], kernel, stride, dilation, [padding] * 2)
        output_shape = (source.shape[0], *sizes, channels)
        options = {
            "padding": padding,
            "stride_h": stride[0],
            "stride_w": stride[1],
            "dilation_h_factor": dilation[0],
            "dilation_w_factor": dilation[1],
            "fused_activation_function": activation,
        }
        if depthwise:
            operator, table = "DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions"
            shape, axis = (1, *kernel, channels), 3
            options["depth_multiplier"] = channels // source.shape[3]
        else:
            operator, table = "CONV_2D", "Conv2DOptions"
            shape, axis = (channels, *kernel, source.shape[3] // groups), 0
        inputs, output = self.weighted(source, shape, axis, output_shape, **weighting)
        return self.layer(operator, [t for t in inputs if t], output, table, **options)

    def depthwise(self, source, multiplier=1, **options):
        return self.conv(source, source.shape[3] * multiplier, depthwise=True, **options)

    def dense(self, source, units, activation=NONE, **weighting):
        depth = source.shape[-1]
        inputs, output = self.weighted(
            source, (units, depth), 0, (source.elements // depth, units), **weighting
        )
        return self.layer(
            "FULLY_CONNECTED",
            inputs,
            output,
            "FullyConnectedOptions",
            fused_activation_function=activation,
        )

    def pool(self, operator, source, kernel=(2, 2), stride=(2, 2), padding=VALID, activation=NONE):
        sizes = map(output_size, source.shape[1:3], kernel, stride, (1, 1), [padding] * 2)
        return self.layer(
            operator,
            [source],
            self.like(source, (source.shape[0], *sizes, source.shape[3])),
            "Pool2DOptions",
            padding=padding,
            stride_h=stride[0],
            stride_w=stride[1],
            filter_height=kernel[0],
            filter_width=kernel[1],
            fused_activation_function=activation,
        )

    def add(self, left, right, activation=NONE):
        output = self.activation(
            np.broadcast_shapes(left.shape, right.shape), reach(left) + reach(right)
        )
        return self.layer(
            "ADD", [left, right], output, "AddOptions", fused_activation_function=activation
        )

    def reshape(self, source, *shape):
        return self.layer("RESHAPE", [source, self.constant(shape)], self.like(source, shape))

    def softmax(self, source, beta=1.0):
        scaling = {INT8: quantization(1 / 256, -128), INT16: quantization(1 / 32768)}.get(
            source.dtype
        )
        output = self.tensor(source.shape, source.dtype, scaling)
        return self.layer("SOFTMAX", [source], output, "SoftmaxOptions", beta=beta)

    def graph(self, outputs=None):
        """By default the outputs are the tensors that nothing reads."""
        read = {tensor for layer in self.layers for tensor in layer.inputs}
        unread = [t for layer in self.layers for t in layer.outputs if t not in read]
        layers = tuple(replace(layer, number=number) for number, layer in enumerate(self.layers))
        return Graph("net", layers, tuple(self.inputs), tuple(outputs or unread))

    def save(self, folder, outputs=None, name="net"):
        path = folder / f"{name}.tflite"
        path.write_bytes(write_tflite(self.graph(outputs)))
        return path


def residual_network(seed=0, input_name="image"):
    """Nine layers; two tensors cross the cuts after layers 1 and 2."""
    net = Builder(seed)
    stem = net.conv(net.input(1, 6, 7, 3, name=input_name), 8, activation=RELU)
    branch = net.conv(net.depthwise(stem, activation=RELU6), 8, kernel=(1, 1))
    pooled = net.pool("MAX_POOL_2D", net.add(stem, branch))
    pooled = net.pool("AVERAGE_POOL_2D", pooled, stride=(1, 1))
    net.softmax(net.dense(net.reshape(pooled, 1, 32), 5))
    return net
