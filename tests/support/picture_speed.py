"""Counts the instructions in which `put_pixels` turns a 320x240 RGB565 frame into vww's input."""

import struct

import serial

import mcusplit
from mcusplit.device.link.emulators import emulate
from mcusplit.target.board import load_board
from support.environment import CHECKOUT, shared_model
from support.user_builds import PORTS, link_program

MOST_INSTRUCTIONS = {"qemu-m0": 600_000, "qemu-m4": 400_000}


def put_pixels_instructions(board, folder, interpolation="nearest"):
    preprocessing = mcusplit.Preprocessing(scale=(1 / 255,), interpolation=interpolation)
    library, described = folder / "library", load_board(board)
    mcusplit.generate(
        shared_model("vww"), [board], library, form="c", name="net", preprocessing=preprocessing
    )
    sources = [CHECKOUT / "tests/emulator/time_pixels.c", PORTS / "mps2.c", library / "net_model.c"]
    image = link_program(board, folder, ["-Os", f"-I{library}", *sources])
    with (
        emulate(described, image) as emulation,
        serial.serial_for_url(emulation.url, timeout=20) as port,
    ):
        port.write(b"?")
        return struct.unpack("<I", port.read(4))[0] * described.emulator.instructions_per_tick
