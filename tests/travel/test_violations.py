import json
from contextlib import nullcontext

import pytest

from harness.sessc import sessc
from travel.peers import EXPIRE, SEARCH, TRAVEL, encode


def booking_first(booking, mistake):
    with mistake():
        booking.book("ref-0")
    booking.complete()


def equal_origin_and_destination(booking, mistake):
    with mistake():
        booking.search("Oslo", "Oslo")
    booking.complete()


def flight_not_offered(booking, mistake):
    booking.search()
    with mistake():
        booking.select("XX999")
    booking.book(booking.select())


def forged_token(booking, mistake):
    token = booking.reserve()
    with mistake():
        booking.book("forged")
    booking.book(token)


def booking_twice(booking, mistake):
    token = booking.reserve()
    booking.book(token)
    with mistake():
        booking.book(token)


def early_timeout(booking, mistake):
    booking.search()
    with mistake():
        booking.call(EXPIRE)
    booking.book(booking.select())


# Each makes one mistake and corrects it: the kind, the label, and what the refusal must mention.
MISTAKES = {
    booking_first: ("order", "book", "search"),
    equal_origin_and_destination: ("refinement", "search", "origin != destination"),
    flight_not_offered: ("refinement", "select", "flights.exists(f, f.number == flight)"),
    forged_token: ("refinement", "book", "token == ref"),
    booking_twice: ("order", "book", "ended"),
    early_timeout: ("timing", "timeout", "t > 6m"),
}


def check_refused(travel, play):
    kind, label, mention = MISTAKES[play]
    booking, refusals = travel.booking(), []
    play(booking, lambda: travel.refusal(refusals))
    assert mention in refusals[0]
    assert travel.verdicts() == [(kind, "Customer", label)]
    (record,) = travel.proxy.records("violation")
    assert record["session"] == booking.id
    if kind != "order":
        file, line = record["source"].split(":")
        assert mention in (TRAVEL / file).read_text().splitlines()[int(line) - 1]


@pytest.mark.parametrize("play", MISTAKES)
def test_a_mistake_is_refused_and_the_corrected_call_passes(travel, play):
    check_refused(travel, play)


@pytest.mark.parametrize(
    ("role", "play"),
    [
        ("Agent", equal_origin_and_destination),
        ("Agent", flight_not_offered),
        ("Agent", early_timeout),
        ("Provider", booking_twice),
    ],
)
def test_a_servers_proxy_alone_refuses_what_its_role_can_know(deploy, role, play):
    check_refused(deploy(roles=[role]), play)


def test_a_call_with_no_session_key_is_refused(travel):
    with travel.refusal():
        travel.booking().stub(SEARCH)(encode("SearchRequest", origin="A", destination="B"))
    assert travel.verdicts() == [("payload", "Customer", "search")]


def test_observe_lets_everything_through_and_reports_each_fault_once(deploy):
    travel = deploy("--mode", "observe")

    # After an order fault, the rest of that session is unchecked.
    booking_first(travel.booking(), nullcontext)
    booking_twice(travel.booking(), nullcontext)
    # After a failed guard, the session goes on as if the guard had held.
    booking = travel.booking()
    booking.search("Oslo", "Oslo")
    booking.select("XX999")
    booking.book("forged")

    assert travel.calls() == 11
    assert travel.verdicts() == [
        ("order", "Customer", "book"),
        ("order", "Customer", "book"),
        ("refinement", "Customer", "search"),
        ("refinement", "Customer", "select"),
        ("refinement", "Customer", "book"),
    ]


def test_replay_of_a_recording_gives_the_live_verdicts(deploy):
    travel = deploy("--record", "trace.jsonl")
    for play in MISTAKES:
        play(travel.booking(), travel.refusal)
        travel.booking().complete()
    assert len(travel.verdicts()) == len(MISTAKES)

    trace = travel.proxy.folder / "trace.jsonl"
    output = sessc("replay", TRAVEL / "travel.scr", "--role", "Customer", trace, expect=1).stdout
    replayed = [json.loads(line) for line in output.splitlines()]

    def verdicts(records):
        keys = ["event", "kind", "session", "blame", "label", "expected", "source"]
        return [[record.get(key) for key in keys] for record in records]

    assert verdicts(replayed) == verdicts(travel.proxy.records("violation"))
