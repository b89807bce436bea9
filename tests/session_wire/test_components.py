"""HTTP programs whose proxies mediate, overlap or mix wires, with the test as their peer."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPConnection

import pytest
from programs import Provider

from harness.process import PATIENCE, wait_until
from harness.raw_link import RawLink

ORDER = """
global protocol P(role C, role S) {
  hello(version: int) from C to S;
  item(sku: int) from C to S;
  address(city: string) from C to S;
  receipt(id: int) from S to C;
}
wire Old: http {
  session = header["x-booking"];
  address = request POST "/ship";
  item = request PUT "/buy";
  receipt = reply item;
}
component Legacy plays C {
  speaks Old;
  local protocol { address(city: string) to S; item(sku: int) to S; receipt(id: int) from S; }
  reorder address, item;
  insert hello(version = 1);
  answer address with 200 "{}";
}
"""
CALLS = """
use concurrency;
global protocol P(role C, role S) {
  many { ask(n: int) from C to S; tell(n: int) from S to C; }
  pay() from C to S;
}
wire Web: http {
  session = header["x-booking"];
  ask = request PUT "/ask";
  tell = reply ask;
  pay = request POST "/pay" once;
}
component App plays C { speaks Web; }
"""
MIXED = """
global protocol P(role C, role S, role Log) {
  release() from C to S;
  note() from Log to S;
}
wire Web: http { session = header["x-booking"]; release = request POST "/releases"; }
link C, S over Web;
"""


def call(proxy, method, path, **body):
    with closing(HTTPConnection(proxy.addresses["S"], timeout=PATIENCE)) as connection:
        connection.request(method, path, json.dumps(body), {"x-booking": "s"})
        response = connection.getresponse()
        text = response.read()
        return json.loads(text or "{}") if response.status < 300 else response.status


@pytest.fixture
def start(run, tmp_path):
    def start(source, *arguments):
        (tmp_path / "p.scr").write_text(source)
        return run(tmp_path / "p.scr", *arguments)

    return start


@pytest.fixture
def pool():
    pool = ThreadPoolExecutor()
    yield pool
    pool.shutdown(wait=False)


@pytest.mark.parametrize("crash_at", [None, "hello", "item", "address"])
def test_a_mediator_sends_each_message_once_across_a_crash(own, start, pool, crash_at):
    proxy = start(ORDER, "--component=Legacy", {"C": "-", "S": "-"})
    seller = own(RawLink(proxy.addresses["C"], "P", "S", "C", "seller"))

    def shop():
        for method, path, body in (
            ("POST", "/ship", {"city": "Ely"}),
            ("PUT", "/buy", {"sku": 2**62}),
        ):
            outcome = None
            while outcome is None:
                with suppress(OSError):
                    outcome = call(proxy, method, path, **body)
        return outcome

    shopping, seen = pool.submit(shop), []
    for label in ("hello", "item", "address"):
        envelope = seller.envelope()
        if label == crash_at:
            proxy.stop(signal.SIGKILL)
            proxy.start()
            seller = own(RawLink(proxy.addresses["C"], "P", "S", "C", "seller"))
            assert seller.envelope() == envelope
        seller.answer(envelope)
        seen.append((envelope.label, json.loads(envelope.payload)))
    assert seen == [
        ("hello", {"version": "1"}),
        ("item", {"sku": str(2**62)}),
        ("address", {"city": "Ely"}),
    ]
    seller.send(1, "receipt", {"id": "9"})
    assert not seller.receipt().HasField("refusal")
    assert shopping.result(PATIENCE) == {"id": 9}
    assert proxy.all_violations() == []


def test_each_answer_reaches_the_call_of_its_own_run(own, start, pool):
    proxy = start(CALLS, "--component=App", {"C": "-", "S": "-"})
    server = own(RawLink(proxy.addresses["C"], "P", "S", "C", "server"))
    calls = [pool.submit(call, proxy, "PUT", "/ask", n=n) for n in range(4)]
    asks = [server.take() for _ in calls]
    assert len({ask.run for ask in asks}) == 4
    for sequence, ask in enumerate(reversed(asks), 1):
        server.send(sequence, "tell", ask.payload, run=ask.run)
    assert [done.result(PATIENCE) for done in calls] == [{"n": n} for n in range(4)]


def test_a_retry_shares_the_answer_of_a_call_that_is_still_open(own, start, pool):
    source = CALLS.replace("many {", "").replace("to C; }", "to C;")
    proxy = start(source, "--component=App", {"C": "-", "S": "-"}, "--admin=127.0.0.1:0")
    server = own(RawLink(proxy.addresses["C"], "P", "S", "C", "server"))
    calls = [pool.submit(call, proxy, "PUT", "/ask", n=1) for _ in range(2)]
    server.envelope()
    wait_until("both", lambda: sum(v for k, v in proxy.metrics().items() if "_bound_c" in k) == 2)
    server.send(1, "tell", {"n": 5})
    assert [done.result(PATIENCE) for done in calls] == [{"n": 5}] * 2


def test_a_once_call_whose_fate_is_unknown_cannot_be_made_again(own, start, pool):
    proxy = start(CALLS, "--component=App", {"C": "-", "S": "-"})
    server = own(RawLink(proxy.addresses["C"], "P", "S", "C", "server"))
    paying = pool.submit(call, proxy, "POST", "/pay")
    server.answer(server.envelope(), refusal={"indefinite": True, "code": 14})
    assert paying.result(PATIENCE) >= 500
    assert call(proxy, "POST", "/pay") == 409


def test_a_role_takes_a_declared_wire_and_the_session_wire_side_by_side(own, start):
    program = own(Provider())
    proxy = start(MIXED, "--role=S", {"S": program.address, "S/session": "-", "Log": "-"})
    log = own(RawLink(proxy.addresses["S/session"], "P", "Log", "S", "log"))
    inbox = own(RawLink(proxy.addresses["Log"], "P", "S", "Log", "program"))
    log.send(1, "note")
    assert log.receipt().held
    assert call(proxy, "POST", "/releases") == {}
    assert (inbox.take().label, program.calls) == ("note", [("s", "/releases")])


def test_proxies_that_do_not_translate_meet_at_a_broker(own, start, broker):
    option = f"--broker={broker().address}"
    source = MIXED.replace(", role Log", "").replace("note() from Log to S;", "")
    client = start(source, "--role=C", {"S": "-"}, option, "--mode=observe")
    for _ in range(2):
        program = own(Provider())
        server = start(source, "--role=S", {"S": program.address}, option)
        assert call(client, "POST", "/releases") == {}
        assert program.calls == [("s", "/releases")]
        server.stop()
