"""Fused schedules as plans: their sizes, the checker that replays them, and the planner's use."""

from dataclasses import replace

import numpy as np
import pytest

import mcusplit
from mcusplit.compiler.kernels import Constant
from mcusplit.compiler.partition import Goal, place
from mcusplit.compiler.schedule import Loop, check_schedule
from mcusplit.compiler.schedule.replay import ScheduleError
from mcusplit.ir.graph import split
from mcusplit.target.board import load_board
from support.builder import Builder
from support.environment import cli, shared_model
from support.networks import bottlenecks, two_branches
from support.planning import brute_force
from support.random_layers.reductions import reduction
from support.tall_graphs import grow_tall_graph


def schedule_of(graph, board="qemu-m4", **goal):
    return place(graph, [load_board(board)], Goal(**goal)).devices[0].groups[0]


@pytest.mark.slow
@pytest.mark.sweep
@pytest.mark.parametrize("board", ["qemu-m4", "qemu-m55", "qemu-rv32"])
def test_random_graphs_pass_the_replay_and_never_grow(board):
    shares = []
    for seed in range(25):
        grow_tall_graph(net := Builder(), 1000 * len(board) + seed)
        graph = net.graph()
        fastest, smallest = (schedule_of(graph, board, optimize=x) for x in ("speed", "ram"))
        assert not fastest.loops
        shares.append(smallest.arena_bytes / fastest.arena_bytes)
    assert max(shares) <= 1
    assert np.median(shares) < 0.75


def with_stage(schedule, change):
    """With the second stage of the first loop changed."""
    loop = schedule.loops[0]
    first, second, *rest = loop.stages
    changed = replace(second, **change(second))
    phases = [
        Loop((first, changed, *rest), loop.trace) if x is loop else x for x in schedule.phases
    ]
    offsets = {**schedule.offsets, changed.step: schedule.offsets.get(second.step, 0)}
    return replace(schedule, phases=tuple(phases), offsets=offsets)


def with_output_rows(change):
    def changed(stage):
        (output, rows), *others = stage.step.row_tables.items()
        tables = dict([(output, Constant.of(change(rows.values))), *others])
        return {"step": replace(stage.step, row_tables=tables)}

    return changed


@pytest.mark.parametrize(
    "fault",
    [
        lambda stage: {"delay": stage.delay - 1},
        lambda stage: {"delay": stage.delay + 3},
        lambda stage: {"period": stage.period + 1},
        with_output_rows(lambda rows: rows + 4),
        with_output_rows(lambda rows: rows * 0),
        with_output_rows(lambda rows: rows + 30000),
    ],
)
def test_the_replay_catches_a_planted_fault(fault):
    schedule = schedule_of(bottlenecks().graph(), optimize="ram", stream_input=True)
    check_schedule(with_stage(schedule, lambda stage: {}))
    with pytest.raises(ScheduleError, match="is faulty"):
        check_schedule(with_stage(schedule, fault))


def test_the_replay_catches_a_reduction_along_the_wrong_axis():
    """Both read the same rows and write the same bytes, so every tag is in its place."""

    def reducing(axes):
        net = Builder()
        reduction(net, net.conv(net.input(1, 30, 6, 1), 6), "REDUCE_MAX", axes)
        return schedule_of(net.graph(), "host", optimize="ram")

    schedule, other = reducing((1, 3)), reducing((1, 2)).loops[0].stages[1].step.kernel
    with pytest.raises(ScheduleError, match=r"REDUCE_MAX.*made from other values"):
        check_schedule(with_stage(schedule, lambda x: {"step": replace(x.step, kernel=other)}))


def test_the_replay_catches_whole_tensors_that_overlap():
    schedule = schedule_of(bottlenecks().graph())
    for step in schedule.steps[:3]:
        (source,), (output,) = step.inputs, step.outputs
        offsets = {**schedule.offsets, output: schedule.offsets[source]}
        with pytest.raises(ScheduleError, match=f"layer {step.layer.number} .*live byte"):
            check_schedule(replace(schedule, offsets=offsets, arena_bytes=1 << 20))


def test_fusion_starts_when_ram_is_short_and_does_no_more_than_it_must():
    path, found = shared_model("resnet"), []
    for kibibytes in (64, 44, 30, 20, 15):
        analysis = mcusplit.analyze(path, [f"qemu-m4:ram={kibibytes}K"])
        assert analysis.fits
        found.append(analysis.devices[0].instructions)
    assert found == sorted(found)
    assert found[0] < found[1] < found[-1]


def test_the_planner_fuses_before_it_adds_a_board():
    analysis = mcusplit.analyze(shared_model("vww"), ["qemu-m4:ram=32K"] * 3, prune=False)
    assert (analysis.fits, len(analysis.devices)) == (True, 1)


@pytest.mark.slow
@pytest.mark.sweep
@pytest.mark.parametrize("ram_bytes", [4000, 4600, 5400, 7000])
def test_a_long_run_is_found_where_shorter_ones_do_not_fit(ram_bytes):
    """A cut inside a block would hold its widest tensor whole."""
    graph, counts = bottlenecks(height=16).graph(), []
    whole = place(graph, [load_board("qemu-m4")], Goal(optimize="ram")).devices[0]
    for share in (0.7, 0.9, 1.1):
        boards = [load_board(f"qemu-m4:flash={int(share * whole.flash_bytes)},ram={ram_bytes}")] * 2
        placement, best = place(graph, boards, Goal()), brute_force(graph, boards, Goal())
        counts.append(len(placement.devices) if placement.fits else None)
        assert counts[-1] == (best and best[1])
    assert counts[-1] == 1 or ram_bytes < whole.ram_bytes


def test_branches_run_in_the_order_that_holds_least():
    net = Builder()
    source = net.input(1, 8)
    wide = [net.dense(source, 1000) for _ in range(4)]
    for tensor in wide:
        net.dense(tensor, 2)
    fastest, smallest = (schedule_of(net.graph(), "host", optimize=x) for x in ("speed", "ram"))
    assert fastest.arena_bytes >= 4000
    assert smallest.arena_bytes < 1030
    order = [step.layer.number for step in smallest.steps]
    assert order[1::2] == [number + 4 for number in order[::2]]


def test_a_global_pool_keeps_sums_and_not_rows():
    net = Builder()
    net.pool("AVERAGE_POOL_2D", net.conv(net.input(1, 40, 8, 1), 32), (40, 8))
    assert schedule_of(net.graph(), "host", optimize="ram").arena_bytes <= 320 + 256 + 128 + 32


def test_the_source_does_not_grow_with_the_rows(tmp_path):
    def calls(height):
        model = bottlenecks(height=height).save(tmp_path)
        mcusplit.generate(model, ["host"], tmp_path / "out", optimize="ram", stream_input=True)
        return (tmp_path / "out/src/device0_host/net_model.c").read_text().count("(row, row + 1")

    assert 5 < calls(200) <= calls(100) <= len(bottlenecks().layers) + 1


def test_an_input_that_is_too_large_is_named_with_the_option_that_helps():
    arguments = ["analyze", shared_model("vww"), "--board", "qemu-m4:ram=20K"]
    assert "--stream-input, so that the input's 27,648" in cli(*arguments, status=2).stderr
    cli(*arguments, "--stream-input")


def test_what_cannot_be_streamed_is_refused(tmp_path):
    net, outputs = two_branches()
    with pytest.raises(mcusplit.InputError, match="one input"):
        place(net.graph(outputs), [load_board("host")], Goal(stream_input=True))
    net = Builder()
    source = net.input(1, 6, 6, 2)
    net.add(net.conv(source, 2), source)
    graph = net.graph()
    with pytest.raises(mcusplit.InputError, match="Cut after its last reader"):
        place(graph, [load_board("host")], Goal(stream_input=True), split(graph, [0]))
    with pytest.raises(mcusplit.UnsupportedError, match="only the native back end streams"):
        mcusplit.generate(
            net.save(tmp_path), ["esp32dev"], tmp_path / "out", backend="tflm", stream_input=True
        )
