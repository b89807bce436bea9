"""gRPC bookings, with each call sent to any of three replicas."""

import random
import signal
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from harness.grpc_peers import Server, connect
from harness.proxy import Proxy
from harness.sessc import binary
from travel.peers import BOOK, CARD, HANDLERS, SEARCH, SELECT, TRAVEL, Booking, decode, encode


class Balancer:
    """Channels by callee, each time to any replica that is left."""

    def __init__(self, own, replicas):
        self.replicas = replicas
        self.live = [{to: own(connect(at)) for to, at in it.addresses.items()} for it in replicas]
        self._random = random.Random(1)

    def __getitem__(self, callee):
        return self._random.choice(self.live)[callee]


@pytest.fixture
def deploy(own, tmp_path):
    server = own(Server(HANDLERS))

    def deploy(count, *options, command=None):
        command = command or [binary("sessc"), "run", TRAVEL / "travel.scr", "--role=Customer"]
        upstreams = dict.fromkeys(("Agent", "Provider"), server.address)
        replicas = [own(Proxy(command, upstreams, tmp_path, options)) for _ in range(count)]
        return Balancer(own, replicas)

    deploy.server = server
    return deploy


def play(balancer, number):
    """A customer who makes some mistakes, as its number decides. Gives each call's status."""
    chance, booking, token = random.Random(number), Booking(balancer), "none"
    booking.metadata = (("x-session-id", f"session-{number}"),)
    plan = ["search", "select", "book"]
    mistakes = ["search", "select", "book", "wrong flight", "wrong token", "nowhere"]
    for mistake in chance.sample(mistakes, chance.randrange(3)):
        plan.insert(chance.randrange(len(plan) + 1), mistake)
    statuses = []
    for step in plan:
        method, body = {
            "search": (SEARCH, encode("SearchRequest", origin="A", destination="B")),
            "nowhere": (SEARCH, encode("SearchRequest", origin="A", destination="A")),
            "select": (SELECT, encode("SelectRequest", flight="BA502")),
            "wrong flight": (SELECT, encode("SelectRequest", flight="XX1")),
            "book": (BOOK, encode("BookRequest", token=token, payment={"card": CARD})),
            "wrong token": (BOOK, encode("BookRequest", token="?", payment={"card": CARD})),
        }[step]
        call = booking.begin(method, body)
        statuses.append((step, call.code()))
        if method == SELECT and call.code() == grpc.StatusCode.OK:
            token = decode("SelectReply", call.result()).ref
    return statuses


def violations(balancer):
    for replica in balancer.replicas:
        replica.stop()
    records = [record for it in balancer.replicas for record in it.records("violation")]
    return sorted((it["session"], it["kind"], it["blame"], it["reason"]) for it in records)


def test_three_replicas_of_which_one_is_killed_give_the_verdicts_of_one_proxy(deploy, valkey):
    single, fleet = deploy(1, "--state=memory"), deploy(3, f"--state=redis://{valkey.address}")
    with ThreadPoolExecutor(16) as pool:
        expected = list(pool.map(lambda number: play(single, number), range(96)))
        seen = list(pool.map(lambda number: play(fleet, number), range(48)))

        # These sessions begin on the replica that dies, and end on the others.
        halves = [Booking(fleet.live[0]) for _ in range(8)]
        tokens = [half.reserve() for half in halves]
        fleet.live.pop(0)
        fleet.replicas[0].stop(signal.SIGKILL)
        for half, token in zip(halves, tokens, strict=True):
            rest = Booking(fleet)
            rest.metadata = half.metadata
            rest.book(token)
        seen += pool.map(lambda number: play(fleet, number), range(48, 96))

    assert seen == expected
    assert len(violations(single)) > 40
    assert violations(fleet) == violations(single)
    assert not any(replica.records("unchecked") for replica in fleet.replicas)


def test_of_racing_bookings_exactly_one_passes(deploy, valkey):
    fleet = deploy(3, f"--state=redis://{valkey.address}")

    def race(_):
        booking = Booking(fleet)
        body = encode("BookRequest", token=booking.reserve(), payment={"card": CARD})
        stubs = [channels["Provider"].unary_unary(BOOK) for channels in fleet.live]
        calls = [stub.future(body, metadata=booking.metadata) for stub in stubs]
        return sorted(call.code().name for call in calls)

    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(race, range(40)))
    assert outcomes == [["FAILED_PRECONDITION", "FAILED_PRECONDITION", "OK"]] * 40
    assert sum(call.method == BOOK for call in deploy.server.received) == 40
    assert len(violations(fleet)) == 80


def test_generated_proxies_share_sessions(deploy, valkey, builder):
    command = [builder.build(TRAVEL / "travel.scr") / "customer-proxy"]
    fleet = deploy(2, f"--state=redis://{valkey.address}", command=command)
    first, second = (Booking(channels) for channels in fleet.live)
    second.metadata = first.metadata
    second.book(first.reserve())
    assert violations(fleet) == []
    assert not any(replica.records("unchecked") for replica in fleet.replicas)
