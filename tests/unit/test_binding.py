import pytest
from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

import mcusplit
from mcusplit.device.binding import bind
from mcusplit.device.building import plan_uploads
from support.builder import residual_network

ST, PJRC = 0x0483, 0x16C0


@pytest.fixture
def uploads(tmp_path, monkeypatch):
    def usb(name, vendor, serial_number):
        port = ListPortInfo(f"/dev/tty{name}", skip_link_detection=True)
        port.vid, port.serial_number = vendor, serial_number
        return port

    connected = [
        usb("A", ST, "066A"),
        usb("B", ST, "066B"),
        usb("C", 1, "0001"),
        usb("D", 1, "0001"),
    ]
    connected += [usb("E", PJRC, "7"), usb("F", PJRC, "8"), usb("G", 2, None)]
    monkeypatch.setattr(list_ports, "comports", lambda: connected)

    def plan(boards, ports=(), command=None):
        model, cuts = residual_network().save(tmp_path), range(len(boards) - 1)
        devices = mcusplit.generate(model, boards, tmp_path / "out", split_at=cuts).plan.devices
        return plan_uploads(devices, bind(devices, ports), command)

    return plan


def test_two_nucleos_are_told_apart_by_their_probes(uploads):
    by_option = uploads(["nucleo_f446re", "qemu-m4", "nucleo_f767zi"], ["/dev/ttyB", "serial:066a"])
    by_board = uploads(["nucleo_f446re:port=/dev/ttyB", "nucleo_f446re:serial=066A"])
    for found in (by_option, by_board):
        assert [upload.serial_number for upload in found] == ["066B", "066A"]


def test_a_serial_number_finds_its_port(uploads):
    assert uploads(["esp32dev"], ["serial:066B"])[0].port == "/dev/ttyB"


@pytest.mark.parametrize(
    ("boards", "ports", "command", "message"),
    [
        (["nucleo_f446re"] * 2, [], None, "nothing says which.*ttyA"),
        (["nucleo_f446re"] * 2, ["/dev/ttyA", "serial:066A"], None, "both bound"),
        (["nucleo_f446re"], ["/dev/ttyG"], None, "ignores ports"),
        (["nucleo_f446re"], ["serial:1;x"], None, "safely"),
        (["esp32dev"], ["serial:0001"], None, "ttyC and /dev/ttyD"),
        (["esp32dev"], ["serial:9"], None, "No connected board"),
        (["esp32dev"] * 2, ["/dev/ttyC"], None, "2 devices and 1 ports"),
        (["teensy41"], ["/dev/ttyE"], None, "whichever board it finds"),
        (["pico"] * 2, ["/dev/ttyC", "/dev/ttyD"], "cp {image} drive", "same board"),
        (["pico"], [], "cp '{image}", "quotes"),
    ],
)
def test_what_could_flash_the_wrong_board_is_refused(uploads, boards, ports, command, message):
    with pytest.raises(mcusplit.McusplitError, match=message):
        uploads(boards, ports, command)
