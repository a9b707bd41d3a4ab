"""ONNX's own node tests. `python -m support.onnx_node_cases` takes every way with all of them."""

import re
from collections import Counter

import pytest

from mcusplit.model.frontends.onnx.inlining import EXPANDED
from mcusplit.model.frontends.onnx.operators import CONVERTERS
from support import onnx_node_cases as ways
from support.onnx_node_cases import node_cases, outcome

pytestmark = pytest.mark.slow
ILL_CONDITIONED = r"test_(round|tan$|thresholdedrelu_example|mod_float_edge)"


@pytest.fixture(scope="module")
def outcomes():
    """All that reach a converter. For speed, one of each other operator with each set of types."""
    cases = {}
    for case in (case for case in node_cases() if "_expanded" not in case.name):
        graph = case.model.graph
        types = {
            each.type.tensor_type.elem_type or each.type.WhichOneof("value")
            for each in (*graph.input, *graph.output)
        }
        operator = graph.node[0].op_type
        cases.setdefault(
            case.name
            if operator in (*CONVERTERS, *EXPANDED)
            else (operator, *sorted(map(str, types))),
            case,
        )
    return [(case, outcome(ways.convert, case, None)) for case in cases.values()]


def imported(outcomes):
    return [case for case, found in outcomes if found == "done"]


def faults(outcomes, allowed=("done", "refused")):
    return {case.name: found for case, found in outcomes if found not in allowed}


def test_each_case_is_right_or_is_refused_by_name(outcomes):
    assert not faults(outcomes)
    assert Counter(found for _, found in outcomes)["done"] >= 700


def test_every_converter_has_a_case(outcomes):
    used = {node.op_type for case in imported(outcomes) for node in case.model.graph.node}
    # Their node tests have integer ends, or a later operator set. test_onnx.py has cases.
    assert {*CONVERTERS, *EXPANDED} - used <= {"DequantizeLinear", "QuantizeLinear", "SwiGLU"}


@pytest.mark.sweep
@pytest.mark.parametrize("third", range(3))
def test_what_is_imported_is_also_quantised(third, outcomes):
    # Their inputs lie at a jump, beside a pole, or at infinity.
    smooth = (x for x in imported(outcomes)[third::3] if not re.match(ILL_CONDITIONED, x.name))
    results = [(case, outcome(ways.calibrate, case, None)) for case in smooth]
    assert not faults(results, ["done"])


def test_each_imported_operator_and_type_becomes_a_project(outcomes, tmp_path):
    kinds = {
        (case.model.graph.node[0].op_type, case.outputs[0].dtype): case
        for case in imported(outcomes)
    }
    results = [
        (case, outcome(ways.generate, case, tmp_path / case.name)) for case in kinds.values()
    ]
    assert not faults(results, ["done"])
