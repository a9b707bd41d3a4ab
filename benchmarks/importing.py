"""ONNX's node tests that give the right answers, with every input but the first as a constant."""

import logging
from collections import Counter

from common import Places, report
from support.onnx_node_cases import convert, node_cases, outcome


def measure(places: Places) -> bool:
    logging.getLogger("mcusplit").setLevel(logging.ERROR)
    cases = {case.name.removesuffix("+constants"): case for case in node_cases()}
    counts = Counter(outcome(convert, case, places.scratch) for case in cases.values())
    wrong = len(cases) - counts["done"] - counts["refused"]
    return report(f"right, of {len(cases):,}", counts["done"], least=500) & report(
        "wrong, or refused without a name", wrong, most=0
    )
