"""One protocol on each declared wire, with a server and a client for each."""

import http.client
import socket
import socketserver
import ssl
import struct
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler

import grpc

from harness.grpc_peers import Server, connect
from harness.process import PATIENCE

PROTOCOL = """
global protocol Desk(role A, role B, role S) {
  open() from A to S;
  add() from A to S;
  invite() from A to B;
  vouch() from B to S;
}
"""
LABELS = ["open", "add", "vouch"]
RPCS = " ".join(f"rpc {it}(Note) returns (Note);" for it in LABELS)
METHODS = " ".join(f"void {it}(1: string key, 2: binary pad);" for it in LABELS)
NOTE = "message Note { string key = 1; bytes pad = 2; }"
FILES = {
    "desk.proto": f'syntax = "proto3"; {NOTE} service Desk {{ {RPCS} }}',
    "desk.thrift": f"service Desk {{ {METHODS} }}",
}
WIRES = {
    "grpc": ('grpc "desk.proto"', "body.key", "Desk.{}"),
    "http": ("http", "body.key", 'POST "/{}"'),
    "lines": ("lines", "line.key", '"{} {{key}} {{pad}}"'),
    "thrift": ('thrift "desk.thrift" binary framed', "body.key", "Desk.{}"),
}


def wire(kind):
    head, key, binding = WIRES[kind]
    bindings = "".join(f"{it} = request {binding.format(it)};\n" for it in LABELS)
    return f"wire W: {head} {{ session = {key};\n{bindings}}}\n"


def linked(kind):
    return f"{PROTOCOL}{wire(kind)}link A, S over W; link B, S over W;"


def dial(address, holder=None):
    host, port = address.split(":")
    plain = socket.create_connection((host, int(port)), PATIENCE)
    if holder is None:
        return plain
    return holder.context().wrap_socket(plain, server_hostname=host, suppress_ragged_eofs=False)


def is_closed(connection):
    """Waits for the other end to close it, and is false if that says anything first."""
    try:
        return connection.recv(1) == b""
    except ConnectionError:
        return True


def thrift_frame(kind, name, body):
    message = struct.pack(">HHI", 0x8001, kind, len(name)) + name + bytes(4) + body + b"\0"
    return struct.pack(">I", len(message)) + message


def request(kind, label, key, pad):
    """The bytes of a call, on a wire that is not gRPC."""
    if kind == "lines":
        return f"{label} {key} {pad}\r\n".encode()
    if kind == "thrift":
        texts = enumerate([key.encode(), pad.encode()], 1)
        fields = (struct.pack(">BHI", 11, number, len(text)) + text for number, text in texts)
        return thrift_frame(1, label.encode(), b"".join(fields))
    body = f'{{"key": "{key}", "pad": "{pad}"}}'
    head = f"POST /{label} HTTP/1.1\r\nHost: desk\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode()


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


class Client:
    """One connection. A call gives `ok`, the proxy's refusal, or `cut`."""

    def __init__(self, kind, address, holder=None):
        self.kind = kind
        if kind == "grpc":
            self.connection = connect(address, holder and holder.channel_credentials())
        else:
            self.connection = dial(address, holder)

    def call(self, label, key, pad="-"):
        if self.kind == "grpc":
            return self._call_grpc(label, key.encode(), pad.encode())
        with suppress(OSError):
            self.connection.sendall(request(self.kind, label, key, pad))
        return self.answer()

    def answer(self):
        try:
            return getattr(self, f"_answer_{self.kind}")() or "cut"
        except (OSError, http.client.HTTPException):
            return "cut"

    def _call_grpc(self, label, key, pad):
        note = b"\n" + varint(len(key)) + key + b"\x12" + varint(len(pad)) + pad
        try:
            self.connection.unary_unary(f"/Desk/{label}")(note, timeout=PATIENCE)
        except grpc.RpcError as error:
            is_refusal = "sessc-refused" in dict(error.trailing_metadata() or ())
            return f"{error.code().name} {error.details()}" if is_refusal else "cut"
        return "ok"

    def _answer_http(self):
        response = http.client.HTTPResponse(self.connection)
        response.begin()
        text = response.read().decode()
        return "ok" if response.status == 200 else f"{response.status} {text}"

    def _answer_lines(self):
        with self.connection.makefile("rb") as stream:
            line = stream.readline()
        # TLS's alert is no line.
        return "ok" if line == b"250 ok\r\n" else line.endswith(b"\r\n") and line.decode()

    def _answer_thrift(self):
        with self.connection.makefile("rb") as stream:
            head = stream.read(8)
            if head[4:6] != b"\x80\x01":
                return None
            rest = stream.read(int.from_bytes(head[:4]) - 4)
        return "ok" if head[7] == 2 else rest.decode(errors="replace")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.connection.close()


class Http(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.calls.append(self.path[1:])
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")


class Lines(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            self.server.calls.append(line.split()[0].decode())
            self.wfile.write(b"250 ok\r\n")


class Thrift(socketserver.StreamRequestHandler):
    def handle(self):
        while length := int.from_bytes(self.rfile.read(4)):
            message = self.rfile.read(length)
            name = message[8 : 8 + int.from_bytes(message[4:8])]
            self.server.calls.append(name.decode())
            self.wfile.write(thrift_frame(2, name, b""))


class Quiet(socketserver.ThreadingTCPServer):
    daemon_threads, request_queue_size = True, 512

    def handle_error(self, *_):
        """Clients are cut off on purpose."""


@contextmanager
def serving(kind, holder=None):
    """Gives its address, and the labels that have reached it. With a holder it has mutual TLS."""
    calls = []
    if kind == "grpc":
        handlers = {f"/Desk/{it}": lambda *_, it=it: calls.append(it) or b"" for it in LABELS}
        with Server(handlers, credentials=holder and holder.server_credentials()) as server:
            yield server.address, calls
        return
    with Quiet(("127.0.0.1", 0), {"http": Http, "lines": Lines, "thrift": Thrift}[kind]) as server:
        server.calls = calls
        if holder:
            context = holder.context(ssl.PROTOCOL_TLS_SERVER)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"127.0.0.1:{server.server_address[1]}", calls
        server.shutdown()
