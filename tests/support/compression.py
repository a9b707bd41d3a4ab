"""Models whose weights have few values, and specs for them."""

import numpy as np
import yaml

from mcusplit.model.frontends.tflite.reader import read_tensor_names
from support.builder import RELU, VALID, Builder


def few_values(net, shape, count):
    """Each filter draws on its own values."""
    values = np.stack([net.random.choice(255, count, replace=False) - 127 for _ in range(shape[0])])
    picks = net.random.integers(0, count, (shape[0], int(np.prod(shape[1:]))))
    return np.take_along_axis(values, picks, 1).reshape(shape)


def clustered_network(count=8, seed=0):
    """With per-channel tables along the first axis and the last, and one table for a tensor."""
    net = Builder(seed)
    image = net.input(1, 6, 5, 12, name="image")
    stem = net.conv(image, 7, activation=RELU, weights=few_values(net, (7, 3, 3, 12), count))
    spread = np.moveaxis(few_values(net, (7, 1, 5, 5), count), 0, 3)
    wide = net.depthwise(stem, kernel=(5, 5), weights=spread)
    shared = few_values(net, (1, 9 * 210), count).reshape(9, 210)
    net.dense(net.reshape(wide, 1, 210), 9, per_channel=False, weights=shared)
    return net


def awkward_layers(dtype, seed=0):
    """Odd channels and depths, so that blocks overlap and indices straddle bytes."""
    net = Builder(seed, dtype)
    for depth, channels, options in (
        (3, 33, {}),
        (13, 7, {"stride": (2, 1)}),
        (16, 18, {"dilation": (1, 2), "activation": RELU}),
        (67, 21, {"kernel": (1, 1), "has_bias": dtype != np.int8}),
        (8, 9, {"kernel": (5, 5), "padding": VALID}),
    ):
        net.conv(net.input(1, 5, 7, depth), channels, **options)
    net.dense(net.input(1, 301), 11)
    net.dense(net.input(1, 38), 24, RELU, per_channel=False)
    net.conv(net.input(1, 2, 4, 101), 13, kernel=(2, 2))
    net.conv(net.input(1, 4, 1, 70), 6, kernel=(4, 1), padding=VALID)
    net.dense(net.input(3, 64), 40, per_channel=False)
    return net


def write_spec(net, model, bits, **mode):
    names = read_tensor_names(model.read_bytes())[0]
    method = {"lut": {"index_bitwidth": bits, **mode}}
    entries = [
        {"subgraph": 0, "tensor": names.index(layer.inputs[1].name), "compression": [method]}
        for layer in net.layers
        if layer.operator != "RESHAPE"
    ]
    path = model.with_name("spec.yaml")
    path.write_text(yaml.dump({"tensors": entries}))
    return path
