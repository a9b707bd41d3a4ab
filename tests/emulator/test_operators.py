import pytest

import mcusplit
from support.checks import assert_firmware_is_right
from support.random_graphs import OPERATOR_SHARES, check_graphs, operator_model

pytestmark = pytest.mark.usefixtures("wheel")


@pytest.mark.sweep(per="dtype")
@pytest.mark.parametrize(("dtype", "share"), OPERATOR_SHARES)
def test_every_operator_in_qemu(dtype, share, tmp_path):
    path, judges = operator_model(dtype, share, seed=7, count=2, folder=tmp_path)
    (device,) = assert_firmware_is_right(path, ["qemu-m4"], tmp_path, judges, samples=4).devices
    (estimate,) = mcusplit.analyze(path, ["qemu-m4"]).devices
    assert device.flash_bytes <= estimate.flash_bytes
    assert device.ram_bytes <= estimate.ram_bytes


@pytest.mark.sweep(keep=2)
@pytest.mark.parametrize("board", ["qemu-m4", "qemu-esp32", "qemu-esp32s3"])
@pytest.mark.parametrize("first_seed", [30, 40])
def test_random_graphs_with_random_cuts(board, first_seed, tmp_path):
    assert check_graphs(range(first_seed, first_seed + 10), board, tmp_path) > 40
