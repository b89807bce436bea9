"""A TCP relay whose connections a test can cut."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

from harness.process import PATIENCE


class Cable:
    def __init__(self, target: str) -> None:
        host, port = target.rsplit(":", 1)
        self._target = (host, int(port))
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._ends: list[socket.socket] = []
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        # In seconds, for each piece in either direction.
        self.delay = 0.0
        self._losing = False
        self._unplugged = False
        self._lost = threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def lose_some_and_cut(self) -> None:
        """Bytes that their sender believes to be on their way never arrive."""
        self._lost.clear()
        self._losing = True
        assert self._lost.wait(PATIENCE)
        self._cut()

    @contextmanager
    def unplugged(self) -> Iterator[None]:
        """Meanwhile, no connection lasts."""
        self._unplugged = True
        self._cut()
        yield
        self._unplugged = False

    def _cut(self) -> None:
        ends, self._ends = self._ends, []
        self._losing = False
        for end in ends:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                if self._unplugged:
                    near.close()
                    continue
                try:
                    far = socket.create_connection(self._target)
                except OSError:
                    near.close()
                    continue
                self._ends += [near, far]
                for ends in ((near, far), (far, near)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source: socket.socket, sink: socket.socket) -> None:
        whole = True
        with source:
            with suppress(OSError):
                while data := source.recv(1 << 16):
                    whole = whole and not self._losing
                    if whole:
                        time.sleep(self.delay)
                        sink.sendall(data)
                    else:
                        self._lost.set()
            with suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self._cut()
