"""What can go wrong in a conversation."""

from collections.abc import Iterable
from typing import Literal

Kind = Literal["order", "refinement", "timing", "payload"]


class SessionError(Exception):
    """The base of every error in this package."""


class Violation(SessionError):
    """A message broke the protocol, or did not come in time. It has had no effect."""

    def __init__(
        self,
        reason: str,
        kind: Kind,
        blame: str,
        label: str = "",
        expected: Iterable[str] = (),
        source: str = "",
    ) -> None:
        super().__init__(reason)
        self.kind = kind
        #: The role at fault.
        self.blame = blame
        self.label = label
        #: The labels that the session could have taken.
        self.expected = tuple(expected)
        #: The failing clause's line, as "travel.scr:15".
        self.source = source


class Failed(SessionError):
    """A message did not get through, and nobody broke the protocol."""

    def __init__(
        self, reason: str, code: int, *, retryable: bool = False, indefinite: bool = False
    ) -> None:
        super().__init__(reason)
        #: A gRPC status.
        self.code = code
        self.retryable = retryable
        #: The message may have had its effect all the same.
        self.indefinite = indefinite


class OverLimit(Failed):
    """A session has reached a limit on its memory or its work."""

    def __init__(self, limit: str, description: str, label: str = "") -> None:
        super().__init__(f"at the limit of {description}", code=8, retryable=True)
        self.limit = limit
        self.label = label


class Aborted(SessionError):
    """The session is over before its end."""

    def __init__(self, reason: str, blame: str) -> None:
        super().__init__(f"the session was aborted, and {blame} is to blame: {reason}")
        self.reason = reason
        self.blame = blame


class PeerLeft(SessionError):
    """The awaited message cannot come: its senders have finished, or the session has expired."""


class StateReused(SessionError):
    """A state was used after the conversation had moved on from it."""
