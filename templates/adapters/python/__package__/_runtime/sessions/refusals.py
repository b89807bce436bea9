"""Errors as they cross the session wire."""

from typing import cast, get_args

from ..errors import Aborted, Failed, Kind, SessionError, Violation
from ..transports.frames import Refusal

_ABORTED = 10


def to_refusal(error: Violation | Failed | Aborted, is_fatal: bool = False) -> Refusal:
    if isinstance(error, Violation):
        expected = list(error.expected)
        return Refusal(
            error.kind, error.blame, expected, str(error), error.source, aborted=is_fatal
        )
    if isinstance(error, Aborted):
        return Refusal(blame=error.blame, reason=error.reason, aborted=True, code=_ABORTED)
    return Refusal(reason=str(error), retryable=error.retryable, code=error.code)


def to_error(refusal: Refusal, label: str) -> SessionError:
    if refusal.kind in get_args(Kind):
        kind = cast(Kind, refusal.kind)
        return Violation(
            refusal.reason, kind, refusal.blame, label, refusal.expected, refusal.source
        )
    if refusal.aborted:
        return Aborted(refusal.reason, refusal.blame)
    return Failed(
        refusal.reason, refusal.code, retryable=refusal.retryable, indefinite=refusal.indefinite
    )
