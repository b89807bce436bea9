"""One proxy, with the test playing its peers and its program frame by frame."""

import json
import signal

import grpc
import pytest

from harness.grpc_peers import fails_with
from harness.raw_link import RawLink
from harness.sessc import sessc

SHOP = """
use refinements;
global protocol Shop(role A, role B, role S) {
  open(n: int, Blob, secret pin: string) from A to S where n > 0;
  go() from A to B;
  vouch() from B to S;
  pay(sum: int) from A to S where sum == n;
  rec Loop { choice at S { tick(k: int) from S to A; continue Loop; } or { done() from S to A; } }
}
"""
OPEN = {"n": "7"}


class Rig:
    def __init__(self, own, run, protocol):
        self.own = own
        self.proxy = run(protocol, "--role=S", {"S": "-", "A": "-"})
        self.connect()

    def connect(self):
        self.a, self.b = self.peer("A"), self.peer("B")
        address = self.proxy.addresses["A"]
        self.from_a = self.own(RawLink(address, "Shop", "S", "A", "program"))
        self.from_b = self.own(RawLink(address, "Shop", "S", "B", "program"))

    def peer(self, role, endpoint=None):
        return self.own(RawLink(self.proxy.addresses["S"], "Shop", role, "S", endpoint or role))

    def crash(self):
        self.proxy.stop(signal.SIGKILL)
        self.proxy.start()
        self.connect()

    def pass_on(self, sequence, label, payload=""):
        sender, program = (self.b, self.from_b) if label == "vouch" else (self.a, self.from_a)
        sender.send(sequence, label, payload)
        envelope = program.take()
        assert envelope.label == label
        assert_acknowledged(sender.receipt(), sequence)
        return envelope


def assert_acknowledged(receipt, sequence):
    assert (receipt.sequence, receipt.held, receipt.HasField("refusal")) == (sequence, False, False)


@pytest.fixture
def protocol(tmp_path):
    (tmp_path / "shop.scr").write_text(SHOP)
    return tmp_path / "shop.scr"


@pytest.fixture
def rig(own, run, protocol):
    return Rig(own, run, protocol)


def test_large_integers_and_opaque_values_survive(rig):
    payload = '{"n": "9223372036854775807", "_1": {"any": [0.10, 18446744073709551616]}}'
    assert rig.pass_on(1, "open", payload).payload == payload
    rig.pass_on(1, "vouch")
    rig.a.send(2, "pay", {"sum": 9223372036854775806})
    assert rig.a.receipt().refusal.kind == "refinement"
    rig.pass_on(3, "pay", {"sum": 9223372036854775807})


@pytest.mark.parametrize(
    ("label", "payload", "kind"),
    [
        ("open", {"n": 0}, "refinement"),
        ("open", {"n": None}, "payload"),
        ("open", {"n": "9223372036854775808"}, "payload"),
        ("open", "{", "payload"),
        ("open", "[" * 100_000, "payload"),
        ("open", {"n": 1, "pad": "x" * 4_000_000}, "payload"),
        ("pay", {}, "order"),
        ("steal", {}, "order"),
    ],
    ids=range(8),
)
def test_a_refusal_is_repeated_and_a_corrected_message_passes(rig, label, payload, kind):
    rig.a.send(1, label, payload)
    refusal = rig.a.receipt().refusal
    assert (refusal.kind, refusal.blame, refusal.expected) == (kind, "A", ["open"])
    assert not any((refusal.retryable, refusal.indefinite, refusal.aborted))
    rig.pass_on(2, "open", OPEN)
    rig.a.send(1, label, payload)
    assert rig.a.receipt().refusal == refusal
    assert [(v["kind"], v["label"]) for v in rig.proxy.all_violations()] == [(kind, label)]


def test_a_repeat_is_acknowledged_and_not_delivered(rig):
    rig.pass_on(5, "open", OPEN)
    for interrupt in (lambda: None, rig.connect, rig.crash):
        interrupt()
        rig.a.send(5, "open", OPEN)
        assert_acknowledged(rig.a.receipt(), 5)
    rig.pass_on(1, "vouch")
    rig.pass_on(9, "pay", {"sum": 7})
    assert rig.proxy.all_violations() == []


def test_an_unacknowledged_envelope_comes_again_unchanged(rig):
    rig.a.send(1, "open", {"n": 7, "pin": "open-sesame"})
    first = rig.from_a.envelope()
    rig.from_a.close()
    rig.connect()
    assert rig.from_a.envelope() == first
    rig.crash()
    assert rig.from_a.envelope() == first
    stored = [path.read_bytes() for path in rig.proxy.folder.rglob("*.log")]
    assert stored
    assert not any(b"open-sesame" in content for content in stored)


@pytest.mark.parametrize("crash", [False, True])
def test_an_early_message_is_held_and_its_sender_goes_on(rig, crash):
    rig.pass_on(1, "open", OPEN)
    rig.a.send(2, "pay", {"sum": 7})
    assert rig.a.receipt().held
    if crash:
        rig.crash()
        rig.a.send(2, "pay", {"sum": 7})
        assert rig.a.receipt().held
    rig.pass_on(1, "vouch")
    assert rig.from_a.take().label == "pay"
    assert_acknowledged(rig.a.receipt(), 2)
    assert rig.proxy.all_violations() == []


def test_a_held_message_is_tried_again_for_its_sender(rig):
    rig.pass_on(1, "open", OPEN)
    rig.a.send(2, "pay", {"sum": 7})
    assert rig.a.receipt().held
    rig.pass_on(1, "vouch")
    rig.from_a.answer(rig.from_a.envelope(), refusal={"retryable": True})
    assert rig.from_a.take().label == "pay"
    assert_acknowledged(rig.a.receipt(), 2)


def test_the_programs_own_error_undoes_the_message(rig):
    rig.a.send(1, "open", OPEN)
    rig.from_a.answer(rig.from_a.envelope(), refusal={"code": 5, "reason": "no such item"})
    refusal = rig.a.receipt().refusal
    assert (refusal.kind, refusal.code, refusal.reason) == ("", 5, "no such item")
    rig.pass_on(2, "open", OPEN)


def test_messages_keep_their_order_in_a_full_window(rig):
    rig.pass_on(1, "open", OPEN)
    rig.pass_on(1, "vouch")
    rig.pass_on(2, "pay", {"sum": 7})
    for k in range(1, 65):
        rig.from_a.send(k, "tick", {"k": k})
    assert [json.loads(rig.a.envelope().payload)["k"] for _ in range(64)] == [*range(1, 65)]
    rig.from_a.send(65, "tick")
    with fails_with(grpc.StatusCode.INVALID_ARGUMENT):
        rig.from_a.receipt()


def test_a_refusal_that_comes_too_late_aborts_the_session(rig):
    rig.pass_on(1, "open", OPEN)
    rig.pass_on(1, "vouch")
    rig.pass_on(2, "pay", {"sum": 7})
    rig.from_a.send(1, "done")
    done = rig.a.envelope()
    rig.a.answer(done, held=True)
    assert_acknowledged(rig.from_a.receipt(), 1)
    rig.a.answer(done, refusal={"kind": "timing", "blame": "S"})
    assert [link.take().close.blame for link in (rig.a, rig.b, rig.from_a)] == ["S"] * 3


def test_another_endpoint_cannot_use_a_sessions_key(rig):
    rig.pass_on(1, "open", OPEN)
    other = rig.peer("A", "someone else")
    other.send(1, "open", OPEN)
    assert other.receipt().refusal.code == grpc.StatusCode.ALREADY_EXISTS.value[0]
    other.send(2, close={"blame": "S"})
    assert other.receipt().refusal.code == grpc.StatusCode.ALREADY_EXISTS.value[0]
    rig.pass_on(1, "vouch")


def test_an_abort_overtakes_held_messages_and_outlasts_a_crash(rig):
    rig.pass_on(1, "open", OPEN)
    rig.a.send(2, "pay", {"sum": 7})
    assert rig.a.receipt().held
    rig.a.send(3, close={"blame": "A", "reason": "changed my mind"})
    receipts = {receipt.sequence: receipt for receipt in (rig.a.receipt(), rig.a.receipt())}
    assert_acknowledged(receipts[3], 3)
    assert receipts[2].refusal.aborted
    rig.crash()
    for link in (rig.b, rig.from_a):
        close = link.take().close
        assert (close.blame, close.reason) == ("A", "changed my mind")
    rig.b.send(1, "vouch")
    refusal = rig.b.receipt().refusal
    assert (refusal.aborted, refusal.blame) == (True, "A")


def test_a_plain_close_is_passed_on_in_its_turn(rig):
    rig.pass_on(1, "open", OPEN)
    rig.b.send(1, "vouch")
    rig.b.send(2, close={})
    assert rig.from_b.take().label == "vouch"
    assert rig.from_b.take().HasField("close")
    rig.pass_on(2, "pay", {"sum": 7})


@pytest.mark.parametrize("hello", [("Other", "A", "S"), ("Shop", "A", "B"), ("Shop", "S", "A")])
def test_a_wrong_hello_is_told_what_is_expected(rig, hello):
    with fails_with(grpc.StatusCode.FAILED_PRECONDITION) as caught:
        RawLink(rig.proxy.addresses["S"], *hello, "e")
    assert "Shop, from A to S or from B to S" in caught.value.details()


@pytest.mark.parametrize(
    "fault", [{"from": "B"}, {"session": ""}, {"run": 2**53}, {"close": {"blame": "Nobody"}}]
)
def test_a_malformed_envelope_ends_only_its_stream(rig, fault):
    rig.a.send(1, "open", OPEN, **fault)
    with fails_with(grpc.StatusCode.INVALID_ARGUMENT):
        rig.a.receipt()
    rig.a = rig.peer("A")
    rig.pass_on(1, "open", OPEN)


def test_a_missing_route_is_named(protocol):
    def error(*routes):
        return sessc("run", protocol, "--role=S", "--state=memory", *routes, expect=2).stderr

    assert "--route S=LISTEN,UPSTREAM, or --broker" in error("--route=A=127.0.0.1:0,-")
    assert "the program talks to A" in error("--route=S=127.0.0.1:0,-")
    assert "`Z`" in error("--route=Z=127.0.0.1:0,-")
