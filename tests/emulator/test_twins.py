import pytest

import mcusplit
from support.builder import Builder, residual_network
from support.environment import cli, cli_json, require_boards

pytestmark = pytest.mark.usefixtures("wheel")


@pytest.mark.sweep(keep=6)
@pytest.mark.parametrize("board", [b for b in mcusplit.boards() if b.is_real], ids=lambda b: b.name)
def test_a_real_board_runs_on_its_twin_and_claims_no_measured_speed(board, tmp_path):
    require_boards(board.name)
    model = residual_network().save(tmp_path)
    arguments = ["--board", board.name, "--emulate", "--samples", 2, "-o", tmp_path / "out"]
    result = cli_json("run", model, *arguments)
    (device,) = result["devices"]
    assert (result["ok"], device["board"], device["twin"]) == (True, board.name, board.twin.board)
    assert (device["instructions"], device["microseconds"]) == (None, None)
    assert (device["cycles"] is None) == (board.timing is None)


@pytest.mark.real_processes
def test_verify_builds_the_twin_beside_an_emulated_board(tmp_path):
    require_boards("pico")
    out = tmp_path / "out"
    mcusplit.generate(residual_network().save(tmp_path), ["pico", "qemu-m4"], out, split_at=[2])
    assert "--emulate" in cli("verify", out, status=2).stderr
    mcusplit.build(out, emulate=True)
    for image in out.glob(".pio/build/*_twin/firmware.elf"):
        image.unlink()
    assert "its twin qemu-m0" in cli("verify", out, "--emulate").stdout


@pytest.mark.real_processes
def test_the_twin_is_linked_within_what_the_board_leaves(tmp_path):
    net = Builder()
    net.conv(net.input(1, 32, 32, 8), 4)
    model, out = net.save(tmp_path), tmp_path / "out"
    assert mcusplit.run(model, ["uno_r4_minima:reserve-ram=2K"], out, emulate=True, samples=1).ok
    (source,) = out.glob("src/*/net_model.c")
    source.write_text(source.read_text().replace("memory[NET_ARENA_BYTES]", "memory[18500]"))
    with pytest.raises(mcusplit.DoesNotFitError, match="RAM"):
        mcusplit.verify(out, emulate=True)
