"""The store is down, slow, out of reach, or has lost what it held."""

import os
import signal
import time

import pytest

from harness.cable import Cable
from harness.process import free_address, wait_until
from replicas.shop import PRICE, Reply, Sale, metric, readiness

DURABLE = ("--appendonly", "yes", "--appendfsync", "always")


def test_enforce_gives_a_retryable_error_and_excuses_the_deadlines(fleet, valkey, seller):
    a, b = fleet.start(valkey, edits={"1h": "1s"})
    due, asking = Sale().quoted(a), Sale()
    unanswered = asking.begin(a, "/ask", {}, stall=1)
    seller.wait_for(asking.id, "/ask")
    os.kill(valkey.pid, signal.SIGSTOP)
    # The store gets this step when it wakes, long after its caller was refused.
    assert due.order(a) == 503
    fleet.wait_until("store down")
    assert readiness(b).status == 503
    seller.may_answer.set()
    assert (unanswered.result(), due.order(b), Sale().ask(b)) == (502, 503, 503)
    assert (due.id, "/order") not in seller.received
    time.sleep(0.5)

    os.kill(valkey.pid, signal.SIGCONT)
    fleet.wait_until("ok")
    assert (due.order(b), due.order(a), asking.ask(b), asking.order(a)) == (200, 409, 200, 200)
    assert fleet.verdicts() == [("order", "Buyer", "order")]
    assert fleet.records("unchecked") == []
    assert len(a.process.stderr) == 2


def test_a_held_message_is_refused_when_the_store_goes_and_may_come_again(fleet, valkey, own):
    cable = own(Cable(valkey.address))
    [a], [b] = (fleet.start(store, count=1) for store in (cable, valkey))
    sale = Sale().quoted(a)
    held = sale.begin(a, "/paid", {})
    wait_until("it is held", lambda: metric(a, "sessc_held_messages_total") == 1)
    with cable.unplugged():
        assert held.result() == 503
        # The store releases the message, and has yet to hear that it went nowhere.
        assert sale.order(b) == 200
    assert sale.paid(b) == 200
    assert fleet.verdicts() == []


def test_observe_goes_unchecked_and_raises_no_alarm_afterwards(fleet, start_valkey):
    valkey = start_valkey(*DURABLE)
    a, b = fleet.start(valkey, "--mode=observe")
    missed, unseen = Sale().quoted(a), Sale()
    valkey.stop()
    fleet.wait_until("store down")
    assert readiness(a) == Reply(200, "store down: unchecked\n")
    assert (missed.order(a), unseen.ask(a)) == (200, 200)

    start_valkey(*DURABLE, address=valkey.address)
    fleet.wait_until("ok")
    assert (missed.paid(b), unseen.order(b), unseen.paid(a)) == (200, 200, 200)
    assert Sale().order(b) == 200
    fleet.wait_for("violation")
    assert fleet.verdicts() == [("order", "Buyer", "order")]
    assert {record["session"] for record in fleet.records("unchecked")} == {missed.id, unseen.id}


def test_what_a_replica_let_through_while_cut_off_is_not_held_against_anybody(fleet, valkey, own):
    cable = own(Cable(valkey.address))
    [cut_off] = fleet.start(cable, "--mode=observe", count=1)
    [other] = fleet.start(valkey, "--mode=observe", count=1)
    with cable.unplugged():
        fleet.wait_until("store down", [cut_off])
        sale = Sale().quoted(cut_off)
        # To the other replica, this session begins with an order.
        assert (sale.order(other), sale.paid(other)) == (200, 200)
        wait_until("it has judged them", lambda: valkey.cli("KEYS", "*:session:*"))
        time.sleep(1)
    assert other.wait_for("unchecked")["session"] == sale.id
    assert fleet.verdicts() == []


def test_a_reply_is_refused_if_its_replica_was_taken_for_dead(fleet, valkey, seller):
    a, b = fleet.start(valkey)
    sale = Sale()
    first = sale.begin(a, "/ask", {}, stall=1)
    seller.wait_for(sale.id, "/ask")
    os.kill(a.process.pid, signal.SIGSTOP)
    assert sale.ask(b) == 200
    os.kill(a.process.pid, signal.SIGCONT)
    fleet.wait_until("ok")
    seller.may_answer.set()
    assert first.result() == 502
    assert wait_until("the order passes", lambda: sale.order(a) == 200)
    assert fleet.verdicts() == []


@pytest.mark.parametrize("loss", ["everything", "the latest steps"])
def test_a_store_that_loses_data_raises_no_alarm(fleet, start_valkey, loss):
    valkey = start_valkey()
    a, b = fleet.start(valkey)
    behind = Sale().quoted(a)
    if loss == "the latest steps":
        valkey.cli("SAVE")
    assert behind.order(a) == 200
    unknown = Sale().quoted(a)
    valkey.stop(signal.SIGKILL)
    fleet.wait_until("store down")
    start_valkey(address=valkey.address)
    fleet.wait_until("ok")

    assert (behind.paid(b), unknown.order(b)) == (200, 200)
    assert Sale().quoted(a).order(b, PRICE + 1) == 409
    assert fleet.verdicts() == [("refinement", "Buyer", "order")]
    assert {record["session"] for record in fleet.records("unchecked")} == {behind.id, unknown.id}
    assert "may have lost steps" in b.output()


def test_a_session_that_the_server_drops_is_unchecked(fleet, valkey):
    a, b = fleet.start(valkey)
    sale = Sale().quoted(a)
    valkey.cli("DEL", valkey.cli("KEYS", "*:session:*"))
    assert sale.order(b) == 200
    assert fleet.verdicts() == []
    assert [record["session"] for record in fleet.records("unchecked")] == [sale.id]


def test_a_full_store_is_down(fleet, valkey):
    a, b = fleet.start(valkey)
    sale = Sale().quoted(a)
    valkey.cli("CONFIG", "SET", "maxmemory", 1)
    assert sale.order(a) == 503
    fleet.wait_until("store down")
    valkey.cli("CONFIG", "SET", "maxmemory", 0)
    fleet.wait_until("ok")
    assert (sale.order(b), sale.order(a)) == (200, 409)
    assert "OOM" in a.output()


def test_a_replica_can_start_before_its_store(fleet, start_valkey):
    address = free_address()
    [replica] = fleet.start(f"redis://{address}", count=1)
    assert (readiness(replica).status, Sale().ask(replica)) == (503, 503)
    start_valkey(address=address)
    fleet.wait_until("ok")
    assert Sale().quoted(replica).order(replica, PRICE + 1) == 409


def test_observers_that_are_all_restarted_during_an_outage_raise_no_alarm(fleet, start_valkey):
    valkey = start_valkey(*DURABLE)
    [first] = fleet.start(valkey, "--mode=observe", count=1)
    unseen = Sale()
    valkey.stop()
    fleet.wait_until("store down")
    assert unseen.ask(first) == 200
    first.stop()

    # A shorter silence is no outage.
    time.sleep(1)
    start_valkey(*DURABLE, address=valkey.address)
    [second] = fleet.start(valkey, "--mode=observe", count=1)
    wait_until("it has noticed", lambda: "may have lost steps" in second.output())
    assert unseen.order(second) == 200
    assert second.wait_for("unchecked")["session"] == unseen.id
    assert fleet.verdicts() == []


@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_a_call_that_only_an_older_version_binds_is_not_missed(fleet, valkey, own, mode):
    cable = own(Cable(valkey.address))
    [replica] = fleet.start(cable, f"--mode={mode}", count=1)
    sale = Sale().quoted(replica)
    fleet.source.write_text(fleet.source.read_text().replace('"/order"', '"/v2/order"'))
    assert replica.reload()["protocol_changed"]
    with cable.unplugged():
        fleet.wait_until("store down")
        assert sale.order(replica) == {"enforce": 503, "observe": 200}[mode]
    fleet.wait_until("ok")
    if mode == "enforce":
        assert (sale.order(replica), sale.paid(replica)) == (200, 200)
    else:
        assert replica.wait_for("unchecked")["session"] == sale.id
    assert fleet.verdicts() == []


def test_a_replica_serves_only_once_it_has_learnt_the_older_versions(fleet, valkey, own):
    sales = {}
    for path in ["/a", "/b", "/c", "/d", "/e"]:
        [old] = fleet.start(valkey, count=1, edits={'"/order"': f'"{path}"'})
        sales[path] = Sale().quoted(old)
    cable = own(Cable(valkey.address))
    cable.delay = 0.15
    [new] = fleet.start(cable, count=1)
    fleet.wait_until("ok", [new])
    cable.delay = 0
    wrong = [sale.begin(new, path, {"amount": PRICE + 1}) for path, sale in sales.items()]
    assert 200 not in [call.result() for call in wrong]
