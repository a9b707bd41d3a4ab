"""ADD and SUB as one linear formula, and MUL as a ramp, on every pair of stored values."""

import re

import numpy as np
import pytest

from support.builder import RELU, RELU6, Builder, quantization
from support.checks import assert_firmware_is_right, kernels_in

pytestmark = pytest.mark.usefixtures("wheel")
VALUES = np.arange(-128, 128, dtype=np.int8)
# Powers of two put many sums exactly between two steps, where rounding is not linear.
SCALES = [(0.5, 0.5, 1), (0.25, 1, 2), (0.0393, 0.1042, 0.0509), (1e-3, 0.7, 0.9), (0.3, 0.2, 0.01)]


@pytest.mark.sweep
@pytest.mark.parametrize("board", ["host", "qemu-m55", "qemu-esp32s3"])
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
    calls = re.findall(r"= MCS_LINEAR|mcs_layer_\d+_binary_pie_\d+\(0,", source.read_text())
    assert 4 <= len(calls) < len(net.layers)


@pytest.mark.sweep
@pytest.mark.parametrize("scale", [64, 100.3, 7.9])
def test_products_on_the_vector_unit_equal_the_wheel_on_every_pair(scale, tmp_path):
    net = Builder(int(scale))
    for activation in (0, RELU):
        left, right, output = (quantization(x, net.pick(-128, 0, 5)) for x in (1, 1, scale))
        net.inputs.append(net.tensor((1, 256), np.int8, left))
        operands = [net.inputs[-1], net.constant(VALUES[:, None], np.int8, right)]
        result = net.tensor((256, 256), np.int8, output)
        net.layer("MUL", operands, result, "MulOptions", fused_activation_function=activation)
    inputs = {tensor.name: VALUES[None, None] for tensor in net.inputs}
    assert_firmware_is_right(net.save(tmp_path), ["qemu-esp32s3"], tmp_path, inputs=inputs)
    assert kernels_in(tmp_path) == {"binary_pie"}
