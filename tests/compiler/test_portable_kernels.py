import pytest

from support.builder import Builder, residual_network
from support.cases import INT8_SWEEPS
from support.checks import assert_firmware_is_right
from support.environment import SANITIZED_HOST, shared_model

pytestmark = pytest.mark.usefixtures("wheel")


@pytest.mark.parametrize("sweep", INT8_SWEEPS)
def test_kernels_equal_the_wheel_under_sanitizers(sweep, tmp_path):
    net = Builder(seed=3)
    sweep(net)
    assert_firmware_is_right(net.save(tmp_path), [SANITIZED_HOST], tmp_path)


def test_sums_side_by_side_survive_the_optimiser(tmp_path):
    """Sanitizers turn off the vectoriser that got these wrong."""
    net = Builder()
    for channels, side in ((4, 4), (2, 8), (4, 8), (8, 4)):
        net.pool("AVERAGE_POOL_2D", net.input(1, side, side, channels), (side, side))
        net.conv(net.input(1, 2, 2, 4 * side), channels, kernel=(1, 1))
    assert_firmware_is_right(net.save(tmp_path), ["host"], tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ad01", "kws", "resnet"])
def test_real_models_cut_after_every_layer(name, tmp_path):
    cuts = range({"ad01": 9, "kws": 12, "resnet": 15}[name])
    assert_firmware_is_right(shared_model(name), [SANITIZED_HOST], tmp_path, split_at=cuts)


def test_tensors_that_are_still_needed_are_not_overwritten(tmp_path):
    """An output that later layers read, and an input that lives on under another shape."""
    net = residual_network()
    stem = net.layers[0].outputs[0]
    source = net.input(1, 2, 3)
    flat = net.reshape(source, 1, 6)
    net.add(net.reshape(net.add(source, source), 1, 6), flat)
    net.softmax(stem)
    model = net.save(tmp_path, [*net.graph().outputs, stem, source])
    assert_firmware_is_right(model, [SANITIZED_HOST], tmp_path)
