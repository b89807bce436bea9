"""Programs that speak the session wire themselves, each behind a proxy."""

import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import two_buyer

from harness.cable import Cable
from harness.process import wait_until
from harness.proxy import Proxy
from harness.sessc import binary
from session_wire import Aborted, Endpoint, Refused

EXPLICIT = """
explicit global protocol Relay(role C, role S, role Store) {
  hello() connect C to S;
  choice at S {
    connect S to Store;
    fetch(int) from S to Store;
    item(string) from Store to S;
    disconnect S and Store;
    found(string) from S to C;
  } or {
    missing() from S to C;
  }
  disconnect C and S;
}
"""


class Market:
    """Buyer2's proxy dials the seller's. Buyer1's dials both, and has no listener."""

    def __init__(self, own, run, protocol=two_buyer.PROTOCOL):
        self.seller = run(protocol, "--role=Seller", {"Seller": "-", "Buyer1": "-"})
        self.cables = [own(Cable(self.seller.addresses["Seller"])) for _ in range(2)]
        routes = {"Buyer2": "-", "Seller": self.cables[0].address}
        self.buyer2 = run(protocol, "--role=Buyer2", routes)
        self.cables.append(own(Cable(self.buyer2.addresses["Buyer2"])))
        routes = {"Seller": self.cables[1].address, "Buyer2": self.cables[2].address}
        self.buyer1 = run(protocol, "--role=Buyer1", routes)
        self.proxies = [self.seller, self.buyer2, self.buyer1]
        doors = [self.seller.addresses["Buyer1"], self.buyer2.addresses["Seller"]]
        doors.append(self.buyer1.addresses["Seller"])
        self.wires = {}
        for role, door in zip(two_buyer.ROLES, doors, strict=True):
            self.cables.append(own(Cable(door)))
            peers = {peer: self.cables[-1].address for peer in two_buyer.ROLES if peer != role}
            self.wires[role] = own(Endpoint("TwoBuyer", role, peers))

    def play(self, session, name, part):
        with ThreadPoolExecutor() as pool:
            selling = pool.submit(two_buyer.seller, self.wires["Seller"], session)
            deciding = pool.submit(two_buyer.buyer2, self.wires["Buyer2"], session)
            assert (
                two_buyer.ask_price(self.wires["Buyer1"], session, name) == two_buyer.PRICES[name]
            )
            self.wires["Buyer1"].send(session, "Buyer2", "share", part=part)
            selling.result()
            return deciding.result()


def test_the_demo():
    command = [sys.executable, two_buyer.__file__, binary("sessc")]
    output = subprocess.check_output(command, text=True)
    assert "Buyer2 pays 15, and the book comes in 3 days" in output
    assert "Buyer1 offers 100, and is refused" in output
    assert "Buyer2 will not pay 45" in output


def test_a_share_that_overtakes_the_quote_waits_for_it(own, run):
    market = Market(own, run)
    seller, buyer2, buyer1 = market.wires.values()
    buyer1.send("s", "Seller", "title", name="Emma")
    assert seller.invitation() == "s"
    seller.send("s", "Buyer1", "quote", price=30)
    buyer1.send("s", "Buyer2", "share", part=10)
    assert buyer2.unread() == 0
    with pytest.raises(Refused) as caught:
        seller.send("s", "Buyer2", "quote", cost=40)
    assert (caught.value.refusal.blame, caught.value.refusal.source[:14]) == (
        "Seller",
        "two-buyer.scr:",
    )
    seller.send("s", "Buyer2", "quote", cost=30)
    assert buyer2.receive("s", "Seller") == ("quote", {"cost": 30})
    assert buyer2.receive("s", "Buyer1") == ("share", {"part": 10})
    assert [len(proxy.all_violations()) for proxy in market.proxies] == [1, 0, 0]


def test_under_abort_every_waiting_program_learns_who_is_to_blame(own, run, tmp_path):
    protocol = tmp_path / "strict.scr"
    protocol.write_text(two_buyer.PROTOCOL.read_text() + "on violation abort;\n")
    seller, buyer2, buyer1 = Market(own, run, protocol).wires.values()
    buyer1.send("s", "Seller", "title", name="Emma")
    seller.send("s", "Buyer1", "quote", price=30)
    seller.send("s", "Buyer2", "quote", cost=30)
    with pytest.raises(Refused) as refused:
        buyer1.send("s", "Buyer2", "share", part=31)
    assert refused.value.refusal.aborted
    for wire, awaited in ((seller, "Buyer2"), (buyer2, "Buyer1")):
        with pytest.raises(Aborted) as caught:
            wire.receive("s", awaited)
        assert caught.value.blame == "Buyer1"


@pytest.mark.parametrize("trouble", ["cuts", "restarts", "crashes"])
def test_nothing_is_lost_or_repeated_under_load(own, run, trouble):
    market = Market(own, run)
    chance, finished, enough = random.Random(1), [], threading.Event()

    def shop(worker):
        for number in iter(lambda: None if enough.is_set() else len(finished), None):
            name, part = [("Emma", 15), ("Ulysses", 45)][number % 2]
            outcome = market.play(f"{worker}-{number}", name, part)
            assert ("pays 15" if name == "Emma" else "will not pay 45") in outcome
            finished.append(outcome)

    with ThreadPoolExecutor() as pool:
        workers = [pool.submit(shop, worker) for worker in range(6)]

        def progress():
            goal = len(finished) + 3
            wait_until("sessions", lambda: len(finished) >= goal or any(w.done() for w in workers))

        try:
            for _ in range(18):
                progress()
                if trouble == "cuts":
                    cable = chance.choice(market.cables)
                    cable.lose_some_and_cut()
                else:
                    proxy = chance.choice(market.proxies)
                    proxy.stop(signal.SIGKILL if trouble == "crashes" else signal.SIGTERM)
                    proxy.start()
        finally:
            enough.set()
        for worker in workers:
            worker.result()
    assert [proxy.all_violations() for proxy in market.proxies] == [[], [], []]
    assert [wire.unread() for wire in market.wires.values()] == [0, 0, 0]


def test_a_peer_that_has_lost_its_store_fails_the_session_and_serves_new_ones(own, run):
    market = Market(own, run)
    seller, _, buyer1 = market.wires.values()
    buyer1.send("s", "Seller", "title", name="Emma")
    seller.send("s", "Buyer1", "quote", price=30)
    seller.send("s", "Buyer2", "quote", cost=30)
    buyer1.send("s", "Buyer2", "share", part=10)
    market.seller.stop()
    (market.seller.folder / ".sessc").rename(market.seller.folder / "gone")
    market.seller.start()
    with pytest.raises(Refused, match="Seller has restarted, and has lost this session"):
        market.wires["Buyer2"].send("s", "Seller", "quit")
    assert "pays 15" in market.play("next", "Emma", 15)


def test_connect_and_disconnect_with_generated_proxies(own, builder, tmp_path):
    protocol = tmp_path / "relay.scr"
    protocol.write_text(EXPLICIT)
    binaries = builder.build(protocol)

    def start(role, routes):
        return own(Proxy([binaries / f"{role.lower()}-proxy"], routes, tmp_path / role))

    store = start("Store", {"Store": "-", "S": "-"})
    server = start("S", {"S": "-", "Store": store.addresses["Store"]})
    client = start("C", {"S": server.addresses["S"]})
    c = own(Endpoint("Relay", "C", {"S": client.addresses["S"]}))
    s = own(Endpoint("Relay", "S", dict.fromkeys(["C", "Store"], server.addresses["Store"])))
    shelf = own(Endpoint("Relay", "Store", {"S": store.addresses["S"]}))

    c.send("short", "S", "hello")
    s.send("short", "C", "missing")
    c.send("long", "S", "hello")
    with pytest.raises(Refused, match="out of order"):
        s.send("long", "Store", "fetch", _0=1)
    s.send("long", "Store", "connect")
    s.send("long", "Store", "fetch", _0=1)
    assert shelf.invitation() == "long"
    shelf.send("long", "S", "item", _0="tea")
    s.send("long", "C", "found", **s.receive("long", "Store")[1])
    assert c.receive("long", "S") == ("found", {"_0": "tea"})
    with pytest.raises(Refused, match="the session has ended"):
        s.send("long", "Store", "fetch", _0=2)
