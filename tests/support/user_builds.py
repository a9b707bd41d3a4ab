"""Builds two models into one Cortex-M program with a user's compiler and flags, and runs it."""

import functools
import subprocess
from pathlib import Path

import numpy as np

import mcusplit
from mcusplit.base import resources
from mcusplit.compiler.rendering.c_syntax import c_values
from mcusplit.ir.graph import FLOAT32, INT8, INT16
from mcusplit.model.frontends import load_model
from mcusplit.model.samples import seeded_samples
from mcusplit.target.board import load_board
from support.builder import RELU, RELU6, Builder, quantization
from support.checks import judged_values
from support.compression import few_values, write_spec
from support.cost_networks import transposed_conv
from support.environment import CHECKOUT
from support.wide_cases import matrix_product

GCC = "arm-none-eabi-gcc"
STRICT = ["-Wall", "-Wextra", "-Werror"]
PORTS = resources.FIRMWARE / "ports"
MAIN = CHECKOUT / "tests" / "emulator" / "two_models.c"
VERDICTS = {0: "exact", 10: "different", 11: "faulted", 12: "refused", 13: "stack smashed"}
HANG_SECONDS = 20
CASES = 4


def whole_layers():
    """Every routine, with and without its loops and remainders."""
    net = Builder(1)
    net.conv(net.input(1, 5, 5, 3), 5, activation=RELU)
    net.conv(net.input(1, 2, 7, 257), 9, kernel=(1, 1))
    net.dense(net.input(1, 100), 9, per_channel=False)
    wide = net.depthwise(net.input(1, 4, 5, 20), activation=RELU6)
    net.pool("MAX_POOL_2D", net.add(wide, net.input(1, 1, 1, 20)))
    net.pool("AVERAGE_POOL_2D", net.depthwise(net.input(1, 4, 4, 3), 2), (4, 4))
    net.depthwise(net.conv(net.input(1, 4, 4, 24), 16), kernel=(2, 2))
    transposed_conv(net, net.input(1, 2, 3, 4), 3, (3, 3))
    matrix_product(net, (), 3, 5, 4)
    net.dtype = INT16
    net.depthwise(net.conv(net.input(1, 3, 5, 3), 4))
    return net


def float_ties():
    """Every odd input is a tie, which a multiply by the reciprocal can put on the other side."""
    net = Builder(3)
    source = net.input(1, 200, zero_point=0)
    reals = net.layer("DEQUANTIZE", [source], net.tensor(source.shape, FLOAT32))
    for times in (2, 6, 10):
        steps = quantization(source.scale * times)
        net.layer("QUANTIZE", [reals], net.tensor(source.shape, INT8, steps))
    return net


def compressed_rows():
    net = Builder(2)
    stem = net.conv(net.input(1, 12, 3, 4), 16, weights=few_values(net, (16, 3, 3, 4), 4))
    net.conv(stem, 3, kernel=(1, 1), weights=few_values(net, (3, 1, 1, 16), 4))
    net.dense(
        net.input(1, 41), 6, per_channel=False, weights=few_values(net, (1, 246), 4).reshape(6, 41)
    )
    return net


def write_libraries(board, folder, whole=whole_layers, rows=compressed_rows):
    """The libraries `whole` and `rows`, and cases.h with the wheel's answers."""
    arrays = ["#include <stdint.h>\n"]
    for name, net in (("whole", whole()), ("rows", rows())):
        path = given = net.save(folder, name=name)
        if name == "rows":
            given = folder / "compressed.tflite"
            mcusplit.compress(path, given, spec=write_spec(net, path, 2))
        options = {"optimize": "ram"} if name == "rows" else {"optimize": "fastest"}
        mcusplit.generate(
            given, [board], folder / name, form="c", verify=False, name=name, **options
        )
        graph = load_model(path).graph
        answers = judged_values(path, {tensor.name for tensor in graph.outputs}, CASES)
        cases = b"".join(
            values.tobytes()
            for sample, answer in zip(seeded_samples(graph, CASES), answers, strict=True)
            for values in [sample[x] for x in graph.inputs]
            + [answer[x.name] for x in graph.outputs]
        )
        text = c_values(np.frombuffer(cases, np.uint8))
        arrays.append(f"static const uint8_t {name}_cases[] = {{\n{text}\n}};\n")
    (folder / "cases.h").write_text("".join(arrays))
    return folder


@functools.cache
def clang():
    """With newlib's headers, and GCC's size of enums."""
    library = subprocess.check_output([GCC, "-print-file-name=libc.a"], text=True).strip()
    headers = Path(library).resolve().parent.parent / "include"
    return ["clang", "--target=arm-none-eabi", "-fshort-enums", "-isystem", str(headers)]


def compile_model(board, source, flags, folder, compiler=(GCC,)):
    command = [*compiler, *load_board(board).build.cpu_flags, *STRICT, *flags, "-c", source]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def link_program(board, folder, arguments):
    """With the board's start-up code."""
    build = load_board(board).build
    memory = {"FLASH_ORIGIN": build.flash_origin, "RAM_ORIGIN": build.ram_origin}
    memory |= {"FLASH_BYTES": 2 << 20, "RAM_BYTES": 1 << 20, "STACK_BYTES": 1 << 15}
    command = [GCC, *build.cpu_flags, *build.link_flags, *arguments, *STRICT, PORTS / "cortex_m.c"]
    command += [f"-I{PORTS}", f"-I{PORTS.parent / 'link'}"]
    command += [f"-Wl,--defsym=MCS_{key}={value}" for key, value in memory.items()]
    command += [
        f"-T{PORTS / 'bare.ld'}",
        "-Wl,--gc-sections,-z,noexecstack",
        "-lm",
        "-o",
        "app.elf",
    ]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder / "app.elf"


def verdict(board, libraries, folder, flags, program_flags=(), compiler=(GCC,)):
    """`flags` are for the models' files, and `program_flags` for the start-up code and main."""
    for name in ("whole", "rows"):
        done = compile_model(board, libraries / name / f"{name}_model.c", flags, folder, compiler)
        assert done.returncode == 0, done.stderr
    includes = [f"-I{x}" for x in (libraries, libraries / "whole", libraries / "rows")]
    link_program(
        board, folder, ["-O1", *program_flags, *includes, MAIN, "whole_model.o", "rows_model.o"]
    )
    emulator = load_board(board).emulator
    command = [emulator.program, "-M", emulator.machine, "-kernel", "app.elf", "-semihosting"]
    command += ["-display", "none", "-monitor", "none", "-serial", "none", "-nic", "none"]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, timeout=HANG_SECONDS)
    except subprocess.TimeoutExpired:
        return "hung"
    return VERDICTS.get(done.returncode, done.stderr.decode())
