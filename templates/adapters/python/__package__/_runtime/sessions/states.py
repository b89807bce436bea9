"""What the generated states are made of."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

from ..errors import PeerLeft, StateReused
from ..monitor.position import MAIN, StrandId
from .conversation import Conversation

S = TypeVar("S", bound="State")
#: Plays one branch of a `par`, from its first state.
Branch: TypeAlias = Callable[[S], Awaitable["Done"]]


class Case(NamedTuple):
    """What to make of one message that a state can receive."""

    kind: Callable[..., Any]
    next: "type[State]"
    # The first state of the run that the message starts, if it starts one.
    run: "type[State] | None" = None


class State:
    """A point in a conversation. Each is used once, and gives the next."""

    def __init__(self, conversation: Conversation, run: StrandId) -> None:
        self._conversation = conversation
        self._run = run
        self._is_used = False

    @property
    def session_id(self) -> str:
        return self._conversation.id

    def _check_unused(self) -> None:
        if self._is_used:
            name = type(self).__name__
            raise StateReused(f"this {name} was used already: go on from the state that it gave")

    def _use(self) -> None:
        self._check_unused()
        self._is_used = True

    def _restore(self) -> None:
        self._is_used = False

    def _become(self, next_: type[S]) -> S:
        self._use()
        return next_(self._conversation, self._run)

    async def _send(self, message: int, payload: Mapping[str, object], next_: type[S]) -> S:
        self._use()
        await self._conversation.send(self._run, message, payload, self._restore)
        return next_(self._conversation, self._run)

    async def _start(self, message: int, payload: Mapping[str, object], next_: type[S]) -> S:
        self._check_unused()
        run = await self._conversation.send(self._run, message, payload, lambda: None)
        return next_(self._conversation, run)

    async def _wait_for(self, message: int) -> None:
        self._check_unused()
        await self._conversation.wait_for(self._run, message)

    async def _receive(self, cases: Mapping[int, Case], end: "type[State] | None" = None) -> Any:
        self._use()
        try:
            delivery = await self._conversation.receive(self._run, cases)
        except BaseException as error:
            if end and isinstance(error, PeerLeft):
                return end(self._conversation, self._run)
            self._restore()
            raise
        kind, next_, run = cases[delivery.message.id]
        after = next_(self._conversation, self._run)
        if run is None:
            return kind(delivery.payload, after)
        return kind(delivery.payload, run(self._conversation, delivery.taken.into), after)

    async def _fork(self, next_: type[S], *branches: "tuple[Branch[Any], type[State]]") -> S:
        joined = self._become(next_)
        plays = (play(first(self._conversation, self._run)) for play, first in branches)
        tasks = [asyncio.ensure_future(play) for play in plays]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
        return joined


class ReusableState(State):
    """Starts runs at any moment, so it is never used up."""

    @classmethod
    def of(cls, state: State) -> Self:
        """For the session that `state` is in, whether or not that has been used."""
        return cls(state._conversation, MAIN)

    def _use(self) -> None:
        pass


class End(State):
    """The role has played its part."""


class Done(State):
    """A run, or a branch of a `par`, has ended."""
