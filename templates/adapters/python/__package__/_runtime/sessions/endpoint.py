"""One role's place on a network, with all its sessions."""

import asyncio
import contextlib
import json
import logging
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any, Generic, NoReturn, Protocol, Self, TypeVar

from ..errors import OverLimit, SessionError, Violation
from ..expressions.values import Node
from ..monitor.machine import Machine
from ..monitor.position import MAIN
from ..monitor.table import MAX_SESSIONS, REMEMBER
from ..transports.frames import Envelope, Party, Refusal
from ..transports.post import Post, Settle
from .conversation import Conversation, Surroundings
from .refusals import to_refusal
from .states import End, State

_logger = logging.getLogger("sessc")

First = TypeVar("First", bound=State)

# How long closing waits for peers to acknowledge the last envelopes, in seconds.
_LINGER = 2.0


class Network(Protocol):
    """A `SessionWire` or a `MemoryNetwork`. The latter may come from another role's package."""

    @property
    def clock(self) -> Any: ...

    async def open(self, post: Any) -> None: ...

    async def close(self, post: Any) -> None: ...

    async def join(self, post: Any, session: str | None) -> tuple[str, dict[str, str]]: ...

    def dial(self, post: Any, role: str, peers: dict[str, str]) -> str | None: ...


def log_violation(session: str | None, violation: Violation) -> None:
    _logger.warning("session %r: %s (%s)", session, violation, violation.source)


class Role(Generic[First]):
    """What a package knows of its role."""

    def __init__(self, ir: Node, first: type[First], payloads: Sequence[type]) -> None:
        self.machine = Machine(ir, calls=False)
        self.outline = json.dumps(ir["outline"])
        self.first = first
        self.payloads = payloads


class BaseEndpoint(Generic[First]):
    _role: Role[First]

    def __init__(
        self, network: Network, on_violation: Callable[[str, Violation], None] = log_violation
    ) -> None:
        """`on_violation` hears of peers' refused messages and of missed deadlines."""
        machine = self._role.machine
        party = Party(machine.protocol, machine.role, outline=self._role.outline)
        peers = {it for message in machine.messages for it in (message.sender, message.receiver)}
        self._network = network
        self._on_violation = on_violation
        self._sessions = _Sessions(self._start)
        self._post = Post(party, peers - {machine.role}, network, self._sessions)
        self._around = Surroundings(
            machine, self._role.payloads, network.clock, self._post, self._report
        )
        self._is_open = False

    async def __aenter__(self) -> Self:
        try:
            await self._network.open(self._post)
        except BaseException:
            await self._network.close(self._post)
            raise
        self._is_open = True
        return self

    async def __aexit__(self, *_: object) -> None:
        self._is_open = False
        try:
            while not self._sessions.arrivals.empty():
                self._sessions.arrivals.get_nowait().leave(None)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LINGER):
                    while self._post.is_delivering():
                        await asyncio.sleep(0.001)
        finally:
            await self._network.close(self._post)

    @contextlib.asynccontextmanager
    async def open(self, session: str | None = None) -> AsyncIterator[First]:
        """Starts a session. Leaving the block before the role's end aborts it."""
        self._check_open()
        id_, peers = await self._network.join(self._post, session)
        async with self._playing(self._sessions.claim(id_, peers)) as first:
            yield first

    @contextlib.asynccontextmanager
    async def accept(self) -> AsyncIterator[First]:
        """Waits for a session that a peer starts."""
        self._check_open()
        async with self._playing(await self._sessions.next_arrival()) as first:
            yield first

    async def run(
        self, play: Callable[[First], Awaitable[End]], session: str | None = None
    ) -> None:
        """Starts a session, and plays it to its end."""
        async with self.open(session) as first:
            await play(first)

    async def serve(self, play: Callable[[First], Awaitable[End]]) -> NoReturn:
        """Plays each session that a peer starts in a task of its own, until cancelled."""
        self._check_open()

        async def play_one(conversation: Conversation) -> None:
            try:
                async with self._playing(conversation) as first:
                    await play(first)
            except SessionError as error:
                _logger.warning("session %r ended early: %s", conversation.id, error)
            except Exception:
                _logger.exception("session %r failed", conversation.id)

        async with asyncio.TaskGroup() as tasks:
            while True:
                tasks.create_task(play_one(await self._sessions.next_arrival()))
        raise AssertionError

    @contextlib.asynccontextmanager
    async def _playing(self, conversation: Conversation) -> AsyncIterator[First]:
        error = None
        try:
            yield self._role.first(conversation, MAIN)
            await conversation.finish()
        except BaseException as caught:
            error = caught
            raise
        finally:
            conversation.leave(error)
            self._sessions.retire(conversation.id, self._around.clock.now())

    def _check_open(self) -> None:
        if not self._is_open:
            raise SessionError("the endpoint is not open: use it in `async with`")

    def _start(self, id_: str, peers: dict[str, str]) -> Conversation:
        now = self._around.clock.now()
        for forgotten in self._sessions.make_room(now):
            self._post.forget(forgotten)
        # Until something passes in it, it is kept only as long as an ended one.
        self._sessions.retire(id_, now)
        return Conversation(self._around, id_, peers)

    def _report(self, session: str, violation: Violation) -> None:
        try:
            self._on_violation(session, violation)
        except Exception:
            _logger.exception("on_violation failed")


class _Sessions:
    """Sessions by id. An ended one stays for a while, so that a late repeat starts no new one."""

    def __init__(self, start: Callable[[str, dict[str, str]], Conversation]) -> None:
        self.arrivals: asyncio.Queue[Conversation] = asyncio.Queue()
        self._start = start
        self._all: dict[str, Conversation] = {}
        self._retired: OrderedDict[str, int] = OrderedDict()
        self._claimed: set[str] = set()

    def _find(self, id_: str, peers: dict[str, str]) -> Conversation:
        if id_ not in self._all:
            self._all[id_] = self._start(id_, peers)
        return self._all[id_]

    def claim(self, id_: str, peers: dict[str, str]) -> Conversation:
        """A peer who was told the same id may have spoken first."""
        if id_ in self._claimed:
            raise SessionError(f"the session {id_!r} has been opened before")
        conversation = self._find(id_, peers)
        conversation.is_live = True
        self._claimed.add(id_)
        self._retired.pop(id_, None)
        return conversation

    async def next_arrival(self) -> Conversation:
        while True:
            conversation = await self.arrivals.get()
            if conversation.id not in self._claimed and conversation.id in self._all:
                return self.claim(conversation.id, {})

    def retire(self, id_: str, now: int) -> None:
        self._retired[id_] = now

    def make_room(self, now: int) -> list[str]:
        """Returns the sessions that were forgotten."""
        forgotten = []
        while self._retired:
            id_, since = next(iter(self._retired.items()))
            if now - since < REMEMBER and len(self._all) < MAX_SESSIONS:
                break
            del self._retired[id_], self._all[id_]
            self._claimed.discard(id_)
            forgotten.append(id_)
        if len(self._all) >= MAX_SESSIONS:
            raise OverLimit("sessions", f"{MAX_SESSIONS} sessions")
        return forgotten

    def admit(self, envelope: Envelope) -> Refusal | None:
        try:
            self._find(envelope.session, {})
        except OverLimit as limit:
            return to_refusal(limit)
        return None

    def deliver(self, envelope: Envelope, settle: Settle) -> None:
        conversation = self._all[envelope.session]
        was_live = conversation.is_live
        conversation.deliver(envelope, settle)
        if conversation.is_live and not was_live:
            del self._retired[conversation.id]
            self.arrivals.put_nowait(conversation)
