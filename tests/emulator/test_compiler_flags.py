"""Generated code is exact under users' compilers and flags, or says why it does not compile."""

import functools
import subprocess

import pytest

import mcusplit
from support import other_toolchains, user_builds
from support.builder import Builder
from support.environment import edited_board, replace_in_file, require_tools
from support.random_layers import add_layer
from support.user_builds import GCC, clang, compile_model, verdict, write_libraries

pytestmark = pytest.mark.usefixtures("wheel")
M0, M4, M7, M55 = "qemu-m0", "qemu-m4", "qemu-m7", "qemu-m55"
KEEP = "-DMCS_KEEP_OPTIMIZATION"
# GCC 7 takes a naked function to change no register. Later ones do if it is not called naked.
LIKE_GCC_7 = "-Os -Dnaked=noclone -Wno-error"
HARDENED = "-fstack-protector-all -fpatchable-function-entry=2"
TRAPPED = "-mno-unaligned-access -DTRAP_UNALIGNED"
STATIC_BASE = "-fPIC -msingle-pic-base -mpic-register=r9 -mno-pic-data-is-text-relative"
# The flags of the models' files, and those of the rest of the program.
BUILDS = {
    "like GCC 7": (LIKE_GCC_7, ""),
    "like GCC 7, LTO": (f"{LIKE_GCC_7} {KEEP} -flto", "-Os -flto -flto-partition=max"),
    "hardened": (f"-O2 {HARDENED} {TRAPPED} -fno-omit-frame-pointer", f"{HARDENED} {TRAPPED}"),
    "profiled": (f"-Os {KEEP} -finstrument-functions -pg --coverage", "-finstrument-functions"),
    "unoptimised": (f"-O0 {KEEP} -mpure-code -mlong-calls -fsigned-char", "-O0"),
    "static base": (
        f"-O3 {KEEP} {STATIC_BASE}",
        "-ffixed-r9 -DSTATIC_BASE_IN_R9 -Wl,--defsym=got_start=ADDR(.got)",
    ),
}


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    @functools.cache
    def write(board, whole=user_builds.whole_layers):
        return write_libraries(board, tmp_path_factory.mktemp(board), whole)

    return write


@pytest.mark.sweep(per="build")
@pytest.mark.parametrize(
    ("board", "build"),
    [(board, build) for board in (M0, M4, M55) for build in BUILDS] + [(M7, "hardened")],
)
def test_two_models_are_exact_with_gcc(board, build, libraries, tmp_path):
    flags, program_flags = map(str.split, BUILDS[build])
    rows = (libraries(board) / "rows" / "rows_model.c").read_text()
    assert "_lut_row(" in rows
    assert "mcs_is_due(" in rows
    assert verdict(board, libraries(board), tmp_path, flags, program_flags) == "exact"


@pytest.mark.parametrize(("board", "level"), [(M0, "-O2"), (M4, "-Os"), (M55, "-O2")])
def test_two_models_are_exact_with_clang(board, level, libraries, tmp_path):
    require_tools("clang")
    trap = TRAPPED.split()
    flags = [level, "-fno-omit-frame-pointer", "-fstack-protector-all", *trap]
    assert verdict(board, libraries(board), tmp_path, flags, trap, clang()) == "exact"


@pytest.mark.parametrize(("version", "board"), [(8, M0), (8, M4), (14, M0), (14, M4), (14, M55)])
def test_two_models_are_exact_with_older_and_newer_gcc(version, board, libraries, tmp_path):
    compiler = other_toolchains.gcc(version)
    assert subprocess.check_output([*compiler, "-dumpversion"], text=True).startswith(f"{version}.")
    assert verdict(board, libraries(board), tmp_path, ["-Os"], [], compiler) == "exact"


def test_two_models_are_exact_as_cxx(libraries, tmp_path):
    assert (
        verdict(M4, libraries(M4), tmp_path, ["-Os", KEEP, "-xc++", "-fno-exceptions"]) == "exact"
    )


@pytest.mark.parametrize("flags", ["-O2 -ffast-math", f"-Os -ffast-math {KEEP}"])
def test_fast_math_leaves_the_rounding_alone(flags, libraries, tmp_path):
    assert verdict(M4, libraries(M4, user_builds.float_ties), tmp_path, flags.split()) == "exact"


def test_clang_refuses_fast_math_only_where_it_could_change_floats(libraries, tmp_path):
    require_tools("clang")
    folder = libraries(M4, user_builds.float_ties)
    floats, integers = (
        compile_model(M4, folder / name / f"{name}_model.c", ["-ffast-math"], tmp_path, clang())
        for name in ("whole", "rows")
    )
    assert floats.returncode != 0
    assert "build this file without them" in floats.stderr
    assert integers.returncode == 0
    flags = ["-O1", "-funsafe-math-optimizations"]  # The part of it that no macro reveals.
    assert verdict(M4, folder, tmp_path, flags, [], clang()) == "exact"


@pytest.mark.parametrize("board", [M0, M4])
def test_big_endian_is_refused_by_name(board, libraries, tmp_path):
    source = libraries(board) / "whole" / "whole_model.c"
    done = compile_model(board, source, ["-mbig-endian"], tmp_path)
    assert done.returncode != 0
    assert "build without -mbig-endian" in done.stderr


def test_a_static_base_gets_a_note_about_interrupts(libraries, tmp_path):
    source = libraries(M4) / "rows" / "rows_model.c"
    done = compile_model(M4, source, [*STATIC_BASE.split(), "-fsyntax-only"], tmp_path)
    assert done.returncode == 0
    assert "borrows r9" in done.stderr


@pytest.mark.parametrize("board", [M0, M55])
def test_the_fault_handler_finds_the_address_in_an_instrumented_build(board, libraries, tmp_path):
    flags = ["-DFAULT", "-fstack-protector-all", "-finstrument-functions"]
    folder = libraries(board)
    assert verdict(board, folder, tmp_path, ["-O0", KEEP], flags) == "faulted"


def copies():
    net = Builder(4)
    add_layer(net, "UNIDIRECTIONAL_SEQUENCE_LSTM", net.input(1, 3, 5))
    add_layer(net, "ASSIGN_VARIABLE", net.input(8, 18))  # Clang sees a memcpy in its reset.
    return net


@pytest.mark.parametrize("name", ["gcc", "clang"])
def test_without_unaligned_access_a_model_calls_no_memcpy(name, tmp_path):
    """Newlib's would make such accesses all the same."""
    require_tools(name)
    mcusplit.generate(copies().save(tmp_path), [M4], tmp_path / "out", form="c", verify=False)
    flags = ["-O2", "-mno-unaligned-access"]
    compiler = clang() if name == "clang" else [GCC]
    assert compile_model(M4, "out/net_model.c", flags, tmp_path, compiler).returncode == 0
    needed = subprocess.check_output(["arm-none-eabi-nm", "-u", tmp_path / "net_model.o"])
    assert b"memcpy" not in needed


def test_a_project_verifies_with_unaligned_access_trapped(tmp_path):
    board = edited_board(M4, tmp_path, ('"-mthumb"', '"-mthumb", "-mno-unaligned-access"'))
    net, out = Builder(5), tmp_path / "out"
    net.conv(net.input(1, 5, 5, 3), 5)
    mcusplit.generate(net.save(tmp_path), [board], out)
    replace_in_file(out / "src/ports/cortex_m.c", "#ifdef __ARM_ARCH_6M__", "#if 1")
    mcusplit.build(out)
    assert mcusplit.verify(out, samples=2).ok
