import itertools
import json

import numpy as np
import pytest

import mcusplit
from mcusplit.ir.graph import split
from mcusplit.ir.graph.grouping import balanced_cuts
from mcusplit.model.frontends import load_model
from support.builder import Builder, residual_network
from support.checks import judged_values
from support.environment import cli_json, shared_model
from support.onnx_models import residual_cnn, run_onnx


@pytest.mark.parametrize("seed", range(8))
def test_balanced_cuts_are_as_good_as_any(seed):
    net = Builder(seed)
    x = net.input(1, 4)
    for _ in range(8):
        x = net.pick(net.dense, net.dense, lambda x, _: net.add(x, x))(x, net.pick(1, 3, 10, 40))
    graph = net.graph()

    def heaviest(cuts):
        return max(
            sum(layer.weight_bytes for layer in group.layers) for group in split(graph, cuts)
        )

    for parts in (1, 2, 3, 5, 8):
        cuts = balanced_cuts(graph, parts)
        assert len(cuts) == parts - 1
        assert heaviest(cuts) == min(map(heaviest, itertools.combinations(range(7), parts - 1)))


def test_auto_reports_shares_and_points_to_parts(caplog):
    assert len(mcusplit.segment(shared_model("vww"), auto=2).segments) == 3
    assert "99.8%" in caplog.text
    assert "--parts 3" in caplog.text


def test_config_works_on_tflite(tmp_path, wheel):
    net = residual_network()
    stem, branch = (net.layers[number].outputs[0].name for number in (0, 2))
    parts = [{"start_tensor_names": [stem], "end_tensor_names": [branch]}]
    (tmp_path / "config.json").write_text(json.dumps({"compiler": {"sub_configs": parts}}))
    result = cli_json("split", net.save(tmp_path), "--config", tmp_path / "config.json")
    assert [group["inputs"] for group in result["groups"]] == [["image"], [stem], [stem, branch]]
    assert result["checks"] == [
        {"files": "tflite", "samples": 3, "ok": True, "largest_difference": 0}
    ]


def test_segments_at_forks_and_merges_run_like_the_model(tmp_path, wheel):
    whole = mcusplit.segment(shared_model("resnet"))
    branches = whole.at_branches()
    assert [each.layers for each in branches.segments] == [
        (0,),
        (1, 2),
        (3,),
        (4, 5),
        (6,),
        (7,),
        (8, 9),
        (10,),
        (11, 12, 13, 14, 15),
    ]
    x = np.random.default_rng(0).integers(-128, 128, (1, 32, 32, 3), np.int8)
    values = branches.intermediates(x)
    (expected,) = judged_values(shared_model("resnet"), set(values), x)
    np.testing.assert_equal(values, expected)
    np.testing.assert_array_equal(branches(x[0]), whole(x))
    graph = branches.to_networkx()
    assert sorted(graph.successors("group_2")) == ["group_3", "group_4"]
    assert graph.edges["group_0", "group_1"]["tensors"] == list(branches.segments[0].outputs)


def test_subdividing_again_and_again():
    halves = mcusplit.segment(shared_model("ad01")).subdivide(count=2)
    assert [each.weight_bytes for each in halves.segments] == [135_712, 135_168]
    small = halves.subdivide(max_weight_bytes=90_000, only=["group_1"])
    assert [each.weight_bytes <= 90_000 for each in small.segments] == [False, True, True]
    finest = small.subdivide(by=lambda segment: segment.layers[:-1])
    assert len(finest.segments) == 10
    assert finest.same_function(halves)
    with pytest.raises(mcusplit.InputError, match="alone has 82,432"):
        halves.subdivide(max_weight_bytes=1000)


def test_comparing_by_function_and_by_structure(tmp_path):
    a, b = (
        mcusplit.segment(residual_network(seed).save(tmp_path, name=f"n{seed}")) for seed in (0, 1)
    )
    assert a.at_branches().same_structure(b.at_branches())
    assert not a.same_function(b)
    assert a.same_function(a.at_branches())
    assert not a.same_structure(a.at_branches())


def test_an_onnx_partition_is_called_saved_and_generated(tmp_path):
    net = residual_cnn()
    partition = mcusplit.segment(net.model()).at_branches()
    x = np.random.default_rng(0).normal(size=(4, 3, 16, 16))
    np.testing.assert_allclose(
        partition(x=x[:1]), run_onnx(net.save(tmp_path), x[:1])[0], atol=1e-6
    )
    coarse = mcusplit.segment(net.model(), parts=2)

    def save(segment, content):
        (tmp_path / segment.name).write_bytes(content)
        return load_model(tmp_path / segment.name).graph.inputs[0].dtype

    assert coarse.save(save, calibration=x) == [np.int8] * 2
    assert len(mcusplit.generate(coarse, ["host"] * 2, tmp_path / "out").plan.devices) == 2
