"""What real ports do, each on a stand-in in front of real firmware."""

import fcntl
import json
import os
import signal
import struct
import subprocess
import termios
from xml.etree import ElementTree

import numpy as np
import pytest
import serial

import mcusplit
from mcusplit.base.errors import DeviceError
from mcusplit.device.link.port import SerialPort
from mcusplit.target.plan import elf_path, read_plan
from support.builder import residual_network
from support.environment import MCUSPLIT, cli_json, edited_board
from support.ports import PtyBoard, remote_board

WATCHDOG_TEXT = b"E (5306) task_wdt: Task watchdog got triggered.\r\n"
NOBODY = 65534


def built(folder, link):
    board = edited_board("host", folder, ("window_bytes = 4096", link))
    plan = mcusplit.generate(residual_network().save(folder), [board], folder / "out").plan
    mcusplit.build(folder / "out")
    return folder / "out", elf_path(folder / "out", plan.devices[0])


@pytest.fixture(scope="module")
def narrow(tmp_path_factory):
    return built(tmp_path_factory.mktemp("narrow"), "window_bytes = 63")


@pytest.fixture(scope="module")
def wide_with_dtr_clear(tmp_path_factory):
    return built(tmp_path_factory.mktemp("wide"), "window_bytes = 256\ndtr = false\nrts = false")


def verify_on(kind, project, tmp_path, **options):
    with kind(project[1], tmp_path / "tty").running() as port:
        return mcusplit.verify(project[0], ports=[port], **{"samples": 3, **options})


class AfterRequests(PtyBoard):
    """Something happens to it once, in the middle of the third sample."""

    requests = 0

    def inbound(self, data):
        self.requests += 1
        if self.requests == 11:
            self.happen()
        return data


def test_a_board_that_resets_on_opening_is_greeted_until_it_hears(narrow, tmp_path):
    class Resetting(PtyBoard):
        def opened(self):
            self.firmware.restart(deaf_seconds=0.7)

    result = verify_on(Resetting, narrow, tmp_path)
    (device,) = result.devices
    assert (result.ok, device.resets, device.port) == (True, 0, str(tmp_path / "tty"))
    assert device.retries > 0


def test_text_between_frames_and_a_watchdog_reset_are_survived(narrow, tmp_path):
    class Bitten(AfterRequests):
        def happen(self):
            self.firmware.restart()

        def outbound(self, data):
            return data.replace(
                b"\0\0", b"\0" + WATCHDOG_TEXT + b"\0"
            ) + WATCHDOG_TEXT * data.endswith(b"\0")

    result = verify_on(Bitten, narrow, tmp_path, samples=5)
    assert (result.ok, result.samples, result.devices[0].resets) == (True, 5, 1)


def test_a_63_byte_buffer_suffices_at_its_own_window(narrow, wide_with_dtr_clear, tmp_path):
    class Small(PtyBoard):
        def inbound(self, data):
            return data[:63]

    assert verify_on(Small, narrow, tmp_path).ok
    with pytest.raises(DeviceError, match="did not answer"):
        verify_on(Small, wide_with_dtr_clear, tmp_path, timeout_seconds=0.5)


@pytest.mark.parametrize("restarts", [True, False])
def test_a_port_that_vanishes_and_returns_is_opened_again(restarts, narrow, tmp_path):
    class Loose(AfterRequests):
        def happen(self):
            self.unplug(0.4)
            if restarts:
                self.firmware.restart()

    result = verify_on(Loose, narrow, tmp_path, samples=5)
    assert (result.ok, result.samples, result.devices[0].resets) == (True, 5, 1)


def test_another_board_in_its_place_is_refused(narrow, wide_with_dtr_clear, tmp_path):
    class Swapped(AfterRequests):
        def happen(self):
            self.unplug(0.2)
            self.firmware.elf = wide_with_dtr_clear[1]
            self.firmware.restart()

    with pytest.raises(mcusplit.StaleFirmwareError):
        verify_on(Swapped, narrow, tmp_path, samples=5)


def assert_results_were_kept(result, tmp_path, project, message):
    (saved,) = np.load(tmp_path / "y.npz").values()
    (whole,) = mcusplit.verify(project, samples=result["samples"]).outputs.values()
    np.testing.assert_array_equal(saved, whole, strict=True)
    assert not result["ok"]
    assert message in result["error"]
    assert message in ElementTree.parse(tmp_path / "r.xml").find(".//error").get("message")


def test_results_so_far_outlast_a_port_that_stays_away(narrow, tmp_path):
    class Gone(AfterRequests):
        def happen(self):
            self.unplug(60)

    with Gone(narrow[1], tmp_path / "tty").running() as port:
        files = ["--save-outputs", tmp_path / "y.npz", "--junit", tmp_path / "r.xml"]
        result = cli_json("verify", narrow[0], "--port", port, "--timeout", 1, *files, status=1)
    assert 0 < result["samples"] == result["devices"][0]["samples_checked"] < 8
    assert_results_were_kept(result, tmp_path, narrow[0], "Check its cable")


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_results_so_far_outlast_an_interruption(sent, narrow, tmp_path):
    board = AfterRequests(narrow[1], tmp_path / "tty")
    board.happen = lambda: process.send_signal(sent)
    files = ["--save-outputs", "y.npz", "--junit", "r.xml", "--json", "--samples", "500"]
    with board.running() as port:
        command = [*MCUSPLIT, "verify", narrow[0], "--port", port, *files]
        process = subprocess.Popen(
            command,
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        result = json.loads(process.communicate()[0])
    assert process.returncode == 128 + sent
    assert 0 < result["samples"] < 500
    assert_results_were_kept(result, tmp_path, narrow[0], "Interrupted")


def test_a_busy_a_forbidden_and_a_missing_port_each_get_their_advice(narrow, tmp_path):
    device = read_plan(narrow[0]).devices[0]
    with PtyBoard(narrow[1], tmp_path / "tty").running() as port:
        with (
            serial.Serial(port, exclusive=True),
            pytest.raises(DeviceError, match="serial monitor"),
        ):
            mcusplit.verify(narrow[0], ports=[port])
        terminal, user = (tmp_path / "tty").resolve(), os.geteuid()
        terminal.chmod(0)
        os.seteuid(user or NOBODY)  # Nothing is forbidden to root.
        try:
            with pytest.raises(DeviceError, match="dialout"):
                SerialPort(str(terminal), device, None, 1)
        finally:
            os.seteuid(user)
    with pytest.raises(DeviceError, match="no such port"):
        mcusplit.verify(narrow[0], ports=[port])


def test_a_remote_board_that_is_silent_until_dtr(narrow, wide_with_dtr_clear):
    with remote_board(narrow[1], lambda lines: lines.dtr) as (url, lines):
        assert mcusplit.verify(narrow[0], ports=[url], samples=3).ok
        assert lines.baudrate == 115200
    with (
        remote_board(wide_with_dtr_clear[1], lambda lines: lines.dtr) as (url, _),
        pytest.raises(DeviceError, match="did not answer"),
    ):
        mcusplit.verify(wide_with_dtr_clear[0], ports=[url], timeout_seconds=0.5)


def test_lines_that_would_hold_a_board_in_reset_stay_clear(wide_with_dtr_clear):
    raised = []

    def is_awake(lines):
        raised.append(lines.dtr or lines.rts)
        return True

    with remote_board(wide_with_dtr_clear[1], is_awake) as (url, _):
        assert mcusplit.verify(wide_with_dtr_clear[0], ports=[url], samples=2).ok
    assert raised
    assert not any(raised)


def test_opening_a_port_never_leaves_rts_set_alone(wide_with_dtr_clear, tmp_path, monkeypatch):
    """That state resets an ESP32. A pty has no lines, so they are kept here, set as opening sets them."""
    states, ioctl = [termios.TIOCM_DTR | termios.TIOCM_RTS], fcntl.ioctl

    def with_lines(descriptor, request, *arguments):
        if request not in (termios.TIOCMBIS, termios.TIOCMBIC):
            return ioctl(descriptor, request, *arguments)
        (lines,) = struct.unpack("I", arguments[0])
        states.append(states[-1] | lines if request == termios.TIOCMBIS else states[-1] & ~lines)
        return 0

    monkeypatch.setattr(fcntl, "ioctl", with_lines)
    assert verify_on(PtyBoard, wide_with_dtr_clear, tmp_path).ok
    assert termios.TIOCM_RTS not in states
    assert states[-1] == 0
