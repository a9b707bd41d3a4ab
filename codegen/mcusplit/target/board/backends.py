"""Settles which back end each board runs, and on which copy of its runtime."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from mcusplit.base.errors import InputError
from mcusplit.base.progress import notice
from mcusplit.options.choices import BackendName
from mcusplit.target.board.description import Board
from mcusplit.target.board.runtimes import (
    BACKEND_NAMES,
    DEFAULT_BACKEND,
    Runtime,
    identify_runtime,
    known_runtimes,
)


def check_backend(name: str) -> None:
    if name not in BACKEND_NAMES:
        raise InputError(f"Unknown back end {name!r}. Choose from: {', '.join(BACKEND_NAMES)}.")


def with_backends(
    boards: Sequence[Board],
    default: BackendName,
    libraries: Sequence[str | os.PathLike[str]],
    *,
    is_for_idf: bool = False,
) -> list[Board]:
    check_backend(default)
    copies: dict[BackendName, tuple[Runtime, str]] = {}
    for folder in map(Path, libraries):
        runtime = identify_runtime(folder, [board.runtime for board in boards])
        if runtime.backend in copies:
            raise InputError(f"--library names two copies for {runtime.backend}. Keep one.")
        copies[runtime.backend] = runtime, folder.resolve().as_posix()
    settled = [
        _settle(
            board,
            DEFAULT_BACKEND if board.is_python else board.backend or default,
            copies,
            is_for_idf,
        )
        for board in boards
    ]
    for board in (each for each in settled if each.cores > 1 and each.backend != DEFAULT_BACKEND):
        raise InputError(
            f"Only the {DEFAULT_BACKEND} back end shares layers between cores. Leave cores=2 out for "
            f"{board.name}, or use that back end."
        )
    for unused in copies.keys() - {board.backend for board in settled}:
        raise InputError(
            f"--library is a copy for {unused}, which no board uses. Add --backend {unused}."
        )
    unheeded = (
        b for b in settled if b.advice and not (b.used_runtime and b.used_runtime.is_for_idf)
    )
    for advice in dict.fromkeys(board.advice for board in unheeded):
        notice(advice)
    return settled


def _settle(
    board: Board,
    backend: BackendName,
    copies: dict[BackendName, tuple[Runtime, str]],
    is_for_idf: bool,
) -> Board:
    if backend not in board.backends:
        raise InputError(
            f"{board.name} cannot run the {backend} back end. Use {board.name}:backend="
            f"{' or '.join(board.backends)}."
        )
    own = {name: each for name, each in known_runtimes().items() if each.backend == backend}
    if not own:
        if board.runtime:
            wanted = known_runtimes().get(board.runtime, known_runtimes()[board.tflm_runtime])
            raise InputError(f"runtime={board.runtime} needs --backend {wanted.backend}.")
        return replace(board, backend=backend)
    suited = [
        name for name, each in own.items() if len(own) == 1 or (is_for_idf and each.is_for_idf)
    ]
    usual = next(iter(suited), board.tflm_runtime)
    runtime, library = copies.get(backend, (known_runtimes().get(board.runtime or usual), None))
    if runtime is None or runtime.backend != backend or board.runtime not in (None, runtime.name):
        raise InputError(
            f"{board.runtime or usual!r} is not a runtime for {backend}, or not the one in --library. "
            f"Choose from: {', '.join(own)}."
        )
    if runtime.framework and (is_for_idf or not board.uses_arduino):
        plain = [name for name, each in own.items() if not each.framework]
        raise InputError(
            f"{runtime.description} needs the Arduino framework, which is not used for {board.name} "
            f"here. Use {' or '.join(plain)}."
        )
    stack_bytes = max(board.stack_bytes, runtime.stack_bytes) if board.stack_bytes else 0
    if is_for_idf and not board.psram_bytes:  # Only a runtime, which cannot fuse, needs this room.
        board = replace(board, ram_bytes=board.ram_bytes + board.bluetooth_ram_bytes)
    return replace(
        board, backend=backend, runtime=runtime.name, library=library, stack_bytes=stack_bytes
    )


def runtime_of(board: Board) -> Runtime:
    assert board.used_runtime is not None
    return board.used_runtime
