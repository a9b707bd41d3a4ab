"""What scripts/setup_other_toolchains.sh unpacks."""

from support.environment import CHECKOUT, unavailable

ROOT = CHECKOUT / ".tools" / "debian"


def _unpacked(release):
    if not (ROOT / "installed").exists():
        unavailable(
            "the other toolchains are not unpacked; `make setup-dev` does that on Debian 12"
        )
    return ROOT / release / "usr"


def gcc(version):
    """The command. GCC 14 and the programs that it starts need their own release's C library."""
    if version == 8:
        return [_unpacked("bullseye") / "bin" / "arm-none-eabi-gcc"]
    libraries = _unpacked("trixie") / "lib" / "x86_64-linux-gnu"
    loader = [str(libraries / "ld-linux-x86-64.so.2"), "--library-path", str(libraries)]
    return [
        *loader,
        libraries.parents[1] / "bin" / "arm-none-eabi-gcc",
        "-wrapper",
        ",".join(loader),
    ]


def pico_sdk():
    return _unpacked("trixie") / "src" / "pico-sdk"
