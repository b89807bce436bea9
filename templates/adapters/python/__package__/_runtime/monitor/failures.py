"""How calls end, and the other accounts that a failure leaves open."""

import itertools
from typing import Literal

from .journal import Account, Attempt
from .machine import MAX_POSSIBILITIES
from .matching import Rejection

# After a definite failure the request has had no effect. After an indefinite one, nobody knows.
Ending = Literal["acknowledged", "definite", "indefinite"]

# Every combination of this many doubts can be tried.
DOUBTS_IN_FULL = MAX_POSSIBILITIES.bit_length() - 1


def is_refuted(account: Account, call: int, ending: Ending) -> bool:
    """Whether this end of a call rules out an account that lay dormant for it."""
    attempt = account.attempt(call)
    if attempt is None or attempt.standing != "refuting" or ending == "definite":
        return False
    return ending == "acknowledged" or attempt.resends or attempt.message.once


def end_call(account: Account, call: int, ending: Ending, next_serial: int) -> list[Account]:
    """Undoing a request may give a second account."""
    attempt = account.attempt(call)
    if attempt is None:
        return []
    account.close(call, attempt.request)
    if attempt.standing != "taken":
        return []
    if ending == "acknowledged":
        account.confirm([attempt.request])
        return []
    entry = account.entry(attempt.request)
    if entry and ending == "indefinite" and entry.fate != "happened":
        entry.fate, entry.doubted_before = "doubtful", next_serial
        if attempt.message.once:
            entry.confirm()
    if account.is_attempted(attempt.request):
        return []
    if entry and entry.fate == "open":
        account.discard([attempt.request])
        return _drop_orphans(account, account.rebuild(), attempt.message.sender)
    # Only a request that touches nothing but its run leaves the journal while it is open.
    undone = entry is None and ending == "definite" and attempt.owner[0] == attempt.request
    if undone or account.position.only_awaits_reply(attempt.owner, attempt.message):
        _abandon_run(account, attempt)
    return []


def _drop_orphans(account: Account, orphans: list[int], caller: str) -> list[Account]:
    """Drops what depended on a request that did not happen.

    A caller who sent that without waiting may resend only the request, so the result keeps it.
    """
    first = account.entry(orphans[0]) if orphans else None
    kept = [account.copy()] if first and first.message.sender == caller else []
    account.discard(orphans)
    return kept


def _abandon_run(account: Account, attempt: Attempt) -> None:
    """Ends a run whose last step would have been the reply that is now lost."""
    run = attempt.owner
    account.position.remove(run)
    for entry in reversed(account.journal):
        if entry.owner == run and not entry.parked:
            entry.abandons_run = True
            # With its run gone, it makes no difference whether it happened.
            if entry.touches_only_its_run(account.machine):
                entry.confirm()
            return
    if account.base:
        account.base.remove(run)


def forget_if_moot(account: Account, doubts: list[int]) -> Account:
    """Forgets each doubtful request whose effects later messages have all overwritten."""
    for doubt in doubts:
        others = _without(account, [], [doubt])
        if others and others[-1].position == account.position:
            account = others[-1]
    return account


def thinned(account: Account) -> Account:
    doubts = account.doubts()
    return account if len(doubts) <= DOUBTS_IN_FULL else forget_if_moot(account, doubts)


def alternatives(account: Account, doubts: list[int]) -> list[Account]:
    """The accounts in which some of these doubtful requests did not happen."""
    if len(doubts) <= DOUBTS_IN_FULL:
        subsets = [
            [doubt for bit, doubt in enumerate(doubts) if mask >> bit & 1]
            for mask in range(1, 1 << len(doubts))
        ]
    else:
        # The likeliest: an outage that lost all from some moment on, or one lost request.
        half = MAX_POSSIBILITIES // 2
        subsets = [doubts[start:] for start in range(min(half, len(doubts) - 1))]
        subsets += [[doubt] for doubt in doubts[::-1][:half]]
    return list(itertools.chain.from_iterable(_without(account, doubts, it) for it in subsets))


def _without(account: Account, doubts: list[int], lost: list[int]) -> list[Account]:
    entries = list(filter(None, map(account.entry, lost)))
    if not entries:
        return []
    spans = [range(entry.serial, entry.doubted_before) for entry in entries]
    other = account.copy()
    other.discard(lost)
    other.confirm(doubts)
    try:
        # What came while the call was open relied on it in good faith; what came later did not.
        orphans = other.rebuild(lambda entry: any(entry.serial in span for span in spans))
    except Rejection:
        return []
    return [other, *_drop_orphans(other, orphans, entries[0].message.sender)]
