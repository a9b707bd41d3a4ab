import pytest

from support.builder import Builder
from support.cases import (
    INT8_SWEEPS,
    convolutions,
    dense_layers,
    depthwise_convolutions,
    extreme_weights,
    pointwise_convolutions,
    rounding_ties,
)
from support.checks import assert_firmware_is_right

pytestmark = pytest.mark.usefixtures("wheel")
TUNED = (
    convolutions,
    dense_layers,
    depthwise_convolutions,
    extreme_weights,
    pointwise_convolutions,
    rounding_ties,
)


@pytest.mark.parametrize(
    ("sweep", "board", "seed"),
    [(sweep, "qemu-m4", 4) for sweep in INT8_SWEEPS] + [(sweep, "qemu-m7", 5) for sweep in TUNED],
)
def test_kernels_equal_the_wheel_in_qemu(sweep, board, seed, tmp_path):
    net = Builder(seed)
    sweep(net)
    assert_firmware_is_right(net.save(tmp_path), [board], tmp_path, samples=5)
    (source,) = tmp_path.glob("project/src/*/net_model.c")
    assert ("smlad" in source.read_text()) == (sweep in TUNED)
