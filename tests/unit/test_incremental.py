"""--incremental as a rewrite of the graph. Other tests hold its firmware to the wheel."""

import numpy as np
import pytest

import mcusplit
from mcusplit.ir.graph import FLOAT32
from mcusplit.ir.ops import Reference
from mcusplit.model.frontends import load_model
from mcusplit.model.samples import seeded_samples
from mcusplit.model.streaming.flows import Flows
from mcusplit.model.streaming.incremental import incrementally, latest_rows
from support.builder import Builder
from support.environment import cli, shared_model
from support.random_layers import add_layer
from support.sliding_models import gesture_network, sliding_network


@pytest.mark.parametrize("first_seed", [0, 100])
def test_every_hop_gives_the_whole_models_outputs(first_seed, tmp_path):
    streamed = 0
    for seed in range(first_seed, first_seed + 100):
        net = sliding_network(seed)
        graph, hop = load_model(net.save(tmp_path)).graph, net.pick(1, 2, 3, 4, 8)
        (source,), (output,) = graph.inputs, graph.outputs[-1:]
        axis = 1 if source.shape[1] > 1 else 2
        flows, latest = Flows(graph, axis, hop), latest_rows(graph, axis, hop)
        hopping = incrementally(graph, flows, latest)
        own, whole, window = Reference(hopping), Reference(graph), source.starting_values
        streamed += len(flows.slidings)
        for sample in seeded_samples(hopping, source.shape[axis] // hop + 3, seed):
            window = np.concatenate([window, sample[latest]], axis).take(
                range(-source.shape[axis], 0), axis
            )
            ours, right = own.run(sample)[hopping.outputs[-1]], whole.run({source: window})[output]
            np.testing.assert_array_equal(ours, right, f"seed {seed}")
    assert streamed > 100


def analyzed(model, hop, *boards, **options):
    return mcusplit.analyze(
        model, boards, incremental=True, preprocessing=mcusplit.Preprocessing(stride=hop), **options
    )


def test_analyze_shows_the_saving_and_its_ram():
    kws = shared_model("kws")
    saving = analyzed(kws, 2).incremental
    assert 0.38 < saving.hop_macs / saving.whole_macs < 0.45
    printed = cli("analyze", kws, "--board", "qemu-m4", "--incremental", "--stride", 2).stdout
    assert f"{saving.kept_bytes:,} bytes of RAM" in " ".join(printed.split())


def test_a_hop_that_does_not_suit_is_explained_and_the_advice_holds(tmp_path, caplog):
    path = gesture_network().save(tmp_path)
    odd = analyzed(path, 7).incremental
    assert "moves the input of layer 7 (MAX_POOL_2D) by 7 rows" in caplog.text
    assert "--stride 6 suits" in caplog.text
    caplog.clear()
    assert analyzed(path, 6).incremental.hop_macs < odd.hop_macs / 2
    assert not caplog.text


@pytest.mark.parametrize(
    ("hop", "options", "words"),
    [
        (None, {}, "Give a --stride"),
        (128, {}, "overlap"),
        (4, {"stream_input": True}, "--stream-input"),
    ],
)
def test_what_cannot_slide_is_refused(hop, options, words, tmp_path):
    with pytest.raises(mcusplit.InputError, match=words):
        analyzed(gesture_network().save(tmp_path), hop, "host", **options)


def test_state_of_the_models_own_is_refused(tmp_path):
    net = Builder(dtype=FLOAT32)
    add_layer(net, "UNIDIRECTIONAL_SEQUENCE_LSTM", net.input(1, 8, 3))
    with pytest.raises(mcusplit.InputError, match="state of its own"):
        analyzed(net.save(tmp_path), 2, state="reset")
