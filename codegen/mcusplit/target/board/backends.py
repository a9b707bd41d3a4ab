"""Settles which back end each board runs, and on which copy of its runtime."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from mcusplit.base.errors import InputError
from mcusplit.base.progress import notice
from mcusplit.target.board.description import Backend, Board
from mcusplit.target.board.runtimes import Runtime, identify_runtime, known_runtimes

TFLM_STACK_BYTES = 4096
IDF_RUNTIME = "esp-tflite-micro"


def check_backend(name: str) -> None:
    if name not in get_args(Backend):
        raise InputError(f"Unknown back end {name!r}. Choose from: {', '.join(get_args(Backend))}.")


def with_backends(
    boards: Sequence[Board],
    default: Backend,
    libraries: Sequence[str | os.PathLike[str]],
    *,
    is_for_idf: bool = False,
) -> list[Board]:
    check_backend(default)
    copies: dict[Backend, tuple[Runtime, str]] = {}
    for folder in map(Path, libraries):
        runtime = identify_runtime(folder, [board.runtime for board in boards])
        if runtime.backend in copies:
            raise InputError(f"--library names two copies for {runtime.backend}. Keep one.")
        copies[runtime.backend] = runtime, folder.resolve().as_posix()
    settled = [
        _settle(
            board, "native" if board.is_python else board.backend or default, copies, is_for_idf
        )
        for board in boards
    ]
    for unused in copies.keys() - {board.backend for board in settled}:
        raise InputError(
            f"--library is a copy for {unused}, which no board uses. Add --backend {unused}."
        )
    for advice in dict.fromkeys(b.advice for b in settled if b.advice and b.runtime != IDF_RUNTIME):
        notice(advice)
    return settled


def _settle(
    board: Board, backend: Backend, copies: dict[Backend, tuple[Runtime, str]], is_for_idf: bool
) -> Board:
    if backend not in board.backends:
        raise InputError(
            f"{board.name} cannot run the {backend} back end. Use {board.name}:backend="
            f"{' or '.join(board.backends)}."
        )
    if backend == "native":
        if board.runtime:
            raise InputError(f"runtime={board.runtime} needs --backend tflm.")
        return replace(board, backend=backend)
    usual = "nnom" if backend == "nnom" else IDF_RUNTIME if is_for_idf else board.tflm_runtime
    runtime, library = copies.get(backend, (known_runtimes().get(board.runtime or usual), None))
    if runtime is None or runtime.backend != backend or board.runtime not in (None, runtime.name):
        names = [name for name, each in known_runtimes().items() if each.backend == backend]
        raise InputError(
            f"{board.runtime or usual!r} is not a runtime for {backend}, or not the one in --library. "
            f"Choose from: {', '.join(names)}."
        )
    if runtime.framework and (is_for_idf or not board.uses_arduino):
        plain = [
            n
            for n, each in known_runtimes().items()
            if each.backend == backend and not each.framework
        ]
        raise InputError(
            f"{runtime.description} needs the Arduino framework, which is not used for {board.name} "
            f"here. Use {' or '.join(plain)}."
        )
    stack_bytes = max(
        board.stack_bytes, TFLM_STACK_BYTES * (backend == "tflm" and board.stack_bytes > 0)
    )
    if is_for_idf and not board.psram_bytes:  # Only a runtime, which cannot fuse, needs this room.
        board = replace(board, ram_bytes=board.ram_bytes + board.bluetooth_ram_bytes)
    return replace(
        board, backend=backend, runtime=runtime.name, library=library, stack_bytes=stack_bytes
    )


def runtime_of(board: Board) -> Runtime:
    assert board.runtime is not None
    return known_runtimes()[board.runtime]
