"""A `grpcio` server and client that keep the exact bytes of every message."""

import tempfile
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

import grpc
import pytest
from google.protobuf import descriptor_pb2, message_factory
from grpc_tools import protoc

Handler = Callable[[bytes, grpc.ServicerContext], bytes]

_ANY_SIZE = [("grpc.max_receive_message_length", -1), ("grpc.max_send_message_length", -1)]


def message_classes(proto: Path) -> Mapping[str, Any]:
    """The messages of a `.proto` file, by their full names."""
    with tempfile.NamedTemporaryFile() as output:
        includes = [f"-I{proto.parent}", f"-I{files('grpc_tools') / '_proto'}"]
        command = ["protoc", *includes, "--include_imports", f"-o{output.name}", proto.name]
        assert protoc.main(command) == 0
        descriptors = descriptor_pb2.FileDescriptorSet.FromString(output.read())
    return message_factory.GetMessages(list(descriptors.file))


def connect(address: str, credentials: grpc.ChannelCredentials | None = None) -> grpc.Channel:
    """A channel with a connection of its own, which reconnects promptly and never retries."""
    options = [
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.enable_retries", 0),
        ("grpc.enable_http_proxy", 0),
        ("grpc.initial_reconnect_backoff_ms", 100),
    ]
    if credentials:
        return grpc.secure_channel(address, credentials, options + _ANY_SIZE)
    return grpc.insecure_channel(address, options=options + _ANY_SIZE)


@dataclass
class Received:
    method: str
    body: bytes
    metadata: dict[str, str | bytes]


class Server(grpc.GenericRpcHandler):
    """Serves unary methods, named as `/package.Service/Method`, and notes each call."""

    def __init__(
        self,
        handlers: Mapping[str, Handler],
        address: str = "127.0.0.1:0",
        credentials: grpc.ServerCredentials | None = None,
    ) -> None:
        self.address, self._credentials = address, credentials
        self.received: list[Received] = []
        # Methods of other shapes, whose calls are not noted.
        self.streams: dict[str, grpc.RpcMethodHandler[Any, Any]] = {}
        self._handlers = handlers
        self._once: defaultdict[str, deque[Handler]] = defaultdict(deque)
        self.start()

    def start(self) -> None:
        """After `stop`, on the same port."""
        self._server = grpc.server(ThreadPoolExecutor(32), [self], options=_ANY_SIZE)
        if self._credentials:
            port = self._server.add_secure_port(self.address, self._credentials)
        else:
            port = self._server.add_insecure_port(self.address)
        self.address = f"127.0.0.1:{port}"
        self._server.start()

    def stop(self) -> None:
        self._server.stop(grace=None).wait()

    def once(self, method: str, handler: Handler) -> None:
        """Has `handler` answer the next call of `method`."""
        self._once[method].append(handler)

    def service(self, details: grpc.HandlerCallDetails) -> "grpc.RpcMethodHandler[Any, Any] | None":
        method = details.method
        if method not in self._handlers:
            return self.streams.get(method)

        def answer(body: bytes, context: grpc.ServicerContext) -> bytes:
            self.received.append(Received(method, body, dict(context.invocation_metadata())))
            once = self._once[method]
            return (once.popleft() if once else self._handlers[method])(body, context)

        return grpc.unary_unary_rpc_method_handler(answer)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def failing(code: grpc.StatusCode, message: str = "as the test asked") -> Handler:
    return lambda _, context: context.abort(code, message)


@contextmanager
def fails_with(code: grpc.StatusCode) -> Iterator[pytest.ExceptionInfo[grpc.RpcError]]:
    with pytest.raises(grpc.RpcError) as caught:
        yield caught
    assert caught.value.code() == code, caught.value.details()
