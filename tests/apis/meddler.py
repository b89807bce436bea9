"""An HTTP relay that loses or replaces chosen replies."""

import threading
from collections.abc import Callable
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Meddling = Callable[["Call"], None]


class Call(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Meddler"

    def handle_call(self) -> None:
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.take(f"{self.command} {self.path}")(self)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = handle_call

    def forward(self) -> tuple[int, list[tuple[str, str]], bytes]:
        upstream = HTTPConnection(self.server.upstream)
        upstream.request(self.command, self.path, self.body, dict(self.headers))
        reply = upstream.getresponse()
        answer = reply.status, reply.getheaders(), reply.read()
        upstream.close()
        return answer

    def begin_reply(self, status: int, headers: list[tuple[str, str]]) -> None:
        """Its body lasts until the connection closes."""
        self.send_response_only(status)
        for name, value in [*headers, ("connection", "close")]:
            if name.lower() != "transfer-encoding":
                self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        pass


def relay(call: Call) -> None:
    status, headers, body = call.forward()
    call.begin_reply(status, headers)
    call.wfile.write(body)


def lose_reply(call: Call) -> None:
    call.forward()
    call.close_connection = True


def lose_request(call: Call) -> None:
    call.close_connection = True


class Meddler(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, upstream: str) -> None:
        super().__init__(("127.0.0.1", 0), Call)
        self.upstream = upstream
        self.address = f"127.0.0.1:{self.server_port}"
        self.planned: list[tuple[str, str, Meddling]] = []
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def once(self, method: str, in_target: str, meddling: Meddling) -> None:
        self.planned.append((method, in_target, meddling))

    def take(self, request: str) -> Meddling:
        with self._lock:
            for index, (method, in_target, _) in enumerate(self.planned):
                if request.startswith(method) and in_target in request:
                    return self.planned.pop(index)[2]
        return relay

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
