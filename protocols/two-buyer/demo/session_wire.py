"""A small end of the session wire, which dials its peers and keeps its sessions in memory.

It checks nothing, and leaves that to its proxy."""

import json
import queue
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, Self

import grpc
from google.protobuf import descriptor_pb2, message_factory
from grpc_tools import protoc

PROTO = Path(__file__).resolve().parents[3] / "proto" / "sessc" / "v1" / "session.proto"
PATIENCE = 60.0


@cache
def frame_class() -> Any:
    with NamedTemporaryFile() as output:
        protoc.main(["protoc", f"-I{PROTO.parent}", f"-o{output.name}", PROTO.name])
        files = descriptor_pb2.FileDescriptorSet.FromString(output.read()).file
    return message_factory.GetMessages(list(files))["sessc.v1.Frame"]


class Refused(Exception):
    def __init__(self, refusal: Any) -> None:
        super().__init__(refusal.reason)
        self.refusal = refusal


class Aborted(Exception):
    def __init__(self, close: Any) -> None:
        super().__init__(f"{close.blame} is to blame: {close.reason}")
        self.blame: str = close.blame


@dataclass
class _Channel:
    """One session's talk with one peer."""

    last_sent: int = 0
    highest: int = 0
    inbox: queue.Queue[Any] = field(default_factory=queue.Queue)


class Endpoint:
    def __init__(self, protocol: str, role: str, addresses: Mapping[str, str]) -> None:
        self._hello = {"protocol": protocol, "from": role, "endpoint": uuid.uuid4().hex}
        self._frame = frame_class()
        self._lock = threading.Lock()
        self._channels: defaultdict[tuple[str, str], _Channel] = defaultdict(_Channel)
        # By peer, session and sequence, in the order of sending.
        self._kept: dict[tuple[str, str, int], tuple[Any, Future[Any]]] = {}
        self._streams: dict[str, queue.Queue[Any]] = {}
        self._sessions: set[str] = set()
        self._invitations: queue.Queue[str] = queue.Queue()
        self._peers = list(addresses)
        self._closed = False
        for peer, address in addresses.items():
            threading.Thread(target=self._dial, args=(peer, address), daemon=True).start()

    def invitation(self) -> str:
        """The next session that a peer starts."""
        return self._invitations.get(timeout=PATIENCE)

    def send(self, session: str, to: str, label: str, /, **payload: object) -> None:
        """Returns once the message is acknowledged or held."""
        self._post(session, to, label=label, payload=json.dumps(payload))

    def abort(self, session: str, reason: str) -> None:
        for peer in self._peers:
            self._post(session, peer, close={"blame": self._hello["from"], "reason": reason})

    def receive(self, session: str, sender: str) -> tuple[str, dict[str, Any]]:
        with self._lock:
            inbox = self._channels[session, sender].inbox
        envelope = inbox.get(timeout=PATIENCE)
        if envelope.HasField("close"):
            raise Aborted(envelope.close)
        return envelope.label, json.loads(envelope.payload or "{}")

    def unread(self) -> int:
        with self._lock:
            return sum(channel.inbox.qsize() for channel in self._channels.values())

    def _post(self, session: str, to: str, **content: object) -> None:
        first_receipt: Future[Any] = Future()
        with self._lock:
            self._sessions.add(session)
            channel = self._channels[session, to]
            channel.last_sent += 1
            ends = {"session": session, "from": self._hello["from"], "to": to}
            frame = self._frame(envelope={**ends, "sequence": channel.last_sent, **content})
            self._kept[to, session, channel.last_sent] = (frame, first_receipt)
            if to in self._streams:
                self._streams[to].put(frame)
        receipt = first_receipt.result(PATIENCE)
        if receipt.HasField("refusal"):
            raise Refused(receipt.refusal)

    def _dial(self, peer: str, address: str) -> None:
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        while not self._closed:
            outgoing: queue.Queue[Any] = queue.Queue()
            outgoing.put(self._frame(hello={**self._hello, "to": peer}))
            with grpc.insecure_channel(address, options) as channel:
                link = channel.stream_stream(
                    "/sessc.v1.SessionWire/Link",
                    self._frame.SerializeToString,
                    self._frame.FromString,
                )
                try:
                    for frame in link(iter(outgoing.get, None)):
                        with self._lock:
                            self._take(peer, frame, outgoing)
                except grpc.RpcError:
                    pass
            with self._lock:
                self._streams.pop(peer, None)
            outgoing.put(None)
            time.sleep(0.05)

    def _take(self, peer: str, frame: Any, outgoing: queue.Queue[Any]) -> None:
        if frame.HasField("hello"):
            self._streams[peer] = outgoing
            for (to, _, _), (unreceipted, _) in self._kept.items():
                if to == peer:
                    outgoing.put(unreceipted)
        elif frame.HasField("receipt"):
            key = (peer, frame.receipt.session, frame.receipt.sequence)
            kept = self._kept.get(key) if frame.receipt.held else self._kept.pop(key, None)
            if kept and not kept[1].done():
                kept[1].set_result(frame.receipt)
        elif frame.HasField("envelope"):
            envelope = frame.envelope
            self._deliver(peer, envelope)
            receipt = {"session": envelope.session, "sequence": envelope.sequence}
            outgoing.put(self._frame(receipt=receipt))

    def _deliver(self, peer: str, envelope: Any) -> None:
        channel = self._channels[envelope.session, peer]
        if envelope.sequence <= channel.highest:
            return
        channel.highest = envelope.sequence
        if envelope.close.blame:
            for anyone in self._peers:
                self._channels[envelope.session, anyone].inbox.put(envelope)
        elif not envelope.HasField("close"):
            channel.inbox.put(envelope)
            if envelope.session not in self._sessions:
                self._sessions.add(envelope.session)
                self._invitations.put(envelope.session)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed = True
            for outgoing in self._streams.values():
                outgoing.put(None)
