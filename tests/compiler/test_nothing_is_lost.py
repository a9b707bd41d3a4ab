"""Inputs are never written over, verdicts never outlive their run, and names stay names."""

import errno
import os
import shlex
from pathlib import Path

import numpy as np
import pytest

import mcusplit
from mcusplit.device.building.platformio import why_not_buildable
from support.builder import Builder, residual_network
from support.environment import cli, edited_board, snapshot


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workplace")
    mcusplit.run(residual_network().save(folder), ["host"], folder / "out", samples=1)
    np.savez(folder / "a.npz", image=np.zeros((2, 6, 7, 3)))
    np.save(folder / "labels.npy", [0, 1])
    mcusplit.record(folder / "out", folder / "g.npz", samples=1)
    edited_board("host", folder)
    (folder / "link.npz").symlink_to("a.npz")
    os.link(folder / "net.tflite", folder / "same.tflite")
    (folder / "p.toml").write_text('model = "net.tflite"')
    return folder


@pytest.mark.parametrize(
    "command",
    [
        "record net.tflite -o net.tflite",
        "record net.tflite -o out/../same.tflite",
        "record net.tflite --inputs link.npz -o a.npz",
        "record out -o out/reference.tflite",
        "record --project p.toml -o p.toml",
        "verify out --inputs a.npz --save-outputs a.npz",
        "verify out --golden g.npz --junit g.npz",
        "verify out --inputs a.npz --labels labels.npy --save-outputs labels.npy",
        "verify out --junit out/plan.json",
        "run net.tflite --board host -o out --report net.tflite",
        "run net.tflite --board host -o out --report out/platformio.ini",
        "analyze net.tflite --board edited-host.toml:ram=1M --report edited-host.toml",
        "selftest out --golden g.npz -o g.npz",
        "compress net.tflite --bits 4 --calibration a.npz --save-spec a.npz",
        "split net.tflite --split-at 2 --log net.tflite",
        "split out/reference.tflite --split-at 2 -o out",
        "generate out/groups/tflite/group_0.tflite --board host --split-at 2 -o out",
    ],
)
def test_no_command_writes_over_its_input(command, workplace):
    before = snapshot(workplace)
    assert "would replace an input" in cli(*command.split(), cwd=workplace, status=2).stderr
    assert snapshot(workplace) == before


def test_two_outputs_do_not_share_a_file(workplace):
    with pytest.raises(mcusplit.InputError, match="Two outputs"):
        mcusplit.verify(workplace / "out", junit=workplace / "x", save_outputs=workplace / "x")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("run missing.tflite --board host", "does not exist"),
        ("run net.tflite --board no-such-board", "Unknown board"),
        ("run net.tflite --board host --stride 2", "--window"),
        ("run net.tflite --board host --project missing.toml", "Cannot read project file"),
        ("analyze net.tflite --split-at 99", "Cannot cut"),
    ],
)
def test_a_failed_command_leaves_no_earlier_verdict(arguments, said, tmp_path):
    mcusplit.analyze(residual_network().save(tmp_path), ["host"], report=tmp_path / "r.html")
    assert 'class="verdict good"' in (tmp_path / "r.html").read_text()
    cli(*arguments.split(), "--report", "r.html", cwd=tmp_path, status=2)
    page = (tmp_path / "r.html").read_text()
    assert 'class="verdict bad"' in page
    assert said in page


def test_an_output_that_is_listed_twice_keeps_its_places(tmp_path):
    net = Builder()
    first, second = (net.dense(source, 3) for source in [net.input(1, 4)] * 2)
    model, saved = net.save(tmp_path, [first, first, second]), tmp_path / "y.npz"
    result = mcusplit.run(model, ["host"], tmp_path / "out", save_outputs=saved)
    with np.load(saved) as arrays:
        assert list(arrays) == [first.name, f"{first.name}_2", second.name] == list(result.outputs)
        np.testing.assert_array_equal(arrays[first.name], arrays[f"{first.name}_2"])


@pytest.mark.real_processes
@pytest.mark.slow
def test_a_folders_name_is_no_command_and_hints_can_be_pasted(tmp_path):
    model, name = residual_network().save(tmp_path), "cost$5;touch x'(1) & more"
    said = cli("generate", model, "--board", "qemu-m4", "-o", name, cwd=tmp_path).stdout
    hint = shlex.split(said.rpartition("Next: ")[2])
    assert hint == ["mcusplit", "build", name]
    cli(*hint[1:], cwd=tmp_path)
    assert not list(tmp_path.rglob("x"))
    assert why_not_buildable(tmp_path / name, is_in_commands=True)


@pytest.mark.real_processes
@pytest.mark.parametrize("name", ["a`touch x`", "a$(touch x)", "a$HOME", "a${b}", 'a"b', "a\nb"])
def test_a_name_that_cannot_be_made_safe_is_refused_first(name, tmp_path, caplog):
    model, folder = residual_network().save(tmp_path), tmp_path / name / "out"
    with pytest.raises(mcusplit.InputError, match="PlatformIO cannot build in"):
        mcusplit.run(model, ["qemu-m4"], folder)
    assert not folder.exists()
    mcusplit.generate(model, ["qemu-m4"], folder)
    assert "PlatformIO cannot build in" in caplog.text
    with pytest.raises(mcusplit.InputError, match="PlatformIO cannot build in"):
        mcusplit.build(folder)
    assert not (folder / ".pio").exists()


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("moves", [0, 1, 3])
def test_an_interrupted_generate_can_be_repeated(is_first, moves, tmp_path, monkeypatch):
    model, out, move, count = residual_network().save(tmp_path), tmp_path / "out", Path.replace, []

    def interrupted(source, target):
        count.append(target)
        if len(count) == moves + 1:
            raise KeyboardInterrupt
        return move(source, target)

    mcusplit.generate(model, ["host"], tmp_path / "clean", split_at=[2])
    if not is_first:
        mcusplit.generate(model, ["qemu-m4"], out)
    before = snapshot(out)
    with monkeypatch.context() as patches:
        patches.setattr(Path, "replace", interrupted)
        with pytest.raises(KeyboardInterrupt):
            mcusplit.generate(model, ["host"], out)
    assert is_first or snapshot(out) == before
    mcusplit.generate(model, ["host"], out, split_at=[2])
    relative = [
        {p.relative_to(x): data for p, data in snapshot(x).items()}
        for x in (out, tmp_path / "clean")
    ]
    assert relative[0] == relative[1]


def test_a_full_disk_is_no_verdict(workplace):
    """A limit on the size of files fails a write as a full disk does."""
    resource = pytest.importorskip("resource")

    def with_little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    for samples in (32, 100):  # The judge runs out of room first, and then we do.
        arguments = ["verify", workplace / "out", "--samples", samples]
        said = cli(*arguments, status=2, preexec_fn=with_little_room).stderr
        assert f"{os.strerror(errno.EFBIG)}. Free some space" in said
