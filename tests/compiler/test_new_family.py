"""A family of kernels is added to a copy of the product with its module, header, board line and fit."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.builder import RELU, SAME, Builder
from support.environment import CHECKOUT, edited_board, replace_in_file

pytestmark = pytest.mark.slow
TOY = CHECKOUT / "tests" / "support" / "toy_family"
MODULE = "codegen/mcusplit/compiler/kernels/families/toy.py"


@pytest.fixture
def product(tmp_path):
    root = tmp_path / "product"
    for folder in ("codegen", "templates", "firmware", "boards"):
        shutil.copytree(CHECKOUT / folder, root / folder)
    fit = root / "codegen/mcusplit/compiler/costs/fitted/toy/qemu-rv32.toml"
    fit.parent.mkdir()
    shutil.copy(TOY / "fit.toml", fit)
    shutil.copy(TOY / "toy.py", root / MODULE)
    shutil.copy(TOY / "mcs_toy.h", root / "firmware/kernels")
    return root


def network(folder):
    """Tensors of odd sizes lie between the toy's, and 5 of its first 32 channels are dead."""
    net = Builder(3)
    odd = net.conv(net.input(1, 11, 5, 3), 5, kernel=(3, 3), padding=SAME)
    narrow = net.conv(odd, 16, kernel=(3, 1), padding=SAME)
    wide = net.conv(narrow, 32, kernel=(1, 1), activation=RELU)
    for constant, value in zip(net.layers[-1].inputs[1:], (0, -1000), strict=True):
        constant.data.flags.writeable = True
        constant.data[:5] = value
    narrow = net.conv(wide, 16, kernel=(1, 1))
    net.add(net.conv(narrow, 5, kernel=(3, 3), padding=SAME), odd)
    return net.save(folder)


def run(product, *options):
    folder = product.parent
    board = edited_board("host", folder, ('kernels = "portable"', 'kernels = "toy"'))
    command = [sys.executable, "-m", "mcusplit", "run", network(folder), "--board", board, "--json"]
    done = subprocess.run(
        [*command, "-o", folder / "out", *options],
        env=os.environ | {"PYTHONPATH": str(product / "codegen")},
        capture_output=True,
        text=True,
    )
    return json.loads(done.stdout)


@pytest.mark.parametrize("options", [("--split-at=2",), ("--optimize=ram", "--stream-input")])
def test_its_operands_are_aligned_and_its_channels_stay_whole(product, options):
    result = run(product, *options)
    assert result["ok"], result
    sources = "".join(map(Path.read_text, (product.parent / "out").glob("src/*/*_model*.c")))
    assert sources.count("mcs_toy_row(") == 2


def test_it_faults_if_it_does_not_ask_for_alignment(product):
    replace_in_file(product / MODULE, "ALIGNMENT_BYTES = 16", "ALIGNMENT_BYTES = 1")
    result = run(product, "--no-trace")
    assert "crashed with signal" in result["error"]
