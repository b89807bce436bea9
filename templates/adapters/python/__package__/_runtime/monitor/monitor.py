"""One conversation, as one role sees it. A message passes, waits for its turn, or is at fault."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from ..errors import Aborted, Kind, OverLimit, Violation
from . import deadlines
from .checks import Broken, Limit
from .deadlines import Deadline
from .failures import Ending
from .journal import Account, Entry, Identity, Remembered
from .judging import Arrival, Candidate, Taken
from .machine import MAX_HELD, Machine, Message
from .matching import Patience, Rejection
from .position import Position
from .possibilities import TOO_MANY, Possibilities

Refusal = Violation | OverLimit | Aborted
# None where the message passes without taking an edge, as a retry does.
Verdict = Refusal | Taken | None
Phase = Literal["blank", "open", "may_have_ended", "ended", "unchecked"]

# An error message lists no more of the expected messages than this.
_LISTED = 8


class Listener(Protocol):
    def __call__(self, finding: Violation | OverLimit, missed: Deadline | None, /) -> None: ...


@dataclass(eq=False, slots=True)
class _Pending:
    arrival: Arrival
    arrived: int
    decided: Callable[[Verdict], None]
    # It is out of order if it is still held after this.
    until: int | None = None
    acknowledged: bool = False


class Monitor:
    """`report` hears of each fault once. Times are in nanoseconds, and never go back."""

    def __init__(self, machine: Machine, now: int, report: Listener, checked: bool = True) -> None:
        self.machine = machine
        self.aborted: Aborted | None = None
        self._now = self._started = now
        self._report = report
        self._possibilities = Possibilities([Account(machine, now)] if checked else [])
        self._held: list[_Pending] = []
        self._accepted = 0
        self._fatal: Violation | None = None

    def judge(self, arrival: Arrival, now: int, decided: Callable[[Verdict], None]) -> bool:
        """Calls `decided` now, or later if the message is held. Returns whether it was held."""
        self.advance(now)
        if not self._possibilities.live:
            decided(self.aborted)
            return False
        pending, message = _Pending(arrival, self._now, decided), arrival.message
        held = False
        if arrival.fault is not None:
            fault = f"has a bad payload: {arrival.fault}"
            self._refuse(pending, self._violation(message, "payload", message.source, fault))
        elif not self._try(pending, self._held):
            held = sum(it.arrival.message.sender == message.sender for it in self._held) < MAX_HELD
            if held:
                self._held.append(pending)
            else:
                limit = f"{MAX_HELD} held messages from one sender"
                self._refuse(pending, OverLimit("held", limit, message.label))
        self._release()
        return held

    def end_call(self, call: int, ending: Ending, now: int) -> None:
        """For a call that ends with no reply that a label names."""
        self.advance(now)
        held = [it for it in self._held if it.arrival.call == call]
        if held and ending == "acknowledged":
            held[-1].acknowledged = True
        else:
            self._held = [it for it in self._held if it not in held]
            self._possibilities.end_call(call, ending, self._accepted + 1)
        self._release()

    def advance(self, now: int) -> None:
        """Lets time pass, stopping at each moment at which something falls due."""
        while (timer := self.next_timer()) is not None and timer < now:
            self._now = max(self._now, timer + 1)
            while (due := self._possibilities.deadline) and self._now > due.at:
                if self._possibilities.has_doubts():
                    # Had a call in doubt not happened, there might be more time.
                    self._possibilities.decide_doubts()
                else:
                    self._report_silence(due)
            self._release(only_if_due=True)
        self._now = max(self._now, now)

    def abort(self, cause: Aborted) -> None:
        self.aborted = self.aborted or cause
        self.stop_checking()

    def stop_checking(self) -> None:
        self._possibilities = Possibilities([])
        held, self._held = self._held, []
        for pending in held:
            pending.decided(self.aborted)

    def next_timer(self) -> int | None:
        """`advance` has nothing to do until after this."""
        timers = [it.until for it in self._held if it.until is not None]
        deadline = self._possibilities.deadline
        return min([*timers, deadline.at] if deadline else timers, default=None)

    @property
    def positions(self) -> list[Position]:
        return [account.position for account in self._possibilities.live]

    def expiry(self) -> int | None:
        each = [deadlines.expiry(position) for position in self.positions]
        known = [at for at in each if at is not None]
        return max(known) if known and len(known) == len(each) else None

    def phase(self) -> Phase:
        def expired(position: Position) -> bool:
            last = deadlines.expiry(position)
            return last is not None and self._now > last

        live = self._possibilities.live
        if not live:
            return "ended" if self.aborted else "unchecked"
        if self._held:
            return "open"
        if not any(it.journal or it.attempts or it.remembered for it in live):
            start = Position(self.machine, self._started)
            if all(account.position == start for account in live):
                return "blank"
        has_ended = all(it.has_ended() or expired(it) for it in self.positions)
        if has_ended and not self._possibilities.has_doubts():
            return "ended"
        may_end = any(it.may_end() or expired(it) for it in self.positions)
        return "may_have_ended" if may_end else "open"

    def open_calls(self) -> list[int]:
        calls = [it.call for account in self._possibilities.live[:1] for it in account.attempts]
        calls += [it.arrival.call for it in self._held if not it.acknowledged]
        return [call for call in calls if call is not None]

    def request_of(self, call: int) -> Message | None:
        attempts = (account.attempt(call) for account in self._possibilities.live)
        return next((attempt.message for attempt in attempts if attempt), None)

    def retries(self, earlier: "Monitor") -> bool:
        """Whether this session began with a retry of a request that `earlier` remembers."""
        return any(first in earlier._requests() for first in self._requests()[:1])

    def _requests(self) -> list[tuple[Message, Identity]]:
        histories: list[Sequence[Entry | Remembered]] = [
            part for it in self._possibilities.live for part in (it.journal, it.remembered)
        ]
        return [(it.message, it.identity) for part in histories for it in part if it.identity]

    def holds_from(self, sender: str) -> bool:
        return any(it.arrival.message.sender == sender for it in self._held)

    def expected(self) -> list[Message]:
        return self._possibilities.expected()

    def stranger(self, sender: str, receiver: str, label: str) -> Violation:
        """For a message that the role's machine has nowhere."""
        expected = self.expected()
        instead = expected[:1] or self.machine.messages[-1:]
        return Violation(
            f"`{label}` from {sender} to {receiver} is no message of the protocol",
            "order",
            sender,
            label,
            dict.fromkeys(it.label for it in expected),
            "".join(it.source for it in instead),
        )

    def out_of_order(self, message: Message) -> Violation:
        expected = self.expected()
        names = list(map(str, expected[:_LISTED])) or ["nothing more, since the session has ended"]
        if len(expected) > _LISTED:
            names.append(f"one of {len(expected) - _LISTED} more")
        fault = f"is out of order: expected {' or '.join(names)}"
        return self._violation(message, "order", message.source, fault)

    def _violation(self, message: Message, kind: Kind, source: str, fault: str) -> Violation:
        labels = dict.fromkeys(it.label for it in self.expected())
        return Violation(f"{message} {fault}", kind, message.sender, message.label, labels, source)

    def _find(self, message: Message, finding: Violation | OverLimit, at: Deadline | None) -> None:
        if isinstance(finding, Violation) and message.on_violation == "abort":
            self._fatal = self._fatal or finding
        self._report(finding, at)

    def _report_silence(self, due: Deadline) -> None:
        message, fault = due.message, f"did not come in time: expected `{due.clause.text}`"
        self._possibilities.spend_deadline()
        if self._possibilities.pruned:
            self._find(message, OverLimit("possibilities", TOO_MANY, message.label), due)
        else:
            self._find(message, self._violation(message, "timing", due.clause.source, fault), due)

    def _try(self, pending: _Pending, earlier: list[_Pending]) -> bool:
        """False if the message must wait. The `earlier` held messages arrived before it."""
        message, call = pending.arrival.message, pending.arrival.call
        behind_own = any(
            it.arrival.message.sender == message.sender and it.until is None for it in earlier
        )
        answers_held = call is not None and any(it.arrival.call == call for it in earlier)
        if answers_held or (behind_own and message.ordered):
            return False
        candidate = Candidate(pending.arrival, self._accepted + 1, pending.arrived, self._now)
        try:
            self._possibilities.judge(candidate)
        except Rejection as rejection:
            patience = Patience.NONE if message.sender == self.machine.role else rejection.patience
            if patience is Patience.UNLIMITED or (patience and behind_own):
                pending.until = None
                return False
            if patience and not message.ordered:
                if pending.until is None:
                    pending.until = self._now + self.machine.tolerance
                if self._now <= pending.until:
                    return False
            self._reject(pending, rejection)
            return True
        self._accepted += 1
        if call is not None and pending.acknowledged:
            self._possibilities.end_call(call, "acknowledged", self._accepted + 1)
        pending.decided(candidate.taken)
        return True

    def _reject(self, pending: _Pending, rejection: Rejection) -> None:
        message = pending.arrival.message
        match rejection.objection:
            case Limit(name, description):
                self._refuse(pending, OverLimit(name, description, message.label))
            case Broken(kind, source, fault):
                violation = self._violation(message, kind, source, fault)
                self._refuse(
                    pending, violation, is_news=rejection.missed not in self._possibilities.spent
                )
            case _:
                self._refuse(pending, self.out_of_order(message))

    def _refuse(self, pending: _Pending, why: Violation | OverLimit, is_news: bool = True) -> None:
        message, call = pending.arrival.message, pending.arrival.call
        if is_news:
            self._find(message, why, None)
        if call is not None:
            # A caller who is denied its reply cannot know whether its request had an effect.
            attempt = self._possibilities.live[0].attempt(call)
            if attempt and attempt.message.sender != message.sender:
                self._possibilities.end_call(call, "indefinite", self._accepted + 1)
            self._held = [it for it in self._held if it.arrival.call != call]
        pending.decided(why)

    def _release(self, only_if_due: bool = False) -> None:
        """Judges each held message whose turn has come, or whose time is up."""
        is_due = any(it.until is not None and self._now > it.until for it in self._held)
        index = 0
        while index < len(self._held) and (is_due or not only_if_due):
            pending = self._held.pop(index)
            if self._try(pending, self._held[:index]):
                index = 0
            else:
                self._held.insert(index, pending)
                index += 1
        if self._fatal and not self.aborted:
            self.abort(Aborted(str(self._fatal), self._fatal.blame))
