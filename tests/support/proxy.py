"""A wire between the host and emulated firmware, on loopback, that a test can tamper with."""

import contextlib
import socket
import threading


@contextlib.contextmanager
def tampering_proxy(url, to_device=bytes, to_host=bytes, banner=b""):
    """Yields a URL. Each function gets the bytes going that way and returns those to pass on."""
    host, port = url.removeprefix("socket://").split(":")

    def copy(source, target, change):
        with contextlib.suppress(OSError):
            while data := source.recv(4096):
                target.sendall(change(data))

    def serve():
        with listener.accept()[0] as near, socket.create_connection((host, int(port))) as far:
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            near.sendall(banner)
            threading.Thread(target=copy, args=(far, near, to_host), daemon=True).start()
            copy(near, far, to_device)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"socket://127.0.0.1:{listener.getsockname()[1]}"
