"""The kernels for the ESP32 and the S3, on their twins."""

import re
from itertools import pairwise

import pytest

import mcusplit
from support import cases, tile_cases
from support.builder import Builder
from support.checks import assert_firmware_is_right, kernels_in, swept
from support.compression import awkward_layers
from support.environment import cli, replace_in_file, require_boards
from support.vector_cases import VECTOR_SWEEPS, tall_network

pytestmark = pytest.mark.usefixtures("wheel")
S3, CLASSIC = "qemu-esp32s3", "qemu-esp32"


@pytest.fixture(autouse=True)
def _tools():
    require_boards(S3)


def routines_in(folder):
    (source,) = folder.glob("project/src/*/net_model.c")
    own = source.read_text()
    layers = re.findall(r"void mcs_layer_.*?\n}", own, re.DOTALL)
    return set(re.findall(r"mcs_pie_([a-z]+)_\d", "".join(layers)))


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(4))
def test_vector_kernels_equal_the_wheel_at_every_alignment(seed, tmp_path):
    assert_firmware_is_right(swept(VECTOR_SWEEPS, seed, tmp_path), [S3], tmp_path, samples=4)
    assert routines_in(tmp_path) == {"average", "depthwise", "dot", "maximum", "run", "tile"}


@pytest.mark.sweep
@pytest.mark.parametrize("share", range(3))
@pytest.mark.parametrize("board", [S3, CLASSIC])
def test_the_other_cores_sweeps_equal_the_wheel(board, share, tmp_path):
    sweeps = [*cases.INT8_SWEEPS, *tile_cases.TILE_SWEEPS][share::3]
    assert_firmware_is_right(swept(sweeps, share, tmp_path), [board], tmp_path, samples=4)
    assert kernels_in(tmp_path) & {"window_pie", "depthwise_mac16", "dense_mac16"}


@pytest.mark.sweep
@pytest.mark.parametrize("bits", range(1, 7))
def test_compressed_weights_are_expanded_for_the_vector_unit(bits, tmp_path):
    net = awkward_layers(Builder().dtype, bits)
    net.dense(net.input(1, 256), 48, per_channel=False)
    net.conv(net.input(1, 6, 5, 24), 40)
    assert_firmware_is_right(net.save(tmp_path), [S3], tmp_path, bits=bits, samples=3)
    assert "window_pie_lut" in kernels_in(tmp_path)


@pytest.mark.sweep
@pytest.mark.parametrize("board", [S3, f"{S3}:cores=2"])
@pytest.mark.parametrize("bits", [None, 4])
def test_vector_kernels_take_turns_in_a_loop(board, bits, tmp_path):
    path, options = tall_network(Builder(3)).save(tmp_path), {"optimize": "ram", "bits": bits}
    (device,) = assert_firmware_is_right(path, [board], tmp_path, samples=2, **options).devices
    assert "mcs_is_due" in next(tmp_path.glob("project/src/*/net_model.c")).read_text()
    assert routines_in(tmp_path) >= {"depthwise", "maximum", "run", "tile"}
    (on_m4,) = mcusplit.analyze(path, ["qemu-m4"], **options).devices
    assert device.arena_bytes <= 1.25 * on_m4.arena_bytes or "cores" in board


def test_no_vector_is_used_straight_after_its_load(tmp_path):
    mcusplit.generate(swept(VECTOR_SWEEPS, 9, tmp_path), [S3], tmp_path / "out")
    text = next(tmp_path.glob("out/src/*/net_model.c")).read_text()
    lines = [re.split(r",? ", line) for line in re.findall(r'"([a-z][^"]*)\\n"', text)]
    loads = [(x, y) for x, y in pairwise(lines) if re.search(r"\bv?ld", x[0])]
    assert len(loads) > 1000
    for load, following in loads:
        assert load[1] not in following[2 if re.search(r"\bv?ld", following[0]) else 1 :]


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("a * b >> mcs_trap.sar", "(a * b + 1) >> (mcs_trap.sar + 1)"),
        ("wide_lanes[i] >>= bits", "wide_lanes[i] >> bits"),
        ("max_8, s8, 16, a > b", "max_8, s8, 16, (uint8_t)a > (uint8_t)b"),
        ("sum += left->s8[i]", "sum += (uint8_t)left->s8[i]"),
        ("pair.s8 + sar_byte", "pair.s8 + (16 - sar_byte) % 16"),
        ("-(a < b))\nLANEWISE(less_16", "a < b)\nLANEWISE(less_16"),
    ],
)
def test_init_fails_on_a_chip_that_differs(right, wrong, tmp_path):
    out = tmp_path / "out"
    mcusplit.generate(tall_network(Builder(3)).save(tmp_path), [S3], out)
    replace_in_file(out / "src/ports/esp32s3_vectors.c", right, wrong)
    mcusplit.build(out)
    assert "kernels=packed" in cli("verify", out, status=1).stderr


def test_kernels_packed_turns_the_vector_unit_off(tmp_path):
    path, board = tall_network(Builder(), 4).save(tmp_path), "esp32-s3-devkitc-1:kernels=packed"
    assert_firmware_is_right(path, [board], tmp_path, samples=2, emulate=True)
    text = next(tmp_path.glob("project/src/*/net_model.c")).read_text()
    assert "conv_packed" in text
    assert not re.search(r"ee\.|MCS_LX6", text)
