"""Builds a device's firmware with a compiler on PATH, as its file in boards/ describes."""

import re
import shutil
from pathlib import Path

from SCons.Script import Default, DefaultEnvironment

env = DefaultEnvironment()
board = env.BoardConfig()
compiler = board.get("build.compiler")
if compiler == "cc" and not shutil.which(compiler):
    compiler = "gcc"  # MinGW has no `cc`.
prefix = re.sub(r"[^-]*$", "", compiler) if compiler.endswith("gcc") else ""
cpu_flags = board.get("build.cpu_flags")

# The C++ driver needs a C++ library, which not every cross compiler has.
cxx = (
    re.sub("gcc$", "g++", re.sub("^cc$", "c++", compiler))
    if board.get("build.uses_cxx", 0)
    else compiler
)
env.Replace(CC=compiler, CXX=cxx, LINK=cxx, PROGNAME="firmware", PROGSUFFIX=".elf")
env.Replace(AR=f"{prefix}ar", RANLIB=f"{prefix}ranlib", ARFLAGS=["rc"])
env.Append(
    CFLAGS=["-std=c99"],
    CXXFLAGS=["-std=gnu++17", "-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics"],
    CCFLAGS=[*cpu_flags, "-ffunction-sections", "-fdata-sections"],
    ASPPFLAGS=[*cpu_flags, "-x", "assembler-with-cpp"],
    LINKFLAGS=[*cpu_flags, *board.get("build.link_flags")],
    CPPPATH=["$PROJECT_INCLUDE_DIR"],
    LIBS=["m"],
)
# With no size tool PlatformIO skips its own check; the linker enforces the limits exactly.
env.Replace(SIZETOOL=None, SIZECHECKCMD=None)

if board.get("build.ldscript", ""):
    # Counted from the project, so that the name of its folder never reaches the shell.
    env.Replace(LDSCRIPT_PATH=f"src/{board.get('build.ldscript')}")
if memory := board.get("build.memory", {}):
    env.Append(LINKFLAGS=["-Wl,--gc-sections"])
    env.Append(LINKFLAGS=[f"-Wl,--defsym={name}={value}" for name, value in memory.items()])

images = [env.BuildProgram()]
# The limits are in no file that SCons watches.
env.Depends(images, env.Value(str(memory)))

# The same firmware without the model shows what the model itself costs.
if device := env.GetProjectOption("custom_device", None):
    own_folder = env.Dir(f"$BUILD_DIR/src/{device}")
    shared = [node for node in env.Flatten(env["PIOBUILDFILES"]) if node.dir != own_folder]
    source = Path(
        env.PioPlatform().get_dir(), "no_model.cpp" if env.get("PIOFRAMEWORK") else "no_model.c"
    )
    source_env = env.Clone()
    source_env.ProcessFlags(env.get("SRC_BUILD_FLAGS"))
    stand_in = source_env.Object("$BUILD_DIR/no_model.o", str(source))
    images.append(env.Program("$BUILD_DIR/no_model", [*shared, stand_in]))
Default(env.Alias("buildprog", images))
