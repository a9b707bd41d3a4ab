"""Seeded layers and networks of the kinds that real models have, for fitting and checking costs."""

import functools
from itertools import islice, product
from typing import NamedTuple

from mcusplit.base.progress import no_progress
from mcusplit.model.compression import Compressing, Target, compress_weights
from support.builder import NONE, RELU, RELU6, SAME, VALID, Builder
from support.cost_networks import (
    image_network,
    sequence_network,
    start_at_lowest,
    transposed_conv,
    with_usual_zero_points,
)
from support.random_graphs import TYPES, operators_for, sweep
from support.random_layers import add_layer
from support.signal_models import front_ends, signal_operators
from support.vision_models import HEADS, cameras, detectors, postprocesses

LAYERS_PER_BUILD = 24
MOST_ELEMENTS = 2400
SIGNAL_LENGTHS = ((32, 64, 16), (64, 32, 128), (256, 128, 64), (512, 256, 512))


def add_common_layer(net, source):
    """Returns its output, or None where it would be too large for the smallest board."""
    pick, (_, height, width, depth) = net.pick, source.shape
    channels = pick(2, 3, 6, 8, 8, 10, 12, 16, 16, 24, 32, 32, 48, 64)
    window = pick((3, 3), (3, 3), (3, 3), (5, 5), (1, 3), (1, 5), (2, 2), (7, 3))
    fits = window[0] <= height and window[1] <= width
    stride = pick((1, 1), (1, 1), (2, 2))
    spatial = {
        "kernel": window,
        "stride": stride,
        "padding": pick(SAME, SAME, VALID if fits else SAME),
    }
    activation = pick(RELU, RELU, RELU, NONE, RELU6)
    kind = pick(
        "conv", "conv", "pointwise", "pointwise", "depthwise", "depthwise", "pool", "add", "dense"
    )
    if kind == "conv" and depth * channels * window[0] * window[1] < 6000:
        output = net.conv(source, channels, activation=activation, **spatial)
    elif kind == "depthwise":
        output = net.depthwise(source, pick(1, 1, 1, 1, 2), activation=activation, **spatial)
    elif kind == "pool":
        whole = {"kernel": (height, width), "padding": VALID}
        output = net.pool(
            pick("MAX_POOL_2D", "AVERAGE_POOL_2D"), source, **pick(spatial, spatial, whole)
        )
    elif kind == "add":
        output = net.add(source, net.conv(source, depth, kernel=(1, 1)), activation)
    elif kind == "dense" and source.elements * channels < 9000:
        flat = net.reshape(source, 1, source.elements)
        output = net.reshape(
            net.dense(flat, channels, activation, per_channel=pick(0, 1)), 1, 1, 1, channels
        )
    else:
        output = net.conv(source, channels, kernel=(1, 1), activation=activation)
    if net.layers[-1].options.values.get("fused_activation_function") and output.quantization:
        start_at_lowest(output)
    if output.size_bytes > MOST_ELEMENTS:
        del net.layers[-1 - (kind == "add") :]
        return None
    return output


def common_input(net):
    while True:
        sizes = net.pick(1, 2, 3, 5, 6, 8, 12, 16), net.pick(2, 3, 4, 5, 6, 8, 12, 16, 25)
        depth = net.pick(1, 3, 4, 6, 8, 8, 16, 16, 24, 32, 64, 128)
        if sizes[0] * sizes[1] * depth * net.dtype.itemsize <= MOST_ELEMENTS * 2 // 3:
            return net.activation((1, *sizes, depth))


def common_layers(seed, dtype):
    net = Builder(seed, dtype)
    while len(net.layers) < LAYERS_PER_BUILD:
        if add_common_layer(net, source := common_input(net)):
            net.inputs.append(source)
    return net


def common_network(seed):
    net = Builder(seed)
    net.inputs.append(tensor := common_input(net))
    for _ in range(net.pick(3, 6, 10, 14)):
        tensor = add_common_layer(net, tensor) or tensor
    net.softmax(net.dense(net.reshape(tensor, 1, tensor.elements), 4))
    return net


class Sample(NamedTuple):
    net: Builder
    per_layer: bool
    """Whether every layer is a group, so that each is timed."""
    bits: int | None = None
    optimize: str = "speed"
    is_traced: bool = False
    """Whether a trace build times its layers, so that no large tensor crosses the link."""


def corpus():
    yield from (Sample(*each) for each in plain_corpus())
    for seed, bits in enumerate((4, 4, 4, 4, 2, 3, 5, 6), 50):
        yield Sample(common_layers(seed, TYPES[0]), True, bits)
    yield Sample(common_layers(60, TYPES[1]), True, 4)
    yield from (Sample(wide_layers(seed), True) for seed in range(90, 93))
    yield from (Sample(net, False, bits, "ram") for net, bits in fused_corpus())
    yield from (Sample(net, False, bits, is_traced=True) for net, bits in large_corpus())
    yield from rare_corpus()
    yield from (Sample(normalised_layers(x), False, is_traced=True) for x in range(190, 196))
    yield from (Sample(logic_layers(x), True) for x in range(200, 204))
    yield from (Sample(long_rare_layers(x), True) for x in range(210, 213))
    yield from (Sample(image_network(x), False, None, "fastest", True) for x in range(170, 173))
    yield from (
        Sample(wide_layers(seed), True, bits)
        for seed, bits in ((93, 4), (94, 3), (95, 6), (96, 2), (97, 1))
    )
    yield from (
        Sample(signal_operators(x, lengths), True) for x, lengths in enumerate(SIGNAL_LENGTHS)
    )
    for seed, (kind, longest) in enumerate(
        product(("micro", "stft", "logmel", "mfcc"), (64, 256, 512))
    ):
        yield Sample(front_ends(seed, 4 if kind == "micro" else 8, kind, longest), True)
    yield from (Sample(aligned_copies(seed), True) for seed in range(220, 223))
    yield from (Sample(net, True) for net in vision_corpus())


def vision_corpus():
    yield from (cameras(seed, 2 if seed < 4 else 20, 32) for seed in range(9))
    for seed, dtype in enumerate(TYPES[:2] * 2):
        yield postprocesses(seed, dtype, 3, 40 if seed < 2 else 120)
        # As in use, few of the scores pass.
        yield from (
            detectors(seed, dtype, HEADS[i::4], [0.995], 32 if seed < 2 else 96) for i in range(4)
        )
        net = Builder(seed, dtype)
        net.allows_other_judges = True
        for depth in (10, 30, 100, 200):
            add_layer(net, "TOPK_V2", net.input(1, depth))
        yield net


def rare_corpus():
    """For the kernels that the networks reach too seldom."""
    yield from (Sample(transposed_layers(seed), True) for seed in (180, 181))
    yield from (Sample(square_filters(seed), True, None, "fastest") for seed in (185, 186))


def normalised_layers(seed):
    net = Builder(seed, TYPES[seed % 3])
    for _ in range(6):
        shape = net.pick((1, 2, 16), (1, 3, 32), (1, 2, 64), (1, 4, 3, 8), (1, 2, 2, 24))
        add_layer(net, "STANDARDIZE", net.input(*shape))
    return net


def logic_layers(seed):
    net = Builder(seed, TYPES[seed % 2])
    net.allows_other_judges = True
    for name in ("SELECT_V2", "LESS", "EQUAL", "INTEGERS", "CUMSUM", "DYNAMIC_UPDATE_SLICE") * 2:
        add_layer(net, name, net.input(1, net.pick(2, 5, 8), net.pick(6, 8, 12)))
    return net


def long_rare_layers(seed):
    net = Builder(seed, TYPES[1])
    for name in ("CUMSUM", "DYNAMIC_UPDATE_SLICE") * 3:
        add_layer(net, name, net.input(1, net.pick(8, 12, 20), net.pick(12, 16)))
    return net


def aligned_copies(seed):
    net = Builder(seed, TYPES[2 * (seed % 3 == 2)])
    for name in ("CONCATENATION", "SLICE", "SPLIT", "PAD") * 3:
        add_layer(net, name, net.input(1, net.pick(2, 5, 8), net.pick(1, 4), net.pick(16, 32, 40)))
    return net


def transposed_layers(seed):
    net = Builder(seed)
    for _ in range(LAYERS_PER_BUILD // 2):
        source = net.input(1, net.pick(2, 3, 5), net.pick(2, 3, 4, 7, 8), net.pick(3, 8, 16, 32))
        kernel = net.pick((2, 2), (3, 3), (3, 3), (4, 4))
        transposed_conv(net, source, net.pick(3, 8, 16), kernel, net.pick(NONE, RELU))
    return with_usual_zero_points(net)


def square_filters(seed):
    net = Builder(seed)
    for _ in range(LAYERS_PER_BUILD // 2):
        source = net.input(1, net.pick(4, 5, 8), net.pick(4, 6, 7, 8, 12), net.pick(8, 16, 24, 32))
        activation, padding = net.pick(NONE, RELU, RELU), net.pick(SAME, SAME, VALID)
        net.conv(source, net.pick(8, 16, 24), activation=activation, padding=padding)
    return with_usual_zero_points(net)


def large_corpus():
    """With the bits to compress each to."""
    int8, float32, int16 = TYPES
    yield from ((image_network(seed), None) for seed in range(100, 116))
    yield from ((image_network(seed), bits) for seed, bits in enumerate((4, 4, 4, 3), 120))
    yield from ((image_network(seed, int16), None) for seed in range(130, 134))
    yield from ((image_network(seed, float32, 4), None) for seed in range(140, 142))
    types = (int8, int8, int8, int8, int8, int16, int16, float32, float32)
    yield from ((sequence_network(seed, dtype), None) for seed, dtype in enumerate(types, 150))
    yield sequence_network(160), 4


def short_corpus():
    """For kernels that a core runs only where its best ones do not suit."""
    yield from (Sample(common_layers(seed, TYPES[0]), True) for seed in range(5))
    yield from (
        Sample(common_layers(seed, TYPES[0]), True, bits) for seed, bits in ((50, 4), (55, 3))
    )
    yield from (Sample(wide_layers(90), True, bits) for bits in (None, 4))
    yield from rare_corpus()
    yield from (Sample(common_layers(seed, TYPES[2]), True) for seed in (21, 22))
    for dtype in (TYPES[0], TYPES[2]):
        yield Sample(sequence_network(150, dtype), False, is_traced=True)
    yield from (Sample(image_network(seed), False, is_traced=True) for seed in range(100, 103))
    yield from (Sample(net, False, bits, "ram") for net, bits in islice(fused_corpus(), 1, 3))


def compressed(graph, bits):
    return compress_weights(graph, Compressing(bits), Target(None, None), None, no_progress)


@functools.cache
def probe_graphs():
    """A few layers for every kernel. New operators leave them as they are."""
    net = Builder(dtype=TYPES[0])
    for name in (
        "GATHER",
        "MEAN",
        "RESIZE_BILINEAR",
        "SOFTMAX",
        "TANH",
        "TRANSPOSE",
        "BATCH_MATMUL",
    ):
        sweep(net, name, 2)
    nets = (net, common_layers(0, TYPES[0]), common_layers(1, TYPES[2]), transposed_layers(180))
    return *(each.graph() for each in nets), compressed(wide_layers(90).graph(), 4)


def wide_layers(seed):
    """Those that take several chunks, blocks or vectors in the tuned kernels. No Mega holds them."""
    net = Builder(seed)
    for _ in range(LAYERS_PER_BUILD // 2):
        activation, channels = net.pick(RELU, RELU, NONE), net.pick(8, 16, 32, 64, 100, 128)
        source = net.input(1, net.pick(8, 64, 128, 200, 256, 400, 640))
        net.dense(source, channels, activation, per_channel=net.pick(0, 1))
        side = net.pick(4, 6, 8)
        source = net.input(1, side, side, net.pick(3, 16, 24, 32, 48, 64))
        net.conv(source, min(channels, 32), stride=net.pick((1, 1), (2, 2)), activation=activation)
    return with_usual_zero_points(net)


def fused_corpus():
    """Models whose layers read and write rows that lie apart, and the bits to compress each to."""
    for seed in range(70, 82):
        net = Builder(seed, TYPES[seed % 6 == 5])
        tensor = net.input(1, net.pick(12, 16, 20), net.pick(3, 4, 5, 6), net.pick(1, 3, 4))
        for _ in range(12):
            grown = add_common_layer(net, tensor) if tensor.shape[1] > 4 else None
            tensor = grown or tensor
        net.pool("AVERAGE_POOL_2D", tensor, tensor.shape[1:3])
        yield net, 4 if seed % 4 == 0 else None


def plain_corpus():
    yield from ((common_layers(seed, TYPES[0]), True) for seed in range(18))
    yield from ((common_layers(seed, TYPES[1]), True) for seed in range(18, 21))
    yield from ((common_layers(seed, TYPES[2]), True) for seed in range(21, 24))
    yield from ((common_network(seed), False) for seed in range(30, 40))
    for dtype in TYPES:
        for share in range(4):
            net = Builder(share, dtype)
            net.allows_other_judges = True
            for name in operators_for(dtype)[share::4]:
                sweep(net, name, 3)
            yield net, True
