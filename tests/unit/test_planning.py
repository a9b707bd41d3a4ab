import csv
import itertools

import numpy as np
import pytest

import mcusplit
from mcusplit.compiler.schedule.packing import Block, pack
from mcusplit.ir.graph import all_cuts, split
from mcusplit.model.frontends import load_model
from support.builder import Builder
from support.environment import MLPERF, shared_file, shared_model


def test_two_tensors_cross_a_cut_through_a_residual_block():
    graph = load_model(shared_model("resnet")).graph
    cut = all_cuts(graph)[5]
    assert (cut.after, cut.tensors, cut.elements) == (5, 2, 32 * 32 * 16 + 16 * 16 * 32)
    first, second = split(graph, [5])
    assert set(first.outputs) == set(second.inputs)
    assert len(first.outputs) == 2


def test_a_tensor_skips_groups_that_do_not_read_it():
    net = Builder()
    early = net.dense(net.input(1, 4), 4)
    late_input = net.input(1, 4)
    net.add(net.add(net.dense(early, 4), late_input), early)
    groups = split(net.graph(), [0, 1, 2])
    assert [early in group.inputs for group in groups] == [False, True, False, True]
    assert [late_input in group.inputs for group in groups] == [False, False, True, False]


@pytest.mark.parametrize("seed", range(20))
def test_blocks_that_are_alive_together_never_overlap(seed):
    random = np.random.default_rng(seed)
    starts = random.integers(0, 15, 30).tolist()
    blocks = [
        Block(int(random.integers(1, 500)), t, t + int(random.geometric(0.4)) - 1) for t in starts
    ]
    offsets = pack(blocks, 4)
    assert all(offset >= 0 and offset % 4 == 0 for offset in offsets.values())
    for a, b in itertools.combinations(blocks, 2):
        if a.first_step <= b.last_step and b.first_step <= a.last_step:
            assert (
                offsets[a] + a.size_bytes <= offsets[b] or offsets[b] + b.size_bytes <= offsets[a]
            )


@pytest.mark.parametrize("name", MLPERF)
def test_the_arena_reaches_the_floor_of_whole_tensors(name):
    with shared_file("baselines/models.csv").open() as file:
        row = next(row for row in csv.DictReader(file) if row["model"] == name)
    analysis = mcusplit.analyze(shared_model(name), ["host"])
    assert analysis.devices[0].arena_bytes == int(row["activation_floor_bytes"])
    assert sum(layer.macs for layer in analysis.layers) == int(row["macs"])
