"""Dead channels: what goes, what must stay, and that no output changes."""

import numpy as np
import pytest

import mcusplit
from mcusplit.ir.ops import interpret_all
from mcusplit.model.frontends import load_model
from mcusplit.model.simplify import prune
from support.builder import RELU, SAME, VALID, Builder, reach
from support.checks import assert_firmware_is_right
from support.environment import SANITIZED_HOST, shared_model
from support.faults import flip_weights
from support.tall_graphs import grow_tall_graph

pytestmark = pytest.mark.usefixtures("wheel")
DEAD = [1, 2, 5, 6]


def with_dead_filters(net, source, dead=DEAD, bias=None, **options):
    """Eight channels. The dead ones hold what their biases make, far from the zero point."""
    weights = net.random.integers(-127, 128, (8, 1, 1, source.shape[3]))
    weights[dead] = 0
    output = net.conv(source, 8, kernel=(1, 1), weights=weights, **options)
    biases = net.layers[-1].inputs[2]
    biases.data[dead] = (
        0.3 * reach(output) / biases.quantization.scales[dead] if bias is None else bias
    )
    return output


def width(layer):
    return (1, *(size for tensor in layer.outputs for size in tensor.shape))[-1]


def channels_left(path):
    graph = load_model(path).graph
    pruned = prune(graph, interpret_all(graph), channel_step=4)
    return [width(layer) for layer in (pruned.graph if pruned else graph).layers]


@pytest.mark.parametrize(
    ("padding", "bias", "left"), [(VALID, None, 4), (SAME, 0, 4), (SAME, None, 8)]
)
def test_a_constant_folds_unless_padding_would_stand_for_it(padding, bias, left, tmp_path):
    net = Builder(1)
    net.conv(with_dead_filters(net, net.input(1, 5, 6, 3), bias=bias), 6, padding=padding)
    assert channels_left(net.save(tmp_path)) == [left, 6]
    assert_firmware_is_right(net.save(tmp_path), [SANITIZED_HOST], tmp_path)


def test_folding_through_padding_would_be_wrong_at_the_borders(tmp_path, monkeypatch):
    net = Builder(1)
    net.conv(with_dead_filters(net, net.input(1, 5, 6, 3)), 6)
    with monkeypatch.context() as patch:
        patch.setattr("mcusplit.ir.ops.window.Window.is_padded", False)
        mcusplit.generate(net.save(tmp_path), ["host"], tmp_path / "out")
    mcusplit.build(tmp_path / "out")
    assert not mcusplit.verify(tmp_path / "out", trace=False).ok


@pytest.mark.parametrize(("padding", "left"), [(VALID, 4), (SAME, 8)])
def test_a_constant_that_a_padded_depthwise_layer_spoils_stays(padding, left, tmp_path):
    net = Builder(2)
    spread = net.depthwise(with_dead_filters(net, net.input(1, 5, 6, 3)), padding=padding)
    net.conv(spread, 6, kernel=(1, 1))
    assert channels_left(net.save(tmp_path)) == [left, left, 6]
    assert_firmware_is_right(net.save(tmp_path), ["host"], tmp_path)


def test_channels_go_through_sums_pools_and_reshapes_but_not_through_a_cut(tmp_path):
    net = Builder(3)
    source = net.input(1, 4, 4, 3)
    both = net.add(with_dead_filters(net, source), with_dead_filters(net, source, [0, *DEAD]), RELU)
    net.dense(net.reshape(net.pool("AVERAGE_POOL_2D", both, (4, 4)), 1, 8), 3, has_bias=False)
    path = net.save(tmp_path)
    assert channels_left(path) == [4, 4, 4, 4, 4, 3]
    for cuts in ([], [2]):
        assert_firmware_is_right(path, ["host"], tmp_path, split_at=cuts)
    assert channels_left(net.save(tmp_path, [both, net.layers[-1].outputs[0]])) == [8] * 5 + [3]


def test_a_trace_numbers_channels_as_the_model_does(tmp_path):
    net, out = Builder(4), tmp_path / "out"
    net.conv(with_dead_filters(net, net.input(1, 5, 6, 3), [0, 1, 2, 3]), 6, kernel=(1, 1))
    (point, _) = mcusplit.generate(net.save(tmp_path), ["host"], out).plan.groups[0].trace_points
    assert (point.tensor.shape, point.channels) == ((1, 5, 6, 8), (4, 5, 6, 7))
    flip_weights(out / "src/device0_host/net_model.c", 0)
    mcusplit.build(out)
    found = mcusplit.verify(out).devices[0].difference.layer
    assert (found.number, found.ranges[3]) == (0, (4, 7))


@pytest.mark.slow
def test_random_graphs_with_dead_filters_and_columns(tmp_path):
    net = Builder()
    for seed in range(100, 120):
        grow_tall_graph(net, seed)
    for layer in (x for x in net.layers if x.operator in ("CONV_2D", "DEPTHWISE_CONV_2D")):
        weights = layer.inputs[1].data
        axis = net.pick(0, 3)
        if weights.shape[axis] > 4:
            np.moveaxis(weights, axis, 0)[net.random.random(weights.shape[axis]) < 0.7] = 0
    path = net.save(tmp_path)
    whole = [width(layer) for layer in load_model(path).graph.layers]
    assert sum(np.not_equal(channels_left(path), whole)) >= 10
    assert_firmware_is_right(path, ["host"], tmp_path, samples=3, state="keep")


def test_the_planner_counts_what_is_left_and_cuts_keep_every_channel(tmp_path):
    path, boards = shared_model("vww"), ["qemu-m4:flash=128K"] * 3
    assert [len(mcusplit.analyze(path, boards, prune=x).devices) for x in (True, False)] == [1, 3]
    analysis = mcusplit.analyze(path, ["qemu-m4:flash=48K"] * 3)
    assert (analysis.fits, len(analysis.devices)) == (True, 2)
    assert_firmware_is_right(path, ["host"], tmp_path, split_at=analysis.split_at, samples=2)
