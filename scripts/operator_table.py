"""Rewrites the table in docs/operators.md from the code. With --check, fails if it is out of date."""

import re
import sys
from pathlib import Path

from mcusplit.compiler.kernels.lowering import TUNED_OPERATORS
from mcusplit.ir.ops import OPERATORS
from mcusplit.ir.ops.registry import LITERT, NUMPY, TFLM

PAGE = Path(__file__).resolve().parents[1] / "docs" / "operators.md"
CELLS = {TFLM: "TFLM", LITERT: "LiteRT", NUMPY: "NumPy", None: ""}


def main() -> None:
    rows = ["| Operator | native float32 | native int8 | native int16 |", "|---|---|---|---|"]
    for name, operator in OPERATORS.items():
        int8 = CELLS[operator.int8] + (", DSP" if name in TUNED_OPERATORS else "")
        rows.append(f"| {name} | {CELLS[operator.float32]} | {int8} | {CELLS[operator.int16]} |")
    old = PAGE.read_text(encoding="utf-8")
    new = re.sub(
        r"(?s)(?<=<!-- table -->\n).*(?=<!-- end of table -->)", "\n".join([*rows, ""]), old
    )
    if "--check" not in sys.argv:
        PAGE.write_text(new, encoding="utf-8")
    elif new != old:
        sys.exit("docs/operators.md is out of date. Run `make docs`.")


if __name__ == "__main__":
    main()
