"""ADD and SUB as one linear formula, on every pair of stored values."""

import numpy as np
import pytest

from support.builder import RELU6, Builder, quantization
from support.checks import assert_firmware_is_right

pytestmark = pytest.mark.usefixtures("wheel")
VALUES = np.arange(-128, 128, dtype=np.int8)
# Powers of two put many sums exactly between two steps, where rounding is not linear.
SCALES = [(0.5, 0.5, 1), (0.25, 1, 2), (0.0393, 0.1042, 0.0509), (1e-3, 0.7, 0.9), (0.3, 0.2, 0.01)]


@pytest.mark.parametrize("board", ["host", "qemu-m55"])
def test_the_formula_or_its_fallback_equals_the_wheel(board, tmp_path):
    net = Builder()
    for scales in SCALES:
        for operator in ("ADD", "SUB"):
            left, right, output = (quantization(x, net.pick(-128, 0, 5)) for x in scales)
            net.inputs.append(net.tensor((1, 256), np.int8, left))
            operands = [net.inputs[-1], net.constant(VALUES[:, None], np.int8, right)]
            result, table = net.tensor((256, 256), np.int8, output), f"{operator.title()}Options"
            net.layer(
                operator, operands, result, table, fused_activation_function=net.pick(0, RELU6)
            )
    inputs = {tensor.name: VALUES[None, None] for tensor in net.inputs}
    assert_firmware_is_right(net.save(tmp_path), [board], tmp_path, inputs=inputs)
    (source,) = tmp_path.glob("project/src/*/net_model.c")
    assert 4 <= source.read_text().count("= MCS_LINEAR") < len(net.layers)
