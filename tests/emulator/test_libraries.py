import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import serial
import yaml
from platformio.package.manifest.parser import ManifestParserFactory
from platformio.package.meta import PackageSpec

import mcusplit
from mcusplit.device.link.emulators import emulate
from mcusplit.model.frontends import load_model
from mcusplit.target.board import load_board
from support.builder import Builder, residual_network
from support.checks import judged_values
from support.environment import (
    arduino_image,
    cli,
    edited_board,
    platformio,
    replace_in_file,
    require_boards,
    require_tools,
    shared_model,
)
from support.other_toolchains import pico_sdk

pytestmark = pytest.mark.usefixtures("wheel")
LABELS = ['cat "*/', "dög??/", "%s\\n", "a\\", "five"]
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
CORTEX_M4 = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "-Os"]


def verdict(model, labels=None):
    """What the examples print for an input of real zeros."""
    graph = load_model(model).graph
    (source,), (output,) = graph.inputs, graph.outputs
    zeros = np.full((1, *source.shape), source.zero_point, source.dtype)
    scores = judged_values(model, {output.name}, zeros)[0][output.name].ravel()
    top = int(scores.argmax())
    real = (int(scores[top]) - output.zero_point) * output.scale
    return f"{labels[top] if labels else top}: {real:.4f}"


def output_of(*command, **options):
    return subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout.strip()


def test_flat_sources_build_alone_and_warn_of_no_reserve(tmp_path):
    model, out, labels = (
        residual_network().save(tmp_path),
        tmp_path / "lib",
        tmp_path / "labels.txt",
    )
    labels.write_text("\r\n".join([*LABELS, ""]), "utf-8-sig")
    done = cli("generate", model, "--as", "c", "--class-labels", labels, "-o", out)
    assert "No memory is reserved" in done.stderr
    output_of("cc", *STRICT, "-I.", "net_model.c", "example/main.c", "-lm", cwd=out)
    assert output_of(out / "a.out") == verdict(model, LABELS)
    (out / "all.c").write_text(
        '#include <stdio.h>\n#include "net_labels.h"\n'
        "int main(void) { for (int i = 0; i < 6; ++i) puts(net_label(i)); }\n"
    )
    output_of("cc", *STRICT, "all.c", cwd=out)
    assert output_of(out / "a.out").splitlines() == LABELS
    done = cli("generate", model, "--as", "c", "--board", "pico:reserve-ram=9K", "-o", out)
    assert not done.stderr
    assert "is a library" in cli("build", out, status=2).stderr


def test_two_models_in_one_cmake_program(tmp_path):
    require_tools("cmake")
    models = {"net": residual_network().save(tmp_path), "kws": shared_model("kws")}
    lines = [
        "cmake_minimum_required(VERSION 3.13)",
        "project(both C)",
        "add_executable(both main.c)",
    ]
    for name, model in models.items():
        mcusplit.generate(model, [], tmp_path / name, form="cmake")
        example = (tmp_path / name / "example" / "main.c").read_text()
        (tmp_path / f"{name}.c").write_text(example.replace("int main(", f"int {name}_main("))
        lines += [f"add_subdirectory({name})", f"target_sources(both PRIVATE {name}.c)"]
        lines += [f"target_link_libraries(both mcusplit::{name})"]
    (tmp_path / "CMakeLists.txt").write_text("\n".join(lines))
    (tmp_path / "main.c").write_text(
        "int net_main(void), kws_main(void); int main(void) { return net_main() || kws_main(); }"
    )
    for source, program, expected in (
        (".", "both", models.values()),
        ("net", "net_example", [models["net"]]),
    ):
        output_of("cmake", "-S", source, "-B", f"build-{program}", cwd=tmp_path)
        output_of("cmake", "--build", f"build-{program}", cwd=tmp_path)
        printed = output_of(tmp_path / f"build-{program}" / program)
        assert printed.splitlines() == [verdict(model) for model in expected]


def test_the_arduino_ide_builds_the_example_with_far_weights_and_working_pins(tmp_path):
    require_boards("simavr-mega")
    net = Builder()
    net.softmax(net.dense(net.dense(net.input(1, 400), 180), 5))
    model, library = net.save(tmp_path), tmp_path / "libraries" / "net"
    labels = list("abcde")
    mcusplit.generate(model, ["megaatmega2560"], library, form="arduino", class_labels=labels)
    sketch = library / "examples" / "net_example" / "net_example.ino"
    # The core finds pins through tables that must stay in the first 64 KiB.
    pins = "pinMode(13, OUTPUT); digitalWrite(13, HIGH); Serial.println(PORTB);"
    replace_in_file(sketch, "Serial.begin(115200);", f"Serial.begin(115200); delay(2000); {pins}")
    with (
        emulate(
            load_board("simavr-mega"), arduino_image(sketch, library.parent, tmp_path)
        ) as emulation,
        serial.serial_for_url(emulation.url, timeout=60) as port,
    ):
        assert port.readline() == b"128\r\n"
        assert port.readline().decode().strip() == verdict(model, labels)


@pytest.fixture
def application(tmp_path):
    """A user's PlatformIO project for the PC, which borrows the local platform."""
    project = tmp_path / "my app"
    mcusplit.generate(residual_network().save(tmp_path), ["host"], tmp_path / "donor")
    for name in ("platform", "tool-scons", "boards"):
        shutil.copytree(tmp_path / "donor" / name, project / name)
    (project / "platformio.ini").write_text(
        "[env:app]\nplatform = symlink://platform\nboard = device0_host\n"
        "platform_packages = platformio/tool-scons @ symlink://tool-scons\n"
    )
    mcusplit.generate(tmp_path / "net.tflite", [], project / "lib" / "net", form="platformio")
    shutil.copytree(project / "lib" / "net" / "examples" / "plain", project / "src")
    return project


def build_and_run(project):
    done = platformio("run", cwd=project)
    assert done.returncode == 0, done.stdout + done.stderr
    return "Generating a library" in done.stdout, output_of(project / ".pio/build/app/firmware.elf")


def test_platformio_builds_and_packs_the_library(application, tmp_path):
    assert build_and_run(application) == (False, verdict(tmp_path / "net.tflite"))
    assert platformio("pkg", "pack", "lib/net", cwd=application).returncode == 0


def test_the_hook_regenerates_only_when_the_model_changes(application):
    shutil.rmtree(application / "lib")
    advice = cli("hook", application).stdout.splitlines()[1]
    with (application / "platformio.ini").open("a") as ini:
        ini.write(f"{advice}\ncustom_mcusplit_model = net.tflite\n")
        ini.write(f"custom_mcusplit_command = {Path(sys.executable).with_name('mcusplit')}\n")
    first = verdict(residual_network(0).save(application))
    assert build_and_run(application) == (True, first)
    assert build_and_run(application) == (False, first)
    second = verdict(residual_network(1).save(application))
    assert first != second
    assert build_and_run(application) == (True, second)
    (application / "net.tflite").write_bytes(b"damaged")
    done = platformio("run", cwd=application)
    assert done.returncode != 0
    assert "nothing was built" in done.stdout + done.stderr


def test_the_esp_idf_component_holds_sources_that_compile(tmp_path):
    require_boards("esp32-c3-devkitm-1")
    out = tmp_path / "net"
    mcusplit.generate(
        residual_network().save(tmp_path), ["esp32-c3-devkitm-1"], out, form="esp-idf"
    )
    (folder,) = re.findall(r'SRC_DIRS "(\w+)"', (out / "CMakeLists.txt").read_text())
    output_of(
        "riscv64-unknown-elf-gcc",
        *load_board("qemu-rv32").build.cpu_flags,
        *STRICT,
        "-c",
        "net_model.c",
        cwd=out / folder,
    )


@pytest.mark.sweep(keep=1)
@pytest.mark.parametrize(("board", "sdk_board"), [("pico:cores=2", "pico"), ("rpipico2", "pico2")])
def test_the_cmake_library_links_against_the_pico_sdk(board, sdk_board, tmp_path):
    require_tools("cmake")
    mcusplit.generate(shared_model("kws"), [board], tmp_path / "kws", form="cmake", verify=False)
    lines = [
        "cmake_minimum_required(VERSION 3.13)",
        f"include({pico_sdk()}/pico_sdk_init.cmake)",
        "project(app C CXX ASM)",
        # This and the last line spare the tests Arm's C++ library.
        "add_compile_definitions(PICO_CXX_DISABLE_ALLOCATION_OVERRIDES=1)",
        "pico_sdk_init()",
        "add_subdirectory(kws)",
        "add_executable(app kws/example/main.c)",
        "target_link_libraries(app mcusplit::kws pico_stdlib)",
        "set_target_properties(app PROPERTIES LINKER_LANGUAGE C)",
    ]
    (tmp_path / "CMakeLists.txt").write_text("\n".join(lines))
    offline = ["-DPICO_NO_PICOTOOL=1", "-DFETCHCONTENT_FULLY_DISCONNECTED=ON"]
    output_of("cmake", "-B", "build", f"-DPICO_BOARD={sdk_board}", *offline, cwd=tmp_path)
    output_of("cmake", "--build", "build", "--target", "app", cwd=tmp_path)
    symbols = output_of("arm-none-eabi-nm", tmp_path / "build" / "app.elf")
    assert re.search(r"^100\w+ T kws_invoke$", symbols, re.MULTILINE)
    assert ("multicore_launch_core1" in symbols) == ("cores=2" in board)


def test_the_zephyr_module_names_its_own_files_and_says_that_it_was_never_built(tmp_path, caplog):
    model, out = residual_network().save(tmp_path), tmp_path / "net"
    mcusplit.generate(model, ["cortex-m4"], out, form="zephyr", verify=False)
    assert "never been built" in caplog.text
    build = yaml.safe_load((out / "zephyr/module.yml").read_text())["build"]
    cmake = (out / build["cmake"] / "CMakeLists.txt").read_text()
    (symbol,) = re.findall(r"^config (\w+)", (out / build["kconfig"]).read_text(), re.MULTILINE)
    assert f"if(CONFIG_{symbol})" in cmake
    assert f"CONFIG_{symbol}=y" in (out / "example/prj.conf").read_text()
    sources = [*re.findall(r"src/\w+\.c", cmake), "example/main.c"]
    output_of(*CORTEX_M4, "-Isrc", "--specs=nosys.specs", *sources, "-lm", cwd=out)
    with pytest.raises(mcusplit.InputError, match="native back end"):
        mcusplit.generate(model, ["cortex-m4"], out, form="zephyr", backend="tflm")


@pytest.mark.parametrize("runtime", ["chirale", "tflm-esp32"])
def test_platformio_reads_the_librarys_dependency(runtime, tmp_path):
    board, model = f"esp32dev:runtime={runtime}", shared_model("kws")
    mcusplit.generate(model, [board], tmp_path / "lib", form="platformio", backend="tflm")
    (needed,) = ManifestParserFactory.new_from_dir(tmp_path / "lib").as_dict()["dependencies"]
    spec = PackageSpec(
        owner=needed.get("owner"), name=needed["name"], requirements=needed["version"]
    )
    wanted = PackageSpec(load_board(board).used_runtime.dependency)
    assert (spec.owner, spec.requirements, spec.uri) == (
        wanted.owner,
        wanted.requirements,
        wanted.uri,
    )


def test_the_header_has_each_tensors_shape_and_quantisation(tmp_path):
    mcusplit.generate(shared_model("kws"), [], tmp_path, form="c", verify=False)
    (tmp_path / "show.c").write_text(
        '#include <stdio.h>\n#include "kws_model.h"\n#define X(word) KWS_GROUP_0_INPUT_0_##word\n'
        "int main(void) { const int shape[X(RANK)] = X(SHAPE);\n"
        'printf("%d %d %.9g %d", shape[1], X(DIM_2), X(SCALE), X(ZERO_POINT)); }\n'
    )
    output_of("cc", *STRICT, "show.c", cwd=tmp_path)
    (tensor,) = load_model(shared_model("kws")).graph.inputs
    assert output_of(tmp_path / "a.out") == f"49 10 {tensor.scale:.9g} {tensor.zero_point}"


def section_sizes(*objects):
    rows = re.findall(r"^(\.\S+) +(\d+)", output_of("arm-none-eabi-size", "-A", *objects), re.M)
    return lambda *kinds: sum(int(size) for name, size in rows if name.startswith(kinds))


def test_weights_stay_in_a_teensys_flash(tmp_path):
    mcusplit.generate(shared_model("kws"), ["teensy41"], tmp_path, form="c")
    output_of(*CORTEX_M4, "-D__IMXRT1062__", "-c", "kws_model.c", cwd=tmp_path)
    total = section_sizes(tmp_path / "kws_model.o")
    assert total(".progmem") > 24_000
    assert total(".rodata", ".data") < 100


def test_the_link_and_sketch_are_small_on_cortex_m4(tmp_path):
    out = tmp_path / "out"
    mcusplit.generate(residual_network().save(tmp_path), ["nucleo_f446re"], out)
    sources = [*out.glob("src/link/*.c"), *out.glob("src/*/sketch.cpp")]
    includes = ["-I", out / "include", "-I", Path(__file__).with_name("declarations")]
    output_of(
        *CORTEX_M4,
        "-DMCS_LINK_RATES",
        "-Wall",
        "-Wextra",
        "-Werror",
        *includes,
        "-c",
        *sources,
        cwd=tmp_path,
    )
    total = section_sizes(*tmp_path.glob("*.o"))
    print(total(".text", ".rodata", ".data"), total(".data", ".bss"))
    assert 1000 < total(".text", ".rodata", ".data") <= 6000
    assert 256 < total(".data", ".bss") <= 1000


@pytest.mark.real_processes
def test_kernels_are_as_fast_in_a_project_built_for_size(tmp_path):
    board = edited_board("qemu-m4", tmp_path, ('"dsp"', '"portable"'))
    out = tmp_path / "out"
    usual = mcusplit.run(shared_model("kws"), [board], out, samples=1).devices[0].instructions
    ratios = []
    for old, new in (("-O2", "-Os"), ("-Os", "-Og -DMCS_KEEP_OPTIMIZATION")):
        replace_in_file(out / "platformio.ini", old, new)
        mcusplit.build(out)
        result = mcusplit.verify(out, samples=1)
        assert result.ok
        ratios.append(result.devices[0].instructions / usual)
    print(ratios)
    assert ratios[0] < 1.05 < ratios[1]
