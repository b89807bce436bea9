"""A gRPC customer, a Thrift agent and an HTTP provider. None knows of sessc."""

import json
import socket
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from pathlib import Path
from socketserver import BaseRequestHandler, TCPServer, ThreadingTCPServer
from tempfile import NamedTemporaryFile
from typing import Any, Self

import grpc
from google.protobuf import descriptor_pb2, message_factory
from grpc_tools import protoc
from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.Thrift import TMessageType, TType
from thrift.transport.TSocket import TSocket
from thrift.transport.TTransport import TBufferedTransport, TTransportException

FOLDER = Path(__file__).resolve().parents[1]
FLIGHTS = {"BA117": 420, "VS3": 385}
# The provider declines the one, and the other meets a bug in it.
DECLINED_CARD, CURSED_CARD = "4000000000000002", "4000000000000119"


@cache
def messages() -> Any:
    with NamedTemporaryFile() as output:
        includes = [f"-I{FOLDER}", f"-I{files('grpc_tools') / '_proto'}"]
        protoc.main(["protoc", *includes, "--include_imports", f"-o{output.name}", "travel.proto"])
        descriptors = descriptor_pb2.FileDescriptorSet.FromString(output.read())
    return message_factory.GetMessages(list(descriptors.file))


class Customer:
    """The calls of one booking."""

    def __init__(self, agent: grpc.Channel, provider: grpc.Channel, booking: str) -> None:
        self._channels = {"Agent": agent, "Provider": provider}
        self._booking = booking

    def search(self, origin: str, destination: str) -> dict[str, int]:
        reply = self._call("Agent", "Search", origin=origin, destination=destination)
        return {flight.number: flight.price for flight in reply.flights}

    def select(self, flight: str) -> str:
        return str(self._call("Agent", "Select", flight=flight).ref)

    def book(self, token: str, card: str = "4242424242424242") -> int:
        return int(self._call("Provider", "Book", token=token, payment={"card": card}).seat)

    def give_up(self) -> None:
        self._call("Agent", "Expire")
        self._call("Provider", "Release")

    def _call(self, service: str, method: str, **fields: object) -> Any:
        empty = messages()["google.protobuf.Empty"]
        request = messages().get(f"travel.{method}Request", empty)
        reply = messages().get(f"travel.{method}Reply", empty)
        call = self._channels[service].unary_unary(
            f"/travel.{service}/{method}", request.SerializeToString, reply.FromString
        )
        metadata = (("x-session-id", self._booking),)
        return call(request(**fields), metadata=metadata, timeout=60, wait_for_ready=True)


class _Server:
    def __init__(self, server: TCPServer) -> None:
        self._server = server
        self.address = f"127.0.0.1:{server.server_address[1]}"
        # The booking and the name of each call that came.
        self.calls: list[tuple[str, str]] = []
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()


class _Threads(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128


class Agent(_Server):
    """The `Desk` of agent.thrift, on Apache Thrift's library with no generated code."""

    def __init__(self) -> None:
        serve = self._serve

        class Connection(BaseRequestHandler):
            def handle(self) -> None:
                serve(self.request)

        super().__init__(_Threads(("127.0.0.1", 0), Connection))

    def _serve(self, connection: socket.socket) -> None:
        transport = TSocket()
        transport.setHandle(connection)
        protocol = TBinaryProtocol(TBufferedTransport(transport))
        try:
            while True:
                method, _, number = protocol.readMessageBegin()
                arguments = _read_strings(protocol)
                protocol.readMessageEnd()
                self.calls.append((arguments[1], method))
                protocol.writeMessageBegin(method, TMessageType.REPLY, number)
                self.write_result(protocol, method, arguments)
                protocol.writeMessageEnd()
                protocol.trans.flush()
        except (TTransportException, OSError):
            pass

    def write_result(self, protocol: Any, method: str, arguments: dict[int, str]) -> None:
        protocol.writeStructBegin("result")
        if method == "search":
            protocol.writeFieldBegin("success", TType.LIST, 0)
            protocol.writeListBegin(TType.STRUCT, len(FLIGHTS))
            for number, price in FLIGHTS.items():
                protocol.writeStructBegin("Flight")
                protocol.writeFieldBegin("number", TType.STRING, 1)
                protocol.writeString(number)
                protocol.writeFieldBegin("price", TType.I32, 2)
                protocol.writeI32(price)
                protocol.writeFieldStop()
        elif method == "reserve":
            protocol.writeFieldBegin("success", TType.STRING, 0)
            protocol.writeString(f"{arguments[1]}/{arguments[2]}")
        protocol.writeFieldStop()


def _read_strings(protocol: Any) -> dict[int, str]:
    arguments = {}
    protocol.readStructBegin()
    while (field := protocol.readFieldBegin())[1] != TType.STOP:
        arguments[field[2]] = protocol.readString()
    return arguments


class Provider(_Server):
    def __init__(self) -> None:
        provider = self

        class Api(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                provider.calls.append((self.headers["x-booking"], self.path))
                status, answer = provider.answer(self.path, json.loads(body or "{}"))
                text = json.dumps(answer).encode()
                self.send_response(status)
                self.send_header("content-type", "application/json")
                self.send_header("content-length", str(len(text)))
                self.end_headers()
                self.wfile.write(text)

            def log_message(self, *_: object) -> None:
                pass

        super().__init__(ThreadingHTTPServer(("127.0.0.1", 0), Api))

    def answer(self, path: str, request: dict[str, str]) -> tuple[int, object]:
        if path == "/releases":
            return 200, {}
        if request["card"] == DECLINED_CARD:
            return 402, {"error": "the card was declined"}
        return 201, {"seat": "window" if request["card"] == CURSED_CARD else 17}
