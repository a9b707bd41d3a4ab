import os
import re
import subprocess
import sys

import numpy as np
import pytest

from mcusplit.base.errors import InputError
from mcusplit.target.board import load_board
from support.builder import residual_network
from support.environment import cli, cli_json, edited_board, shared_model, snapshot


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return residual_network().save(tmp_path)


def test_help_imports_nothing_heavy():
    script = (
        "import sys, mcusplit.cli; print(*{'numpy', 'jinja2', 'rich', 'tflite'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
    assert all(name in cli("--help").stdout for name in ("analyze", "generate", "verify", "demo"))


def test_analyze_lists_cuts_as_json(model):
    cuts = cli_json("analyze", model)["cuts"]
    assert [cut["tensors"] for cut in cuts] == [1, 2, 2, 1, 1, 1, 1, 1]
    assert (cuts[1]["after"], cuts[1]["elements"]) == (1, 2 * 6 * 7 * 8)


def test_generate_names_the_groups_and_their_tensors(model):
    result = cli_json("generate", model, "--board", "host", "--split-at", "4,1")
    assert result["split_at"] == [1, 4]
    assert result["groups"][0]["inputs"] == ["image"]
    assert sorted(result["groups"][0]["outputs"]) == sorted(result["groups"][1]["inputs"])
    assert (model.parent / "mcusplit-net" / "platformio.ini").is_file()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run absent.tflite --board host", "does not exist"),
        ("run half.tflite --board host", "truncated"),
        ("run text.tflite --board host", "not a TFLite model"),
        ("run net.tflite --board qemu-m5", "Nearest: qemu-m"),
        ("run net.tflite --board host:flash=lots", "flash=32K"),
        ("run net.tflite --board qemu-m4:ram=5M", "1 to 4,194,304"),
        ("run net.tflite --board host --split-at 8", "go from 0 to 7, and the nearest is 7"),
        ("run net.tflite --board host --split-at 2,2", "given twice"),
        ("run net.tflite --board host --split-at two", "layer numbers"),
        (
            "run net.tflite --board host --board host --split-at 1,2",
            "3 groups, but there are 2 boards",
        ),
        (
            "run net.tflite --board host --inputs wrong.npy",
            r"expected \(N, 6, 7, 3\).* found \(2, 7, 6, 3\)",
        ),
        ("run net.tflite --board host --name 9lives", "--name model_9lives"),
        ("run net.tflite --board host --port a --port b", "1 devices and 2 ports"),
        ("run net.tflite --board host --save-outputs no/where.npz", "folder that exists"),
        ("verify .", "Write the project with `mcusplit generate`"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(arguments, message, model):
    model.with_name("half.tflite").write_bytes(model.read_bytes()[:1500])
    model.with_name("text.tflite").write_text("version https://git-lfs.github.com/spec/v1")
    np.save("wrong.npy", np.zeros((2, 7, 6, 3)))
    before = snapshot(model.parent)
    stderr = cli(*arguments.split(), status=2).stderr
    assert re.search(message, stderr)
    assert stderr.count("Error:") == 1
    assert snapshot(model.parent) == before


def test_all_unsupported_layers_are_listed_at_once(tmp_path):
    net = residual_network()
    scores = net.layers[-1].outputs[0]
    net.layer(
        "COMPLEX_ABS",
        [net.layer("UNIQUE", [scores], net.like(scores, (1, 5)))],
        net.like(scores, (1, 5)),
    )
    result = cli_json(
        "generate", net.save(tmp_path), "--board", "host", "-o", tmp_path / "out", status=2
    )
    assert result["ok"] is False
    assert "layer 9 (UNIQUE)" in result["error"]
    assert "layer 10 (COMPLEX_ABS)" in result["error"]
    assert (
        "Layer 10 (COMPLEX_ABS) is not a supported operator"
        in cli("analyze", tmp_path / "net.tflite").stdout
    )


@pytest.mark.parametrize("command", ["analyze", "generate"])
def test_a_model_that_does_not_fit_names_the_floor(command, model):
    stderr = cli(
        command, shared_model("vww"), "--board", "qemu-m4:flash=64K,ram=24K", "--no-prune", status=2
    ).stderr
    assert re.search(
        r"needs 2\d\d,\d+ bytes of flash and has 65,536, which is 19\d,\d+ short; "
        r"layer 26 \(CONV_2D\) sets the floor",
        stderr,
    )
    assert re.search(
        r"needs 29,\d+ bytes of RAM and has 24,576, which is [45],\d+ short; "
        r"layer 0 \(CONV_2D\) sets the floor at 28,",
        stderr,
    )


def test_a_missing_tool_names_its_install_command(model):
    nothing_on_path = os.environ | {"PATH": str(model.parent)}
    for arguments in (["run", model, "--board", "qemu-m4"], ["doctor"]):
        done = cli(*arguments, status=3, env=nothing_on_path)
        assert re.search(
            "qemu-system-arm.*(apt-get|brew|winget) install", done.stdout + done.stderr
        )
    assert not (model.parent / "mcusplit-net").exists()


def test_boards_are_listed_with_their_limits():
    boards = {board["name"]: board for board in cli_json("boards")["boards"]}
    assert boards["qemu-m4"]["flash_bytes"] == boards["qemu-m7"]["ram_bytes"] == 4 << 20
    limited = load_board("qemu-m4:flash=128K,ram=1000")
    assert (limited.flash_bytes, limited.ram_bytes) == (131072, 1000)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ram_bytes = 4194304", "ram = 4194304", "unknown field `ram`"),
        ("format = 1", "format = 2", "format = 1"),
        ('"-mthumb"', '"-mthumb; rm x"', "cpu_flags"),
        ("mps2.c", "absent.c", "Choose from"),
        ("[link]", "[link", "line"),
    ],
)
def test_a_faulty_board_file_is_explained(old, new, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_board(edited_board("qemu-m4", tmp_path, (old, new)) + ":ram=1K")
