"""Small models for several boards, and chains of emulators that a test can interfere with."""

import contextlib

import numpy as np

from mcusplit.device.link.emulators import emulate
from mcusplit.target.plan import elf_path, read_plan
from support.builder import RELU, Builder
from support.proxy import tampering_proxy
from support.random_layers import add_layer


def two_branches(width=8):
    """Two inputs. With cuts after 1 and 3, one tensor skips a board and one output leaves early."""
    net = Builder(2)
    left = net.dense(net.dense(net.input(1, 12, name="left"), width, RELU), width)
    right = net.dense(net.input(1, 5, name="right"), width)
    early = net.add(left, right)
    merged = net.dense(net.add(net.dense(early, width), left), 3)
    return net, [merged, early]


def bottlenecks(height=24, width=24):
    """An image through two inverted residual blocks, which are wide inside, to five scores."""
    net = Builder(5)
    tensor = net.conv(net.input(1, height, 10, 3, name="image"), 4, activation=RELU)
    for _ in range(2):
        wide = net.depthwise(
            net.conv(tensor, width, kernel=(1, 1), activation=RELU), activation=RELU
        )
        tensor = net.add(tensor, net.conv(wide, 4, kernel=(1, 1)))
    net.dense(net.pool("AVERAGE_POOL_2D", tensor, (height, 10)), 5)
    return net


def stateful_model(folder):
    """An LSTM, a delay through a variable, and an SVDF: layers 2 to 6 once handles are gone."""
    net = Builder(seed=4)
    add_layer(net, "UNIDIRECTIONAL_SEQUENCE_LSTM", net.input(1, 4, 3))
    sequence = net.layers[-1].outputs[0]
    flat = net.reshape(sequence, 1, sequence.elements)
    add_layer(net, "READ_VARIABLE", flat)
    add_layer(net, "SVDF", net.layers[-2].outputs[0])
    return net.save(folder, [sequence, net.layers[-1].outputs[0], net.layers[-3].outputs[0]])


def lossy(seed, faults, rate=1 / 1000):
    """Drops, doubles or changes a byte now and then, and counts that in `faults`."""
    random = np.random.default_rng(seed)

    def change(data):
        pieces = [bytes([byte]) for byte in data]
        for at in np.flatnonzero(random.random(len(data)) < rate):
            faults.append(at)
            flipped = bytes([data[at] ^ 1 << random.integers(8)])
            pieces[at] = [b"", pieces[at] * 2, flipped][random.integers(3)]
        return b"".join(pieces)

    return change


@contextlib.contextmanager
def chain(folder, elves=None, wires=(), last_url=None):
    """Yields the first URL and each emulation. `wires` has the proxy settings before each board."""
    devices = read_plan(folder).boards
    elves = elves or [elf_path(folder, device) for device in devices]
    with contextlib.ExitStack() as stack:
        url, emulations = last_url, []
        for place in reversed(range(len(elves))):
            emulations.insert(0, stack.enter_context(emulate(devices[0].board, elves[place], url)))
            url = emulations[0].url
            if place < len(wires) and wires[place]:
                url = stack.enter_context(tampering_proxy(url, **wires[place]))
        yield url, emulations
