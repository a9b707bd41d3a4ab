"""Picks the files of firmware/ that a project or a library uses."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from mcusplit.base import resources
from mcusplit.target.board import Board, twin_of

# For the user's own code, which may include them whether or not ours does.
USER_HEADERS = ("mcs_values.h", "mcs_selftest.h")
ARDUINO_HEADERS = ("mcs_arduino.h", "mcs_stream.h")
# Each is included only on one kind of core, which its compiler's name starts with.
_CORE_HEADERS = {"mcs_avr.h": "avr", "mcs_armv6m.h": "arm", "mcs_lx6.h": "xtensa"}
_KNOWN_COMPILERS = ("arm", "avr", "riscv", "xtensa")


def read(path: str) -> bytes:
    return (resources.FIRMWARE / path).read_bytes()


def link_sources(generated: Iterable[str], name: str) -> dict[str, bytes]:
    """By file name. Only a device that runs the whole network has a use for mcs_network.c."""
    runs_network = any(path.endswith(f"{name}_network.h") for path in generated)
    return {
        path.name: path.read_bytes()
        for path in sorted(resources.FIRMWARE.glob("link/*.c"))
        if runs_network or path.name != "mcs_network.c"
    }


def headers_for(
    sources: Mapping[str, bytes], wanted: Collection[str], boards: Sequence[Board]
) -> dict[str, bytes]:
    """By file name: the `wanted` ones, and all that they or the sources include on these boards."""
    known = {path.name: path for path in resources.FIRMWARE.rglob("*.h")}
    for name, compiler in _CORE_HEADERS.items():
        if not any(_may_be_built_by(board, compiler) for board in boards):
            del known[name]
    headers: dict[str, bytes] = {}
    texts = (text for path, text in sources.items() if path.endswith((".c", ".cpp", ".h")))
    waiting = [*wanted, *(name for text in texts for name in _included(text))]
    while waiting:
        if (name := waiting.pop()) in known and name not in headers:
            headers[name] = known[name].read_bytes()
            waiting += _included(headers[name])
    return dict(sorted(headers.items()))


def _included(text: bytes) -> list[str]:
    return [name.decode() for name in re.findall(rb'#include "(\w+\.h)"', text)]


def _may_be_built_by(board: Board, compiler: str) -> bool:
    """True where the core is not known, as for a library with no board."""
    build = board.build or (twin_of(board) or board).build
    if build is None or not build.compiler.startswith(_KNOWN_COMPILERS):
        return True
    return build.compiler.startswith(compiler)
