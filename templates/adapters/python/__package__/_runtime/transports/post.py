"""The rules of the session wire: each envelope arrives once and in order, whatever streams drop."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from ..clock import Clock
from .frames import Envelope, Frame, Hello, Party, Receipt, Refusal

# Envelopes of one sequence that may lack a final receipt.
_WINDOW = 64
_MAX_SESSION_BYTES = 4096
_ALREADY_EXISTS, _UNAVAILABLE = 6, 14

Settle = Callable[[Refusal | None], None]


class WrongPeer(Exception):
    """The other end plays another protocol, or another role."""


class BadFrame(ValueError):
    """The other end broke the rules of the wire."""


@dataclass(eq=False, slots=True)
class Link:
    """A stream on which both ends have said hello."""

    role: str
    endpoint: str
    # Where it was dialled, if this end did that.
    address: str | None
    send: Callable[[Frame], None]
    # Who it has proved to be, if it dialled in with a certificate.
    owner: str | None = None


class Transport(Protocol):
    """Makes the streams of a `Post`."""

    @property
    def clock(self) -> Clock: ...

    async def open(self, post: "Post") -> None: ...

    async def close(self, post: "Post") -> None: ...

    async def join(self, post: "Post", session: str | None) -> tuple[str, dict[str, str]]:
        """The id of a session that this end starts, and the addresses that a broker gives it."""

    def dial(self, post: "Post", role: str, peers: dict[str, str]) -> str | None:
        """Keeps a stream to the role open, if it has an address. Returns that."""


class Recipient(Protocol):
    def admit(self, envelope: Envelope) -> Refusal | None:
        """Finds or starts the envelope's session."""

    def deliver(self, envelope: Envelope, settle: Settle) -> None:
        """The envelope is held until `settle` is called."""


@dataclass(eq=False, slots=True)
class Letter:
    envelope: Envelope
    on_held: Callable[[], None]
    settle: Settle
    # The stream that it was last sent on.
    link: Link | None = None


@dataclass(eq=False, slots=True)
class _Channel:
    """What passes between this end and one role, in one session."""

    role: str
    peers: dict[str, str]
    # The endpoint that it is bound to, and where that was reached.
    endpoint: str | None = None
    address: str | None = None
    owner: str | None = None
    link: Link | None = None
    sent: int = 0
    kept: dict[int, Letter] = field(default_factory=dict)
    highest: int = 0
    refusals: dict[int, Refusal] = field(default_factory=dict)
    # For each held envelope, the streams that have brought it.
    held: dict[int, list[Link]] = field(default_factory=dict)

    def is_bound_to(self, link: Link) -> bool:
        """Anybody can name an endpoint, so owners must agree too."""
        are_rivals = self.owner and link.owner and self.owner != link.owner
        return self.endpoint == link.endpoint and not are_rivals

    def bind(self, link: Link) -> bool:
        """False if it is another's."""
        self.endpoint = self.endpoint or link.endpoint
        if is_bound := self.is_bound_to(link):
            self.owner = self.owner or link.owner
        return is_bound


class Post:
    def __init__(
        self, party: Party, peers: set[str], transport: Transport, recipient: Recipient
    ) -> None:
        self.party = party
        party.endpoint = uuid.uuid4().hex
        self.peers = peers
        self._transport = transport
        self._recipient = recipient
        self._links: dict[Link, None] = {}
        self._channels: dict[str, dict[str, _Channel]] = {}
        # The channels that keep envelopes.
        self._busy: dict[_Channel, None] = {}

    def hello(self, role: str) -> Frame:
        return Frame(hello=Hello(self.party.protocol, self.party.role, role, self.party.endpoint))

    def greet(self, frame: Frame, role: str | None = None) -> Hello:
        """Checks the other end's first frame. `role` is the one that was dialled."""
        hello, party = frame.hello, self.party
        if hello is None or not 0 < len(hello.endpoint.encode()) <= 128:
            raise BadFrame("a stream starts with a hello that names its endpoint")
        meant_for_us = (hello.protocol, hello.receiver) == (party.protocol, party.role)
        if not meant_for_us or hello.sender not in ([role] if role else self.peers):
            raise WrongPeer(
                f"{party.role} of {party.protocol} was greeted as {hello.receiver!r} of "
                f"{hello.protocol!r}, by {hello.sender!r}"
            )
        return hello

    def attach(self, link: Link) -> None:
        self._links[link] = None
        for channel in [it for it in self._busy if it.role == link.role]:
            self._pump(channel)

    def detach(self, link: Link) -> None:
        self._links.pop(link, None)
        for channel in [it for it in self._busy if it.link is link]:
            self._pump(channel)

    def turned_away(self, role: str, address: str, reason: str) -> None:
        """Fails what waits for an address at which something else answers."""
        for channel in list(self._busy):
            if (channel.role, channel.address) == (role, address) and channel.endpoint is None:
                self._fail(channel, Refusal(reason=f"{address} is not {role}: {reason}", code=9))

    def contacts(self, session: str) -> list[str]:
        """The roles that know of the session from this end, or told it."""
        return [role for role, it in self._channels.get(session, {}).items() if it.endpoint]

    def is_delivering(self) -> bool:
        return any(channel.link in self._links for channel in self._busy)

    def needs(self, role: str, address: str) -> bool:
        return any((it.role, it.address) == (role, address) for it in self._busy)

    def send(self, letter: Letter) -> None:
        envelope = letter.envelope
        channel = self._channel(envelope.session, envelope.receiver)
        channel.peers = envelope.peers
        channel.sent += 1
        envelope.sequence = channel.sent
        channel.kept[envelope.sequence] = letter
        self._busy[channel] = None
        self._pump(channel)

    def withdraw(self, letter: Letter) -> bool:
        """Takes back an envelope that has not left."""
        channel = self._channel(letter.envelope.session, letter.envelope.receiver)
        if letter.link or not channel.kept.pop(letter.envelope.sequence, None):
            return False
        self._pump(channel)
        return True

    def drop_kept(self, session: str) -> None:
        for channel in self._channels.get(session, {}).values():
            channel.kept.clear()
            self._busy.pop(channel, None)

    def forget(self, session: str) -> None:
        self.drop_kept(session)
        self._channels.pop(session, None)

    def _channel(self, session: str, role: str) -> _Channel:
        channels = self._channels.setdefault(session, {})
        if role not in channels:
            channels[role] = _Channel(role, {})
        return channels[role]

    def _fail(self, channel: _Channel, refusal: Refusal) -> None:
        letters, channel.kept = channel.kept, {}
        self._busy.pop(channel, None)
        for letter in letters.values():
            letter.settle(refusal)

    def _find_link(self, channel: _Channel) -> Link | None:
        links = [link for link in self._links if link.role == channel.role]
        if bound := [link for link in links if channel.is_bound_to(link)]:
            return bound[-1]
        channel.address = self._transport.dial(self, channel.role, channel.peers)
        links = [link for link in links if link.address == channel.address]
        if channel.endpoint is None:
            return links[-1] if len({link.endpoint for link in links}) == 1 else None
        if links and channel.address:
            reason = f"{channel.role} has restarted, and lost the session"
            self._fail(channel, Refusal(reason=reason, indefinite=True, code=_UNAVAILABLE))
        return None

    def _pump(self, channel: _Channel) -> None:
        if channel.kept and channel.link not in self._links:
            channel.link = self._find_link(channel)
        if not channel.kept:
            self._busy.pop(channel, None)
        elif link := channel.link:
            channel.bind(link)
            for letter, _ in zip(channel.kept.values(), range(_WINDOW), strict=False):
                if letter.link is not link:
                    letter.link = link
                    link.send(Frame(envelope=letter.envelope))

    def receive(self, link: Link, frame: Frame) -> None:
        """Raises `BadFrame`."""
        if frame.hello:
            raise BadFrame("a stream has one hello")
        if frame.envelope:
            self._take_envelope(link, frame.envelope)
        elif frame.receipt:
            self._take_receipt(link, frame.receipt)

    def _take_receipt(self, link: Link, receipt: Receipt) -> None:
        channel = self._channels.get(receipt.session, {}).get(link.role)
        if not channel or not channel.is_bound_to(link) or receipt.sequence not in channel.kept:
            return
        if receipt.held and not receipt.refusal:
            channel.kept[receipt.sequence].on_held()
        else:
            channel.kept.pop(receipt.sequence).settle(receipt.refusal)
            self._pump(channel)

    def _take_envelope(self, link: Link, envelope: Envelope) -> None:
        session, sequence = envelope.session, envelope.sequence
        if (envelope.sender, envelope.receiver) != (link.role, self.party.role):
            raise BadFrame("an envelope has other roles than its stream")
        if not (0 < len(session.encode()) <= _MAX_SESSION_BYTES and 0 < sequence < 2**53):
            raise BadFrame("an envelope's session or sequence is out of range")

        def answer(on: Link, refusal: Refusal | None = None, held: bool = False) -> None:
            on.send(Frame(receipt=Receipt(session, sequence, held, refusal)))

        if refusal := self._recipient.admit(envelope):
            answer(link, refusal)
            return
        channel = self._channel(session, link.role)
        if not channel.bind(link):
            reason = f"the session has another {link.role} already"
            answer(link, Refusal(reason=reason, code=_ALREADY_EXISTS))
            return
        if sequence <= channel.highest:
            if sequence in channel.held:
                others = (it for it in channel.held[sequence] if it in self._links)
                channel.held[sequence] = list(dict.fromkeys([*others, link]))
            answer(link, channel.refusals.get(sequence), sequence in channel.held)
            return

        def settle(refusal: Refusal | None) -> None:
            if refusal:
                channel.refusals[sequence] = refusal
                if len(channel.refusals) > _WINDOW:
                    del channel.refusals[next(iter(channel.refusals))]
            for stream in channel.held.pop(sequence):
                answer(stream, refusal)

        channel.highest = sequence
        channel.held[sequence] = [link]
        self._recipient.deliver(envelope, settle)
        if sequence in channel.held:
            answer(link, held=True)
        self._pump(channel)
