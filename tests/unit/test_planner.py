import json

import numpy as np
import pytest

import mcusplit
from mcusplit.compiler.partition import Goal, place
from mcusplit.target.board import load_board, with_backends
from support.builder import Builder
from support.environment import cli, shared_model
from support.networks import two_branches
from support.planning import brute_force, cost


def random_case(seed):
    net = Builder(seed)
    tensors = [net.input(1, net.pick(8, 40))]
    while len(net.layers) < 6:
        source = net.pick(*tensors[-2:])
        mates = [t for t in tensors if t.shape == source.shape and t is not source]
        width = net.pick(8, 40, 40, 90)
        tensors.append(
            net.add(source, mates[0]) if mates and net.pick(0, 1) else net.dense(source, width)
        )
    kinds = [
        net.pick("qemu-m4", "qemu-m0")
        + f":flash={net.pick(7, 10, 14, 20)}K,ram={net.pick(1900, 2100, 9000)}"
        for _ in range(2)
    ]
    boards = with_backends([load_board(net.pick(*kinds)) for _ in range(3)], "native", ())
    return net.graph(), boards


@pytest.mark.sweep(per="objective")
@pytest.mark.slow
@pytest.mark.parametrize("link", ["host", "chain"])
@pytest.mark.parametrize("objective", ["latency", "throughput", "balance"])
def test_the_search_equals_brute_force(objective, link):
    counts = []
    for seed in range(14):
        graph, boards = random_case(seed)
        goal = Goal(objective, link, baud=(0, 2_000_000, None)[seed % 3])
        placement = place(graph, boards, goal)
        if not placement.parts:
            found = cost(placement.devices, placement.timing, objective) if placement.fits else None
            assert found == brute_force(graph, boards, goal), seed
            counts.append(found and found[1])
    assert len(counts) >= 8 and len(set(counts)) >= 2  # noqa: PT018


def test_latency_uses_no_more_boards_than_it_needs(caplog):
    analysis = mcusplit.analyze(shared_model("ad01"), ["qemu-m4:flash=128K"] * 4)
    assert (analysis.fits, len(analysis.devices)) == (True, 3)
    assert "needs only 3 of the 4 boards" in caplog.text


def test_unlike_boards_take_the_parts_that_suit_them_in_any_order():
    roomy_flash, roomy_ram = "qemu-m4:flash=256K,ram=16K", "qemu-m4:flash=48K,ram=64K"
    analysis = mcusplit.analyze(shared_model("vww"), [roomy_flash, roomy_ram], prune=False)
    assert [device.groups for device in analysis.devices] == [["group_1"], ["group_0"]]
    assert analysis.fits


def test_the_pc_takes_what_the_boards_cannot():
    analysis = mcusplit.analyze(shared_model("ad01"), ["qemu-m4:flash=128K", "python"])
    assert ([d.board for d in analysis.devices], analysis.split_at) == (["qemu-m4", "python"], [2])


@pytest.mark.parametrize(
    ("model", "boards", "message"),
    [
        (
            "ad01",
            ["qemu-m4:flash=128K"] * 2,
            r"(?s)flash.* short; layer \d.*fits with 1 more qemu-m4",
        ),
        ("ad01", ["qemu-m4:flash=64K"], r"fits with \d more"),
        (
            "vww",
            ["qemu-m4:ram=20K"] * 3,
            r"(?s)RAM.* short; layer \d \(CONV_2D\) sets the floor.*more RAM",
        ),
    ],
)
def test_what_does_not_fit_says_by_how_much_and_what_would_help(model, boards, message, tmp_path):
    with pytest.raises(mcusplit.DoesNotFitError, match=message):
        mcusplit.generate(shared_model(model), boards, tmp_path / "out")


def test_analyze_labels_its_times_as_estimates_and_the_link_follows_the_baud():
    slow, fast, free = (
        mcusplit.analyze(shared_model("kws"), ["qemu-m4"], baud=baud).devices[0]
        for baud in (9600, 96000, 0)
    )
    assert (slow.link_ms, free.link_ms) == (pytest.approx(10 * fast.link_ms), 0)
    assert 1 < slow.link_ms / (502 * 10 / 9.6) < 1.2
    assert "link ms (estimate)" in cli("analyze", shared_model("kws"), "--board", "qemu-m4").stdout


def test_routes_and_wires_are_recorded_with_voltage_warnings(tmp_path):
    net, outputs = two_branches()
    boards = [f"--board={name}" for name in ("pico", "megaatmega2560", "esp32dev")]
    out = tmp_path / "out"
    done = cli(
        "generate",
        net.save(tmp_path, outputs),
        *boards,
        "--split-at=1,3",
        "--link=chain",
        "-o",
        out,
    )
    plan = json.loads((out / "plan.json").read_text())
    ways = [
        (r["source"]["address"], r["target"]["address"], r["is_direct"]) for r in plan["routes"]
    ]
    assert sorted(ways) == sorted(
        [
            (0, 1, False),
            (0, 2, False),
            (1, 2, True),
            (2, 0, False),
            (2, 3, True),
            (1, 3, True),
            (3, 0, False),
        ]
    )
    assert {device["board"]["link"]["window_bytes"] for device in plan["devices"]} == {63}
    dangers = [
        (w["source_pin"], w["target_pin"]) for w in plan["wires"] if "destroy" in w["warning"]
    ]
    assert dangers == [("18", "1"), ("16", "26")]
    assert "level shifter" in done.stdout
    assert "level shifter" in (out / "WIRING.md").read_text()


@pytest.mark.parametrize(
    ("boards", "options", "message"),
    [
        (["pico"] * 3, {"link": "chain"}, "No order of these boards will do"),
        (["pico", "pico", "esp32dev"], {"link": "chain"}, "Move it to an end"),
        (["qemu-m4", "renode-stm32f4"], {"link": "chain"}, "only be chained with each other"),
        (["python", "qemu-m4"], {}, "after the other boards"),
        (["qemu-m4"], {"baud": 1200}, "bootloaders"),
        (["qemu-m4"], {"objective": "speed"}, "latency, throughput, balance"),
    ],
)
def test_impossible_networks_are_explained(boards, options, message):
    with pytest.raises(mcusplit.InputError, match=message):
        mcusplit.analyze(shared_model("kws"), boards, **options)


def test_thousands_of_layers_are_planned_on_fewer_cuts():
    net = Builder()
    tensor = net.input(1, 4)
    for _ in range(1300):
        tensor = net.layer("MAXIMUM", [tensor, tensor], net.like(tensor, tensor.shape))
    boards = with_backends([load_board("qemu-m4")] * 2, "native", ())
    placement = place(net.graph(), boards, Goal("throughput", baud=0))
    assert np.abs(np.diff([len(group.layers) for group in placement.groups])) <= 4
