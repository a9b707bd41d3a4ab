"""Chains of `host` boards, whose wires can be tampered with."""

import contextlib
import shutil
import socket
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest

import mcusplit
from mcusplit.device.link.frames import Frame, FrameReader
from mcusplit.target.plan import elf_path, read_plan
from mcusplit.target.protocol import Refusal, Reply, Request
from support.checks import judged_values
from support.environment import edited_board
from support.networks import chain, lossy, two_branches

pytestmark = pytest.mark.usefixtures("wheel")
HERE = Path(__file__).parent
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Wconversion", "-Werror", "-fsanitize=address,undefined"]
STRICT += ["-fno-sanitize-recover=all", "-O1"]
RANDOM = np.random.default_rng(0)
SAMPLES = {
    name: RANDOM.integers(-128, 128, (20, 1, n), np.int8)
    for name, n in (("left", 12), ("right", 5))
}


def generate(folder, boards, width=40, **options):
    net, outputs = two_branches(width)
    small = edited_board("host", folder, ("4096", "48"))
    boards = [small if name == "host" else name for name in boards]
    options = {"split_at": [1, 3], "link": "chain"} | options
    mcusplit.generate(net.save(folder, outputs), boards, folder / "out", **options)
    return folder / "out"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    out = generate(tmp_path_factory.mktemp("chain"), ["host"] * 3)
    mcusplit.build(out)
    return out


def elves(project):
    return [elf_path(project, device) for device in read_plan(project).boards]


def test_tensors_go_from_board_to_board_and_samples_overlap(project):
    reader, seen = FrameReader(), []

    def listen(data):
        seen.extend(reader.feed(data))
        return data

    with chain(project, wires=[{}, {"to_device": listen}]) as (url, _):
        assert mcusplit.verify(project, ports=[url], samples=6).ok
    writes = {(frame.source, frame.destination) for frame in seen if frame.kind == Request.WRITE}
    assert writes == {(0, 2), (1, 2), (1, 3)}


@pytest.mark.parametrize("count", [100, pytest.param(1000, marks=pytest.mark.sweep(keep=0))])
def test_many_inferences_on_lossy_wires_give_no_wrong_result(count, project):
    faults = []
    wires = [
        {"to_device": lossy(2 * i, faults), "to_host": lossy(2 * i + 1, faults)} for i in range(3)
    ]
    with chain(project, wires=wires) as (url, _):
        result = mcusplit.verify(project, ports=[url], samples=count, timeout_seconds=30)
    assert (result.ok, [device.samples_checked for device in result.devices]) == (True, [count] * 3)
    assert len(faults) > count


def test_a_board_that_resets_in_mid_tensor_recovers(project, caplog):
    """The wire is moved to a second copy of the board, which has just started."""
    with (
        chain(project, elves(project)[2:]) as (first, _),
        chain(project, elves(project)[2:]) as (second, _),
    ):
        ends = [
            socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])))
            for url in (first, second)
        ]
        reader, writes = FrameReader(), []

        def serve():
            with contextlib.suppress(OSError), listener.accept()[0] as near:
                for end in ends:
                    threading.Thread(target=relay, args=(end, near), daemon=True).start()
                while data := near.recv(4096):
                    for frame in reader.feed(data):
                        is_mid_tensor = frame.kind == Request.WRITE and any(frame.payload[4:8])
                        if is_mid_tensor:
                            writes.append(frame)
                        ends[len(writes) >= 5].sendall(frame.encode())

        def relay(end, near):
            with contextlib.suppress(OSError):
                while data := end.recv(4096):
                    near.sendall(data)

        with socket.create_server(("127.0.0.1", 0)) as listener, ends[0], ends[1]:
            threading.Thread(target=serve, daemon=True).start()
            last_url = f"socket://127.0.0.1:{listener.getsockname()[1]}"
            with chain(project, elves(project)[:2], last_url=last_url) as (url, _):
                assert mcusplit.verify(project, ports=[url]).ok
    assert "device2_edited_host restarted" in caplog.text


def test_a_board_that_dies_is_named(project):
    with chain(project) as (url, emulations):

        def kill_the_second(step, done, total):
            if done == 2:
                emulations[1].process.kill()

        with pytest.raises(mcusplit.DeviceError, match=r"^device1_\w+ did not answer"):
            mcusplit.verify(project, ports=[url], timeout_seconds=1, progress=kill_the_second)


def test_swapped_boards_and_another_plan_are_named(project, tmp_path):
    first, second, third = elves(project)
    with (
        chain(project, [first, third, second]) as (url, _),
        pytest.raises(
            mcusplit.StaleFirmwareError, match=r"device2_\w+ is where device1_\w+ should be"
        ),
    ):
        mcusplit.verify(project, ports=[url])
    other = generate(tmp_path, ["host"] * 3, width=41)
    with (
        chain(project) as (url, _),
        pytest.raises(mcusplit.StaleFirmwareError, match=r"device0_\w+ runs stale"),
    ):
        mcusplit.verify(other, ports=[url])


def compiled(project, source):
    (own,) = project.glob("src/device0_*")
    command = [
        "cc",
        *STRICT,
        "-I",
        own,
        "-I",
        project / "include",
        HERE / source,
        own / "net_model.c",
    ]
    program = project.with_name(Path(source).stem)
    subprocess.run([*command, *project.glob("src/link/*.c"), "-lm", "-o", program], check=True)
    return program


def run_first_board(project, chain_url=":0", pc_port=0):
    data = np.concatenate(list(SAMPLES.values()), 2).tobytes()
    command = [compiled(project, "first_board.c"), chain_url.rpartition(":")[2], str(pc_port)]
    return subprocess.run(command, input=data, stdout=subprocess.PIPE)


def right_bytes(project):
    names = [tensor.name for tensor in read_plan(project).outputs]
    values = judged_values(project / "reference.tflite", set(names), SAMPLES)
    return b"".join(sample[name].tobytes() for sample in values for name in names)


@pytest.mark.slow
def test_the_first_board_runs_a_lossy_chain_with_no_pc(project):
    faults = []
    wires = [{"to_device": lossy(i, faults), "to_host": lossy(9 + i, faults)} for i in range(2)]
    with chain(project, elves(project)[1:], wires) as (url, _):
        done = run_first_board(project, url)
    assert (done.returncode, done.stdout, bool(faults)) == (0, right_bytes(project), True)
    with chain(project, elves(project)[:0:-1]) as (url, _):
        assert run_first_board(project, url).returncode == 2


@contextlib.contextmanager
def serving(project, **options):
    with mcusplit.serve(project, port=0, **options) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_address
        server.shutdown()


@pytest.mark.slow
def test_a_device_hands_its_tail_to_the_pc_and_another_plan_cannot(tmp_path, caplog):
    out = generate(tmp_path, ["host", "python"], link="host")
    with serving(out) as (host, port):
        done = run_first_board(out, pc_port=port)
        assert (host, done.returncode, done.stdout) == ("127.0.0.1", 0, right_bytes(out))
        (tmp_path / "other").mkdir()
        other = generate(tmp_path / "other", ["host", "python"], width=41, link="host")
        done = run_first_board(other, pc_port=port)
    assert (done.returncode, done.stdout) == (2, b"")
    assert "was refused" in caplog.text


@pytest.mark.slow
def test_a_chain_may_end_on_the_pc(tmp_path):
    out = generate(tmp_path, ["host", "host", "python"])
    mcusplit.build(out)
    assert mcusplit.verify(out).ok
    with chain(out, elves(out)[1:]) as (url, _), serving(out) as (_, port):
        assert run_first_board(out, url, port).stdout == right_bytes(out)


def test_the_server_bounds_connections_and_frames(tmp_path):
    out = generate(tmp_path, ["host", "python"], link="host")
    hello = b"abcd\0" + bytes.fromhex(read_plan(out).devices[0].fingerprint)
    with serving(out, max_connections=1) as address, socket.create_connection(address) as first:
        requests = [(Request.INVOKE, b"\2\0"), (Request.HELLO, hello), (Request.WRITE, bytes(5000))]
        requests += [
            (Request.INVOKE, b"\2\0"),
            (Request.READ, b"\2" + bytes(9)),
            (Request.INVOKE, b"\0\0"),
        ]
        first.sendall(
            b"\xff" * 200_000
            + b"".join(Frame(2, 0, k, i, p).encode() for i, (k, p) in enumerate(requests))
        )
        reader, replies = FrameReader(), []
        while len(replies) < 5:
            replies += reader.feed(first.recv(4096))
        with socket.create_connection(address) as second:
            assert second.recv(1) == b""
    assert [r.payload[0] if r.kind == Reply.REFUSED else None for r in replies] == [
        Refusal.NO_SESSION,
        None,
        Refusal.INPUTS_MISSING,
        Refusal.NO_OUTPUTS,
        Refusal.ARGUMENT,
    ]


@pytest.mark.slow
@pytest.mark.parametrize("greets", [False, True])
def test_silent_clients_do_not_lock_the_server(greets, tmp_path):
    out = generate(tmp_path, ["host", "python"], link="host")
    hello = b"abcd\0" + bytes.fromhex(read_plan(out).devices[0].fingerprint)

    def greeted(connection):
        connection.sendall(Frame(2, 0, Request.HELLO, 0, hello).encode())
        return [reply.kind for reply in FrameReader().feed(connection.recv(4096))] == [Reply.DONE]

    with serving(out) as address, contextlib.ExitStack() as stack:
        for _ in range(8 if greets else 100):
            silent = stack.enter_context(socket.create_connection(address))
            assert not greets or greeted(silent)
        assert greeted(stack.enter_context(socket.create_connection(address, timeout=8)))


def test_the_cut_to_the_pc_moves_without_building_again(tmp_path):
    out = generate(tmp_path, ["host", "python"], link="host", split_at=[0, 1, 3])
    mcusplit.build(out)
    shutil.rmtree(out / "src")
    for after, on_board in ((None, 3), (1, 2), (0, 1)):
        result = mcusplit.verify(out, offload_after=after)
        assert (result.ok, [len(device.groups) for device in result.devices]) == (
            True,
            [on_board, 4 - on_board],
        )
    with pytest.raises(mcusplit.InputError, match="Choose from 0, 1, 3"):
        mcusplit.verify(out, offload_after=2)


@pytest.mark.slow
def test_the_frame_parser_and_the_server_survive_fuzzing(project):
    back_bytes, onward_bytes, has_pushed = map(
        int, subprocess.check_output([compiled(project, "fuzz_link.c")]).split()
    )
    assert min(back_bytes, onward_bytes) > 100_000
    assert has_pushed
