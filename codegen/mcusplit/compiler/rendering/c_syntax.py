"""Spells values and users' text in C."""

import math
import re

import numpy as np

from mcusplit.ir.graph import BOOL, UINT8, Array, DType

MAX_NAME_LENGTH = 40
MAX_COMMENT_LENGTH = 70


def c_identifier(text: str) -> str:
    """Lower case, and safe as a C prefix, a file name and an INI section."""
    name = re.sub(r"[^a-z0-9]+", "_", text.lower())[:MAX_NAME_LENGTH].strip("_")
    if not name:
        return "model"
    # The runtime's own symbols start with mcs_.
    return f"model_{name}" if name[0].isdigit() or name.split("_")[0] == "mcs" else name


def c_comment(text: str) -> str:
    """Without `*`, `?`, `\\` or line breaks, text can neither end a comment nor form a trigraph."""
    return re.sub(r"[^A-Za-z0-9 _.,:;()/+-]", "_", text)[:MAX_COMMENT_LENGTH]


def c_string(text: str) -> str:
    """Octal escapes end after three digits, and without `?` there are no trigraphs."""
    plain = rb"[^A-Za-z0-9 _.,:;()/+'-]"
    return '"' + re.sub(plain, lambda match: b"\\%03o" % match[0][0], text.encode()).decode() + '"'


def _stored_as(dtype: DType) -> DType:
    """A bool is a byte, where 0 is false."""
    return UINT8 if dtype == BOOL else dtype


def c_type(dtype: DType) -> str:
    return "float" if dtype.kind == "f" else f"{_stored_as(dtype).name}_t"


def c_hex(value: int) -> str:
    return f"0x{value:02x}"


def c_literal(value: object) -> str:
    if isinstance(value, np.dtype):
        name = _stored_as(value).name.upper()
        # Wide unsigned types go by the signed ones, which hold the same bits.
        return f"MCS_{name.removeprefix('U') if value.itemsize > 1 else name}"
    if isinstance(value, str):
        return f"MCS_{value}"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        if math.isfinite(value):
            return f"{np.float32(value)!s}f"
        return "NAN" if math.isnan(value) else f"{'-' if value < 0 else ''}INFINITY"
    assert isinstance(value, int), value
    # C reads a negative number as minus a positive one, which the smallest has no room for.
    return {-(2**31): "INT32_MIN", -(2**63): "INT64_MIN"}.get(value, str(value))


def c_values(values: Array) -> str:
    """The body of an array initialiser."""
    values = values.view(_stored_as(values.dtype))
    if values.dtype == np.uint32:
        items = [f"0x{value:08x}" for value in values.tolist()]
    else:
        items = list(map(str if values.itemsize <= 2 else c_literal, values.tolist()))
    per_line = 16 if values.itemsize == 1 else 8
    return "\n".join(
        f"    {', '.join(items[start : start + per_line])},"
        for start in range(0, len(items), per_line)
    )


def c_string_lines(assembly: str) -> str:
    """Assembly as adjacent string literals, without its blank lines and comments."""
    lines = (line.strip() for line in assembly.splitlines())
    return "\n".join(f'"{line}\\n"' for line in lines if line and not line.startswith("@"))
