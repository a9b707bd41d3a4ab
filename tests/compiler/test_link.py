"""The host's side of the protocol against the C side, which runs under sanitizers."""

import contextlib
import socket
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

import mcusplit
from mcusplit.base.errors import DeviceError
from mcusplit.device.link.emulators import emulate
from mcusplit.device.link.frames import Frame, FrameReader
from mcusplit.target.plan import elf_path, read_plan
from mcusplit.target.protocol import Reply, Request
from support.builder import residual_network
from support.environment import SANITIZED_HOST
from support.networks import lossy
from support.proxy import tampering_proxy

INPUT_BYTES = 6 * 7 * 3
HELLO = (Request.HELLO, b"abcd")
INVOKE = (Request.INVOKE, b"\0\0")


def write(offset, count, group=0, index=0):
    return Request.WRITE, struct.pack("<HHI", group, index, offset) + bytes(count)


def read(offset, count, group=0):
    return Request.READ, struct.pack("<HHIH", group, 0, offset, count)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("link")
    board = folder / "narrow.toml"
    board.write_text(Path(SANITIZED_HOST).read_text().replace("4096", "300"))
    mcusplit.generate(residual_network().save(folder), [str(board)], folder / "out", split_at=[1])
    mcusplit.build(folder / "out")
    return folder / "out"


def answers(project, wire):
    elf = elf_path(project, read_plan(project).devices[0])
    return FrameReader().feed(
        subprocess.run([elf], input=wire, stdout=subprocess.PIPE, check=True).stdout
    )


def encode(*requests):
    return b"".join(
        Frame(1, 0, kind, i % 256, data).encode() for i, (kind, data) in enumerate(requests)
    )


@contextlib.contextmanager
def through_proxy(project, **tampering):
    device = read_plan(project).devices[0]
    with (
        emulate(device.board, elf_path(project, device)) as emulation,
        tampering_proxy(emulation.url, **tampering) as url,
    ):
        yield url


@pytest.mark.parametrize(
    ("requests", "code"),
    [
        ([write(0, 4)], 0x40),
        ([HELLO, (99, b"\0\0")], 0x41),
        ([HELLO, write(0, INPUT_BYTES + 1)], 0x41),
        ([HELLO, write(0, 4, group=7)], 1),
        ([HELLO, write(0, 4), write(8, 4)], 0x42),
        ([HELLO, write(0, INPUT_BYTES - 1), INVOKE], 0x42),
        ([HELLO, write(0, INPUT_BYTES), INVOKE, INVOKE], 0x42),
        ([HELLO, write(0, INPUT_BYTES), read(0, 4)], 0x43),
        ([HELLO, write(0, INPUT_BYTES), INVOKE, read(0, 4, group=1)], 0x43),
        ([HELLO, write(0, INPUT_BYTES), INVOKE, write(0, 4), read(0, 4)], 0x43),
        ([HELLO, write(0, INPUT_BYTES), INVOKE, read(2**32 - 2, 4)], 0x41),
        ([HELLO, write(0, INPUT_BYTES), INVOKE, read(0, 330)], 0x41),
    ],
)
def test_a_request_out_of_turn_is_refused(requests, code, project):
    *earlier, last = answers(project, encode(*requests))
    assert all(reply.kind != Reply.REFUSED for reply in earlier)
    assert (last.kind, last.payload) == (Reply.REFUSED, bytes([code]))


def test_a_repeated_invoke_runs_once(project):
    repeat = Frame(1, 0, Request.INVOKE, 2, b"\0\0").encode()
    replies = answers(project, encode(HELLO, write(0, INPUT_BYTES), INVOKE) + repeat)
    assert [reply.kind for reply in replies[2:]] == [Reply.STARTED, Reply.DONE, Reply.DONE]


def test_frames_for_others_and_replies_are_ignored(project):
    wire = Frame(2, 0, Request.HELLO, 1, b"abcd").encode() + Frame(1, 0, Reply.DONE, 1).encode()
    assert [reply.sequence for reply in answers(project, wire + encode(HELLO))] == [0]


def test_random_bytes_and_random_requests_do_no_harm(project):
    random = np.random.default_rng(0)
    requests = [
        (
            int(random.integers(13)),
            bytes(random.choice([0, 0, 0, 1, 255], random.choice([0, 2, 8, 10, 60, 400])).tolist()),
        )
        for _ in range(3000)
    ]
    wire = (
        random.bytes(100_000)
        + b"\xff" * 5000
        + encode(*requests)
        + encode((Request.HELLO, b"last"))
    )
    assert answers(project, wire)[-1].payload.startswith(b"last")


def test_boot_noise_and_a_deaf_start_are_survived(project):
    heard = []

    def deaf_at_first(data):
        heard.append(data)
        return b"\xf0\xf0\r" + data if len(heard) > 2 else b""

    banner = (
        b"ets Jun  8 2016 rst:0x1\r\n\0\xf0"
        + Frame(0, 1, Reply.DONE, 1, b"stale answer!!!").encode()
    )
    with through_proxy(project, to_device=deaf_at_first, to_host=bytes, banner=banner) as url:
        assert mcusplit.verify(project, ports=[url], samples=2).ok


def test_a_lossy_wire_gives_right_answers(project):
    faults = []

    with through_proxy(
        project, to_device=lossy(1, faults, 1 / 700), to_host=lossy(2, faults, 1 / 700)
    ) as url:
        assert mcusplit.verify(project, ports=[url], timeout_seconds=30).ok
    assert len(faults) >= 10


def test_a_restart_in_mid_tensor_repeats_the_sample(project, caplog):
    reader = FrameReader()

    def lose_session_once(data):
        frames = reader.feed(data)
        refusal = Frame(0, 1, Reply.REFUSED, 7, b"\x40")
        return b"".join((refusal if x.sequence == 7 else x).encode() for x in frames)

    with through_proxy(project, to_host=lose_session_once) as url:
        assert mcusplit.verify(project, ports=[url], samples=2).ok
    assert "restarted" in caplog.text


def test_silence_is_reported_with_what_the_board_last_said(project):
    with (
        through_proxy(project, to_host=lambda _: b"Guru Meditation\x1b") as url,
        pytest.raises(DeviceError, match=r"did not answer.*Guru Meditation"),
    ):
        mcusplit.verify(project, ports=[url], timeout_seconds=1)


def test_a_closed_port_is_named(project):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(DeviceError, match="Cannot open socket://"):
            mcusplit.verify(project, ports=[f"socket://127.0.0.1:{unused.getsockname()[1]}"])
