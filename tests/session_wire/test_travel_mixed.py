"""A gRPC customer, a Thrift agent and an HTTP provider with no proxy, meeting through a broker."""

import itertools
import random
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
import travel_mixed
from programs import CURSED_CARD, DECLINED_CARD, FLIGHTS, Agent, Customer, Provider
from thrift.Thrift import TType

from harness.cable import Cable
from harness.grpc_peers import connect, fails_with
from harness.process import PATIENCE, wait_until
from harness.sessc import binary

Code = grpc.StatusCode


@pytest.fixture
def scene(own, run, broker, tmp_path):
    class Scene:
        def __init__(self, *edits, more="", through_broker=True):
            protocol = travel_mixed.hurried_copy(tmp_path)
            text = protocol.read_text()
            for old, new in edits:
                assert old in text
                text = text.replace(old, new)
            protocol.write_text(text + more)
            self.agent, self.provider = own(Agent()), own(Provider())
            options, routes = [], {"Agent": "-", "Provider": "-"}
            if through_broker:
                self.broker = broker(f"--offer=Travel.Provider={self.provider.address}")
                options = [f"--broker={self.broker.address}"]
            self.office = run(
                protocol, "--component=Office", {"Agent": self.agent.address}, *options
            )
            if not through_broker:
                self.cable = own(Cable(self.office.addresses["Agent"]))
                routes = {"Agent": self.cable.address, "Provider": self.provider.address}
            self.app = run(protocol, "--component=App", routes, *options)
            self.channels = [own(connect(self.app.addresses[callee])) for callee in routes]

        def customer(self, booking="b1"):
            return Customer(*self.channels, booking)

        def blamed(self):
            records = self.app.all_violations() + self.office.all_violations()
            return [(record["kind"], record["blame"], record["label"]) for record in records]

    return Scene


UNHURRIED = [("t <= 3s", "t <= 6m"), ("t > 3s", "t > 6m"), ("within 5s", "within 5m")]


def test_the_demo():
    command = [sys.executable, travel_mixed.__file__, binary("sessc")]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert [line.strip() for line in lines if "blamed" in line] == [
        "refinement violation, blamed on Customer",
        "timing violation, blamed on Customer",
        "payload violation, blamed on Provider",
    ]


def test_good_bookings_raise_no_alarm(scene):
    it = scene(*UNHURRIED)

    def book(number):
        customer = it.customer(f"b{number}")
        assert customer.search("LHR", "JFK") == FLIGHTS
        token = customer.select("VS3")
        assert token == f"b{number}/VS3"
        if number % 2:
            assert customer.book(token) == 17
        else:
            with fails_with(Code.ABORTED) as caught:
                customer.book(token, DECLINED_CARD)
            assert caught.value.details() == "the card was declined"

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(book, range(40)))
    assert it.blamed() == []
    assert (len(it.agent.calls), len(it.provider.calls)) == (80, 40)


def test_a_forged_token_is_blamed_on_the_customer(scene):
    it = scene(*UNHURRIED)
    customer = it.customer()
    customer.search("LHR", "JFK")
    token = customer.select("VS3")
    with fails_with(Code.FAILED_PRECONDITION):
        customer.book("forged")
    assert it.provider.calls == []
    assert customer.book(token) == 17
    assert it.blamed() == [("refinement", "Customer", "book")]


def test_a_late_select_is_blamed_on_the_customer(scene):
    it = scene(("3s", "200ms"))
    customer = it.customer()
    customer.search("LHR", "JFK")
    time.sleep(0.3)
    with fails_with(Code.FAILED_PRECONDITION):
        customer.select("VS3")
    customer.give_up()
    assert it.agent.calls == [("b1", "search"), ("b1", "expire")]
    assert it.provider.calls == [("b1", "/releases")]
    assert it.blamed() == [("timing", "Customer", "select")]


def test_a_malformed_reply_is_blamed_on_the_provider(scene):
    it = scene(*UNHURRIED)
    customer = it.customer()
    customer.search("LHR", "JFK")
    with fails_with(Code.INTERNAL):
        customer.book(customer.select("VS3"), CURSED_CARD)
    assert it.blamed() == [("payload", "Provider", "ok")]


def test_the_agents_bad_reply_crosses_the_wire_and_a_retry_passes(scene):
    it = scene(*UNHURRIED)

    def not_text(protocol, *_):
        protocol.writeFieldBegin("success", TType.STRING, 0)
        protocol.writeBinary(b"\xff")
        protocol.writeFieldStop()

    customer = it.customer()
    customer.search("LHR", "JFK")
    it.agent.write_result = not_text
    with fails_with(Code.INTERNAL):
        customer.select("VS3")
    del it.agent.write_result
    assert customer.book(customer.select("VS3")) == 17
    assert it.blamed() == [("payload", "Agent", "providerRef")]


def test_a_retry_is_answered_without_the_agent(scene):
    it = scene(*UNHURRIED)
    customer = it.customer()
    assert customer.search("LHR", "JFK") == customer.search("LHR", "JFK") == FLIGHTS
    assert (it.agent.calls, it.blamed()) == ([("b1", "search")], [])


def test_under_abort_the_agents_proxy_learns_of_a_forged_token(scene):
    it = scene(*UNHURRIED, more="on violation abort;\n")
    customer = it.customer()
    customer.search("LHR", "JFK")
    token = customer.select("VS3")
    with fails_with(Code.FAILED_PRECONDITION):
        customer.book("forged")
    with fails_with(Code.FAILED_PRECONDITION) as caught:
        customer.book(token)
    assert "aborted, and Customer is to blame" in caught.value.details()
    assert it.office.wait_for("aborted")["blame"] == "Customer"
    assert it.provider.calls == []


def test_under_abort_a_silent_agent_leaves_nobody_waiting(scene):
    it = scene(("within 5s", "within 200ms"), more="on violation abort;\n")
    released = threading.Event()
    it.agent.write_result = lambda *_: released.wait(PATIENCE)
    with pytest.raises(grpc.RpcError) as caught:
        it.customer().search("LHR", "JFK")
    released.set()
    assert "aborted, and Agent is to blame" in caught.value.details()
    assert set(it.blamed()) == {("timing", "Agent", "results")}


def test_running_sessions_outlive_the_broker(scene):
    it = scene(*UNHURRIED)
    customer = it.customer()
    customer.search("LHR", "JFK")
    it.broker.stop(signal.SIGKILL)
    for proxy in (it.app, it.office):
        proxy.stop(signal.SIGKILL)
        proxy.start()
    assert persistently(lambda: customer.select("VS3")) == "b1/VS3"
    assert customer.book("b1/VS3") == 17
    with fails_with(Code.UNAVAILABLE) as caught:
        it.customer("b2").search("LHR", "JFK")
    assert "the broker cannot be reached" in caught.value.details()
    it.broker.start()
    assert it.customer("b2").search("LHR", "JFK") == FLIGHTS
    assert it.blamed() == []


def persistently(call):
    def attempt():
        try:
            return call()
        except grpc.RpcError as error:
            if error.code() not in (Code.UNAVAILABLE, Code.CANCELLED):
                raise

    return wait_until("a retry to pass", attempt)


@pytest.mark.parametrize("trouble", ["cuts", "restarts", "crashes"])
def test_retrying_customers_raise_no_alarm_under_load(scene, trouble):
    it = scene(*UNHURRIED, through_broker=False)
    chance, numbers, finished, enough = random.Random(2), itertools.count(), [], threading.Event()

    def shop():
        while not enough.is_set():
            booking = f"b{next(numbers)}"
            customer = it.customer(booking)
            assert persistently(lambda c=customer: c.search("LHR", "JFK")) == FLIGHTS
            assert persistently(lambda c=customer: c.select("VS3")) == f"{booking}/VS3"
            finished.append(booking)

    with ThreadPoolExecutor() as pool:
        workers = [pool.submit(shop) for _ in range(6)]

        def progress():
            goal = len(finished) + 10
            wait_until("bookings", lambda: len(finished) >= goal or any(w.done() for w in workers))

        try:
            for _ in range(14):
                progress()
                if trouble == "cuts":
                    it.cable.lose_some_and_cut()
                else:
                    proxy = chance.choice([it.app, it.office])
                    proxy.stop(signal.SIGKILL if trouble == "crashes" else signal.SIGTERM)
                    proxy.start()
        finally:
            enough.set()
        for worker in workers:
            worker.result()
    assert it.blamed() == []
    # Only the death of the agent's proxy in mid-call leaves a call's fate unknown.
    if trouble != "crashes":
        reserved = Counter(booking for booking, method in it.agent.calls if method == "reserve")
        assert reserved == Counter(finished)
