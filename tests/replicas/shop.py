"""A seller that knows nothing of sessc, and its callers."""

import json
import threading
import uuid
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Self

from harness.process import PATIENCE, wait_until
from harness.proxy import Proxy

SHOP = Path(__file__).with_name("shop.scr")
PRICE = 7


class Seller(ThreadingHTTPServer):
    """Each call says how it is to be answered."""

    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        # As (session, path).
        self.received: list[tuple[str, str]] = []
        self.may_answer = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def wait_for(self, session: str, path: str) -> None:
        wait_until(f"{path} at the seller", lambda: (session, path) in self.received)

    def __exit__(self, *_: object) -> None:
        self.may_answer.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Seller

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.server.received.append((self.headers["x-session"], self.path))
        if self.headers["x-stall"]:
            self.server.may_answer.wait(PATIENCE)
        body = json.dumps({"price": PRICE, "id": self.headers["x-id"]}).encode()
        with suppress(OSError):
            self.send_response(int(self.headers["x-status"] or 200))
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


@dataclass
class Reply:
    status: int
    text: str


def fetch(address: str, path: str, body: object = None, **headers: object) -> Reply:
    """A POST if there is a body. `headers` get `x-` in front."""
    with closing(HTTPConnection(address, timeout=PATIENCE)) as connection:
        method, text = ("GET", None) if body is None else ("POST", json.dumps(body))
        connection.request(method, path, text, {f"x-{k}": str(v) for k, v in headers.items()})
        response = connection.getresponse()
        return Reply(response.status, response.read().decode())


def readiness(replica: Proxy) -> Reply:
    return fetch(replica.ready["admin"], "/readyz")


def metric(replica: Proxy, name: str) -> float:
    return sum(n for series, n in replica.metrics().items() if series.startswith(f"{name}{{"))


class Sale:
    """One session. Each call names the replica that it goes through, and gives its status."""

    _pool = ThreadPoolExecutor(64)

    def __init__(self) -> None:
        self.id = str(uuid.uuid4())

    def call(self, via: Proxy, path: str, body: object, **headers: object) -> int:
        return fetch(via.addresses["Seller"], path, body, session=self.id, **headers).status

    def begin(self, via: Proxy, path: str, body: object, **headers: object) -> Future[int]:
        return self._pool.submit(self.call, via, path, body, **headers)

    def ask(self, via: Proxy, **headers: object) -> int:
        return self.call(via, "/ask", {"item": "gooseberry"}, **headers)

    def order(self, via: Proxy, amount: int = PRICE, **headers: object) -> int:
        return self.call(via, "/order", {"amount": amount}, **headers)

    def paid(self, via: Proxy) -> int:
        return self.call(via, "/paid", {})

    def quoted(self, via: Proxy) -> Self:
        assert self.ask(via) == 200
        return self
