import numpy as np
import pytest

from mcusplit.device.link.frames import Frame, FrameReader, payload_capacity


def test_the_example_in_the_specification():
    frame = Frame(destination=1, source=0, kind=3, sequence=7, payload=b"\0\0")
    assert frame.encode().hex(" ") == "00 02 01 03 03 07 01 05 6d cb 64 6d 00"


@pytest.mark.parametrize("length", [0, 1, 245, 246, 247, 253, 254, 255, 500, 508, 509])
@pytest.mark.parametrize("filler", [b"\0", b"\xff"])
def test_frames_survive_noise_and_any_chunking(length, filler):
    frame, reader = Frame(1, 2, 3, 4, filler * length), FrameReader()
    wire = b"boot: rst 0x1\r\n\xf0" + frame.encode() + b"junk" + frame.encode()
    assert [found for byte in wire for found in reader.feed(bytes([byte]))] == [frame, frame]
    assert reader.noise == "boot: rst 0x1 junk"


def test_no_single_change_gives_another_frame():
    frame = Frame(1, 0, 2, 9, np.random.default_rng(0).bytes(40) + b"\0\0x")
    wire = frame.encode()
    for at in range(1, len(wire) - 1):
        flipped = [bytes([wire[at] ^ 1 << bit]) for bit in range(8)]
        for change in [b"", wire[at : at + 1] * 2, *flipped]:
            assert FrameReader().feed(wire[:at] + change + wire[at + 1 :]) == []


def test_a_full_frame_fits_its_window():
    for window_bytes in [*range(32, 800), 4096]:
        wire = Frame(1, 1, 1, 1, b"\1" * payload_capacity(window_bytes)).encode()
        assert window_bytes - 2 <= len(wire) <= window_bytes
