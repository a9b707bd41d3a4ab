"""The generated C against the expected outputs of ONNX's own node tests."""

import pytest

from support.environment import require_boards
from support.onnx_node_cases import node_cases, run_on_host


@pytest.mark.parametrize("name", ["max_float16", "matmul_1d_1d"])
@pytest.mark.slow
def test_the_host_returns_the_expected_outputs(name, tmp_path):
    require_boards("host")
    (case,) = (case for case in node_cases() if case.name == f"test_{name}")
    run_on_host(case, tmp_path)
