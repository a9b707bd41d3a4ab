"""Frames: a header, a payload and a CRC-32, COBS-encoded between zero bytes."""

import os
import zlib
from dataclasses import dataclass

HEADER_BYTES = 4
CRC_BYTES = 4
LONGEST_BLOCK_BYTES = 254
MAX_WIRE_BYTES = 1 << 16
NOISE_KEPT_BYTES = 300


@dataclass(frozen=True)
class Frame:
    destination: int
    source: int
    kind: int
    sequence: int
    payload: bytes = b""

    def encode(self) -> bytes:
        content = bytes([self.destination, self.source, self.kind, self.sequence]) + self.payload
        wire = bytearray(1)
        for run in (content + _crc(content)).split(b"\0"):
            for start in range(0, len(run) + 1, LONGEST_BLOCK_BYTES):
                block = run[start : start + LONGEST_BLOCK_BYTES]
                wire += bytes([len(block) + 1]) + block
        return bytes(wire + b"\0")


def payload_capacity(window_bytes: int) -> int:
    """The longest payload whose frame is sure to fit the window."""
    encoded_bytes = window_bytes - 2
    block_codes = 1 + encoded_bytes // (LONGEST_BLOCK_BYTES + 1)
    return encoded_bytes - block_codes - HEADER_BYTES - CRC_BYTES


def random_payload(count: int) -> bytes:
    # Three `!` soon after a reset would start the monitor in the Mega's bootloader.
    return os.urandom(count).replace(b"!", b"?")


def _crc(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(CRC_BYTES, "little")


def _decode(encoded: bytes) -> Frame | None:
    decoded, start = bytearray(), 0
    while start < len(encoded):
        code = encoded[start]
        decoded += encoded[start + 1 : start + code]
        start += code
        if code <= LONGEST_BLOCK_BYTES and start < len(encoded):
            decoded.append(0)
    content, crc = bytes(decoded[:-CRC_BYTES]), decoded[-CRC_BYTES:]
    if start != len(encoded) or len(content) < HEADER_BYTES or crc != _crc(content):
        return None
    return Frame(content[0], content[1], content[2], content[3], content[HEADER_BYTES:])


class FrameReader:
    """Picks frames out of a byte stream, and keeps the end of whatever else it sees."""

    def __init__(self, longest_bytes: int = MAX_WIRE_BYTES) -> None:
        self._longest_bytes = longest_bytes
        self._pending = b""
        self._noise = b""

    def feed(self, data: bytes) -> list[Frame]:
        *complete, pending = (self._pending + data).split(b"\0")
        self._pending = pending[-self._longest_bytes :]
        frames = []
        for encoded in filter(None, complete):
            if len(encoded) < self._longest_bytes and (frame := _decode(encoded)):
                frames.append(frame)
            else:
                self._noise = (self._noise + encoded)[-NOISE_KEPT_BYTES:]
        return frames

    @property
    def pending_bytes(self) -> int:
        return len(self._pending)

    @property
    def noise(self) -> str:
        """Boot messages and the like, made safe for a terminal."""
        recent = (self._noise + self._pending)[-NOISE_KEPT_BYTES:]
        return " ".join("".join(chr(byte) if 32 < byte < 127 else " " for byte in recent).split())
