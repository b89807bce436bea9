"""Programs that run beside a test."""

import re
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Self, TypeVar

T = TypeVar("T")

# Only a test that is about to fail waits this long.
PATIENCE = 60.0


def wait_until(what: str, attempt: Callable[[], T | None]) -> T:
    """The first true result of `attempt`."""
    deadline = time.monotonic() + PATIENCE
    while not (found := attempt()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.01)
    return found


def free_address() -> str:
    """For a program that cannot be asked to pick its own port."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def accepts(address: str) -> bool:
    host, port = address.rsplit(":", 1)
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


class Process:
    """A running program, and the lines that it has printed so far."""

    def __init__(self, command: Sequence[object], cwd: Path) -> None:
        self.command = [str(word) for word in command]
        self.stdout: list[str] = []
        self.stderr: list[str] = []
        self._child = subprocess.Popen(
            self.command,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )
        self.pid = self._child.pid
        self._readers = [
            _collect(self._child.stdout, self.stdout),
            _collect(self._child.stderr, self.stderr),
        ]

    def wait_until(self, what: str, attempt: Callable[[], T | None]) -> T:
        """Fails at once, with the program's own words, if it exits first."""

        def while_running() -> T | None:
            if self._child.poll() is not None:
                code = self.stop()
                raise RuntimeError(f"exit {code} before {what}: {''.join(self.stderr)}")
            return attempt()

        return wait_until(what, while_running)

    def peak_memory(self) -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) * 1024

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        """Its exit code. Afterwards `stdout` and `stderr` are complete."""
        self._child.send_signal(how)
        code = self._child.wait(PATIENCE)
        for reader in self._readers:
            reader.join()
        return code

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(signal.SIGKILL)


def _collect(pipe: IO[str] | None, lines: list[str]) -> threading.Thread:
    def read() -> None:
        assert pipe
        with pipe:
            for line in pipe:
                lines.append(line)

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    return reader
