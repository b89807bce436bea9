"""What one replica begins, another goes on with."""

import os
import signal
import smtplib
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.process import PATIENCE, wait_until
from harness.proxy import Proxy
from harness.servers import program
from harness.sessc import ROOT, binary
from replicas.shop import PRICE, Sale, fetch, metric
from smtp.mail_server import MailServer

ORDER = ("/order", {"amount": PRICE})


def test_values_and_retries_carry_over(fleet, valkey):
    a, b = fleet.start(valkey, "--record-values")
    sale = Sale().quoted(a)
    assert sale.order(b, PRICE + 1) == 409
    assert sale.order(b, retry="once") == 200
    assert sale.order(a, retry="once") == 200
    assert sale.order(a, retry="again") == 409
    assert sale.paid(b) == 200
    assert fleet.verdicts() == [("order", "Buyer", "order"), ("refinement", "Buyer", "order")]
    assert b.records("violation")[0]["payload"] == {"amount": PRICE + 1}


def test_a_call_that_failed_may_be_sent_again_elsewhere_at_once(fleet, valkey):
    a, b = fleet.start(valkey)
    for status in [400, 500] * 10:
        sale = Sale().quoted(b)
        assert sale.order(a, status=status) == status
        assert sale.order(b) == 200
    assert fleet.verdicts() == []


def test_a_held_message_is_released_by_a_step_elsewhere(fleet, valkey, seller):
    a, b = fleet.start(valkey)
    soon, late = Sale().quoted(a), Sale().quoted(a)
    waits_long = late.begin(a, "/paid", {})
    wait_until("it is held", lambda: metric(a, "sessc_held_messages_total") == 1)
    # This is refused after the tolerance, by when the first message waits for a letter.
    assert Sale().order(b) == 409
    waits_briefly = soon.begin(a, "/paid", {})
    wait_until("it is held", lambda: metric(a, "sessc_held_messages_total") == 2)
    assert all(path == "/ask" for _, path in seller.received)
    assert (soon.order(b), late.order(b)) == (200, 200)
    assert (waits_briefly.result(), waits_long.result()) == (200, 200)
    assert fleet.verdicts() == [("order", "Buyer", "order")]


def test_the_calls_of_a_dead_replica_are_in_doubt_and_its_held_messages_gone(fleet, valkey, seller):
    a, b = fleet.start(valkey)
    repeats, goes_on, held, alive = (Sale().quoted(a) for _ in range(4))
    survivor = alive.begin(b, *ORDER, stall=1)
    for sale in (repeats, goes_on):
        sale.begin(a, *ORDER, stall=1)
        seller.wait_for(sale.id, "/order")
    held.begin(a, "/paid", {})
    wait_until("it is held", lambda: metric(a, "sessc_held_messages_total") == 1)
    a.stop(signal.SIGKILL)

    assert repeats.order(b) == 200
    assert goes_on.paid(b) == 200
    assert (held.order(b), held.paid(b)) == (200, 200)
    # A call that is open on a living replica still counts as happened.
    assert alive.order(b) == 409
    seller.may_answer.set()
    assert survivor.result() == 200
    assert fleet.verdicts() == [("order", "Buyer", "order")]


def test_a_missed_deadline_is_reported_once_after_its_replica_has_gone(fleet, valkey):
    a, b, c = fleet.start(valkey, count=3, edits={"1h": "4s"})
    sales = [Sale().quoted(a) for _ in range(20)]
    a.stop(signal.SIGKILL)
    fleet.wait_for("violation", len(sales))
    assert (sales[0].order(b), sales[1].order(c)) == (409, 409)
    assert fleet.verdicts() == [("timing", "Buyer", "order")] * len(sales)
    assert {it["session"] for it in fleet.records("violation")} == {it.id for it in sales}


def test_clocks_that_disagree_raise_no_alarm(fleet, valkey):
    def skewed(by):
        library = program("faketime").parents[1] / "lib/faketime/libfaketimeMT.so.1"
        wrapper = ["env", f"LD_PRELOAD={library}", f"FAKETIME={by}", "DONT_FAKE_MONOTONIC=1"]
        assert abs(int(subprocess.check_output([*wrapper, "date", "+%s"])) - time.time()) > 7000
        return wrapper

    behind, ahead = (fleet.start(valkey, count=1, wrapper=skewed(by))[0] for by in ("-2h", "+2h"))
    first, second = Sale().quoted(behind), Sale().quoted(ahead)
    assert (first.order(ahead), second.order(behind), second.order(ahead)) == (200, 200, 409)
    assert abs(fleet.wait_for("violation")["at"] - time.time()) < PATIENCE
    assert fleet.verdicts() == [("order", "Buyer", "order")]


def test_an_abort_reaches_a_call_that_is_open_elsewhere(fleet, valkey, seller):
    a, b = fleet.start(valkey, edits={"wire Api": "on violation abort;\nwire Api"})
    sale = Sale().quoted(a)
    waiting = sale.begin(a, *ORDER, stall=1)
    seller.wait_for(sale.id, "/order")
    assert sale.order(b) == 409
    assert waiting.result() == 502
    assert sale.paid(a) == 409
    assert fleet.verdicts() == [("order", "Buyer", "order")]


def test_a_key_that_is_born_in_a_reply_is_known_everywhere(fleet, valkey):
    born = {
        '  session = header["x-session"];\n': "",
        "reply ask;": "reply ask { session = body.id };",
        **{
            f'"/{to}";': f'"/{to}" {{ session = header["x-session"] }};'
            for to in ("order", "paid", "pay")
        },
    }
    a, b = fleet.start(valkey, edits=born)
    sales = [Sale() for _ in range(8)]
    for sale in sales:
        assert sale.ask(a, id=sale.id) == 200
        assert (sale.order(b, PRICE + 1), sale.order(b), sale.paid(a)) == (409, 200, 200)
    assert Sale().order(b) == 200
    assert fleet.verdicts() == [("refinement", "Buyer", "order")] * len(sales)
    assert len(fleet.records("unchecked")) == 1
    assert len(valkey.cli("KEYS", "*:session:*").split()) == len(sales) + 1


def test_many_runs_of_one_session_all_count(fleet, valkey):
    counted = {
        "use timing,": "use concurrency, timing,",
        "ask(item: string) from Buyer to Seller": """
            var n: int = 0;
            many { add() from Buyer to Seller set n = n + 1; }
            ask(total: int) from Buyer to Seller where total == n""",
        "  ask = request": '  add = request POST "/add";\n  ask = request',
    }
    replicas, sale = fleet.start(valkey, count=3, edits=counted), Sale()
    with ThreadPoolExecutor(12) as pool:
        statuses = list(pool.map(lambda n: sale.call(replicas[n % 3], "/add", {}), range(90)))
    assert statuses == [200] * 90
    assert [sale.call(replicas[0], "/ask", {"total": n}) for n in (89, 91, 90)] == [409, 409, 200]


@pytest.mark.parametrize("how", ["another replica", "a reload"])
def test_sessions_finish_under_the_protocol_that_they_began_with(fleet, valkey, how):
    edits = {"amount == price": "amount == price + 1"}
    a, b = fleet.start(valkey)
    old = Sale().quoted(a)
    if how == "a reload":
        fleet.source.write_text(fleet.protocol(edits).read_text())
        os.kill(b.process.pid, signal.SIGHUP)
        b.wait_for("reloaded")
    else:
        b.stop()
        [b] = fleet.start(valkey, count=1, edits=edits)
    new = Sale().quoted(b)
    assert (old.order(b, PRICE + 1), old.order(b, PRICE)) == (409, 200)
    assert (new.order(a, PRICE), new.order(a, PRICE + 1)) == (409, 200)
    assert fleet.verdicts() == [("refinement", "Buyer", "order")] * 2
    assert fleet.records("unchecked") == []


def test_a_conversation_may_begin_with_a_call_that_an_older_replica_leaves_unbound(fleet, valkey):
    greeted = {
        "  ask(item": "  greet() from Buyer to Seller;\n  ask(item",
        "  ask = ": '  greet = request POST "/greet";\n  ask = ',
    }
    [old], [new] = (fleet.start(valkey, count=1, edits=edits) for edits in ({}, greeted))
    sale = Sale()
    assert (sale.call(old, "/greet", {}), sale.ask(new), sale.order(old)) == (200, 200, 200)
    assert Sale().order(new) == 409
    assert fleet.verdicts() == [("order", "Buyer", "order")]


def test_a_deadline_on_a_route_that_has_gone_blames_nobody(own, tmp_path, valkey, seller):
    def start(second, *callees):
        file = tmp_path / f"{len(callees)}.scr"
        binding = 'b = request POST "/b";' if second else ""
        file.write_text(f"""use timing;
            global protocol Two(role C, role A, role B) {{ a() from C to A; {second} }}
            wire Api: http {{ session = header["x-session"]; a = request POST "/a"; {binding} }}
            {" ".join(f"link C, {it} over Api;" for it in callees)}""")
        command = [binary("sessc"), "run", file, "--role=C", f"--state=redis://{valkey.address}"]
        return own(Proxy(command, dict.fromkeys(callees, seller.address), tmp_path))

    old, new = start("b() from C to B within 3s;", "A", "B"), start("", "A")
    assert fetch(old.addresses["A"], "/a", {}, session="s").status == 200
    old.stop()
    assert new.wait_for("unchecked")["session"] == "s"
    assert new.all_violations() == []


def test_sessions_leave_the_store_and_every_key_expires(fleet, valkey):
    a, b = fleet.start(valkey, "--idle=1s", "--remember=1s")
    ended, idle = Sale().quoted(a), Sale()
    assert (ended.order(b), ended.paid(a), ended.paid(b)) == (200, 200, 409)
    assert idle.ask(a, status=500) == 500
    forever = "return redis.call('INFO', 'keyspace')"
    counts = dict(it.split("=") for it in valkey.cli("EVAL", forever, 0).split(":")[1].split(","))
    assert counts["keys"] == counts["expires"]

    wait_until("they are gone", lambda: not valkey.cli("KEYS", "*:session:*"))
    assert valkey.cli("KEYS", "*:timers") == ""
    assert (idle.order(b), ended.ask(b)) == (200, 200)
    assert fleet.verdicts() == [("order", "Bank", "paid")]
    for event in ("incomplete", "unchecked"):
        assert [record["session"] for record in fleet.records(event)] == [idle.id]


def test_the_limit_on_sessions_is_for_all_replicas_and_ended_ones_make_room(fleet, valkey):
    a, b = fleet.start(valkey, "--max-sessions=3")
    sales = [Sale().quoted(a) for _ in range(3)]
    wait_until("they are counted", lambda: metric(b, "sessc_sessions") == 3)
    refused = fetch(b.addresses["Seller"], "/ask", {}, session="fourth")
    assert (refused.status, "limit of 3 sessions" in refused.text) == (503, True)
    assert (sales[0].order(a), sales[0].paid(a)) == (200, 200)
    wait_until("there is room", lambda: Sale().ask(b) == 200)
    wait_until("the ended one goes", lambda: len(valkey.cli("KEYS", "*:session:*").split()) == 3)
    assert fleet.verdicts() == []


def test_observing_replicas_report_each_fault_once_and_refuse_nothing(fleet, valkey):
    a, b = fleet.start(valkey, "--mode=observe")
    good, bad = [Sale() for _ in range(10)], [Sale() for _ in range(10)]
    for sale in good + bad:
        amount = PRICE if sale in good else PRICE + 1
        assert (sale.ask(a), sale.order(b, amount), sale.paid(a)) == (200, 200, 200)
    assert set(fleet.verdicts()) == {("refinement", "Buyer", "order")}
    # On a busy machine the store may have been too slow for some.
    excused = {record["session"] for record in fleet.records("unchecked")}
    blamed = sorted(
        it["session"] for it in fleet.records("violation") if it["session"] not in excused
    )
    assert blamed == sorted(sale.id for sale in bad if sale.id not in excused)


def mail_proxy(own, tmp_path, valkey, *more):
    command = [binary("sessc"), "run", ROOT / "protocols/smtp/smtp.scr", "--role=Client"]
    options = [f"--state=redis://{valkey.address}", *more]
    return own(Proxy(command, {"Server": own(MailServer()).address}, tmp_path, options))


def test_pipelined_commands_are_judged_after_their_client_has_closed_its_side(
    own, tmp_path, valkey
):
    proxy = mail_proxy(own, tmp_path, valkey)
    host, port = proxy.addresses["Server"].split(":")
    client = own(socket.create_connection((host, int(port))))
    client.sendall(b"HELO a\r\nDATA\r\nMAIL FROM:<a@b.test>\r\nQUIT\r\n")
    client.shutdown(socket.SHUT_WR)
    assert [line[:3] for line in own(client.makefile())] == ["220", "250", "503", "250", "221"]
    assert [record["label"] for record in proxy.all_violations()] == ["data"]
    assert valkey.cli("KEYS", "*:session:*") == ""


def test_an_observer_of_lines_keeps_up_with_a_client_that_does_not_wait_for_it(
    own, tmp_path, valkey
):
    proxy = mail_proxy(own, tmp_path, valkey, "--mode=observe")
    with smtplib.SMTP(proxy.addresses["Server"], timeout=PATIENCE) as client:
        client.helo("client.test")
        assert (client.mail("banned@a.test")[0], client.rcpt("bob@b.test")[0]) == (550, 503)
    blamed = [record["label"] for record in proxy.all_violations()]
    # On a busy machine the store may have been too slow.
    assert blamed == ["rcpt"] or proxy.records("unchecked")
