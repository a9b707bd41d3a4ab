"""Fused schedules and streamed input, compiled for the host."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import mcusplit
from mcusplit.device.link.emulators import emulate
from mcusplit.device.link.frames import Frame, FrameReader
from mcusplit.target.plan import elf_path, read_plan
from mcusplit.target.protocol import Refusal, Reply, Request
from support.checks import assert_firmware_is_right, judged_values
from support.environment import SANITIZED_HOST, edited_board
from support.faults import flip_weights
from support.networks import bottlenecks, lossy
from support.proxy import tampering_proxy
from support.tall_graphs import check_tall_graphs

pytestmark = pytest.mark.usefixtures("wheel")
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"]
STREAMED = {"optimize": "ram", "stream_input": True}


@pytest.mark.slow
def test_random_graphs_between_guard_bytes_under_sanitizers(tmp_path):
    schedules = check_tall_graphs(range(12), SANITIZED_HOST, tmp_path)
    assert sum(len(loop.stages) for each in schedules for loop in each.loops) > 20


def test_a_layer_inside_a_loop_is_traced(tmp_path):
    net, out = bottlenecks(), tmp_path / "out"
    del net.layers[-2:]  # Averaging would hide the fault.
    mcusplit.generate(net.save(tmp_path), ["host"], out, **STREAMED)
    source = out / "src/device0_host/net_model.c"
    assert re.search(r"layer 5 .*\n *if \(mcs_is_due", source.read_text())
    flip_weights(source, 5)
    mcusplit.build(out)
    found = mcusplit.verify(out).devices[0].difference.layer
    assert found.number == 5
    assert found.ranges[3][1] < 4  # The weights were those of the first four channels.


@pytest.fixture(scope="module")
def streamed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streamed")
    board = folder / "narrow.toml"
    board.write_text(Path(SANITIZED_HOST).read_text().replace("4096", "48"))
    mcusplit.generate(bottlenecks().save(folder), [str(board)], folder / "out", **STREAMED)
    mcusplit.build(folder / "out")
    return folder / "out"


def test_an_input_is_streamed_over_a_lossy_wire(streamed):
    device, faults = read_plan(streamed).devices[0], []
    wire = {"to_device": lossy(1, faults, 1 / 400), "to_host": lossy(2, faults, 1 / 400)}
    with (
        emulate(device.board, elf_path(streamed, device)) as emulation,
        tampering_proxy(emulation.url, **wire) as url,
    ):
        assert mcusplit.verify(streamed, ports=[url], samples=4).ok
    assert len(faults) > 5


def test_a_stream_takes_only_the_piece_that_it_asked_for_and_yields_to_a_new_host(streamed):
    frames = [
        Frame(1, 0, Request.HELLO, 1, b"abcd"),
        Frame(1, 0, Request.INVOKE, 2, b"\0\0"),
        Frame(1, 0, Reply.FEED, 2, (9).to_bytes(4, "little") + bytes(9)),
        Frame(1, 0, Reply.FEED, 1, bytes(4 + 5)),
        Frame(1, 0, Reply.FEED, 2, bytes(4 + 7)),
        Frame(1, 0, Request.INVOKE, 2, b""),
        *[Frame(1, 0, Request.HELLO, 3, b"efgh")] * 2,
        Frame(1, 0, Request.READ, 4, bytes(8) + b"\1\0"),
    ]
    elf, wire = (
        elf_path(streamed, read_plan(streamed).devices[0]),
        b"".join(x.encode() for x in frames),
    )
    done = subprocess.run([elf], input=wire, stdout=subprocess.PIPE, check=True)
    assert [(x.kind, x.payload[:1]) for x in FrameReader().feed(done.stdout)][2:] == [
        (Reply.NEEDS, b"\0"),
        (Reply.NEEDS, b"\7"),
        (Reply.NEEDS, b"\7"),
        (Reply.REFUSED, bytes([Refusal.LINK])),
        (Reply.DONE, b"e"),
        (Reply.REFUSED, bytes([Refusal.NO_OUTPUTS])),
    ]


@pytest.mark.parametrize(
    ("last", "link"), [("host", "chain"), ("host", "host"), ("python", "host")]
)
def test_the_first_of_several_devices_streams(last, link, tmp_path):
    board = edited_board("host", tmp_path, ("window_bytes = 4096", "window_bytes = 100"))
    model, options = bottlenecks().save(tmp_path), {"split_at": [4], "link": link, **STREAMED}
    assert_firmware_is_right(model, [board, last], tmp_path, **options)


def test_a_camera_feeds_a_library_and_may_fail(tmp_path):
    model, library = bottlenecks().save(tmp_path), tmp_path / "lib"
    plan = mcusplit.generate(model, [], library, form="c", **STREAMED).plan
    mcusplit.record(library, tmp_path / "g.npz")
    mcusplit.selftest(library, tmp_path / "g.npz", library / "net_selftest.h", samples=2)
    command = ["cc", *STRICT, "-fsanitize=address", "-I.", "net_model.c", "-lm"]
    subprocess.run([*command, "example/main.c"], cwd=library, check=True)
    subprocess.run([library / "a.out"], check=True)
    subprocess.run([*command, Path(__file__).with_name("camera.c")], cwd=library, check=True)
    pixels = np.random.default_rng(0).integers(0, 2, (1, 1, 24, 10, 3), np.uint8)
    done = subprocess.run(
        [library / "a.out"], input=pixels.tobytes(), stdout=subprocess.PIPE, check=True
    )
    (right,) = judged_values(model, {plan.outputs[0].name}, pixels.astype(np.float32))
    assert done.stdout == right[plan.outputs[0].name].tobytes()
