"""Every operator inside a loop, over every axis, under sanitizers and against the wheel."""

import pytest

import mcusplit
from mcusplit.ir.graph import FLOAT32, INT8, INT16
from support.builder import Builder
from support.environment import SANITIZED_HOST
from support.every_axis import (
    IMAGES,
    REDUCTIONS,
    SEQUENCES,
    add_operators,
    add_reductions,
    check_in_loops,
)
from support.random_layers.reductions import reduction

pytestmark = pytest.mark.usefixtures("wheel")


@pytest.mark.slow
def test_every_operator_in_a_loop(tmp_path):
    add_operators(net := Builder())
    looped = {x.step.layer.operator for x in check_in_loops(net, SANITIZED_HOST, tmp_path)}
    assert {"ARG_MAX", "CONCATENATION", "SOFTMAX", "SPLIT", "TRANSPOSE", "TRANSPOSE_CONV"} < looped
    assert len(looped) > 35


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dtype", "shapes"),
    [(INT8, IMAGES), (FLOAT32, [IMAGES[4], SEQUENCES[2]]), (INT16, [IMAGES[5], SEQUENCES[0]])],
    ids=["int8", "float32", "int16"],
)
def test_reductions_over_every_set_of_axes_in_a_loop(dtype, shapes, tmp_path):
    add_reductions(net := Builder(1, dtype), shapes)
    stages = check_in_loops(net, SANITIZED_HOST, tmp_path)
    kernels = {x.step.kernel.name for x in stages if x.step.layer.operator in REDUCTIONS}
    assert kernels == {"accumulate", "reduce"}


@pytest.mark.parametrize("axes", [(3,), (2,), (1, 3), (2, 3)])
def test_a_wide_tensor_is_reduced_without_being_held(axes, tmp_path):
    net = Builder()
    wide = net.conv(net.input(1, 40, 12, 1), 32)
    reduction(net, wide, "MEAN", axes)
    (device,) = mcusplit.analyze(net.save(tmp_path), ["megaatmega2560"]).devices
    assert device.ram_bytes <= device.ram_limit_bytes < wide.size_bytes
    assert device.arena_bytes < wide.size_bytes / 4
