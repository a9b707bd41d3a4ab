#!/bin/sh
# Unpacks Arm GCC 8 and 14 and the Pico SDK from other Debian releases into .tools/debian, for tests.
# It changes nothing in the system.
set -eu
cd "$(dirname "$0")/.."
tools="$(pwd)/.tools/debian"
[ ! -e "$tools/installed" ] || exit 0
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' 2>/dev/null | head -n 1)
if [ -z "$mirror" ] || [ "$(uname -m)" != x86_64 ]; then
    echo "Only Debian 12 on x86-64 gets other compilers and the Pico SDK; their tests will be skipped." >&2
    exit 0
fi
echo "Unpacking Arm GCC 8 and 14 and the Pico SDK into .tools"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
chmod 755 "$scratch"

unpack() (
    release=$1 && shift
    mkdir -p "$scratch/$release/lists/partial" "$scratch/$release/cache/archives/partial" "$tools/$release"
    cd "$scratch/$release"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $release main" >sources.list
    apt="apt-get -qq -o Dir::Etc::sourcelist=$PWD/sources.list -o Dir::Etc::sourceparts=- -o Acquire::Languages=none
        -o Dir::State::lists=$PWD/lists -o Dir::State::status=/dev/null -o Dir::Cache=$PWD/cache -o APT::Sandbox::User=$(id -un)"
    $apt update
    $apt download "$@"
    # Tests link with the system's compiler, so each one's own libraries stay packed.
    for package in ./*.deb; do
        dpkg-deb --fsys-tarfile "$package" | tar -x -C "$tools/$release" --exclude='*.a' --exclude=cc1plus --exclude='*lto*'
    done
    # For the system's assembler and C library.
    ln -sfn /usr/lib/arm-none-eabi "$tools/$release/usr/lib/arm-none-eabi"
)

unpack bullseye gcc-arm-none-eabi &
older=$!
unpack trixie gcc-arm-none-eabi libc6 libstdc++6 pico-sdk-source
wait "$older"
touch "$tools/installed"
