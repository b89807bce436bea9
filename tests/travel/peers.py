"""A customer, an agent and a provider in Python that know nothing of sessc."""

import itertools
import uuid
from typing import Any

import grpc

from harness.grpc_peers import Handler, message_classes
from harness.process import PATIENCE
from harness.sessc import ROOT

TRAVEL = ROOT / "protocols/travel"
CARD = "4929123456789015"

SEARCH = "/travel.Agent/Search"
SELECT = "/travel.Agent/Select"
EXPIRE = "/travel.Agent/Expire"
BOOK = "/travel.Provider/Book"
RELEASE = "/travel.Provider/Release"

_classes = message_classes(TRAVEL / "travel.proto")
_references = itertools.count(1)


def encode(message: str, **fields: object) -> bytes:
    return bytes(_classes[f"travel.{message}"](**fields).SerializeToString())


def decode(message: str, body: bytes) -> Any:
    return _classes[f"travel.{message}"].FromString(body)


FLIGHTS = [{"number": "TP1351", "price": 120}, {"number": "BA502", "price": 145}]

HANDLERS: dict[str, Handler] = {
    SEARCH: lambda *_: encode("SearchReply", flights=FLIGHTS),
    SELECT: lambda *_: encode("SelectReply", ref=f"ref-{next(_references)}"),
    EXPIRE: lambda *_: b"",
    BOOK: lambda *_: encode("BookReply", confirmation="confirmed"),
    RELEASE: lambda *_: b"",
}


class Booking:
    """The customer's side of one session."""

    def __init__(self, channels: dict[str, grpc.Channel]) -> None:
        self.id = str(uuid.uuid4())
        self.metadata = (("x-session-id", self.id),)
        self._channels = channels

    def stub(self, method: str) -> Any:
        callee = method.split("/")[1].removeprefix("travel.")
        return self._channels[callee].unary_unary(method)

    def begin(self, method: str, body: bytes = b"") -> Any:
        """The call, as a future."""
        return self.stub(method).future(body, metadata=self.metadata, timeout=PATIENCE)

    def call(self, method: str, body: bytes = b"") -> bytes:
        return bytes(self.stub(method)(body, metadata=self.metadata, timeout=PATIENCE))

    def search(self, origin: str = "London", destination: str = "Lisbon") -> None:
        reply = self.call(SEARCH, encode("SearchRequest", origin=origin, destination=destination))
        assert reply == encode("SearchReply", flights=FLIGHTS)

    def select(self, flight: str = "BA502") -> str:
        reply = self.call(SELECT, encode("SelectRequest", flight=flight))
        return str(decode("SelectReply", reply).ref)

    def book(self, token: str) -> None:
        reply = self.call(BOOK, encode("BookRequest", token=token, payment={"card": CARD}))
        assert decode("BookReply", reply).confirmation == "confirmed"

    def reserve(self) -> str:
        """Everything before the booking itself. Gives the token."""
        self.search()
        return self.select()

    def complete(self) -> None:
        self.book(self.reserve())
