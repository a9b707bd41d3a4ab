"""Builds a device's firmware with a compiler on PATH, as its file in boards/ describes."""

import shutil
from pathlib import Path

from SCons.Script import Default, DefaultEnvironment

env = DefaultEnvironment()
board = env.BoardConfig()
compiler = board.get("build.compiler")
if compiler == "cc" and not shutil.which(compiler):
    compiler = "gcc"  # MinGW has no `cc`.
cpu_flags = board.get("build.cpu_flags")

env.Replace(CC=compiler, LINK=compiler, PROGNAME="firmware", PROGSUFFIX=".elf")
env.Append(
    CFLAGS=["-std=c99"],
    CCFLAGS=[*cpu_flags, "-ffunction-sections", "-fdata-sections"],
    LINKFLAGS=[*cpu_flags, *board.get("build.link_flags")],
    CPPPATH=["$PROJECT_INCLUDE_DIR"],
    LIBS=["m"],
)
# With no size tool PlatformIO skips its own check; the linker enforces the limits exactly.
env.Replace(SIZETOOL=None, SIZECHECKCMD=None)

if board.get("build.ldscript", ""):
    env.Replace(LDSCRIPT_PATH=str(Path(env.subst("$PROJECT_SRC_DIR"), board.get("build.ldscript"))))
    memory = board.get("build.memory")
    env.Append(LINKFLAGS=["-Wl,--gc-sections"])
    env.Append(LINKFLAGS=[f"-Wl,--defsym={name}={value}" for name, value in memory.items()])

firmware = env.BuildProgram()
# The limits are in no file that SCons watches.
env.Depends(firmware, env.Value(str(board.get("build.memory", {}))))

# The same firmware without the model shows what the model itself costs.
own_folder = env.Dir("$BUILD_DIR/src/$PIOENV")
shared = [node for node in env.Flatten(env["PIOBUILDFILES"]) if node.dir != own_folder]
stand_in = env.Object("$BUILD_DIR/no_model.o", str(Path(env.PioPlatform().get_dir(), "no_model.c")))
Default(env.Alias("buildprog", [firmware, env.Program("$BUILD_DIR/no_model", [*shared, stand_in])]))
