import json

import pytest

import mcusplit
from mcusplit.base.errors import InputError
from mcusplit.target.plan import read_plan
from support.builder import residual_network
from support.environment import snapshot


@pytest.fixture
def model(tmp_path):
    return residual_network().save(tmp_path)


def test_output_is_the_same_wherever_it_is_written(model, tmp_path):
    contents = []
    for folder in (tmp_path / "a", tmp_path / "deep" / "b"):
        mcusplit.generate(model, ["qemu-m4", "host"], folder, split_at=[2])
        contents.append({path.relative_to(folder): data for path, data in snapshot(folder).items()})
    assert contents[0] == contents[1]


def test_unchanged_files_are_left_alone(model, tmp_path):
    def identities():
        return {
            path: (path.stat().st_ino, path.stat().st_mtime_ns)
            for path in snapshot(tmp_path / "out")
        }

    mcusplit.generate(model, ["host"], tmp_path / "out")
    before = identities()
    mcusplit.generate(model, ["host"], tmp_path / "out")
    assert identities() == before


@pytest.mark.parametrize("name", ["notes.txt", "plan.json"])
def test_a_folder_of_the_users_is_never_overwritten(name, model, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).write_text('{"mine": true}')
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match="left alone"):
        mcusplit.generate(model, ["host"], tmp_path / "out")
    assert snapshot(tmp_path) == before


def test_generating_again_drops_stale_files_and_loses_nothing_of_the_users(model, tmp_path, caplog):
    out = tmp_path / "out"
    mcusplit.generate(model, ["host", "host"], out, split_at=[2])
    (out / "notes.txt").write_text("mine")
    (out / "platformio.ini").write_text("edited")
    mcusplit.generate(model, ["host"], out)
    assert not (out / "src" / "device1_host").exists()
    assert (out / "notes.txt").read_text() == "mine"
    assert (out / "platformio.ini.edited").read_text() == "edited"
    assert "platformio.ini.edited" in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "format version 2"),
        ({"files": {"../precious": ""}}, "outside the project"),
        ({"groups": []}, "exactly one device"),
        ({"devices": 3}, "damaged"),
    ],
)
def test_a_plan_that_cannot_be_trusted_is_refused(change, message, model, tmp_path):
    mcusplit.generate(model, ["host"], tmp_path / "out")
    path = tmp_path / "out" / "plan.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        read_plan(tmp_path / "out")


@pytest.mark.parametrize("form", [None, "arduino"])
def test_only_what_is_used_is_written(form, model, tmp_path):
    def names(board):
        plan = mcusplit.generate(model, [board], tmp_path / board, form=form, verify=False).plan
        return {path.rpartition("/")[2] for path in plan.files}

    on_m4, on_avr, on_xtensa = map(names, ("nucleo_f446re", "megaatmega2560", "esp32dev"))
    documented = {"mcusplit.h", "mcs_values.h", "mcs_selftest.h", "mcs_arduino.h", "mcs_stream.h"}
    assert documented <= on_m4 & on_avr & on_xtensa
    assert {"mcs_lstm.h", "mcs_helium.h", "riscv.c", "mcs_network.c"}.isdisjoint(on_m4 | on_avr)
    assert {"mcs_conv_dsp.h"} <= on_m4 - on_avr - on_xtensa
    assert {"mcs_avr.h"} <= on_avr - on_m4 - on_xtensa
    assert {"mcs_armv6m.h", "cortex_m.c"}.isdisjoint(on_xtensa)
