import shutil
import subprocess
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

import mcusplit
from support.builder import residual_network
from support.checks import assert_firmware_is_right, judged_values
from support.environment import unavailable

HERE = Path(__file__).parent
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


@pytest.mark.slow
@pytest.mark.parametrize(("compiler", "level"), [("cc", "-O0"), ("cc", "-Os"), ("clang", "-O2")])
def test_two_models_in_one_program(compiler, level, tmp_path, wheel):
    if not shutil.which(compiler):
        unavailable(f"{compiler} is not installed")
    command = [
        compiler,
        "-std=c99",
        level,
        *STRICT,
        HERE / "two_models.c",
        "-o",
        tmp_path / "program",
    ]
    answers = []
    for seed, name in enumerate(("first", "second")):
        net = residual_network(seed)
        logits = net.layers[-2].outputs[0]
        model = net.save(tmp_path, [logits], name)
        mcusplit.generate(model, ["host"], tmp_path / name)
        sources = tmp_path / name / "src" / "device0_host"
        command += [sources / f"{name}_model.c", "-I", sources, "-I", tmp_path / name / "include"]
        answers.append(
            [each[logits.name].tobytes().hex() for each in judged_values(model, {logits.name}, 3)]
        )
    command += [
        '-DSECOND_ARENA_ATTRIBUTE=__attribute__((section(".fast")))',
        "-DFIRST_NO_STATIC_ARENA",
    ]
    command += ['-DSECOND_WEIGHTS_ATTRIBUTE=__attribute__((section(".far")))']
    subprocess.run(command, check=True)

    lowest, highest = 1, 2
    expected = [model[sample] for sample in (lowest, lowest, highest, lowest) for model in answers]
    assert subprocess.check_output([tmp_path / "program"], text=True).split() == expected
    with (tmp_path / "program").open("rb") as file:
        assert {".fast", ".far"} <= {section.name for section in ELFFile(file).iter_sections()}


def test_the_header_is_valid_cpp(tmp_path):
    mcusplit.generate(residual_network().save(tmp_path), ["host"], tmp_path / "out")
    header = tmp_path / "out" / "src" / "device0_host" / "net_model.h"
    command = [
        "c++",
        "-x",
        "c++",
        "-fsyntax-only",
        *STRICT,
        "-I",
        tmp_path / "out" / "include",
        header,
    ]
    assert subprocess.run(command).returncode == 0


def test_hostile_names_stay_text(tmp_path, wheel):
    net = residual_network(input_name='*/\n#error out\n"??/\\ [bold]{{ 1 / 0 }}\x1b[2J é')
    model = net.save(tmp_path, name="9 ${sysenv.HOME}; [env] `x`")
    folder = tmp_path / "a folder"
    folder.mkdir()
    assert_firmware_is_right(model, ["host"], folder)
    header = folder / "project/src/device0_host/model_9_sysenv_home_env_x_model.h"
    assert "#error out" not in header.read_text()
