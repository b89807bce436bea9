"""Values and errors between each two wires, with a real library at either end."""

import random
import struct
import threading
from itertools import product

import pytest

from harness.grpc_peers import Server, connect
from harness.process import wait_until
from translation.stores import COLOURS, PUT, FullError, ItemMessage, OtherError

WIRES = ["grpc", "http", "lines", "thrift binary buffered", "thrift compact framed"]
PLAIN = {"id": 1, "name": "n", "price": 0.5, "fresh": True, "colour": "BLUE", "blob": b"b"}
ITEM = PLAIN | {"parts": [], "counts": {}, "flags": []}


def random_item(rng, on_lines):
    def integer(bits):
        limit = 2 ** (bits - 1)
        return rng.choice([0, -1, -limit, limit - 1, rng.randrange(-limit, limit)])

    def text():
        letters = "aZ9 \"'\\/<>&=%+,;:{}é漢🙂" + ("" if on_lines else "\r\n\t\0")
        words = "".join(rng.choices(letters, k=rng.choice([0, 1, 9, 200])))
        return words.strip(" ") if on_lines else words

    def some(make):
        return [make() for _ in range(rng.choice([0, 1, 14, 15, 16]))]

    (any_bits,) = struct.unpack("d", struct.pack("Q", rng.getrandbits(62)))
    item = {
        "id": rng.choice([integer(64), 2**53 + 1]),
        "name": text(),
        "price": rng.choice([0.0, -0.1, 1e300, any_bits]),
        "fresh": rng.random() < 0.5,
        "colour": rng.choice(list(COLOURS)),
        "blob": rng.randbytes(rng.randrange(40)),
    }
    collections = {
        "parts": some(lambda: {"n": integer(32), "label": text()}),
        "counts": dict(some(lambda: (text(), integer(64)))),
        "flags": some(lambda: rng.random() < 0.5),
    }
    return item if on_lines else item | collections


@pytest.mark.parametrize(("near", "far"), list(product(WIRES, WIRES)))
def test_values_survive(between, near, far):
    rng = random.Random(f"{near} to {far}")
    pair = between(near, far, rng.choice("CS"), ["--workers", 2])
    for number in range(40):
        key, item = f"k{number % 7}", random_item(rng, "lines" in (near, far))
        answer = pair.put(key, item)
        received_key, received = pair.shelf.received[number]
        assert received_key == key
        assert {name: received[name] for name in item} == item
        assert {name: answer[name] for name in item} == item

    pair.shelf.failure = FullError("no room, 100% é")
    with pytest.raises(FullError, match=r"^no room, 100% é$"):
        pair.put("k0", item)
    assert pair.proxy.all_violations() == []


@pytest.mark.parametrize("role", "CS")
@pytest.mark.parametrize(
    ("far", "change", "cause"),
    [
        ("grpc", {"parts": [{"n": 2**31}]}, "`parts` does not fit `body.parts`: it is out of"),
        ("grpc", {"colour": "MAUVE"}, "the enum has no such name"),
        ("thrift compact", {"parts": [{"n": -(2**31) - 1}]}, "out of the range of `i32`"),
        ("thrift compact", {"colour": "MAUVE"}, "the enum has no such name"),
        ("lines", {"name": "x\r\nput k 1 1 true RED <> y"}, "it has a control character"),
        ("lines", {"colour": "dark red"}, "`line.colour`: the pattern would end it elsewhere"),
    ],
)
def test_a_value_that_does_not_fit_is_a_violation(between, role, far, change, cause):
    pair = between("http", far, role)
    with pytest.raises(OtherError) as refused:
        pair.put("k", ITEM | change)
    assert refused.value.status == 409
    assert cause in refused.value.text
    assert pair.shelf.received == []

    assert pair.put("k", ITEM)["id"] == 1
    [record] = pair.proxy.all_violations()
    assert (record["kind"], record["blame"], record["label"]) == ("payload", "C", "put")


@pytest.mark.parametrize(
    ("far", "key"), [("grpc", "a\r\nx-admin: 1"), ("http", ".."), ("http", "a/cancel")]
)
def test_a_key_cannot_add_a_header_or_change_the_path(between, far, key):
    pair = between("thrift", far)
    with pytest.raises(OtherError, match="does not fit"):
        pair.put(key, ITEM)
    assert pair.shelf.received == []


@pytest.mark.parametrize("role", "CS")
def test_a_reply_that_does_not_fit_blames_the_server(between, role):
    pair = between("grpc", "http", role)
    pair.shelf.before_reply = lambda: pair.shelf.received[-1][1].update(colour="MAUVE")
    with pytest.raises(OtherError) as refused:
        pair.put("k", ITEM)
    assert refused.value.status == "INTERNAL"
    [record] = pair.proxy.all_violations()
    assert (record["kind"], record["blame"], record["label"]) == ("payload", "S", "stored")


@pytest.mark.parametrize(
    ("near", "far", "sent", "seen"),
    [
        ("grpc", "http", 404, "NOT_FOUND"),
        ("grpc", "http", 429, "RESOURCE_EXHAUSTED"),
        ("grpc", "http", 503, "UNAVAILABLE"),
        ("grpc", "thrift", 1, "UNIMPLEMENTED"),
        ("grpc", "thrift", 6, "INTERNAL"),
        ("grpc", "lines", 451, "UNAVAILABLE"),
        ("grpc", "lines", 550, "FAILED_PRECONDITION"),
        ("http", "grpc", "PERMISSION_DENIED", 403),
        ("http", "grpc", "RESOURCE_EXHAUSTED", 503),
        ("http", "grpc", "DEADLINE_EXCEEDED", 504),
        ("http", "http", 418, 418),
        ("thrift", "http", 400, 7),
        ("thrift", "http", 500, 6),
        ("lines", "grpc", "NOT_FOUND", 503),
        ("lines", "grpc", "UNAVAILABLE", 451),
    ],
)
def test_an_error_crosses_with_its_text(between, near, far, sent, seen):
    pair = between(near, far)
    pair.shelf.failure = OtherError(sent, "out of luck")
    with pytest.raises(OtherError) as failed:
        pair.put("k", ITEM)
    assert failed.value.status == seen
    assert "out of luck" in failed.value.text

    assert pair.put("k", ITEM)["id"] == 1
    assert pair.proxy.all_violations() == []


def test_trace_context_credentials_and_the_deadline_cross(between):
    carried = {"traceparent": "00-ab-cd-01", "authorization": "Bearer t"}
    pair = between("grpc", "http")
    pair.connect(cookie="c", **carried)("k", ITEM)
    assert carried.items() <= pair.shelf.headers.items()
    assert "cookie" not in pair.shelf.headers

    pair = between("http", "grpc")
    pair.connect(**carried, **{"grpc-timeout": "10M"})("k", ITEM)
    assert carried.items() <= pair.shelf.headers.items()
    assert 300 < pair.shelf.headers["left"] < 602


def test_a_held_message_gets_none_of_a_later_ones_fields(own, run):
    source = """
      global protocol P(role C, role S) { b() from C to S; a() from C to S; }
      wire W: grpc "store.proto" {
        session = header["x-key"];
        a = request Store.Put if body.id == 1;
        b = request Store.Put if body.id == 2;
      }
      link C, S over W;
      component Odd plays C { local protocol { a() to S; b() to S; } reorder a, b; answer a; }
    """
    server = own(Server({PUT: lambda body, _: b""}))
    proxy = run(source, {"S": server.address}, "--component", "Odd")
    put = own(connect(proxy.addresses["S"])).unary_unary(PUT)
    for number, name in [(1, "first"), (2, "second")]:
        put(ItemMessage(id=number, name=name).SerializeToString(), 60, [("x-key", "k")])

    wait_until("both calls", lambda: len(server.received) == 2)
    seen = [ItemMessage.FromString(call.body) for call in server.received]
    assert [(item.id, item.name) for item in seen] == [(2, "second"), (1, "")]


def test_a_deadline_ends_a_call_on_a_wire_that_has_none(between):
    pair, release = between("http", "thrift"), threading.Event()
    pair.shelf.before_reply = release.wait
    with pytest.raises(OtherError) as failed:
        pair.connect(**{"grpc-timeout": "200m"})("k", ITEM)
    release.set()
    assert failed.value.status == 504


@pytest.mark.parametrize("role", "CS")
def test_a_field_that_the_descriptors_lack_arrives(own, run, role):
    source = """
      global protocol P(role C, role S) { put(id: int) from C to S; ok(id: int) from S to C; }
      wire Plain: grpc "store.proto" {
        session = header["x-key"];
        put = request Store.Put;
        ok = reply put;
      }
      wire Cents: grpc "store.proto" {
        session = header["x-key"];
        put = request Store.Put { id = body.id / 100 };
        ok = reply put { id = body.id / 100 };
      }
    """
    link, speaks = ("Cents", "Plain") if role == "C" else ("Plain", "Cents")
    source += f"link C, S over {link}; component Odd plays {role} {{ speaks {speaks}; }}"
    unknown = b"\xfa\x07\x03new"
    server = own(Server({PUT: lambda body, _: body}))
    proxy = run(source, {"S": server.address}, "--component", "Odd")
    put = own(connect(proxy.addresses["S"])).unary_unary(PUT)

    reply = put(ItemMessage(id=3, name="n").SerializeToString() + unknown, 60, [("x-key", "k")])
    for body, number in [(server.received[0].body, 300), (reply, 3)]:
        message = ItemMessage.FromString(body)
        assert (message.id, message.name) == (number, "n")
        assert unknown in body
