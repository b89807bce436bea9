"""One gRPC call: finds the label and the session of each message, and has it judged."""

import contextlib
from collections.abc import AsyncIterator, Iterable, Iterator
from concurrent.futures import Future, InvalidStateError
from dataclasses import dataclass
from typing import Any, Literal

import grpc

from ..errors import Aborted, Failed, OverLimit, SessionError, Violation
from ..expressions.values import Node, Value, tagged
from ..monitor.failures import Ending
from ..monitor.judging import Arrival
from ..monitor.monitor import Verdict
from ..monitor.table import Key
from .mappings import Metadata, Seen, Unfit, reads_body
from .referee import Referee
from .steps import Steps, wait, wait_async

Side = Literal["request", "reply"]

# The statuses after which a request has had no effect.
_DEFINITE = {3, 5, 6, 7, 9, 11, 12, 16}
_CANCELLED = 1
# How many requests of a stream that has had no reply can still be undone.
_UNDOABLE = 16


class Refused(grpc.RpcError):
    """A call that the monitor has ended, as a proxy would. `cause` says why."""

    def __init__(self, cause: SessionError, side: Side) -> None:
        super().__init__(str(cause))
        self.cause = cause
        self.side = side

    def code(self) -> grpc.StatusCode:
        if isinstance(self.cause, OverLimit):
            return grpc.StatusCode.RESOURCE_EXHAUSTED
        if isinstance(self.cause, Failed):
            return grpc.StatusCode.CANCELLED
        is_request = self.side == "request"
        return grpc.StatusCode.FAILED_PRECONDITION if is_request else grpc.StatusCode.INTERNAL

    def details(self) -> str:
        return str(self.cause)

    def trailing_metadata(self) -> Any:
        metadata: list[tuple[str, str]] = [("sessc-refused", self.side)]
        if isinstance(self.cause, Aborted):
            metadata.append(("sessc-aborted", self.cause.blame))
        return tuple(metadata)


@dataclass(slots=True)
class _Sighting:
    arrival: Arrival
    session: str | None
    # Its key is absent or zero, so on a stream it joins the message before it.
    is_keyless: bool


class Call:
    """Its steps wait while a message is held, and raise `Refused`."""

    def __init__(
        self, referee: Referee, exchanges: list[Node], connection: str, metadata: Metadata
    ) -> None:
        self.refusal: Refused | None = None
        self._referee = referee
        self._number = next(referee.numbers)
        self._connection, self._metadata = connection, metadata
        self._exchanges = exchanges
        shape = tagged(exchanges[0]["endpoint"])[1]
        self._streams_requests: bool = shape["streams_requests"]
        self._is_unary = not (self._streams_requests or shape["streams_replies"])
        # The session in which the call is open.
        self._key: Key | None = None
        # On a stream, the session of the latest message that named one.
        self._session: str | None = None
        self._is_shared = False
        # A stream's requests that the server has yet to show that it took, as calls.
        self._unanswered: list[tuple[Key, int]] = []
        self._is_answered = False
        self._has_assumed = False
        self._waiting: set[Future[Verdict]] = set()
        self._is_over = False
        if (key := exchanges[0]["session"]) and not reads_body(key):
            with contextlib.suppress(Unfit):
                self._session = self._seen(metadata).key(key)

    def request(self, body: Any) -> Steps[bool]:
        """False if the message is to be dropped in silence."""
        seen = self._seen(self._metadata, body)
        exchange, fault = self._choose(seen)
        if not self._streams_requests:
            self._exchanges = [exchange] if exchange else []
        if not exchange or not exchange["request"]:
            return True
        sighting = self._sight(exchange, exchange["request"], exchange["session"], seen, fault)
        if self._streams_requests:
            return (yield from self._judge_alone(sighting, "request"))
        arrival, verdict = sighting.arrival, self._future()
        arrival.call = self._number
        self._session = sighting.session
        with self._referee.table() as table:
            self._key = table.request(sighting.session, arrival, _setter(verdict))
        return (yield from self._obey(verdict, arrival, "request"))

    def requests(self, bodies: Iterable[Any]) -> Iterator[Any]:
        return (body for body in bodies if wait(self.request(body)))

    async def requests_async(self, bodies: Any) -> AsyncIterator[Any]:
        if not hasattr(bodies, "__aiter__"):
            bodies = _each(bodies)
        async for body in bodies:
            if await wait_async(self.request(body)):
                yield body

    def streamed_reply(self, body: Any, metadata: Metadata) -> Steps[bool]:
        self._end("acknowledged")
        outcome = self._match(self._seen(metadata, body))
        return not isinstance(outcome, _Sighting) or (
            yield from self._judge_alone(outcome, "reply")
        )

    def reply(
        self, body: Any, metadata: Metadata, status: int = 0, details: str = ""
    ) -> Steps[None]:
        """The end of the call, with its one reply if it has one."""
        outcome: _Sighting | Ending | None = None
        if refused := [value for key, value in metadata if key == "sessc-refused"]:
            outcome = "definite" if refused == ["request"] else "indefinite"
        elif self._is_unary or status:
            outcome = self._match(self._seen(metadata, body, status, details))
        elif body is not None:
            yield from self.streamed_reply(body, metadata)
        if not isinstance(outcome, _Sighting):
            failure: Ending = "definite" if status in _DEFINITE else "indefinite"
            self._end(outcome or (failure if status else "acknowledged"))
        elif not self._is_unary:
            self._end("acknowledged")
            yield from self._judge_alone(outcome, "reply")
        else:
            arrival, verdict = outcome.arrival, self._future()
            arrival.call = self._number
            with self._referee.table() as table:
                if self._key is None:
                    return
                self._key = table.reply(self._key, outcome.session, arrival, _setter(verdict))
            yield from self._obey(verdict, arrival, "reply")
            self._key = None

    def abandon(self) -> None:
        """The caller has gone, or the call has ended some other way."""
        self._is_over = True
        self._end("indefinite")
        for verdict in list(self._waiting):
            verdict.cancel()

    def _end(self, ending: Ending) -> None:
        with self._referee.table() as table:
            if self._key is not None:
                table.end_call(self._key, self._number, ending)
            for key, number in reversed(self._unanswered):
                if ending == "definite" and self._has_assumed:
                    # The client may well start again, and would be blamed for repeating itself.
                    table.give_up(key, "a stream failed, and is too long to undo")
                table.end_call(key, number, ending)
            self._key, self._unanswered, self._is_answered = None, [], True

    def _future(self) -> "Future[Verdict]":
        verdict: Future[Verdict] = Future()
        self._waiting.add(verdict)
        return verdict

    def _obey(self, future: "Future[Verdict]", arrival: Arrival, side: Side) -> Steps[bool]:
        if self._is_over:
            future.cancel()
        if not future.done():
            yield future
        self._waiting.discard(future)
        if future.cancelled():
            self.refusal = Refused(Failed("the call was cancelled", _CANCELLED), side)
            raise self.refusal
        verdict = future.result()
        if not isinstance(verdict, Exception):
            return True
        message = arrival.message
        # Only the callee can give a reply with a label, so neither half of such a call is dropped.
        is_paired = message.is_reply or any(
            message.id in other.answers for other in self._referee.machine.messages
        )
        # The program hears of its own faults in any case.
        is_own = message.sender == self._referee.machine.role
        is_silent = message.on_violation == "drop" and not (is_paired or is_own)
        if isinstance(verdict, Violation) and (is_silent or self._is_shared):
            return False
        self.refusal = Refused(verdict, side)
        raise self.refusal

    def _judge_alone(self, sighting: _Sighting, side: Side) -> Steps[bool]:
        """For a message of a stream, which answers no one request."""
        if sighting.session and not (sighting.is_keyless and self._session):
            self._is_shared |= self._session not in (None, sighting.session)
            self._session = sighting.session
        arrival, verdict = sighting.arrival, self._future()
        number = arrival.call = next(self._referee.numbers)
        with self._referee.table() as table:
            key = table.request(self._session, arrival, _setter(verdict))
        passed = False
        try:
            passed = yield from self._obey(verdict, arrival, side)
        finally:
            with self._referee.table() as table:
                if key is not None and passed and not self._is_answered:
                    self._unanswered.append((key, number))
                elif key is not None:
                    table.end_call(key, number, "acknowledged" if passed else "definite")
                if len(self._unanswered) > _UNDOABLE:
                    table.end_call(*self._unanswered.pop(0), "acknowledged")
                    self._has_assumed = True
        return passed

    def _seen(self, metadata: Metadata, body: Any = None, status: int = 0, text: str = "") -> Seen:
        return Seen(self._connection, str(self._number), metadata, body, status, text)

    def _choose(self, seen: Seen) -> tuple[Node, Unfit | None]:
        for exchange in self._exchanges:
            try:
                if seen.all_hold(exchange["conditions"]):
                    return exchange, None
            except Unfit as fault:
                # A request cannot escape its label by being unreadable.
                return exchange, fault
        return None, None

    def _match(self, seen: Seen) -> _Sighting | Ending | None:
        """What the first reply that fits makes of the call."""
        undecided = None
        for exchange in self._exchanges:
            for reply in exchange["replies"]:
                statuses = [range(it["start"], it["end"] + 1) for it in reply["statuses"]]
                if not any(seen.status in it for it in statuses or [range(1)]):
                    continue
                fault = None
                try:
                    if not seen.all_hold(reply["conditions"]):
                        continue
                except Unfit as error:
                    if seen.status:
                        continue
                    fault = error
                meaning, binding = tagged(reply["meaning"])
                if meaning == "message":
                    bound = {"lenient": exchange["lenient"], "retry": None}
                    return self._sight(bound, binding, reply["session"], seen, fault or undecided)
                if fault is None:
                    return "definite"
                undecided = fault
        return "indefinite" if undecided else None

    def _sight(
        self, exchange: Node, binding: Node, key: Node, seen: Seen, fault: Unfit | None
    ) -> _Sighting:
        message = self._referee.machine.messages[binding["message"]]
        session, retry_key, is_keyless = None, None, True
        try:
            session, retry_key = seen.key(key), seen.key(exchange["retry"])
            is_keyless = not (key and seen.value(key))
        except Unfit as error:
            fault = fault or error
        values: list[Value] = []
        for index, mapping in enumerate(binding["payload"]):
            try:
                values.append(seen.value(mapping))
            except Unfit as error:
                values.append(None)
                if index in message.read or not exchange["lenient"]:
                    fault = fault or error
        cause = str(fault) if fault else None
        arrival = Arrival(message, values, retry_key=retry_key, fault=cause)
        return _Sighting(arrival, session, is_keyless)


def _setter(future: "Future[Verdict]") -> Any:
    def set_unless_cancelled(verdict: Verdict) -> None:
        with contextlib.suppress(InvalidStateError):
            future.set_result(verdict)

    return set_unless_cancelled


async def _each(bodies: Iterable[Any]) -> AsyncIterator[Any]:
    for body in bodies:
        yield body
