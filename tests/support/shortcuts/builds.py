"""Does what `pio run` does on the local platform, from the project's own .ini and board files.

With ccache, the link and the ports are compiled once for each set of flags.
emulator/test_shortcuts.py holds the images to PlatformIO's, byte for byte.
"""

import configparser
import contextlib
import json
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

from mcusplit.base import processes

# An environment with any other option, such as a framework or a library, is left to PlatformIO.
KNOWN_OPTIONS = {
    "platform",
    "platform_packages",
    "board",
    "custom_device",
    "build_src_flags",
    "build_src_filter",
}
# A third quicker to compile than -O2.
UNDER_SANITIZERS = ["-O1", "-DMCS_KEEP_OPTIMIZATION"]


def running(command, *, cwd, **options):
    configuration, *rest = command[command.index("--disable-auto-clean") + 1 :]
    names = [each.removeprefix("--environment=") for each in rest]
    ini = configparser.ConfigParser(interpolation=None)
    ini.read(configuration.removeprefix("--project-conf="), "utf-8")
    sections = {name: f"env:{name}" for name in names}
    if not all(each in ini and set(ini[each]) == KNOWN_OPTIONS for each in sections.values()):
        return processes.running(command, cwd=cwd, **options)
    log = (line for name in names for line in _log_of_build(cwd, name, ini[sections[name]]))
    return contextlib.nullcontext(SimpleNamespace(stdout=log, wait=lambda: 0))


def _log_of_build(project, name, settings):
    for command in _commands(project, name, settings):
        done = subprocess.run(command, cwd=project, capture_output=True)
        yield from (done.stdout + done.stderr).splitlines()
        if done.returncode != 0:
            yield b"[FAILED] Took"
            return
    yield b"[SUCCESS] Took"


def _commands(project, name, settings):
    board = json.loads((project / "boards" / f"{settings['board']}.json").read_bytes())["build"]
    compiler, folder = [board["compiler"], *board["cpu_flags"]], Path(".pio", "build", name)
    flags = ["-std=c99", "-ffunction-sections", "-fdata-sections", "-Iinclude", "-Isrc"]
    flags += settings["build_src_flags"].split()
    if any(flag.startswith("-fsanitize=") for flag in compiler):
        flags += UNDER_SANITIZERS
    cache = ["ccache"] if shutil.which("ccache") else []
    sources, no_model = _sources(project, settings["build_src_filter"]), Path("platform/no_model.c")
    for source in (*sources, no_model):
        (project / folder / source).parent.mkdir(parents=True, exist_ok=True)
        yield [*cache, *compiler, *flags, "-c", source, "-o", folder / source.with_suffix(".o")]

    link = [*compiler, *board["link_flags"]]
    if "ldscript" in board:
        link += ["-T", f"src/{board['ldscript']}"]
    if memory := board.get("memory"):
        link += ["-Wl,--gc-sections", *(f"-Wl,--defsym={k}={v}" for k, v in memory.items())]
    shared = [source for source in sources if source.parent.name != settings["custom_device"]]
    for image, parts in (("no_model.elf", [*shared, no_model]), ("firmware.elf", sources)):
        objects = [folder / source.with_suffix(".o") for source in parts]
        yield [*link, "-o", folder / image, *objects, "-Wl,--start-group", "-lm", "-Wl,--end-group"]


def _sources(project, source_filter):
    chosen = set()
    for sign, pattern in re.findall("([+-])<(.*)>", source_filter):
        found = set((project / "src").glob(f"{pattern}*.c" if pattern.endswith("/") else pattern))
        chosen = chosen | found if sign == "+" else chosen - found
    return sorted(path.relative_to(project) for path in chosen)
