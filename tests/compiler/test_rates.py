"""The host and the link's C agree on rates, over wires that lose what is too fast for them."""

import pytest

import mcusplit
from mcusplit.device.link.rates import Rates
from support.builder import Builder
from support.rated_wires import Chain, build_boards

pytestmark = pytest.mark.usefixtures("wheel")
FIRST, TOP = 115_200, 2_000_000


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder, net = tmp_path_factory.mktemp("rates"), Builder()
    net.dense(net.conv(net.input(1, 20, 20, 4), 4), 3)
    options = {"split_at": [0], "link": "chain"}
    mcusplit.generate(
        net.save(folder), ["nucleo_f446re:kernels=portable"] * 2, folder / "out", **options
    )
    return folder / "out", build_boards(folder / "out")


def verify(project, port, samples=4):
    return mcusplit.verify(
        project[0], ports=[port], samples=samples, timeout_seconds=2, trace=False
    )


def busiest(chain):
    return [carried.most_common(1)[0][0] for carried in chain.carried]


@pytest.mark.parametrize(
    ("limits", "agreed"),
    [
        ([(TOP, TOP), (TOP, TOP)], [TOP, TOP]),
        ([(TOP, 950_000), (600_000, TOP)], [921_600, 500_000]),
        ([(FIRST, FIRST), (TOP, TOP)], [FIRST, TOP]),
    ],
)
def test_each_wire_takes_the_highest_rate_that_holds(limits, agreed, project, caplog):
    chain = Chain(project[1], limits)
    with chain.running() as port:
        assert verify(project, port).ok
    assert busiest(chain) == agreed
    assert caplog.text.count("did not hold") == sum(baud < TOP for baud in agreed)


class Worsening(Chain):
    def carrying(self):
        if self.carried[1][TOP] > 9000:
            self.limits[1] = (1_000_000, 1_000_000)


class Restarting(Chain):
    has_restarted = False

    def carrying(self):
        if self.carried[1][TOP] > 9000 and not self.has_restarted:
            self.has_restarted = True
            self.restart(0)


@pytest.mark.parametrize("kind", [Worsening, Restarting])
def test_a_run_goes_on_when_a_rate_stops_holding(kind, project, caplog):
    with kind(project[1], [(TOP, TOP)] * 2, garbles=kind is Worsening).running() as port:
        assert verify(project, port, 8).ok
    assert "did not hold" in caplog.text


def test_boards_are_left_at_their_first_rate_and_found_if_they_were_not(project, monkeypatch):
    with Chain(project[1], [(TOP, TOP)] * 2).running() as port:
        with monkeypatch.context() as cut_short:
            cut_short.setattr(Rates, "restore", lambda _: None)
            cut_short.setattr("mcusplit.device.link.session.Session.leave", lambda _: None)
            assert verify(project, port, 1).ok
        assert verify(project, port, 1).ok
        monkeypatch.setattr(Rates, "_mend", lambda _: False)
        assert verify(project, port, 1).ok


def test_a_stated_baud_and_a_library_keep_one_rate(tmp_path):
    net = Builder()
    net.dense(net.input(1, 4), 3)
    for options in ({"baud": FIRST}, {"form": "c", "verify": False}):
        plan = mcusplit.generate(net.save(tmp_path), ["esp32dev"], tmp_path / "out", **options).plan
        assert plan.devices[0].board.link.top_baud == FIRST
