"""Small float models that plain int8 damages, each with samples, and the wheel's answers."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mcusplit.ir.graph import FLOAT32
from mcusplit.model.frontends import load_model
from support.builder import RELU, Builder
from support.checks import judged_values

UNITS = np.array([1, 2, 1, 300, 200, 400])
OFFSETS = np.array([0, 1, -1, 20, 0, -50])


@dataclass
class Case:
    path: Path
    calibration: np.ndarray
    unseen: np.ndarray


def case(net, folder, make_samples):
    random = np.random.default_rng(7)
    return Case(net.save(folder), *(make_samples(random, n).astype(FLOAT32) for n in (200, 100)))


def elementwise(net, operator, source, values, name=None):
    output = net.activation(source.shape, name=name)
    table = f"{operator.title()}Options"
    return net.layer(operator, [source, net.constant(values, FLOAT32)], output, table)


def classifier(net, source):
    hidden = net.dense(net.reshape(source, 1, source.elements), 24, RELU, has_bias=False)
    return net.dense(hidden, 5, has_bias=False)


def sensor(folder, *, is_folded=False):
    """Its channels are in units that differ some hundredfold."""
    net = Builder(1, FLOAT32)
    x = net.input(1, 9, 1, 6, name="window")
    if not is_folded:
        x = elementwise(net, "SUB", x, OFFSETS, "centred")
        x = elementwise(net, "MUL", x, 1 / UNITS, "normalised")
    classifier(net, net.conv(x, 8, (3, 1), has_bias=False))
    if is_folded:
        net.layers[0].inputs[1].data[:] /= UNITS
    offsets = 0 if is_folded else OFFSETS
    return case(net, folder, lambda random, n: random.normal(size=(n, 9, 1, 6)) * UNITS + offsets)


def plain(folder):
    net = Builder(2, FLOAT32)
    classifier(net, net.input(1, 20))
    return case(net, folder, lambda random, n: random.normal(size=(n, 20)))


def detector(folder):
    """One output holds four coordinates in pixels, and three scores."""
    net = Builder(3, FLOAT32)
    features = net.conv(net.input(1, 4, 5, 3), 8, activation=RELU)
    boxes = elementwise(net, "MUL", net.conv(features, 4, (1, 1)), 150, "boxes")
    logits = net.conv(features, 3, (1, 1))
    scores = net.layer("LOGISTIC", [logits], net.activation(logits.shape))
    joined = net.activation((1, 4, 5, 7), name="detections")
    net.layer("CONCATENATION", [boxes, scores], joined, "ConcatenationOptions", axis=3)
    return case(net, folder, lambda random, n: random.normal(size=(n, 4, 5, 3)))


def uneven(folder, activation):
    """The channels of one inner tensor differ a hundredfold, and the next weights undo that."""
    net = Builder(4, FLOAT32)
    x = net.conv(net.conv(net.input(1, 5, 6, 3), 8, activation=RELU), 8, (1, 1), has_bias=False)
    widening, gains = net.layers[-1], np.geomspace(1, 100, 8)
    gate = net.layer(
        "LOGISTIC" if activation == "SWISH" else activation, [x], net.activation(x.shape)
    )
    if activation == "SWISH":
        gate = net.layer("MUL", [x, gate], net.activation(x.shape), "MulOptions")
    x = net.depthwise(gate, has_bias=False)
    widening.inputs[1].data[:] *= gains[:, None, None, None]
    net.layers[-1].inputs[1].data[:] /= gains
    classifier(net, net.conv(x, 6, activation=RELU, has_bias=False))
    return case(net, folder, lambda random, n: random.normal(size=(n, 5, 6, 3)))


def wheel_answers(path, samples):
    """Each output's real values, by name."""
    outputs = load_model(path).graph.outputs
    runs = judged_values(path, {tensor.name for tensor in outputs}, samples)
    found = {t.name: np.array([run[t.name] for run in runs], float) for t in outputs}
    for tensor in (tensor for tensor in outputs if tensor.quantization):
        found[tensor.name] = (found[tensor.name] - tensor.zero_point) * tensor.scale
    return found


def wheel_answer(path, samples):
    (answer,) = wheel_answers(path, samples).values()
    return answer


def snr_db(right, given):
    return 10 * np.log10(np.square(right).sum() / np.square(given - right).sum())
