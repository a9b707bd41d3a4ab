"""The numbers and layouts of the link protocol. See docs/link.md."""

import enum
import struct

PROTOCOL_VERSION = 1
HOST_ADDRESS = 0
ANY_ADDRESS = 0xFF
NONCE_BYTES = 4
NO_POINT = 0xFFFF
# On the wire, for estimates of time.
BITS_PER_BYTE = 10
FRAME_OVERHEAD_BYTES = 19
ACKNOWLEDGEMENT_BYTES = 11

OFFSET = struct.Struct("<I")
GROUP = struct.Struct("<H")
PLACE = struct.Struct("<HHI")  # group, index, offset
GREETING = struct.Struct("<BH8s")  # version, window, fingerprint
POINT = struct.Struct("<II")  # checksum, ticks
RATE = struct.Struct("<?I?")  # is it the onward wire, baud, is it on trial
ROUTE = struct.Struct("<HHBHH")  # group, output; address, group, input


class Request(enum.IntEnum):
    HELLO = 1
    WRITE = 2
    INVOKE = 3
    READ = 4
    RESET = 5
    PUSH = 6
    RUN = 7
    FILL = 8
    BYE = 9
    WATCH = 10
    POINT = 11
    RATE = 12
    ECHO = 13


class Reply(enum.IntEnum):
    DONE = 0x80
    STARTED = 0x81
    REFUSED = 0x82
    FAULTED = 0x83
    TRACED = 0x84
    NEEDS = 0x85
    FEED = 0x86


class Trait(enum.IntFlag):
    """The byte after a greeting."""

    IS_TRACE_BUILD = 1
    IS_FOR_EMULATOR = 2
    COUNTS_MICROSECONDS = 4
    CAN_FILL = 8
    CAN_RAISE_BACK = 16
    CAN_RAISE_ONWARD = 32


class Refusal(enum.IntEnum):
    ARGUMENT = 1
    ARENA = 2
    NOT_READY = 3
    BACKEND = 4
    LINK = 5
    STREAMED = 7
    NO_SESSION = 0x40
    BAD_REQUEST = 0x41
    INPUTS_MISSING = 0x42
    NO_OUTPUTS = 0x43
    HAS_FAULTED = 0x44
    OTHER_PLAN = 0x45


REFUSALS: dict[int, str] = {
    Refusal.ARGUMENT: "it has no such group or tensor",
    Refusal.ARENA: "its arena is too small or misaligned",
    Refusal.NOT_READY: (
        "its model failed to start. It may have found no PSRAM or no second core; on an ESP32-S3 its "
        "vector kernels may have failed their check, which BOARD:kernels=packed does without"
    ),
    Refusal.BACKEND: "the inference failed",
    Refusal.LINK: "its streamed input did not arrive",
    Refusal.STREAMED: "it streams its input",
    Refusal.BAD_REQUEST: "the request was malformed",
    Refusal.INPUTS_MISSING: "its inputs were not all written",
    Refusal.NO_OUTPUTS: "it has no outputs to give",
    Refusal.HAS_FAULTED: "it has crashed",
}
