import contextlib

import numpy as np
import pytest

import mcusplit
from mcusplit.device.link import connect
from mcusplit.device.link.emulators import emulate
from mcusplit.device.link.frames import Frame, FrameReader
from mcusplit.target.plan import elf_path, read_plan
from mcusplit.target.protocol import Reply
from support.checks import assert_firmware_is_right
from support.environment import SANITIZED_HOST
from support.networks import stateful_model
from support.proxy import tampering_proxy

pytestmark = pytest.mark.usefixtures("wheel")
SAME_THREE_TIMES = np.tile(
    np.random.default_rng(0).integers(-128, 128, (1, 4, 3), np.int8), (3, 1, 1)
)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("state")
    mcusplit.generate(stateful_model(folder), [SANITIZED_HOST], folder / "out")
    mcusplit.build(folder / "out")
    return folder / "out"


@contextlib.contextmanager
def changing_replies(project, change):
    device, reader = read_plan(project).devices[0], FrameReader()

    def to_host(data):
        return b"".join(
            changed.encode() for frame in reader.feed(data) if (changed := change(frame))
        )

    with (
        emulate(device.board, elf_path(project, device)) as emulation,
        tampering_proxy(emulation.url, to_host=to_host) as url,
    ):
        yield url


@pytest.mark.parametrize("state", [None, "keep", "reset"])
def test_state_lasts_unless_it_is_reset(state, tmp_path, caplog):
    model = stateful_model(tmp_path)
    cut = mcusplit.analyze(model).cuts[0].after
    result = assert_firmware_is_right(
        model, [SANITIZED_HOST] * 2, tmp_path, split_at=[cut], state=state, inputs=SAME_THREE_TIMES
    )
    assert [bool((values == values[0]).all()) for values in result.outputs.values()] == [
        state == "reset"
    ] * 3
    assert ("--state reset" in caplog.text) == (state is None)


def test_a_cut_between_the_uses_of_a_variable_is_refused(tmp_path):
    model = stateful_model(tmp_path)
    read = next(x.number for x in mcusplit.analyze(model).layers if x.operator == "READ_VARIABLE")
    assert read not in [cut.after for cut in mcusplit.analyze(model).cuts]
    with pytest.raises(mcusplit.InputError, match="must stay on one device"):
        mcusplit.generate(model, ["host"], tmp_path / "out", split_at=[read])


def test_a_reset_over_the_link_starts_afresh(project):
    plan = read_plan(project)
    (group,), inputs = plan.groups, [SAME_THREE_TIMES[:1]]
    with connect(project, plan, [None]) as sessions:
        (session,) = sessions.values()
        first, second = (session.infer(group, inputs).outputs for _ in range(2))
        session.reset(group)
        np.testing.assert_equal(session.infer(group, inputs).outputs, first)
    assert (first[0] != second[0]).any()


def test_lost_replies_never_advance_the_state_twice(project):
    seen, dropped = set(), []

    def drop_the_first_of_each(frame):
        key = (frame.sequence, frame.kind)
        if frame.kind == Reply.STARTED or key not in seen:
            seen.add(key)
            dropped.append(frame)
            return None
        return frame

    with changing_replies(project, drop_the_first_of_each) as url:
        assert mcusplit.verify(project, ports=[url], inputs=SAME_THREE_TIMES).ok
    assert sum(frame.kind == Reply.STARTED for frame in dropped) == 3


def test_state_lost_to_a_restart_is_an_error(project):
    def restart(frame):
        return Frame(0, 1, Reply.REFUSED, 9, b"\x40") if frame.sequence == 9 else frame

    with (
        changing_replies(project, restart) as url,
        pytest.raises(mcusplit.DeviceResetError, match="state is lost"),
    ):
        mcusplit.verify(project, ports=[url])
