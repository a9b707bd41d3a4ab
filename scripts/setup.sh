#!/bin/sh
# Installs missing system packages, then the locked Python environment in .venv.
# Usage: setup.sh runtime|dev|converter
set -eu
cd "$(dirname "$0")/.."
lock="requirements/$1.txt"

packages=""
has() { command -v "$1" >/dev/null 2>&1; }
need() { packages="$packages $*"; }
compiles() { header=$1 && shift && echo "#include <$header>" | "$@" -x c -fsyntax-only - 2>/dev/null; }

find_python() {
    for candidate in python3 python3.14 python3.13 python3.12 python3.11; do
        if "$candidate" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
    return 1
}

compiles string.h arm-none-eabi-gcc || need gcc-arm-none-eabi libnewlib-arm-none-eabi
has qemu-system-arm || need qemu-system-arm
# For `host`, and for the plugin with which QEMU counts cycles.
compiles stdio.h cc || need gcc libc6-dev
if [ "$1" != runtime ]; then
    has c++ || need g++
    has clang || need clang
    has git || need git
    has cmake || need cmake
    has ccache || need ccache
    has espeak-ng || need espeak-ng
    has chromium || need chromium
    # The other emulated boards.
    compiles string.h riscv64-unknown-elf-gcc --specs=picolibc.specs ||
        need gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf
    compiles string.h xtensa-lx106-elf-gcc --specs=/usr/lib/xtensa-lx106-elf/picolibc.specs ||
        need gcc-xtensa-lx106 picolibc-xtensa-lx106-elf
    has qemu-system-xtensa || need qemu-system-misc
    compiles string.h avr-gcc || need gcc-avr avr-libc
    [ -d /usr/share/arduino/hardware/arduino/avr ] || need arduino-core-avr
    has arduino-builder || need arduino-builder
    { compiles simavr/sim_avr.h cc && compiles libelf.h cc; } || need libsimavr-dev libelf-dev
fi
if ! find_python >/dev/null; then
    # Ubuntu 22.04 is the one supported release whose python3 is too old.
    if grep -qs 'VERSION_ID="22.04"' /etc/os-release; then need python3.11-venv; else need python3-venv; fi
    need ca-certificates
fi

# It downloads while the rest installs.
renode_job=""
if [ "$1" != runtime ] && ! has renode && [ ! -e .tools/renode/bin/renode ]; then
    if has micromamba; then
        echo "Installing Renode from conda-forge into .tools"
        micromamba create --yes --quiet --prefix "$(pwd)/.tools/renode" --channel conda-forge renode-cli=1.16.1 &
        renode_job=$!
    else
        echo "Without micromamba, Renode is not installed, and its tests will be skipped." >&2
    fi
fi

install_pytorch() {
    echo "Installing PyTorch into .tools, with torchaudio and librosa, as judges"
    "$(find_python)" -m venv --clear .tools/pytorch
    .tools/pytorch/bin/python -m pip install --quiet --no-compile --requirement requirements/pytorch.txt
    cp requirements/pytorch.txt .tools/pytorch/installed
}

install_packages() {
    $as_root apt-get update -qq
    # shellcheck disable=SC2086
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $packages
}

apt_job=""
if [ -n "$packages" ]; then
    if ! has apt-get; then
        echo "Missing (by their Debian names):$packages. README.md says how to install them here." >&2
        exit 3
    fi
    as_root=""
    [ "$(id -u)" -eq 0 ] || as_root=sudo
    echo "Installing system packages${as_root:+ with sudo}:$packages"
    # pip works meanwhile, unless it waits for Python itself or sudo may ask for a password.
    if [ -z "$as_root" ] && find_python >/dev/null; then
        install_packages &
        apt_job=$!
    else
        install_packages
    fi
fi

pytorch_job=""
if [ "$1" = converter ] && ! cmp -s requirements/pytorch.txt .tools/pytorch/installed; then
    install_pytorch &
    pytorch_job=$!
fi

# The stamp holds the folder too, since an environment does not survive a move.
stamp=".venv/installed-$1"
wanted="$(pwd) $(cat "$lock" pyproject.toml | cksum)"
if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
    echo "Installing the Python packages in $lock into .venv"
    if [ ! -e .venv ]; then
        "$(find_python)" -m venv .venv
    elif grep -qs . .venv/installed-* && ! grep -qsF "$(pwd) " .venv/installed-*; then
        "$(find_python)" -m venv --clear .venv # This script made it, in another folder.
    elif ! .venv/bin/python -m pip --version >/dev/null 2>&1; then
        echo ".venv is not a working environment with pip. Move it away, and run this again." >&2
        exit 3
    fi
    .venv/bin/python -m pip install --quiet --no-deps --requirement "$lock"
    .venv/bin/python -m pip install --quiet --no-deps --no-build-isolation --editable .
    echo "$wanted" >"$stamp"
fi
# Where Python may not write bytecode itself, every command would compile the package again.
.venv/bin/python -m compileall -q codegen
for job in $apt_job $renode_job $pytorch_job; do wait "$job"; done
# Not beside the system's packages, whose downloads an update of apt's lists may delete.
[ "$1" = runtime ] || sh scripts/setup_other_toolchains.sh
