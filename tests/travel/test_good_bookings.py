import random
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from harness.grpc_peers import failing, fails_with
from harness.sessc import binary, sessc
from travel.peers import BOOK, CARD, FLIGHTS, SEARCH, SELECT, TRAVEL, encode

# Field 1000, which travel.proto lacks, with a varint that is longer than it need be.
UNKNOWN_FIELD = b"\xc0\x3e\x81\x80\x00"


def test_a_booking_passes_byte_for_byte(travel):
    booking = travel.booking()
    metadata = (*booking.metadata, ("x-note", "a, b;%20c"), ("x-raw-bin", b"\x00\xff"))
    headers = (("x-served-by", "desk 7"),)
    trailers = (("x-cost", "3"), ("x-cost", "4"), ("x-proof-bin", b"\xfe\x00"))
    out_of_order = encode("SearchRequest", destination="B") + encode("SearchRequest", origin="A")
    choice = encode("SelectRequest", flight="BA502")
    payment = encode("BookRequest", token="r", payment={"card": CARD})
    for server, method, request, reply in [
        (travel.agent, SEARCH, out_of_order, encode("SearchReply", flights=FLIGHTS)),
        (travel.agent, SELECT, choice, encode("SelectReply", ref="r")),
        (travel.provider, BOOK, payment, encode("BookReply", confirmation="c")),
    ]:

        def answer(_, context, reply=reply):
            context.send_initial_metadata(headers)
            context.set_trailing_metadata(trailers)
            return UNKNOWN_FIELD + reply

        server.once(method, answer)
        got, call = booking.stub(method).with_call(request + UNKNOWN_FIELD, metadata=metadata)

        received = server.received[-1]
        assert received.body == request + UNKNOWN_FIELD
        assert received.metadata.pop("user-agent").startswith("grpc-python/")
        assert received.metadata == dict(metadata)
        assert got == UNKNOWN_FIELD + reply
        assert tuple(call.initial_metadata()) == headers
        assert tuple(call.trailing_metadata()) == trailers
    assert travel.verdicts() == []


def test_the_providers_aborted_is_the_error_branch(travel):
    booking = travel.booking()
    token = booking.reserve()
    travel.provider.once(BOOK, failing(grpc.StatusCode.ABORTED, "carte refusée"))
    with fails_with(grpc.StatusCode.ABORTED) as caught:
        booking.book(token)
    assert caught.value.details() == "carte refusée"

    # Had it been a mere failure, the session would still wait for `ok` or `error`.
    with travel.refusal():
        booking.book(token)
    assert travel.proxy.wait_for("violation")["expected"] == []
    assert travel.verdicts() == [("order", "Customer", "book")]


def test_calls_that_the_protocol_does_not_bind_pass_in_any_shape(travel):
    travel.agent.streams = {
        "/other.Chat/One": grpc.unary_unary_rpc_method_handler(lambda body, _: body * 2),
        "/other.Chat/Split": grpc.unary_stream_rpc_method_handler(
            lambda body, _: iter(body.split())
        ),
        "/other.Chat/Join": grpc.stream_unary_rpc_method_handler(lambda parts, _: b"".join(parts)),
        "/other.Chat/Echo": grpc.stream_stream_rpc_method_handler(lambda parts, _: parts),
    }
    channel, parts = travel.channels["Agent"], [b"\xff", b"not", b"protobuf"]
    assert channel.unary_unary("/other.Chat/One")(b"\xff") == b"\xff\xff"
    assert list(channel.unary_stream("/other.Chat/Split")(b" ".join(parts))) == parts
    assert channel.stream_unary("/other.Chat/Join")(iter(parts)) == b"".join(parts)
    assert list(channel.stream_stream("/other.Chat/Echo")(iter(parts))) == parts
    with fails_with(grpc.StatusCode.UNIMPLEMENTED):
        channel.unary_unary("/other.Chat/Missing")(b"")
    assert travel.verdicts() == []


def test_a_thousand_interleaved_bookings_raise_no_alarm_live_or_replayed(deploy):
    travel = deploy("--record", "trace.jsonl", roles=("Customer", "Agent", "Provider"))
    bookings = [travel.booking() for _ in range(1000)]
    shuffled = random.Random(1)
    tokens = {}
    steps = [
        lambda booking: booking.search(),
        lambda booking: tokens.update({booking: booking.select()}),
        lambda booking: booking.book(tokens[booking]),
    ]
    with ThreadPoolExecutor(32) as pool:
        for step in steps:
            list(pool.map(step, shuffled.sample(bookings, len(bookings))))

    assert travel.calls() == 3000
    assert travel.verdicts() == []
    for role, messages in {"Customer": 6000, "Agent": 4000, "Provider": 2000}.items():
        proxy = travel.proxies[role]
        assert proxy.records("unchecked") == []
        trace = proxy.folder / "trace.jsonl"
        assert trace.read_text().count('"label"') == messages
        assert sessc("replay", TRAVEL / "travel.scr", "--role", role, trace).stdout == ""


@pytest.mark.parametrize("form", ["source", "ir"])
def test_sessc_run_is_the_same_proxy(deploy, tmp_path, form):
    file = TRAVEL / "travel.scr"
    if form == "ir":
        sessc("compile", file, "--target", "ir", "-o", tmp_path / "ir")
        file = tmp_path / "ir/customer.json"
    travel = deploy(command_for=lambda role: [binary("sessc"), "run", file, "--role", role])
    booking = travel.booking()
    token = booking.reserve()
    with travel.refusal():
        booking.book("forged")
    booking.book(token)
    assert travel.verdicts() == [("refinement", "Customer", "book")]
