"""One session: its monitor, the messages that the program has yet to read, and its end."""

import asyncio
import itertools
import secrets
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .. import payloads
from ..clock import Clock
from ..errors import Aborted, Failed, OverLimit, PeerLeft, SessionError, Violation
from ..monitor.deadlines import Deadline, earliest
from ..monitor.failures import Ending
from ..monitor.judging import Arrival, Taken
from ..monitor.machine import Machine, Message
from ..monitor.monitor import Monitor, Verdict
from ..monitor.position import MAIN, StrandId
from ..transports.frames import Close, Envelope, Refusal
from ..transports.post import Letter, Post, Settle
from .refusals import to_error, to_refusal

MAX_UNREAD = 10_000
_FAILED_PRECONDITION = 9


@dataclass(frozen=True, slots=True)
class Surroundings:
    """What all sessions of an endpoint share."""

    machine: Machine
    # The class of each message's payload.
    types: Sequence[type]
    clock: Clock
    post: Post
    report: Callable[[str, Violation], None]


@dataclass(frozen=True, eq=False, slots=True)
class Delivery:
    message: Message
    payload: Any
    taken: Taken


class Conversation:
    def __init__(self, around: Surroundings, id_: str, peers: dict[str, str]) -> None:
        self.id = id_
        self.peers = peers
        # The program has it, or will be offered it.
        self.is_live = False
        self._around = around
        self._role = around.machine.role
        self._monitor = Monitor(around.machine, around.clock.now(), self._found)
        self._inbox: list[Delivery] = []
        self._missed: dict[tuple[StrandId, int], SessionError] = {}
        self._runs: dict[int, StrandId] = {}
        self._numbers: dict[StrandId, int] = {}
        self._calls = itertools.count(1)
        self._unsettled = 0
        self._late_errors: list[SessionError] = []
        self._finished_peers: set[str] = set()
        self._has_left = False
        self._has_said_close = False
        self._changed = asyncio.Event()
        self._cancel_timer: Callable[[], object] = lambda: None

    async def send(
        self, run: StrandId, id_: int, natives: Mapping[str, object], undo: Callable[[], None]
    ) -> StrandId:
        """Returns the run that the message leads on in. Calls `undo` if it does not count."""
        message = self._around.machine.messages[id_]
        try:
            text, call, taken = self._judge_own(run, message, natives)
        except SessionError:
            undo()
            raise
        if taken.into != taken.by:
            self._number_run(secrets.randbelow(2**53 - 1) + 1, taken.into)
        outcome: list[SessionError | None] = []
        is_awaited = True

        def go_on() -> None:
            outcome.append(None)
            self._update()

        def settle(refusal: Refusal | None) -> None:
            self._unsettled -= 1
            if refusal is None:
                self._monitor.end_call(call, "acknowledged", self._now())
                return go_on()
            ending: Ending = "indefinite" if refusal.indefinite else "definite"
            self._monitor.end_call(call, ending, self._now())
            undo()
            error = to_error(refusal, message.label)
            (outcome if is_awaited else self._late_errors).append(error)
            if refusal.aborted:
                self._monitor.abort(Aborted(refusal.reason, refusal.blame or self._role))
            return self._update()

        envelope = self._envelope(message.receiver)
        envelope.run = self._numbers.get(taken.into, 0)
        envelope.label, envelope.payload = message.label, text
        letter = Letter(envelope, go_on, settle)
        self._unsettled += 1
        self._around.post.send(letter)
        try:
            await self._until(lambda: bool(outcome or self._monitor.aborted))
        except asyncio.CancelledError:
            if self._around.post.withdraw(letter):
                settle(Refusal())
            raise
        finally:
            is_awaited = False
        if error := outcome[-1] if outcome else self._monitor.aborted:
            raise error
        return taken.into

    def _judge_own(
        self, run: StrandId, message: Message, natives: Mapping[str, object]
    ) -> tuple[str, int, Taken]:
        self._check()
        text, call = "", next(self._calls)
        try:
            text = payloads.write(natives, message.fields)
            values = payloads.read_fields(payloads.parse(text), message.fields)
            arrival = Arrival(message, values, call=call)
        except payloads.BadPayload as fault:
            arrival = Arrival(message, (), fault=str(fault))
        arrival.run = lambda: run
        verdicts: list[Verdict] = []
        self._monitor.judge(arrival, self._now(), verdicts.append)
        self._update()
        if isinstance(verdicts[0], Exception):
            raise verdicts[0]
        return text, call, verdicts[0] or Taken(run, run)

    async def receive(self, run: StrandId, wanted: Collection[int]) -> Delivery:
        messages = [self._around.machine.messages[id_] for id_ in wanted]
        while True:
            self._check(unless_unread=True)
            for delivery in self._inbox:
                if delivery.taken.by == run and delivery.message.id in wanted:
                    self._inbox.remove(delivery)
                    return delivery
            self._check()
            for id_ in wanted:
                if silence := self._missed.get((run, id_)):
                    raise silence
            if self._has_expired():
                raise PeerLeft("the session has expired")
            senders = sorted({message.sender for message in messages})
            if all(
                it in self._finished_peers and not self._monitor.holds_from(it) for it in senders
            ):
                raise PeerLeft(f"{' and '.join(senders)} will send nothing more")
            await self._changed.wait()

    async def wait_for(self, run: StrandId, id_: int) -> None:
        """Sleeps until a message is no longer too early."""
        message = self._around.machine.messages[id_]
        while True:
            self._check()
            each = (earliest(position, message, run) for position in self._monitor.positions)
            moment = min((at for at in each if at is not None), default=None)
            if moment is None or self._now() >= moment:
                return
            cancel = self._around.clock.call_at(moment, self._update)
            try:
                await self._changed.wait()
            finally:
                cancel()

    def deliver(self, envelope: Envelope, settle: Settle) -> None:
        """Judges an envelope from a peer."""
        self.peers = self.peers or envelope.peers
        if not self.is_live and not self._monitor.aborted:
            # Nothing has passed so far, so the clocks start here.
            self._monitor = Monitor(self._around.machine, self._now(), self._found)
        if envelope.close:
            settle(None)
            if envelope.close.blame:
                self._monitor.abort(Aborted(envelope.close.reason, envelope.close.blame))
            self._finished_peers.add(envelope.sender)
        elif aborted := self._monitor.aborted:
            settle(to_refusal(aborted))
        else:
            self.is_live |= self._judge_peer(envelope, settle)
        self._update()

    def _judge_peer(self, envelope: Envelope, settle: Settle) -> bool:
        """Whether the message passed, or may yet."""
        name = (envelope.sender, envelope.receiver, envelope.label)
        message = self._around.machine.by_name.get(name)
        if message is None:
            return self._turn_away(self._monitor.stranger(*name), settle)
        if self._has_left and message not in self._monitor.expected():
            return self._turn_away(self._monitor.out_of_order(message), settle)
        if self._has_left:
            left = Failed(f"{self._role} has left the session", _FAILED_PRECONDITION)
            return self._turn_away(left, settle)
        if len(self._inbox) >= MAX_UNREAD:
            return self._turn_away(OverLimit("unread", f"{MAX_UNREAD} unread messages"), settle)
        try:
            document = payloads.parse(envelope.payload)
            arrival = Arrival(message, payloads.read_fields(document, message.fields))
        except payloads.BadPayload as fault:
            arrival = Arrival(message, (), fault=str(fault))
        is_opener = message in self._around.machine.run_openers
        arrival.run = lambda: None if is_opener else self._runs.get(envelope.run)
        refused = False

        def decided(verdict: Verdict) -> None:
            nonlocal refused
            if isinstance(verdict, Exception):
                refused = True
                is_dropped = isinstance(verdict, Violation) and message.on_violation == "drop"
                settle(None if is_dropped else to_refusal(verdict, message.on_violation == "abort"))
                return
            taken = verdict or Taken(MAIN, MAIN)
            if taken.into != taken.by and envelope.run:
                self._number_run(envelope.run, taken.into)
            values = payloads.read_fields(document, message.fields, opaque=True)
            payload = payloads.build(self._around.types[message.id], values, message.fields)
            self._inbox.append(Delivery(message, payload, taken))
            settle(None)

        self._monitor.judge(arrival, self._now(), decided)
        return not refused

    def _turn_away(self, error: Violation | Failed, settle: Settle) -> bool:
        if isinstance(error, Violation):
            self._around.report(self.id, error)
        settle(to_refusal(error))
        return False

    def _number_run(self, number: int, run: StrandId) -> None:
        positions = self._monitor.positions
        # Only runs that are still under way need their numbers.
        if len(self._numbers) > 64 + 2 * sum(len(it.strands) for it in positions):
            alive = {strand for position in positions for strand in position.strands}
            self._numbers = {it: n for it, n in self._numbers.items() if it in alive}
            self._runs = {n: it for it, n in self._numbers.items()}
        self._runs[number], self._numbers[run] = run, number

    async def finish(self) -> None:
        """Waits for the last receipts, and raises a refusal that the program has not heard of."""
        await self._until(lambda: not self._unsettled or bool(self._monitor.aborted))
        if self._late_errors:
            raise self._late_errors.pop(0)

    def leave(self, error: BaseException | None) -> None:
        """Tells the peers that this role is done, or has given up."""
        self._has_left = True
        self._inbox.clear()
        self._monitor.advance(self._now())
        if any(it.may_end() for it in self._monitor.positions) or self._has_expired():
            self._say_close(Close())
        elif isinstance(error, Violation):
            self._monitor.abort(Aborted(str(error), error.blame))
        else:
            self._monitor.abort(Aborted(f"{self._role} gave up before the end", self._role))
        self._update()

    def _say_close(self, close: Close) -> None:
        if self._has_said_close:
            return
        self._has_said_close = True
        post = self._around.post
        if close.blame:
            post.drop_kept(self.id)
        for role in post.contacts(self.id):
            # A peer who has closed may be gone, and would never acknowledge this.
            if role not in self._finished_peers:
                envelope = self._envelope(role)
                envelope.close = close
                post.send(Letter(envelope, lambda: None, lambda _: None))

    def _envelope(self, receiver: str) -> Envelope:
        return Envelope(self.id, sender=self._role, receiver=receiver, peers=self.peers)

    def _found(self, finding: Violation | OverLimit, missed: Deadline | None) -> None:
        if missed:
            for edge in missed.strand.state.edges:
                self._missed[missed.strand.owner, edge.message.id] = finding
        # The program hears of its own bad send as an exception.
        if isinstance(finding, Violation) and (missed or finding.blame != self._role):
            self._around.report(self.id, finding)

    def _check(self, unless_unread: bool = False) -> None:
        """An abort does not take back the messages that passed before it."""
        if self._late_errors:
            raise self._late_errors.pop(0)
        if self._monitor.aborted and not unless_unread:
            raise self._monitor.aborted
        if self._has_left:
            raise SessionError("the program has left this session")

    def _now(self) -> int:
        return self._around.clock.now()

    def _has_expired(self) -> bool:
        expiry = self._monitor.expiry()
        return expiry is not None and self._now() > expiry

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await self._changed.wait()

    def _update(self) -> None:
        """Carries out what follows from a step, and wakes whoever waits."""
        self._cancel_timer()
        if self.is_live and not self._has_left:
            now = self._now()
            self._monitor.advance(now)
            timers = [self._monitor.next_timer(), self._monitor.expiry()]
            if pending := [at for at in timers if at is not None and at >= now]:
                self._cancel_timer = self._around.clock.call_at(min(pending) + 1, self._update)
        if aborted := self._monitor.aborted:
            self._say_close(Close(aborted.blame, aborted.reason))
        self._changed.set()
        self._changed = asyncio.Event()
