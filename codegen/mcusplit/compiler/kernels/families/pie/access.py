"""Loads and stores at any alignment. The chip would silently drop an address's low bits."""

import math

from mcusplit.compiler.kernels.families.pie.code import VECTOR_BYTES, add_constant

HALF_BYTES = 8
# A byte store reaches 255 bytes from its base.
MAX_STRIDE = 17


def unit_of(*sizes_bytes: int) -> int:
    """What every sum of these is aligned to."""
    return math.gcd(VECTOR_BYTES, *sizes_bytes)


def moves_byte_shift(unit: int) -> bool:
    return unit < HALF_BYTES


def load(target: str, pointer: str, count: int, unit: int, spare: str = "q4") -> list[str]:
    """Lanes beyond `count` hold anything. It reads only vectors that hold a wanted byte, and moves
    the pointer on if it is asked for a whole one."""
    if unit == VECTOR_BYTES:
        return [f"ee.vld.128.ip {target}, {pointer}, 16"]
    if unit == HALF_BYTES:
        return [f"ee.vld.{half}.64.ip {target}, {pointer}, 8" for half in "lh"[: count // 8]]
    return [
        f"addi a11, {pointer}, {count - 1}",
        f"ee.ld.128.usar.ip {spare}, a11, 0",
        f"ee.ld.128.usar.ip {target}, {pointer}, 16",
        f"ee.src.q {target}, {target}, {spare}",
    ]


def store(source: str, count: int, unit: int, stride: int = 1) -> list[str]:
    """At a4, which moves past them. `unit` divides `count`, and is 1 with a stride."""
    if unit == VECTOR_BYTES:
        return [f"ee.vst.128.ip {source}, a4, 16"]
    if unit == HALF_BYTES:
        return [f"ee.vst.{half}.64.ip {source}, a4, 8" for half in "lh"[: count // 8]]
    lines = []
    for at in range(0, count, unit):
        fetch = f"srli a11, a11, {8 * unit}" if unit == 1 else "extui a11, a11, 16, 16"
        lines.append(fetch if at % 4 else f"ee.movi.32.a {source}, a11, {at // 4}")
        lines.append(f"s{8 * unit}i a11, a4, {at * stride}")
    return lines + add_constant("a4", "a4", count * stride)
