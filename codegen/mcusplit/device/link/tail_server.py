"""Serves the PC's groups to devices that connect over TCP."""

import contextlib
import logging
import math
import socket
import socketserver
import threading
import time
from pathlib import Path

from mcusplit.base.progress import notice
from mcusplit.device.link.frames import FrameReader
from mcusplit.device.link.local import LocalSession
from mcusplit.device.link.tail import Tail
from mcusplit.target.plan import Plan

IDLE_SECONDS = 300
GREETING_SECONDS = 10
# When all places are taken, a device that has been silent this long gives up its own.
CROWDED_IDLE_SECONDS = 2
MOST_WAITING = 64


class _Places:
    """Only a connection that has shown its fingerprint holds one."""

    def __init__(self, count: int) -> None:
        self._count, self._changed = count, threading.Condition()
        self._waiting: dict[socket.socket, None] = {}
        self._silent_since: dict[socket.socket, float] = {}

    @property
    def are_taken(self) -> bool:
        return len(self._silent_since) >= self._count

    def arrive(self, connection: socket.socket) -> None:
        with self._changed:
            self._waiting[connection] = None
            if len(self._waiting) > MOST_WAITING:
                self._close(next(iter(self._waiting)))

    def take(self, connection: socket.socket) -> bool:
        """False where every holder speaks, or is being answered, while this one waits."""
        deadline = time.monotonic() + CROWDED_IDLE_SECONDS
        with self._changed:
            while connection in self._waiting and self.are_taken:
                quietest = min(self._silent_since, key=self._silent_since.__getitem__)
                due = self._silent_since[quietest] + CROWDED_IDLE_SECONDS
                if due <= time.monotonic():
                    notice("A silent connection was closed for a new one. Raise --max-connections.")
                    self._close(quietest)
                elif due > deadline:
                    notice("A connection was refused, as all are in use. Raise --max-connections.")
                    return False
                else:
                    self._changed.wait(due - time.monotonic())
            if connection in self._waiting:
                del self._waiting[connection]
                self._silent_since[connection] = time.monotonic()
            return connection in self._silent_since

    def note(self, connection: socket.socket, silent_since: float) -> None:
        with self._changed:
            if connection in self._silent_since:
                self._silent_since[connection] = silent_since

    def leave(self, connection: socket.socket) -> None:
        with self._changed:
            self._waiting.pop(connection, None)
            self._silent_since.pop(connection, None)
            self._changed.notify_all()

    def _close(self, connection: socket.socket) -> None:
        self.leave(connection)
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)


class TailServer(socketserver.ThreadingTCPServer):
    """Call `serve_forever`, and `shutdown` from another thread to stop it."""

    daemon_threads = allow_reuse_address = True
    block_on_close = False
    request_queue_size = MOST_WAITING

    def __init__(
        self, folder: Path, plan: Plan, host: str, port: int, max_connections: int
    ) -> None:
        self._folder, self._plan, self._places = folder, plan, _Places(max_connections)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        for id in plan.devices[-1].groups:  # A damaged project is refused now, not in a connection.
            LocalSession(folder, plan).graph(plan.groups[id])
        super().__init__((host, port), socketserver.BaseRequestHandler)

    def finish_request(self, request: object, client_address: object) -> None:
        assert isinstance(request, socket.socket)
        self._places.arrive(request)
        try:
            request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._converse(request)
        except OSError as error:
            logging.getLogger("mcusplit").info(f"A connection ended: {error}")
        finally:
            self._places.leave(request)

    def _converse(self, connection: socket.socket) -> None:
        tail, places = Tail(self._folder, self._plan), self._places
        reader = FrameReader(self._plan.devices[-1].board.link.window_bytes)
        deadline = time.monotonic() + (
            CROWDED_IDLE_SECONDS if places.are_taken else GREETING_SECONDS
        )
        while (seconds := IDLE_SECONDS if tail.has_session else deadline - time.monotonic()) > 0:
            connection.settimeout(seconds)
            if not (data := connection.recv(4096)):
                return
            for request in reader.feed(data):
                places.note(connection, math.inf)  # Waiting for its answer is no silence.
                reply = tail.answer(request)
                places.note(connection, time.monotonic())
                if tail.has_session and not places.take(connection):
                    return
                if reply:
                    connection.sendall(reply.encode())
