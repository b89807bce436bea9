"""Response properties from the command line: proofs, traces, and deadlines in a running proxy."""

import json
import shutil
import subprocess
import sys
import threading

import grpc
import pytest

from harness.grpc_peers import Server, connect, fails_with
from harness.process import PATIENCE
from harness.proxy import Proxy
from harness.sessc import ROOT, binary, sessc
from travel.peers import BOOK, HANDLERS, TRAVEL, Booking, encode

MNESIA = ROOT / "protocols/mnesia"
BOOKED = "book ~> ok or error"


def ring(workers):
    return subprocess.check_output([sys.executable, MNESIA / "ring.py", str(workers)], text=True)


@pytest.fixture
def travel(tmp_path):
    """A copy of the travel protocol, with some of its text replaced."""

    def write(old, new):
        source = (TRAVEL / "travel.scr").read_text()
        assert old in source
        shutil.copy(TRAVEL / "travel.proto", tmp_path)
        (tmp_path / "travel.scr").write_text(source.replace(old, new))
        return tmp_path / "travel.scr"

    return write


def test_every_booking_is_answered():
    assert "response `Booked`: proved from" in sessc("verify", TRAVEL / "travel.scr").stdout


@pytest.mark.parametrize("workers", [1, 3, 12])
def test_every_query_is_answered(workers, tmp_path):
    (tmp_path / "ring.scr").write_text(ring(workers))
    (system,) = json.loads(sessc("verify", tmp_path / "ring.scr", "--format", "json").stdout)
    *passes, chained, answered = system["properties"]
    assert len(passes) == workers
    assert chained["method"].startswith("by chaining `PassW1`")
    assert answered["method"] == "from Manager's machine and `Ring`"


def test_the_ready_ring_is_the_script_s():
    assert (MNESIA / "mnesia.scr").read_text() == ring(3)


@pytest.mark.parametrize(
    ("old", "new", "last"),
    [
        ("ok() from Provider to Customer;", "ok() from Provider to Customer; } or {", "book"),
        (BOOKED, "search ~> book", "timeout"),
    ],
)
def test_every_role_replays_the_run_that_refutes(travel, tmp_path, old, new, last):
    file = travel(old, new)
    assert "E1302" in sessc("verify", file, "--traces", tmp_path / "runs", expect=1).stderr
    (trace,) = (tmp_path / "runs").iterdir()
    assert json.loads(trace.read_text().splitlines()[-1])["label"] == last
    for role in ("Customer", "Agent", "Provider"):
        assert "violation" not in sessc("replay", file, "--role", role, trace).stdout


def test_replay_holds_a_chain_of_calls_to_one_deadline(travel, tmp_path):
    file = travel(BOOKED, "select ~> ok or error within 10s")
    flights = {"flights": [{"number": "X1"}]}
    messages = [
        ("Customer", "Agent", "search", {"origin": "Oslo"}),
        ("Agent", "Customer", "results", flights),
        ("Customer", "Agent", "select", {"flight": "X1"}),
        ("Agent", "Customer", "providerRef", {}),
        ("Customer", "Provider", "book", {}),
        ("Provider", "Customer", "ok", {}),
    ]

    def replay(times, expect):
        lines = [
            {"session": "s", "at": at, "from": sender, "to": to, "label": label, "payload": payload}
            for at, (sender, to, label, payload) in zip(times, messages, strict=True)
        ]
        (tmp_path / "trace").write_text("\n".join(map(json.dumps, lines)))
        done = sessc("replay", file, "--role", "Customer", tmp_path / "trace", expect=expect)
        return [json.loads(line) for line in done.stdout.splitlines()]

    assert replay([0, 1, 100, 105, 110, 111], expect=0) == []
    (late, *_) = replay([0, 1, 100, 105, 110, 112], expect=1)
    assert (late["kind"], late["blame"], late["source"]) == ("timing", "Provider", "travel.scr:43")
    assert replay([0, 1, 100, 105, 111, 111], expect=1)[0]["blame"] == "Customer"


@pytest.mark.parametrize("trigger", ["book", 'book if token != ""'])
def test_a_running_proxy_reports_a_response_that_does_not_come(travel, own, tmp_path, trigger):
    file = travel(BOOKED, f"{trigger} ~> ok or error within 1s")
    may_answer = threading.Event()

    def book(*_):
        assert may_answer.wait(PATIENCE)
        return encode("BookReply", confirmation="confirmed")

    server = own(Server({**HANDLERS, BOOK: book}))
    command = [binary("sessc"), "run", file, "--role", "Customer"]
    proxy = own(
        Proxy(command, dict.fromkeys(("Agent", "Provider"), server.address), tmp_path / "p")
    )
    channels = {callee: own(connect(address)) for callee, address in proxy.addresses.items()}

    slow = Booking(channels)
    call = slow.begin(BOOK, encode("BookRequest", token=slow.reserve()))
    silence = proxy.wait_for("violation")
    assert (silence["kind"], silence["blame"], silence["session"]) == (
        "timing",
        "Provider",
        slow.id,
    )
    may_answer.set()
    with fails_with(grpc.StatusCode.INTERNAL):
        call.result()

    Booking(channels).complete()
    for channel in channels.values():
        channel.close()
    assert proxy.all_violations() == [silence]


def test_the_sender_replays_a_run_in_which_its_message_crosses_another(tmp_path):
    file = tmp_path / "p.scr"
    file.write_text("""use concurrency, invariants, refinements;
        system P { no deadlock; }
        global protocol P(role A, role B) {
          var n: int = 0;
          many { get(x: int) from A to B where x == n; put() from B to A set n = 1; }
        }""")
    done = sessc("verify", file, "--traces", tmp_path, expect=1)
    assert "B never reads `get`" in done.stderr
    assert "P.jsonl, as A sees it" in done.stderr
    assert sessc("replay", file, "--role", "A", tmp_path / "P.jsonl").stdout == ""
