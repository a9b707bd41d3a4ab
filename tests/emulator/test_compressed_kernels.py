import pytest

import mcusplit
from mcusplit.ir.graph import FLOAT32, INT8, INT16
from support.checks import assert_firmware_is_right
from support.compression import awkward_layers, clustered_network, write_spec
from support.environment import SANITIZED_HOST, packed_host, require_boards, shared_model

pytestmark = pytest.mark.usefixtures("wheel")
PACKED = "packed"


def calls(folder):
    return sum(
        path.read_text().count("_lut_row(&layer") for path in folder.glob("project/src/*/*.c")
    )


@pytest.mark.sweep(per="board")
@pytest.mark.parametrize(
    ("board", "dtype", "bits"),
    [("qemu-m4", INT8, bits) for bits in range(1, 7)]
    + [
        (board, INT8, bits)
        for board in ("qemu-m0", "qemu-rv32", PACKED)
        for bits in (1, 2, 3, 4, 6)
    ]
    + [(SANITIZED_HOST, INT8, bits) for bits in (1, 3, 4)]
    + [(SANITIZED_HOST, FLOAT32, 7), ("qemu-m4", INT16, 5), ("simavr-mega", INT8, 3)],
)
def test_kernels_equal_the_wheel_on_the_expanded_model(board, dtype, bits, tmp_path):
    net, board = awkward_layers(dtype, bits), packed_host(tmp_path) if board == PACKED else board
    if board == "simavr-mega":
        require_boards(board)
        net = clustered_network(200)
    assert_firmware_is_right(net.save(tmp_path), [board], tmp_path, bits=bits, samples=3)
    assert calls(tmp_path) >= min(2, len(net.layers)) + (0 if board == "simavr-mega" else 3)


@pytest.mark.sweep(keep=3)
@pytest.mark.parametrize("format", ["decode", "metadata"])
@pytest.mark.parametrize("board", ["qemu-m4", "qemu-m0", "qemu-xtensa", SANITIZED_HOST])
def test_a_compressed_file_stays_compressed_with_a_table_for_each_filter(board, format, tmp_path):
    net = clustered_network()
    model, small = net.save(tmp_path), tmp_path / "small.tflite"
    mcusplit.compress(model, small, spec=write_spec(net, model, 3), format=format)
    assert_firmware_is_right(small, [board], tmp_path, split_at=[1])
    assert calls(tmp_path) == 2


def test_four_bits_halve_ad01_for_little_ram_and_as_predicted(tmp_path):
    path = shared_model("ad01")
    (device,) = assert_firmware_is_right(path, ["qemu-m4"], tmp_path, bits=4, samples=2).devices
    (plain,), (estimate,) = (mcusplit.analyze(path, ["qemu-m4"], bits=b).devices for b in (None, 4))
    assert device.model_flash_bytes <= 145_000
    assert device.arena_bytes <= plain.arena_bytes + 2048
    assert device.flash_bytes <= estimate.flash_bytes <= 1.03 * device.flash_bytes
