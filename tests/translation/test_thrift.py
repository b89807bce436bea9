"""A transparent proxy between Apache Thrift's own Python client and server."""

import struct
from types import SimpleNamespace

import pytest
from common.ttypes import Colour, Full
from store import Store
from store.ttypes import Item, Payment
from thrift.protocol.TMultiplexedProtocol import TMultiplexedProtocol
from thrift.Thrift import TApplicationException
from thrift.TMultiplexedProcessor import TMultiplexedProcessor

from harness.process import wait_until
from translation import stores

PROTOCOL = """
use refinements;
global protocol Buying(role C, role S) {{
  put(item: Item) from C to S where item.id > 0 && item.shelf == 7;
  choice at S {{
    stored(name: string) from S to C where name != "bad";
    note(text: string) from C to S;
    pay(points: int, by_card: bool) from C to S where by_card || points > 10;
  }} or {{
    full(reason: string) from S to C where reason != "";
  }}
}}
wire Shop: thrift "store.thrift" {style} {{
  {settings}
  put = request Store.put;
  stored = reply put;
  full = reply put status Full;
  note = request Store.note;
  pay = request Store.pay {{ points = body.payment.points, by_card = has(body.payment.card) }};
}}
link C, S over Shop;
"""
STYLES = ["binary buffered", "binary framed", "compact buffered", "compact framed"]
CARD = Payment(card="4242")


def item(**changes):
    return Item(**{"id": 1, "name": "tea", "colour": Colour.GREEN} | changes)


@pytest.fixture
def shop(own, run):
    def start(style, *options, settings="session = body.key;"):
        handler = stores.ThriftHandler(stores.Shelf())
        processor = Store.Processor(handler)
        if "multiplexed" in style:
            processor, store = TMultiplexedProcessor(), processor
            processor.registerProcessor("shop", store)
        server = own(stores.serving_thrift(processor, style))
        source = PROTOCOL.format(style=style.replace("old", ""), settings=settings)
        proxy = run(source, {"S": server}, "--role", "S", *options)

        def connect(style=style):
            protocol = stores.thrift_protocol(own(stores.dial(proxy.addresses["S"])), style)
            if "multiplexed" in style:
                protocol = TMultiplexedProtocol(protocol, "shop")
            return Store.Client(protocol)

        return SimpleNamespace(handler=handler, proxy=proxy, connect=connect, client=connect())

    return start


def refused(call, *arguments):
    with pytest.raises(TApplicationException) as caught:
        call(*arguments)
    return caught.value.message


def faults(proxy):
    return [(r["kind"], r["blame"], r["label"]) for r in proxy.all_violations()]


@pytest.mark.parametrize("style", [*STYLES, "old binary", "compact multiplexed"])
def test_good_calls_pass_and_bad_ones_are_refused(shop, style):
    named = 'service Store = "shop";' if "multiplexed" in style else ""
    s = shop(style, settings=f"session = body.key; {named}")
    assert "expected `put`" in refused(s.client.pay, "k", CARD)
    assert refused(s.client.put, "k", item(id=0)).endswith("(sessc-refused: request)")
    assert s.client.ping() == "pong"
    # The default stands in for the shelf.
    large = item(blob=bytes(3 << 20), flags=[True, False] * 20, shelf=None)
    assert s.client.put("k", large).blob == large.blob
    s.client.note("k", "thanks")
    s.client.note("k", "twice")
    refused(s.client.pay, "k", Payment(points=3))
    s.client.pay("k", Payment(points=30))

    assert s.handler.others == ["thanks", Payment(points=30)]
    assert faults(s.proxy) == [
        ("order", "C", "pay"),
        ("refinement", "C", "put"),
        ("order", "C", "note"),
        ("refinement", "C", "pay"),
    ]


def test_replies_and_exceptions_are_judged(shop):
    s = shop("compact framed")
    s.handler.shelf.failure = stores.FullError("no room")
    with pytest.raises(Full, match="no room"):
        s.client.put("a", item())
    refused(s.client.put, "a", item())
    assert refused(s.client.put, "b", item(name="bad")).endswith("(sessc-refused: reply)")
    s.handler.shelf.failure = stores.FullError("")
    refused(s.client.put, "c", item())
    # An error with no label leaves the way open for another attempt.
    s.handler.shelf.failure = stores.OtherError(6, "oops")
    assert refused(s.client.put, "d", item()) == "oops"
    s.client.put("d", item())
    assert faults(s.proxy) == [
        ("order", "C", "put"),
        ("refinement", "S", "stored"),
        ("refinement", "S", "full"),
    ]


@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_pipelined_calls_are_judged_in_turn(shop, mode):
    s = shop("binary buffered", "--mode", mode, settings="")
    s.client.send_put("", item())
    s.client.note("", "hello")
    s.client.send_pay("", CARD)
    s.client.send_pay("", CARD)
    s.client.send_ping()
    assert s.client.recv_put().name == "tea"
    s.client.recv_pay()
    if mode == "enforce":
        refused(s.client.recv_pay)
    else:
        s.client.recv_pay()
    assert s.client.recv_ping() == "pong"
    # Each connection is a session.
    other = s.connect()
    other.put("", item())
    for client in (s.client, other):
        client._oprot.trans.close()
    assert faults(s.proxy) == [("order", "C", "pay")]


def test_the_original_bytes_arrive(own, run):
    received = bytearray()

    def collect(connection):
        while data := connection.recv(4096):
            received.extend(data)

    server = own(stores.running(stores.tcp_server(collect)))
    source = PROTOCOL.format(style="", settings="")
    proxy = run(source, {"S": server}, "--role", "S")
    # An unknown field, and then `item` with its `id`.
    call = b"\x80\1\0\1\0\0\0\3put\0\0\0\x09" + b"\x03\0\x63\x01" + b"\x0c\0\2\x0a\0\1"
    call += struct.pack(">q", 5) + b"\0\0"
    with stores.dial(proxy.addresses["S"]) as connection:
        for byte in call:
            connection.sendall(bytes([byte]))
        wait_until("the call", lambda: received == call)


@pytest.mark.parametrize("style", STYLES)
def test_a_message_past_the_limit_is_refused(shop, style):
    s = shop(style, "--max-message-size", 1000)
    assert "limit of 1000 bytes" in refused(s.client.put, "k", item(blob=bytes(1001)))
    assert s.handler.shelf.received == []


def test_observe_passes_what_it_cannot_read(shop):
    s = shop("binary", "--max-message-size", 1000, "--mode", "observe")
    assert len(s.client.put("k", item(blob=bytes(50_000))).blob) == 50_000
    assert s.client.ping() == "pong"
    s.client._oprot.trans.close()
    assert faults(s.proxy) == []


@pytest.mark.parametrize("declared", STYLES)
def test_a_client_of_another_style_is_turned_away_with_the_cause(shop, declared):
    s = shop(declared)
    for spoken in set(STYLES) - {declared}:
        with pytest.raises(Exception, match="TSocket read 0 bytes"):
            s.connect(spoken).put("k", item())
    assert s.proxy.stop() == 0
    assert s.proxy.output().count("the protocol and transport that the wire declares") == 3
    assert s.handler.shelf.received == []
