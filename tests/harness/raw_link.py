"""One stream of the session wire, whose every frame the test writes and reads."""

import json
import queue
from functools import cache
from typing import Any, Self

import grpc

from harness.grpc_peers import connect, message_classes
from harness.process import PATIENCE
from harness.sessc import ROOT


@cache
def _frame() -> Any:
    return message_classes(ROOT / "proto/sessc/v1/session.proto")["sessc.v1.Frame"]


class RawLink:
    def __init__(
        self,
        address: str,
        protocol: str,
        role: str,
        peer: str,
        endpoint: str,
        credentials: grpc.ChannelCredentials | None = None,
    ) -> None:
        self._ends = {"from": role, "to": peer}
        self._outgoing: queue.Queue[Any] = queue.Queue()
        self._unread: list[Any] = []
        self._channel = connect(address, credentials)
        link = self._channel.stream_stream(
            "/sessc.v1.SessionWire/Link", _frame().SerializeToString, _frame().FromString
        )
        self.write(hello={"protocol": protocol, "endpoint": endpoint, **self._ends})
        frames = iter(self._outgoing.get, None)
        self._incoming = link(frames, timeout=PATIENCE, wait_for_ready=not credentials)
        try:
            self._read("hello")
        except grpc.RpcError:
            self.close()
            raise

    def write(self, **frame: object) -> None:
        self._outgoing.put(_frame()(**frame))

    def send(self, sequence: int, label: str = "", payload: object = "", **more: object) -> None:
        text = payload if isinstance(payload, str) else json.dumps(payload)
        content = {"sequence": sequence, "label": label, "payload": text}
        self.write(envelope={"session": "s", **self._ends, **content, **more})

    def receipt(self) -> Any:
        return self._read("receipt")

    def envelope(self) -> Any:
        return self._read("envelope")

    def answer(self, envelope: Any, **receipt: object) -> None:
        self.write(receipt={"session": envelope.session, "sequence": envelope.sequence, **receipt})

    def take(self) -> Any:
        """The next envelope, which is acknowledged."""
        envelope = self.envelope()
        self.answer(envelope)
        return envelope

    def _read(self, kind: str) -> Any:
        while not (found := [frame for frame in self._unread if frame.HasField(kind)]):
            self._unread.append(next(self._incoming))
        self._unread.remove(found[0])
        return getattr(found[0], kind)

    def close(self) -> None:
        self._incoming.cancel()
        self._outgoing.put(None)
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
