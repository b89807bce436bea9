"""The payments API of protocols/payments, a shop's webhook receiver, and a plain client."""

import http.client
import itertools
import json
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from harness.process import PATIENCE

Json = dict[str, Any]
# None is a connection that closes with no reply.
Reply = tuple[int, Json] | None


def post(address: str, path: str, body: Json | None = None, key: str = "") -> Reply:
    headers = {"Content-Type": "application/json"} | ({"Idempotency-Key": key} if key else {})
    connection = http.client.HTTPConnection(address, timeout=PATIENCE)
    try:
        connection.request("POST", path, json.dumps(body or {}), headers)
        reply = connection.getresponse()
        content = reply.read()
        # A proxy says with 502 that it lost the reply, or that the reply was bad.
        if reply.status == 502 and not reply.getheader("sessc-refused"):
            return None
        return reply.status, json.loads(content)
    except ConnectionError:
        return None
    finally:
        connection.close()


class JsonServer:
    """Answers each POST with `handle(path, body, idempotency key)`."""

    def __init__(self, handle: Callable[[str, Json, str], Reply]) -> None:
        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self) -> None:
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                reply = handle(self.path, body, self.headers.get("Idempotency-Key", ""))
                if reply is None:
                    self.close_connection = True
                    return
                content = json.dumps(reply[1]).encode()
                self.send_response(reply[0])
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content)

            def log_message(self, *_: object) -> None:
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 64

        self._server = Server(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()


class Shop(JsonServer):
    """Takes webhooks."""

    def __init__(self) -> None:
        super().__init__(self._handle)
        self.events: list[Json] = []
        self.status = 200
        self.on_event: Callable[[Json], object] = lambda _: None

    def _handle(self, path: str, event: Json, key: str) -> Reply:
        self.events.append(event)
        self.on_event(event)
        return self.status, {}


class Provider(JsonServer):
    """Checks no amounts, so that only a proxy can catch a wrong one."""

    def __init__(self) -> None:
        super().__init__(self._handle)
        self.webhook_address = ""
        # What it has done: the last part of the path, and the amount.
        self.ledger: list[tuple[str, int]] = []
        # What goes wrong with the next calls: a status, "lose request" or "lose reply".
        self.mishaps: list[int | str] = []
        # Runs once a call has had its effect, before the reply.
        self.before_reply: Callable[[str], object] = lambda _: None
        self.held: int | None = None
        self._replies: dict[str, Reply] = {}
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()

    def notify(self, payment: str, amount: int, kind: str = "payment.captured") -> Reply:
        event = {"id": f"{kind}-{payment}", "type": kind, "payment": payment, "amount": amount}
        return post(self.webhook_address, "/webhooks/payments", event)

    def _handle(self, path: str, body: Json, key: str) -> Reply:
        action = path.rsplit("/", 1)[1]
        with self._lock:
            mishap = self.mishaps.pop(0) if self.mishaps else None
            if isinstance(mishap, int):
                return mishap, {"error": {"code": "declined"}}
            if mishap == "lose request":
                return None
            reply = self._replies.get(key) or self._act(action, body.get("amount", 0))
            if key:
                self._replies[key] = reply
        self.before_reply(action)
        return None if mishap == "lose reply" else reply

    def _act(self, action: str, amount: int) -> Reply:
        self.ledger.append((action, amount))
        if action == "payments":
            return 201, {"id": f"pay_{next(self._numbers)}", "amount": self.held or amount}
        return 200, {"amount": amount}


class World:
    """A shop and its provider, which talk directly until `api` and the webhook are redirected."""

    def __init__(self, provider: Provider, shop: Shop) -> None:
        self.provider, self.shop = provider, shop
        self.api = provider.address
        provider.webhook_address = shop.address
        # Every reply that the shop has had.
        self.replies: list[Reply] = []

    def call(self, path: str, amount: object = None, key: str = "") -> Reply:
        reply = post(self.api, f"/payments{path}", {"amount": amount}, key)
        self.replies.append(reply)
        return reply

    def authorise(self, amount: int, key: str = "") -> str:
        reply = self.call("", amount, key)
        return str(reply[1].get("id", "")) if reply else ""

    def capture(self, payment: str, amount: object, key: str = "") -> Reply:
        return self.call(f"/{payment}/capture", amount, key)

    def refund(self, payment: str, amount: object, key: str = "") -> Reply:
        return self.call(f"/{payment}/refunds", amount, key)

    def void(self, payment: str) -> Reply:
        return self.call(f"/{payment}/void")

    def paid(self, amount: int) -> str:
        """A payment that is captured in full, and confirmed."""
        payment = self.authorise(amount)
        self.capture(payment, amount)
        self.replies.append(self.provider.notify(payment, amount))
        return payment
