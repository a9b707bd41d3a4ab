"""TFLM itself is not here to link against, so the emitted models and arenas are tried in its wheel."""

import re
import subprocess
import sys

import numpy as np
import pytest

import mcusplit
from mcusplit.compiler.backends.tflm import arena as tflm_arena
from mcusplit.compiler.backends.tflm import esp_nn
from mcusplit.ir.graph import FLOAT32
from mcusplit.ir.ops.registry import TFLM
from mcusplit.model.frontends import load_model
from mcusplit.model.frontends.tflite import write_tflite
from mcusplit.model.frontends.tflite.subgraphs import with_subgraphs
from support.backend_models import beyond_native, only_in_tflm
from support.builder import Builder, residual_network
from support.checks import judged_values
from support.environment import cli, shared_model
from support.random_graphs import TYPES, operators_for, sweep

pytestmark = pytest.mark.usefixtures("wheel")


def emitted_models(folder):
    (source,) = folder.glob("src/*/*_groups.c")
    bodies = re.findall(r"MCS_ALIGNED\(16\).*?\{(.*?)\}", source.read_text(), re.S)
    return [bytes(map(int, re.findall(r"\d+", body))) for body in bodies]


def interpreter(content, arena_bytes):
    from tflite_micro.python.tflite_micro import runtime

    return runtime.Interpreter.from_bytes(content, arena_size=arena_bytes)


@pytest.mark.parametrize(
    ("name", "cuts"), [("ad01", [4]), ("kws", []), ("resnet", [2, 5]), ("vww", [12])]
)
def test_the_groups_run_at_the_emitted_arena_size_and_give_the_models_bytes(name, cuts, tmp_path):
    path = shared_model(name)
    plan = mcusplit.generate(path, ["host"], tmp_path, backend="tflm", split_at=cuts).plan
    (source,), (output,) = plan.inputs, plan.outputs
    sample = np.random.default_rng(0).integers(-128, 128, source.shape, np.int8)
    values = {source.name: sample}
    for group, content in zip(plan.groups, emitted_models(tmp_path), strict=True):
        running = interpreter(content, plan.devices[0].arena_bytes)
        for index, tensor in enumerate(group.inputs):
            running.set_input(values[tensor.name], index)
        running.invoke()
        values |= {tensor.name: running.get_output(i) for i, tensor in enumerate(group.outputs)}
        assert source.name.encode() not in content
    (right,) = judged_values(path, {output.name}, sample[None])
    np.testing.assert_array_equal(values[output.name], right[output.name])


def test_the_measured_arena_is_the_smallest_that_works(tmp_path):
    content = write_tflite(load_model(shared_model("ad01")).graph, stripped=True)
    least_bytes = tflm_arena.measure({0: content})[0].least_bytes
    interpreter(content, least_bytes).invoke()
    (tmp_path / "m.tflite").write_bytes(content)
    start = f"runtime.Interpreter.from_file('m.tflite', arena_size={least_bytes - 16})"
    command = [
        sys.executable,
        "-c",
        f"from tflite_micro.python.tflite_micro import runtime; {start}",
    ]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode != 0


@pytest.mark.slow
@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_the_estimate_for_machines_without_the_wheel_is_enough(dtype):
    graphs = {}
    for seed, name in enumerate(operators_for(dtype, [TFLM])):
        net = Builder(seed, dtype)
        sweep(net, name, 2)
        if net.layers and "VARIABLE" not in name:
            graphs[name] = net.graph()
    graphs["vww"] = load_model(shared_model("vww")).graph
    measured = tflm_arena.measure(
        {name: write_tflite(g, stripped=True) for name, g in graphs.items()}
    )
    short = [
        n for n, g in graphs.items() if tflm_arena.estimate(g).least_bytes < measured[n].least_bytes
    ]
    # The back end gives it loops as subgraphs.
    for graph in graphs.values():
        assert tflm_arena.estimate(with_subgraphs(graph)) == tflm_arena.estimate(graph)
    assert (len(graphs) > 20, short) == (True, [])


def test_variables_that_the_glue_carries_behave_as_tflms_own(tmp_path):
    path = beyond_native().save(tmp_path)
    plan = mcusplit.generate(path, ["host"], tmp_path / "out", backend="tflm").plan
    (content,), graph = emitted_models(tmp_path / "out"), load_model(path).graph
    samples = np.random.default_rng(0).normal(size=(3, *graph.inputs[0].shape)).astype(np.float32)
    running, carried = (
        interpreter(content, plan.devices[0].arena_bytes),
        graph.states()[0].starting_values,
    )
    for sample, right in zip(
        samples, judged_values(path, {t.name for t in graph.outputs}, samples), strict=True
    ):
        running.set_input(sample, 0)
        running.set_input(carried, 1)
        running.invoke()
        for index, tensor in enumerate(graph.outputs):
            np.testing.assert_array_equal(running.get_output(index), right[tensor.name])
        carried = running.get_output(len(graph.outputs))


def test_native_points_to_tflm_for_what_only_it_has_and_a_mix_takes_it(tmp_path):
    net = Builder(dtype=FLOAT32)
    hidden = net.dense(net.input(1, 4), 4)
    only_in_tflm(net, hidden)
    path = net.save(tmp_path)
    assert "--backend tflm has this" in mcusplit.analyze(path, ["host"]).problem
    boards = ["pico", "esp32dev:backend=tflm"]
    plan = mcusplit.generate(path, boards, tmp_path / "out", split_at=[0]).plan
    assert [(d.board.backend, d.board.runtime) for d in plan.devices] == [
        ("native", None),
        ("tflm", "chirale"),
    ]
    assert "Chirale_TensorFLowLite@2.0.0" in (tmp_path / "out" / "platformio.ini").read_text()


def test_dense_is_quantised_per_tensor_for_ports_that_need_it_and_otherwise_refused(tmp_path):
    problem = mcusplit.analyze(residual_network().save(tmp_path), ["pico"], backend="tflm").problem
    assert "a scale for each output" in problem
    net = Builder(dtype=FLOAT32)
    net.dense(net.input(1, 16), 4)
    for board, scale_count in (("pico", 1), ("qemu-m4", 4)):
        mcusplit.generate(
            net.save(tmp_path), [board], tmp_path / "out", backend="tflm", calibration="random"
        )
        (layer,) = load_model(tmp_path / "out" / "reference.tflite").graph.layers
        assert layer.inputs[1].quantization.scales.size == scale_count


def test_the_s3_is_not_sent_to_esp_nn_but_can_have_it(tmp_path):
    arguments = ["generate", shared_model("kws"), "--board", "esp32-s3-devkitc-1", "-o", tmp_path]
    assert "esp-nn" not in cli(*arguments).stderr
    cli(*arguments, "--backend", "tflm", "--as", "esp-idf")
    assert "espressif/esp-tflite-micro" in (tmp_path / "idf_component.yml").read_text()
    assert (tmp_path / "example" / "main" / "main.c").is_file()


@pytest.mark.parametrize(("name", "right"), [("kws", 12_688), ("resnet", 86_848), ("vww", 69_696)])
def test_the_scratch_is_what_esp_nn_itself_asked_for(name, right):
    layers = load_model(shared_model(name)).graph.layers
    assert max(esp_nn.scratch_bytes(layer, "esp32s3") for layer in layers) == right
    assert max(esp_nn.scratch_bytes(layer, None) for layer in layers) == right
    assert max(esp_nn.scratch_bytes(layer, "esp32c3") for layer in layers) <= 4 * 12


@pytest.mark.parametrize(
    ("board", "app_size", "settings"),
    [
        ("esp32dev", "0x140000", {'IDF_TARGET="esp32"', "BT_ENABLED=n"}),
        ("esp32dev:psram=4M,partitions=huge_app", "0x300000", {"SPIRAM=y"}),
        ("esp32-c3-devkitm-1", "0x140000", {'IDF_TARGET="esp32c3"', "ESPTOOLPY_FLASHSIZE_2MB=y"}),
        ("esp32-s3-devkitc-1", "0x330000", {"ESPTOOLPY_FLASHSIZE_4MB=y"}),
        ("esp32-s3-devkitc-1:psram=8M", "0x330000", {"SPIRAM=y", "SPIRAM_MODE_OCT=y"}),
    ],
)
def test_vww_fits_every_esp32_and_its_example_is_configured(board, app_size, settings, tmp_path):
    mcusplit.generate(shared_model("vww"), [board], tmp_path, form="esp-idf", backend="tflm")
    lines = (tmp_path / "example" / "sdkconfig.defaults").read_text().splitlines()
    assert {f"CONFIG_{each}" for each in settings} <= set(lines)
    assert ("CONFIG_SPIRAM=y" in lines) == ("psram" in board)
    assert (tmp_path / "example" / "partitions.csv").read_text().split()[-1] == app_size


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("--board megaatmega2560 --backend tflm", 2, "backend=native"),
        ("--board qemu-m4:backend=tflm,runtime=chirale", 2, "needs the Arduino framework"),
        ("--board pico:backend=tflm,runtime=nnom", 2, "Choose from: arduino-tflite"),
        ("--board pico:backend=onnx", 2, "native, tflm, nnom"),
        ("--board host --backend tflm --library .", 2, "no whole copy"),
        ("--board esp32dev --backend tflm --emulate", 2, "no twin that runs the tflm"),
        ("--board pico --backend tflm --emulate", 3, "--library PATH"),
        ("--board host --backend nnom", 3, "git clone https://github.com/majianjia/nnom"),
    ],
)
def test_what_cannot_work_is_refused_before_any_build(arguments, status, message, tmp_path):
    done = cli("run", shared_model("ad01"), *arguments.split(), status=status, cwd=tmp_path)
    assert message in done.stderr
    assert not list(tmp_path.iterdir())
