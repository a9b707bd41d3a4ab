"""The tuned kernels at the edges of their tiles, on each core and under other builds than ours."""

import subprocess
from pathlib import Path

import pytest

import mcusplit
from mcusplit.link.emulators import emulate
from support import cases
from support.builder import Builder
from support.checks import assert_firmware_is_right
from support.environment import SANITIZED_HOST, require_boards, require_tools

pytestmark = pytest.mark.usefixtures("wheel")
TUNED = (
    cases.convolutions,
    cases.dense_layers,
    cases.depthwise_convolutions,
    cases.extreme_weights,
    cases.pointwise_convolutions,
    cases.rounding_ties,
    cases.wide_tiles,
)
SIGNS = {
    "qemu-m4": "smlad",
    "qemu-m55": "vmladav",
    "qemu-m0": "_packed_row",
    "qemu-rv32": "_packed_row",
}


def swept(sweeps, seed, folder):
    net = Builder(seed)
    for sweep in sweeps:
        sweep(net)
    return net.save(folder)


@pytest.mark.parametrize("share", range(2))
@pytest.mark.parametrize(("seed", "board"), list(enumerate(SIGNS, 4)))
def test_kernels_equal_the_wheel_in_qemu(board, seed, share, tmp_path):
    require_boards(board)
    sweeps = cases.INT8_SWEEPS if board in ("qemu-m4", "qemu-m55") else TUNED
    assert_firmware_is_right(swept(sweeps[share::2], seed, tmp_path), [board], tmp_path, samples=5)
    (source,) = tmp_path.glob("project/src/*/net_model.c")
    assert SIGNS[board] in source.read_text()


def test_the_packed_kernels_stay_in_bounds_under_sanitizers(tmp_path):
    board = tmp_path / "packed.toml"
    board.write_text('kernels = "packed"\n' + Path(SANITIZED_HOST).read_text())
    path = swept([cases.wide_tiles, cases.extreme_weights], 9, tmp_path)
    assert_firmware_is_right(path, [str(board)], tmp_path, samples=3)


def few_of_each(net):
    """Every routine, with and without its loops and remainders."""
    net.conv(net.input(1, 5, 5, 3), 5, activation=1)
    net.conv(net.input(1, 2, 7, 257), 9, kernel=(1, 1))
    net.dense(net.input(1, 100), 9, per_channel=False)
    wide = net.depthwise(net.input(1, 4, 5, 20), activation=3)
    net.pool("MAX_POOL_2D", net.add(wide, net.input(1, 1, 1, 20)))
    net.pool("AVERAGE_POOL_2D", net.depthwise(net.input(1, 4, 4, 3), 2), (4, 4))


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("gcc", ["-Os", "-DMCS_KEEP_OPTIMIZATION", "-fno-omit-frame-pointer"]),
        ("gcc", ["-O2", "-fno-omit-frame-pointer"]),
        ("clang", ["-Os", "-fno-omit-frame-pointer"]),
        ("clang", ["-O2"]),
    ],
    ids=lambda each: each if isinstance(each, str) else " ".join(each),
)
@pytest.mark.parametrize("name", ["qemu-m4", "qemu-m55", "qemu-m0"])
def test_the_assembly_survives_users_builds(name, compiler, flags, tmp_path):
    require_tools("clang")
    out = tmp_path / "out"
    (device,) = mcusplit.generate(swept([few_of_each], 1, tmp_path), [name], out).plan.devices
    build, own = device.board.build, out / "src" / device.name
    includes = [f"-I{folder}" for folder in (out / "include", out / "src/ports", own)]
    command = [build.compiler]
    if compiler == "clang":
        headers = subprocess.run(
            [*command, "-xc", "-E", "-v", "-"], input="", capture_output=True, text=True
        )
        folder = next(
            x.strip()
            for x in headers.stderr.splitlines()
            if x.endswith("arm-none-eabi/include") and x.startswith(" /")
        )
        command = ["clang", "--target=arm-none-eabi", "-fshort-enums", "-isystem", folder]
    command += [*build.cpu_flags, *flags, "-std=c99", "-Wall", "-Wextra", "-Werror", *includes]
    subprocess.run([*command, "-c", own / "net_model.c"], cwd=tmp_path, check=True)

    memory = {"FLASH_ORIGIN": build.flash_origin, "RAM_ORIGIN": build.ram_origin}
    memory |= {"FLASH_BYTES": 1 << 20, "RAM_BYTES": 1 << 16, "STACK_BYTES": 2048}
    command = [build.compiler, *build.cpu_flags, *build.link_flags, *includes, "net_model.o"]
    command += [f"-Wl,--defsym=MCS_{key}={value}" for key, value in memory.items()]
    command += ["-DMCS_LINK_WINDOW_BYTES=256", f"-T{out / 'src/ports/bare.ld'}", own / "main.c"]
    command += [out / "src/ports" / source for source in ("serve.c", *build.port_sources)]
    command += [*out.glob("src/link/*.c"), "-Wl,-z,noexecstack", "-lm", "-o", "app.elf"]
    subprocess.run(command, cwd=tmp_path, check=True)
    with emulate(device.board, tmp_path / "app.elf") as emulation:
        assert mcusplit.verify(out, ports=[emulation.url], samples=3).ok
