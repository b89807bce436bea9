"""Sessions finish under the protocol that they began with."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from threading import Event

import pytest

from formats import sample
from harness.process import wait_until
from harness.proxy import Proxy
from harness.raw_link import RawLink
from harness.sessc import binary, sessc
from payments.peers import JsonServer, post
from translation import stores
from translation.conftest import SCALARS, peer, wire

FIRST = """
use refinements;
global protocol Till(role C, role S) {
  open(pin: string) from C to S;
  scan() from C to S;
  close(again: string) from C to S where again == pin;
}
wire Api: http {
  session = body.id;
  open = request POST "/open";
  scan = request POST "/scan";
  close = request POST "/close";
}
link C, S over Api;
"""
# It drops a label and both fields, renumbers the roles, and has its key in another place.
SECOND = """
use refinements;
global protocol Till(role S, role C) {
  open(secret code: string) from C to S;
  weigh() from C to S;
  close(secret proof: string) from C to S where proof == code;
}
wire Api: http {
  session = body.till;
  open = request POST "/open";
  weigh = request POST "/weigh";
  close = request POST "/close";
}
link C, S over Api;
"""
THIRD = SECOND.replace("proof == code", "proof != code")


@pytest.fixture
def till(own, deploy):
    def start(*options):
        server = own(JsonServer(lambda *_: (200, {})))
        it = deploy(FIRST, {"S": server.address}, "--role=C", *options)
        it.call = lambda path, **body: post(it.proxy.addresses["S"], path, body)[0]
        return it

    return start


def send(connection, path, **body):
    connection.request("POST", path, json.dumps(body))
    with connection.getresponse() as reply:
        reply.read()
        return reply.status


def verdicts(proxy):
    return [(it["session"], it["kind"], it["blame"], it["label"]) for it in proxy.all_violations()]


@pytest.mark.parametrize(("mode", "refused"), [("enforce", 409), ("observe", 200)])
def test_three_versions_run_side_by_side(till, how, mode, refused):
    it = till(f"--mode={mode}")
    for session in ["good", "bad"]:
        assert it.call("/open", id=session, pin="1") == 200
    it.change(SECOND, how)
    assert it.call("/open", till="second", code="hunter2") == 200
    it.change(THIRD, how)
    assert it.call("/open", till="third", code="3") == 200
    it.proxy.crash()
    assert it.metric("older_sessions") == 3

    for session in ["good", "bad"]:
        assert it.call("/scan", id=session) == 200
    # The first version does not bind this call, so its sessions may make it at any time.
    assert it.call("/weigh", till="good") == 200
    assert it.call("/close", id="good", again="1") == 200
    assert it.call("/close", id="bad", again="2") == refused
    for session in ["second", "third"]:
        assert it.call("/scan", id=session) == 200
        assert it.call("/weigh", till=session) == 200
    assert it.call("/close", till="second", proof="hunter2") == 200
    assert it.call("/close", till="third", proof="3") == refused
    assert verdicts(it.proxy) == [
        ("bad", "refinement", "C", "close"),
        ("third", "refinement", "C", "close"),
    ]
    assert it.proxy.records("unchecked") == []
    assert not any(b"hunter2" in path.read_bytes() for path in it.proxy.folder.rglob("*.log"))


def test_reloads_under_load_drop_no_connection_and_miss_no_step(till):
    it = till("--workers=2", "--remember=0s")
    finished = Event()

    def shop(client):
        with closing(HTTPConnection(it.proxy.addresses["S"])) as connection:
            for number in count(1):
                session = f"{client}-{number}"
                steps = [("/open", "1", 200), ("/scan", "", 200), ("/close", "2", 409)]
                for path, pin, status in [*steps, ("/close", "1", 200)]:
                    assert send(connection, path, id=session, pin=pin, again=pin) == status
                if finished.is_set():
                    return number

    with ThreadPoolExecutor(3) as pool:
        clients = [pool.submit(shop, name) for name in "abc"]
        try:
            for n in range(40):
                roles = "role C, role S" if n % 2 else "role S, role C"
                source = FIRST.replace("role C, role S", roles)
                it.change(source.replace("== pin", f'== pin && again != "x{n % 7}"'))
        finally:
            finished.set()
        sessions = sum(client.result() for client in clients)
    assert it.metric("connections_total") == 3
    assert it.metric("messages_total", "passed") == 3 * sessions
    assert {verdict[1:] for verdict in verdicts(it.proxy)} == {("refinement", "C", "close")}


def test_a_version_goes_with_its_last_session(till):
    it = till("--remember=0s")
    assert it.call("/open", id="a", pin="1") == 200
    it.change(SECOND)
    assert it.metric("older_sessions") == 1
    assert [it.call("/scan", id="a"), it.call("/close", id="a", again="1")] == [200, 200]
    wait_until("the session is forgotten", lambda: it.metric("older_sessions") == 0)
    assert it.call("/open", till="b", code="1") == 200
    it.change(SECOND.replace("secret ", ""), "crash")
    assert it.metric("older_sessions") == 1

    # With no secret left to keep, the store is in clear again.
    assert [it.call("/weigh", till="b"), it.call("/close", till="b", proof="1")] == [200, 200]
    wait_until("the session is forgotten", lambda: it.metric("sessions") == 0)
    assert it.call("/open", till="c", code="1") == 200
    it.proxy.crash()
    (stored,) = [path.read_bytes() for path in it.proxy.folder.rglob("*.log")]
    assert (stored.count(b'"protocol":"Till"'), b"scan" in stored) == (1, False)


def test_going_back_and_editing_comments_make_no_new_version(till):
    it = till()
    assert it.call("/open", id="a", pin="1") == 200
    it.change(SECOND)
    it.change("// two\n// lines\n" + FIRST)
    it.change("// one line\n" + FIRST)
    assert [record["protocol_changed"] for record in it.proxy.records("reloaded")] == [
        True,
        True,
        False,
    ]
    assert it.metric("older_sessions") == 0
    assert [it.call("/scan", id="a"), it.call("/close", id="a", again="2")] == [200, 409]
    assert it.proxy.wait_for("violation")["source"] == "protocol.scr:7"


def test_a_session_that_moves_to_a_new_binding_raises_no_alarm(till, how):
    it = till()
    assert it.call("/open", id="a", pin="1") == 200
    it.change(FIRST.replace('"/scan"', '"/v2/scan"'), how)
    assert [it.call("/v2/scan", id="a"), it.call("/close", id="a", again="1")] == [200, 200]
    assert it.proxy.all_violations() == []
    assert [record["session"] for record in it.proxy.records("unchecked")] == ["a"]


def test_an_old_deadline_still_runs(till):
    timed = FIRST.replace("use refinements", "use refinements, timing")
    it = till()
    it.change(timed.replace("scan() from C to S", "scan() from C to S within 500ms"))
    assert it.call("/open", id="a", pin="1") == 200
    it.change(SECOND)
    record = it.proxy.wait_for("violation")
    assert (record["kind"], record["blame"], record["label"]) == ("timing", "C", "scan")


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (FIRST.replace("again == pin", "again == pine"), "the protocol has errors"),
        (None, "cannot read"),
        (FIRST.replace("Till", "Other"), "no longer called Till"),
        (FIRST.replace("scan()", "look()").replace("scan =", "look ="), "--mode names `scan`"),
        (FIRST.replace("body.id", "connection"), "a session for each connection to S"),
    ],
    ids=["error", "missing", "renamed", "mode", "connection"],
)
def test_a_bad_reload_changes_nothing(till, source, reason):
    it = till("--mode=scan=observe")
    with closing(HTTPConnection(it.proxy.addresses["S"])) as connection:
        call = partial(send, connection)
        assert call("/open", id="a", pin="1") == 200
        socket = connection.sock
        it.file.unlink() if source is None else it.file.write_text(source)
        record = it.proxy.reload()
        assert (record["event"], reason in record["reason"]) == ("reload_failed", True), record
        assert [call("/close", id="b"), call("/scan", id="a")] == [409, 200]
        it.change(FIRST.replace("again == pin", "again != pin"))
        assert call("/close", id="a", again="1") == 200
        assert connection.sock is socket
    assert [it.metric("reloads_total", outcome) for outcome in ["failed", "done"]] == [1, 1]
    it.proxy.stop()
    assert reason in "".join(it.proxy.process.stderr)


def test_a_reload_cannot_make_a_missing_route_matter(own, deploy):
    def version(first, second):
        return f"""global protocol Two(role C, role A, role B) {{ {first}; {second}; }}
        wire ToA: http {{ session = body.id; a = request POST "/a"; }}
        wire ToB: http {{ session = body.id; b = request POST "/b"; }}
        link C, A over ToA; link C, B over ToB;"""

    steps = ["a() from C to A", "b() from C to B"]
    it = deploy(version(*steps), {"A": own(JsonServer(lambda *_: (200, {}))).address}, "--role=C")
    it.file.write_text(version(*reversed(steps)))
    assert "add --route B=" in it.proxy.reload()["reason"]


def test_adoption_starts_anew_when_the_protocol_changes(till):
    it = till("--adopt=1s")
    numbers = count()

    def is_adopted():
        session = str(next(numbers))
        return it.call("/close", id=session, till=session) == 200

    wait_until("adoption is over", lambda: not is_adopted())
    it.change(FIRST)
    assert not is_adopted()
    it.change(SECOND)
    assert is_adopted()


def greeted(greeting):
    """`FIRST`, opening with a call that it leaves unbound."""
    source = FIRST.replace("use refinements", "use refinements, concurrency")
    source = source.replace("  open(pin", f"  {greeting}\n  open(pin")
    return source.replace("  open = ", '  greet = request POST "/greet";\n  open = ')


@pytest.mark.parametrize("was_in_use", [True, False])
def test_a_conversation_may_have_begun_with_a_call_that_was_unbound(till, was_in_use):
    it = till()
    if was_in_use:
        assert it.call("/greet", id="a") == 200
    for comment in ["", "// a second reload"]:
        it.change(greeted("greet() from C to S;") + comment)
    assert it.call("/open", id="a", pin="1") == (200 if was_in_use else 409)
    # No such conversation goes on with `scan`, and new ones are checked.
    assert it.call("/scan", id="b") == 409
    assert [it.call(path, id="c", pin="1") for path in ["/greet", "/open", "/open"]] == [
        200,
        200,
        409,
    ]
    it.proxy.stop()
    assert [record["session"] for record in it.proxy.records("unchecked")] == ["a"] * was_in_use


@pytest.mark.parametrize(
    ("greeting", "matters"),
    [
        ("many { greet() from C to S; }", False),
        ("var n: int = 0; many { greet() from C to S where n < 9 set n = n + 1; }", True),
    ],
)
def test_an_unbound_call_that_leaves_no_mark_excuses_nothing(till, greeting, matters):
    it = till()
    assert it.call("/greet", id="a") == 200
    it.change(greeted(greeting))
    assert [it.call("/open", id="a", pin="1") for _ in range(2)] == [200, 200 if matters else 409]


def test_sessions_whose_calls_can_no_longer_be_seen_go_unchecked(till):
    it = till()
    assert it.call("/open", id="a", pin="1") == 200
    lines = 'lines { session = line.id; open = request "O {id} {pin}"; scan = request "S {id}";'
    lines += ' close = request "C {id} {again}"; } link C, S over Api;'
    it.change(FIRST.partition("http {")[0] + lines, "crash")
    assert (it.metric("sessions"), it.metric("older_sessions")) == (1, 0)
    it.proxy.stop()
    assert "needs a route to S over gRPC or HTTP" in it.proxy.output()


def test_a_store_of_the_first_release_goes_on_under_its_own_ir(own, tmp_path):
    folder = Path(shutil.copytree(Path(sample.__file__).with_name("samples") / "1", tmp_path / "1"))
    source = Path(sample.__file__).with_name("till.scr").read_text()

    def write_ir(guard):
        (tmp_path / "till.scr").write_text(source.replace("sum == total && again == pin", guard))
        sessc("compile", "till.scr", "--role=Client", "--target=ir", "-o", "out", cwd=tmp_path)
        shutil.copy(next((tmp_path / "out").glob("[!.]*.json")), folder / "ir.json")

    def close(session, total):
        return sample.status(proxy, "/close", {"id": session, "sum": total, "again": "1234"})

    write_ir("sum == 77")
    proxy = own(sample.start(folder, own(JsonServer(sample.serve)).address))
    write_ir("sum == 88")
    assert proxy.reload()["protocol_changed"]
    for session in ["snapshot-open", "events-open"]:
        assert [close(session, total) for total in [77, 88, 5]] == [409, 409, 200]
    assert sample.status(proxy, "/open", {"id": "new", "pin": "0"}) == 200
    assert [close("new", total) for total in [0, 77, 88]] == [409, 409, 200]


SHELVING = """
use refinements;
global protocol Shelving(role C, role S) {{
  rec More {{
    put({fields}) from C to S where {guard};
    choice at S {{ {answers} }}
    continue More;
  }}
}}
wire Far: {far}
link C, S over Far;
"""
ITEM = {"name": "tea", "price": 1.5, "fresh": True, "colour": "RED", "blob": b"x"}
WIRES = ["grpc", "http", "lines", "thrift"]


@pytest.mark.parametrize(
    ("near", "far"),
    [(it, it) for it in WIRES] + list(zip(WIRES, WIRES[1:] + WIRES[:1], strict=True)),
)
def test_one_connection_carries_old_and_new_sessions(own, deploy, near, far):
    def version(guard, order):
        answers = [f"stored({SCALARS}) from S to C;", "full(reason: string) from S to C;"]
        answers = " } or { ".join(answers[::order])
        source = SHELVING.format(
            fields=SCALARS, guard=guard, answers=answers, far=wire(far, SCALARS)
        )
        component = f"wire Near: {wire(near, SCALARS)} component Odd plays C {{ speaks Near; }}"
        return source if near == far else source + component

    def passes(session, number):
        try:
            return put(session, ITEM | {"id": number})["id"] == number
        except stores.OtherError:
            return False

    shelf = stores.Shelf()
    who = "--role=C" if near == far else "--component=Odd"
    it = deploy(version("id < 10", 1), {"S": own(peer(far, "server")(shelf))}, who)
    put = own(peer(near, "client")(it.proxy.addresses["S"]))
    assert passes("old", 1)
    it.change(version("id > 10", -1))
    for _ in range(2):
        assert [passes("old", 2), passes("old", 20)] == [True, False]
        assert [passes("new", 2), passes("new", 20)] == [False, True]
    assert it.metric("connections_total") == 1
    it.proxy.crash()
    put = own(peer(near, "client")(it.proxy.addresses["S"]))
    assert [passes("old", 20), passes("old", 3), passes("new", 30)] == [False, True, True]
    assert [item["id"] for _, item in shelf.received] == [1, 2, 20, 2, 20, 3, 30]


def test_a_mediator_sends_what_it_held_under_the_old_plan(own, tmp_path, how):
    seen = []

    def sell(path, body, _):
        seen.append((path, body))
        return 200, {}

    def version(first, second):
        return f"""
        global protocol Sale(role C, role S) {{
          {first}(n: int) from C to S; {second}(n: int) from C to S;
        }}
        wire Near: http {{ session = body.id; a = request POST "/a"; b = request POST "/b"; }}
        wire Far: http {{ session = body.id; a = request POST "/A"; b = request POST "/B"; }}
        link C, S over Far;
        component Odd plays C {{
          speaks Near;
          local protocol {{ b(n: int) to S; a(n: int) to S; }}
          reorder a, b;
          answer b with 200 "{{}}";
        }}"""

    def call(path, session, n):
        return post(proxy.addresses["S"], path, {"id": session, "n": n})[0]

    file = tmp_path / "sale.scr"
    file.write_text(version("a", "b"))
    command = [binary("sessc"), "run", file, "--component=Odd"]
    proxy = own(Proxy(command, {"S": own(JsonServer(sell)).address}, tmp_path))
    assert (call("/b", "old", 1), seen) == (200, [])
    file.write_text(version("b", "a"))
    getattr(proxy, how)()
    assert [call("/b", "new", 3), call("/a", "new", 4), call("/a", "old", 2)] == [200] * 3
    wait_until("the held message follows", lambda: len(seen) == 4)
    assert [(path, int(body["n"])) for path, body in seen] == [
        ("/B", 3),
        ("/A", 4),
        ("/A", 2),
        ("/B", 1),
    ]
    assert proxy.all_violations() == []


def test_the_session_wire_keeps_labels_that_the_new_version_lacks(own, deploy, how):
    def version(middle):
        return f"""use refinements; global protocol Shop(role A, role S) {{
          open(n: int) from A to S; {middle}; done() from S to A;
        }}"""

    def connect():
        far = own(RawLink(it.proxy.addresses["S"], "Shop", "A", "S", "peer"))
        return far, own(RawLink(it.proxy.addresses["A"], "Shop", "S", "A", "program"))

    def passes(sender, receiver, *message, session):
        sender.send(*message, session=session)
        assert receiver.take().label == message[1]
        assert not sender.receipt().HasField("refusal")

    old = version("pay(sum: int) from A to S where sum == n; paid() from S to A")
    it = deploy(old, {"S": "-", "A": "-"}, "--role=S")
    far, near = connect()
    passes(far, near, 1, "open", {"n": 7}, session="old")
    it.change(version("owe(k: int) from A to S where k > n"), how)
    if how == "crash":
        far, near = connect()
    passes(far, near, 1, "open", {"n": 7}, session="new")
    for session, label, kind in [("old", "pay", "refinement"), ("new", "pay", "order")]:
        far.send(2, label, {"sum": 8}, session=session)
        assert far.receipt().refusal.kind == kind
    passes(far, near, 3, "pay", {"sum": 7}, session="old")
    passes(far, near, 3, "owe", {"k": 8}, session="new")
    passes(near, far, 1, "paid", session="old")
    for session in ["old", "new"]:
        passes(near, far, 2, "done", session=session)
