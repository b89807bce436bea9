"""One store on four wires: for each a server and a client that know nothing of sessc."""

import base64
import http.client
import json
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import grpc
from common import ttypes as common
from store import Store
from store import ttypes as store
from thrift.protocol import TBinaryProtocol, TCompactProtocol
from thrift.Thrift import TApplicationException
from thrift.transport import TSocket, TTransport

from harness import grpc_peers

HERE = Path(__file__).parent
COLOURS = {"RED": 0, "GREEN": 5, "BLUE": 6}
COLOUR_NAMES = {number: name for name, number in COLOURS.items()}
PUT = "/store.Store/Put"
ItemMessage = grpc_peers.message_classes(HERE / "store.proto")["store.Item"]

Item = dict[str, Any]
Put = Callable[[str, Item], Item]


class FullError(Exception):
    """The error that has a label."""


@dataclass
class OtherError(Exception):
    """Any other, with the wire's own status."""

    status: object
    text: str = ""


@dataclass
class Shelf:
    """What every server does: it notes the item, and gives it back."""

    received: list[tuple[str, Item]] = field(default_factory=list)
    headers: dict[str, Any] = field(default_factory=dict)
    failure: Exception | None = None
    before_reply: Callable[[], object] = lambda: None

    def put(self, key: str, item: Item) -> Item:
        self.received.append((key, item))
        self.before_reply()
        failure, self.failure = self.failure, None
        if failure:
            raise failure
        return item


@contextmanager
def running(server: socketserver.ThreadingTCPServer | ThreadingHTTPServer) -> Iterator[str]:
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    with server:
        yield f"127.0.0.1:{server.server_address[1]}"
        server.shutdown()


def tcp_server(serve: Callable[[socket.socket], None]) -> socketserver.ThreadingTCPServer:
    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            serve(self.request)

    return socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)


def dial(address: str) -> socket.socket:
    host, port = address.rsplit(":", 1)
    return socket.create_connection((host, int(port)), timeout=60)


def to_protobuf(item: Item) -> bytes:
    return bytes(ItemMessage(**item).SerializeToString())


def from_protobuf(body: bytes) -> Item:
    message = ItemMessage.FromString(body)
    return {name: getattr(message, name) for name in ["id", "name", "price", "fresh", "blob"]} | {
        "colour": COLOUR_NAMES[message.colour],
        "parts": [{"n": part.n, "label": part.label} for part in message.parts],
        "counts": dict(message.counts),
        "flags": list(message.flags),
    }


@contextmanager
def grpc_server(shelf: Shelf) -> Iterator[str]:
    def put(body: bytes, context: grpc.ServicerContext) -> bytes:
        shelf.headers = dict(context.invocation_metadata()) | {"left": context.time_remaining()}
        try:
            return to_protobuf(shelf.put(shelf.headers["x-key"], from_protobuf(body)))
        except FullError as full:
            context.abort(grpc.StatusCode.ABORTED, str(full))
        except OtherError as error:
            context.abort(grpc.StatusCode[str(error.status)], error.text)

    with grpc_peers.Server({PUT: put}) as server:
        yield server.address


@contextmanager
def grpc_client(address: str, timeout: float = 60, **metadata: str) -> Iterator[Put]:
    def put(key: str, item: Item) -> Item:
        call: Any = channel.unary_unary(PUT)
        sent = [("x-key", key), *metadata.items()]
        try:
            return from_protobuf(call(to_protobuf(item), timeout, sent))
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.ABORTED:
                raise FullError(error.details()) from None
            raise OtherError(error.code().name, error.details() or "") from None

    with grpc_peers.connect(address) as channel:
        yield put


def to_json(item: Item) -> bytes:
    return json.dumps(item | {"blob": base64.b64encode(item["blob"]).decode()}).encode()


def from_json(body: bytes) -> Item:
    item: Item = json.loads(body)
    return item | {"blob": base64.b64decode(item["blob"])}


@contextmanager
def http_server(shelf: Shelf) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            shelf.headers = {name.lower(): value for name, value in self.headers.items()}
            item = from_json(self.rfile.read(int(self.headers["content-length"])))
            try:
                status, body = 200, to_json(shelf.put(unquote(self.path.split("/")[2]), item))
            except FullError as full:
                status, body = 507, json.dumps({"error": {"why": str(full)}}).encode()
            except OtherError as error:
                status, body = int(str(error.status)), error.text.encode()
            self.send_response(status)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with running(ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as address:
        yield address


@contextmanager
def http_client(address: str, **headers: str) -> Iterator[Put]:
    def put(key: str, item: Item) -> Item:
        connection.request("POST", f"/shelves/{quote(key, safe='')}", to_json(item), headers)
        response = connection.getresponse()
        body = response.read()
        if response.status == 507:
            raise FullError(json.loads(body)["error"]["why"])
        if response.status != 200:
            raise OtherError(response.status, body.decode())
        return from_json(body)

    with closing(http.client.HTTPConnection(address, timeout=60)) as connection:
        yield put


def to_struct(item: Item) -> Any:
    parts = [common.Part(**part) for part in item.get("parts", [])]
    return store.Item(**item | {"colour": COLOURS[item["colour"]], "parts": parts})


def from_struct(struct: Any) -> Item:
    item = {name: value for name, value in vars(struct).items() if name != "shelf"}
    parts = [vars(part) for part in struct.parts or []]
    return item | {"colour": COLOUR_NAMES[struct.colour], "parts": parts}


@dataclass
class ThriftHandler:
    shelf: Shelf
    others: list[object] = field(default_factory=list)

    def put(self, key: str, item: Any) -> Any:
        try:
            return to_struct(self.shelf.put(key, from_struct(item)))
        except FullError as full:
            raise common.Full(str(full)) from None
        except OtherError as error:
            raise TApplicationException(error.status, error.text) from None

    def pay(self, key: str, payment: Any) -> None:
        self.others.append(payment)

    def note(self, key: str, text: str) -> None:
        self.others.append(text)

    def ping(self) -> str:
        return "pong"


def thrift_protocol(connection: socket.socket, style: str) -> Any:
    """`style` has the words of a wire's declaration."""
    plain = TSocket.TSocket()
    plain.setHandle(connection)
    wrap = TTransport.TFramedTransport if "framed" in style else TTransport.TBufferedTransport
    if "compact" in style:
        return TCompactProtocol.TCompactProtocol(wrap(plain))
    return TBinaryProtocol.TBinaryProtocol(wrap(plain), strictWrite="old" not in style)


@contextmanager
def serving_thrift(processor: Any, style: str) -> Iterator[str]:
    def serve(connection: socket.socket) -> None:
        protocol = thrift_protocol(connection, style)
        try:
            while True:
                processor.process(protocol, protocol)
        except TTransport.TTransportException:
            pass

    with running(tcp_server(serve)) as address:
        yield address


@contextmanager
def thrift_server(shelf: Shelf, style: str) -> Iterator[str]:
    with serving_thrift(Store.Processor(ThriftHandler(shelf)), style) as address:
        yield address


@contextmanager
def thrift_client(address: str, style: str) -> Iterator[Put]:
    def put(key: str, item: Item) -> Item:
        try:
            return from_struct(client.put(key, to_struct(item)))
        except common.Full as full:
            raise FullError(full.reason) from None
        except TApplicationException as error:
            raise OtherError(error.type, error.message) from None

    with dial(address) as connection:
        client = Store.Client(thrift_protocol(connection, style))
        yield put


def to_line(item: Item) -> str:
    blob, fresh = base64.b64encode(item["blob"]).decode(), str(item["fresh"]).lower()
    return f"{item['id']} {item['price']} {fresh} {item['colour']} <{blob}> {item['name']}"


def from_line(text: str) -> Item:
    number, price, fresh, colour, blob, name = f"{text} ".split(" ", 5)
    item = {"id": int(number), "price": float(price), "fresh": fresh == "true", "colour": colour}
    return item | {"blob": base64.b64decode(blob[1:-1]), "name": name[:-1]}


@contextmanager
def lines_server(shelf: Shelf) -> Iterator[str]:
    def serve(connection: socket.socket) -> None:
        connection.sendall(b"220-hello\r\n220 there\r\n")
        for line in connection.makefile("rb"):
            verb, key, rest = line.decode().removesuffix("\r\n").split(" ", 2)
            assert verb == "put"
            try:
                reply = f"250 {to_line(shelf.put(key, from_line(rest)))}"
            except FullError as full:
                reply = f"552 {full}"
            except OtherError as error:
                reply = f"{error.status} {error.text}"
            connection.sendall(f"{reply}\r\n".encode())

    with running(tcp_server(serve)) as address:
        yield address


@contextmanager
def lines_client(address: str) -> Iterator[Put]:
    def put(key: str, item: Item) -> Item:
        connection.sendall(f"put {key} {to_line(item)}\r\n".encode())
        status, text = replies.readline().decode().removesuffix("\r\n").split(" ", 1)
        if status == "552":
            raise FullError(text)
        if status != "250":
            raise OtherError(int(status), text)
        return from_line(text)

    with dial(address) as connection, connection.makefile("rb") as replies:
        assert next(line for line in replies if not line.startswith(b"220-")).startswith(b"220 ")
        yield put
