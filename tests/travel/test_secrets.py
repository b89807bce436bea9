import base64

import grpc
import pytest

from harness.grpc_peers import failing, fails_with
from travel.peers import BOOK, CARD, encode


def spellings(secret):
    """In clear, in hexadecimal, and in Base64 at each of its three alignments."""
    shifted = [base64.b64encode(bytes(shift) + secret)[4:-4] for shift in range(3)]
    return [secret, secret.hex().encode(), *shifted]


@pytest.mark.parametrize("options", [[], ["--record-values"]], ids=["default", "with_values"])
def test_the_card_is_in_no_record_log_trace_or_store(deploy, options):
    travel = deploy("--record", "trace.jsonl", *options, roles=("Customer", "Agent", "Provider"))
    refusals = []
    booking = travel.booking()
    with travel.refusal(refusals):
        booking.book("early")
    token = booking.reserve()
    with travel.refusal(refusals):
        booking.book("forged")
    with travel.refusal(refusals):
        booking.call(BOOK, encode("BookRequest", token=token, payment={"card": CARD}) + b"\xff")
    booking.book(token)
    with travel.refusal(refusals):
        booking.book(token)

    # A call with no outcome stays in the store, to be told from a retry.
    booking = travel.booking()
    travel.provider.once(BOOK, failing(grpc.StatusCode.UNKNOWN))
    with fails_with(grpc.StatusCode.UNKNOWN):
        booking.book(booking.reserve())

    # A labelled error that quotes the card, and one that does not.
    for reason in [f"card {CARD} was declined", "sold out"]:
        declined = travel.booking()
        travel.provider.once(BOOK, failing(grpc.StatusCode.ABORTED, reason))
        with fails_with(grpc.StatusCode.ABORTED) as caught:
            declined.book(declined.reserve())
        assert caught.value.details() == reason

    def kept():
        folders = [proxy.folder for proxy in travel.proxies.values()]
        files = [file for folder in folders for file in folder.rglob("*") if file.is_file()]
        return {str(file): file.read_bytes() for file in files}

    while_running = kept()
    assert len(travel.verdicts()) == 4
    outputs = {role: proxy.output().encode() for role, proxy in travel.proxies.items()}
    for place in [while_running, kept(), outputs, {"refusals": " ".join(refusals).encode()}]:
        for name, content in place.items():
            assert not any(card in content for card in spellings(CARD.encode())), name

    # The search would have found it: other values are there to be seen.
    seen = [name for name, content in while_running.items() if booking.id.encode() in content]
    assert any(".sessc" in name for name in seen)
    trace = (travel.proxy.folder / "trace.jsonl").read_text()
    assert token in trace
    assert "sold out" in trace
