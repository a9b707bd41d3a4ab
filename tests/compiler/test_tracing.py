"""Faults planted in generated C, and what `verify` says about them."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest

import mcusplit
from mcusplit.ir.graph import FLOAT32
from mcusplit.target.plan import elf_path, read_plan
from support.builder import RELU, Builder, residual_network
from support.checks import judged_values
from support.environment import SANITIZED_HOST, cli, cli_json, edited_board
from support.faults import after_layer, flip_weights
from support.networks import lossy, stateful_model
from support.ports import PtyBoard

pytestmark = pytest.mark.usefixtures("wheel")


def convolutions(dtype=None):
    net = Builder(1, *filter(None, [dtype]))
    tensor = net.input(1, 9, 8, 3, name="image")
    for _ in range(6):
        tensor = net.conv(tensor, 6, activation=RELU * (len(net.layers) % 2))
    return net


def planted(model, folder, boards, device, plant, **options):
    out = folder / "out"
    plan = mcusplit.generate(model, boards, out, **options).plan
    plant(out / "src" / plan.devices[device].name / "net_model.c")
    mcusplit.build(out)
    return out


@pytest.mark.parametrize(
    ("layer", "device", "link"), [(0, 0, "host"), (3, 1, "chain"), (5, 1, "host")]
)
def test_the_layer_with_the_wrong_weights_is_found_in_a_split_model(layer, device, link, tmp_path):
    model = convolutions().save(tmp_path)
    out = planted(
        model,
        tmp_path,
        ["host"] * 2,
        device,
        lambda c: flip_weights(c, layer),
        split_at=[1],
        link=link,
    )
    devices = cli_json("verify", out, status=1)["devices"]
    found = devices[device]["difference"]
    assert devices[1 - device]["difference"] is None
    assert (found["group"], found["layer"]["number"]) == (f"group_{device}", layer)
    assert found["layer"]["ranges"][3][1] < 4  # The weights were those of the first four channels.
    for option in ("--golden", "--inputs"):
        again = mcusplit.verify(out, **{option[2:]: found["reproducer"]}, trace=False)
        assert again.samples == 1
        assert again.devices[device].difference.values_differing == found["values_differing"]


def test_no_layer_is_called_right_where_none_was_traced(tmp_path):
    out = planted(
        convolutions().save(tmp_path), tmp_path, ["host"], 0, lambda c: flip_weights(c, 0)
    )
    plan = json.loads((out / "plan.json").read_text())
    plan["groups"][0]["trace_points"] = []  # As with TFLM.
    (out / "plan.json").write_text(json.dumps(plan))
    assert "shows no layers" in mcusplit.verify(out, samples=1).devices[0].difference.untraced


def test_it_says_how_many_values_differ_by_how_much_and_where(tmp_path):
    net = convolutions()
    model, name = net.save(tmp_path), net.layers[2].outputs[0].name
    fault = "bytes[2 * 48 + 3 * 6 + 1] ^= 0x80; bytes[5 * 48 + 3 * 6 + 4] ^= 0x80"
    out = planted(model, tmp_path, [SANITIZED_HOST], 0, lambda c: after_layer(c, 2, fault))
    said = cli("verify", out, "--samples", 1, status=1).stdout
    right = judged_values(model, {name}, 1)[0][name][0, 2, 3, 1]
    assert "first layer that differs is layer 2 (CONV_2D): 2 of 432 values, by up to 128." in said
    assert f"within [0, 2 to 5, 3, 1 to 4]: [0, 2, 3, 1] is {right ^ -128}, not {right};" in said


@pytest.mark.parametrize("value", ["+= 0.5f", "= NAN"])
def test_a_float_layer_is_blamed_only_beyond_the_tolerance(value, tmp_path):
    def plant(source):
        after_layer(source, 0, "MCS_WRITE(float, bytes, 7) += 2e-6f")
        after_layer(source, 4, f"MCS_WRITE(float, bytes, 100) {value}")

    out = planted(convolutions(FLOAT32).save(tmp_path), tmp_path, ["host"], 0, plant, split_at=[4])
    found = mcusplit.verify(out, samples=1).devices[0].difference
    assert (found.layer.number, found.layer.values_differing) == (4, 1)
    assert mcusplit.verify(out, samples=1, atol=1e30, trace=False).ok == (value != "= NAN")


def test_a_fault_that_needs_earlier_samples_is_replayed_with_them(tmp_path):
    model = stateful_model(tmp_path)
    last = mcusplit.analyze(model).layers[-1].number
    out = tmp_path / "out"
    plan = mcusplit.generate(model, ["host"], out).plan
    name = plan.groups[0].trace_points[-1].tensor.name
    inputs = np.random.default_rng(0).integers(-128, 128, (5, 1, 4, 3), np.int8)
    values = [each[name].tobytes() for each in judged_values(model, {name}, inputs)]
    assert values[3] not in values[:3]
    literal = "".join(f"\\x{byte:02x}" for byte in values[3])
    fault = f'bytes[0] ^= !memcmp(bytes, "{literal}", {len(values[3])})'
    after_layer(out / "src/device0_host/net_model.c", last, fault)
    mcusplit.build(out)
    found = mcusplit.verify(out, inputs=inputs).devices[0].difference
    assert (found.sample, found.layer.number) == (3, last)
    assert (
        mcusplit.verify(out, golden=found.reproducer, trace=False).devices[0].difference.sample == 3
    )


def test_a_read_of_stale_memory_shows_only_with_repeats(tmp_path):
    fault = "bytes[0] ^= arena[NET_ARENA_BYTES - 1] == 0x80"
    net = Builder()
    net.dense(net.dense(net.input(1, 8), 4), 30)

    def plant(source):
        header = source.with_suffix(".h")
        header.write_text(re.sub(r"(ARENA_BYTES) \d+", r"\1 100", header.read_text()))
        after_layer(source, 0, fault.replace("^=", "^= 64 * (") + ")")

    out = planted(net.save(tmp_path), tmp_path, ["host"], 0, plant)
    assert mcusplit.verify(out).ok
    (device,) = mcusplit.verify(out, repeat=5).devices
    assert (device.difference.repeat, device.difference.layer.number, device.unstable_sample) == (
        2,
        0,
        0,
    )


def test_floats_that_change_between_runs_fail_though_within_the_tolerance(tmp_path):
    fault = "static uint8_t runs; bytes[0] ^= runs++ == 4"
    model = convolutions(FLOAT32).save(tmp_path)
    out = planted(
        model, tmp_path, ["host"] * 2, 1, lambda c: after_layer(c, 5, fault), split_at=[1]
    )
    assert mcusplit.verify(out).ok
    result = mcusplit.verify(out, repeat=3)
    assert not result.ok
    assert [(d.difference, d.unstable_sample) for d in result.devices] == [(None, None), (None, 1)]


@pytest.mark.parametrize("link", ["host", "chain"])
def test_sound_models_with_state_pass_a_soak(link, tmp_path):
    model = stateful_model(tmp_path)
    result = mcusplit.run(
        model, [SANITIZED_HOST] * 2, tmp_path / "out", split_at=[3], link=link, repeat=6
    )
    assert (result.ok, result.samples, result.repeat) == (True, 8, 6)


def test_a_port_is_flashed_only_when_allowed_and_gets_its_firmware_back(tmp_path):
    out = planted(
        convolutions().save(tmp_path), tmp_path, ["host"], 0, lambda c: flip_weights(c, 2)
    )
    normal, log = elf_path(out, read_plan(out).devices[0]), tmp_path / "flashed"
    append = "import sys; print(sys.argv[1], file=open(sys.argv[2], 'a'))"
    command = f'"{sys.executable}" -c "{append}" {{elf}} "{log}"'

    class Flashable(PtyBoard):
        def inbound(self, data):
            if log.exists() and self.firmware.elf != (elf := log.read_text().splitlines()[-1]):
                self.firmware.elf = elf
                self.firmware.restart()
            return data

    with Flashable(normal, tmp_path / "tty").running() as port:
        options = {"ports": [port], "samples": 1, "flash_command": command}
        assert "--reflash" in mcusplit.verify(out, **options).devices[0].difference.untraced
        with pytest.raises(mcusplit.InputError, match="--reflash"):
            mcusplit.verify(out, **options, profile=True)
        assert not log.exists()
        assert mcusplit.verify(out, **options, reflash=True).devices[0].difference.layer.number == 2
    assert log.read_text().splitlines() == [
        str(normal).replace("_host/", "_host_trace/"),
        str(normal),
    ]


def test_a_tensor_is_fetched_whole_over_a_lossy_wire(tmp_path):
    board, faults = edited_board("host", tmp_path, ("4096", "64")), []
    fault = "bytes[431] ^= 0x80"
    out = planted(
        convolutions().save(tmp_path), tmp_path, [board], 0, lambda c: after_layer(c, 4, fault)
    )
    mcusplit.verify(out, samples=1)
    (elf,) = out.glob(".pio/build/*_trace/firmware.elf")
    board = PtyBoard(elf, tmp_path / "tty")
    board.outbound = lossy(1, faults, 1 / 200)
    with board.running() as url:
        found = (
            mcusplit.verify(out, ports=[url], samples=1, timeout_seconds=30).devices[0].difference
        )
    assert (found.layer.number, found.layer.ranges) == (4, [(0, 0), (8, 8), (7, 7), (5, 5)])
    assert len(faults) > 5


def test_a_normal_build_is_the_same_without_the_trace_lines(tmp_path):
    mcusplit.generate(residual_network().save(tmp_path), [], tmp_path / "lib", form="c")
    source = (tmp_path / "lib" / "net_model.c").read_text()

    def assembly(text, *flags):
        command = ["cc", "-S", "-O2", f"-I{tmp_path / 'lib'}", *flags, "-xc", "-", "-o-"]
        code = subprocess.run(
            command, input=text, text=True, stdout=subprocess.PIPE, check=True
        ).stdout
        return re.sub(r"\.L\w+", "", code)

    bare = assembly(re.sub(".*(MCS_TRACE|mcs_trace).*", "", source))
    assert bare == assembly(source) != assembly(source, "-DMCS_TRACE")
