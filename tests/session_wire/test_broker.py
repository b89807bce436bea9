"""The broker, as proxies and other programs see it."""

import json
import signal

import grpc
import pytest
import two_buyer

from harness.grpc_peers import connect, fails_with, message_classes
from harness.sessc import ROOT, sessc
from session_wire import Endpoint, Refused

Code = grpc.StatusCode
MESSAGES = message_classes(ROOT / "proto/sessc/v1/broker.proto")
ROUTES = dict.fromkeys(two_buyer.ROLES, "-")


@pytest.fixture(scope="module")
def outline(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ir")
    sessc("compile", two_buyer.PROTOCOL, "--role=Seller", "--target=ir", "-o", folder)
    (file,) = folder.glob("[!.]*.json")
    return json.dumps(json.loads(file.read_text())["outline"])


@pytest.fixture
def party(outline):
    def make(role, address="", endpoint=None):
        names = {"protocol": "TwoBuyer", "role": role, "endpoint": endpoint or address or role}
        return MESSAGES["sessc.v1.Party"](**names, address=address, outline=outline)

    return make


def call(broker, method, request, reply):
    with connect(broker.address) as channel:
        stub = channel.unary_unary(f"/sessc.v1.Broker/{method}")
        return MESSAGES[f"sessc.v1.{reply}"].FromString(stub(request.SerializeToString()))


def register(broker, party):
    return call(broker, "Register", party, "Lease")


def join(broker, party, session=""):
    request = MESSAGES["sessc.v1.JoinRequest"](party=party, session=session)
    return call(broker, "Join", request, "Session")


def test_sessions_take_offers_in_turn_and_keep_them_across_a_crash(broker, party):
    it = broker("--offer=TwoBuyer.Buyer2=https://buyer.example")
    sellers = ["127.0.0.1:1", "127.0.0.1:2"]
    for address in sellers:
        assert register(it, party("Seller", address)).ttl_ms == 15_000
    sessions = [join(it, party("Buyer1")) for _ in range(4)]
    assert len({session.id for session in sessions}) == 4
    assert [dict(session.peers) for session in sessions] == [
        {"Seller": address, "Buyer2": "https://buyer.example"} for address in sellers * 2
    ]
    it.stop(signal.SIGKILL)
    with (it.folder / ".sessc/broker/broker.log").open("ab") as log:
        log.write(b"\x40\x00\x00\x00half a frame")
    it.start()
    assert join(it, party("Seller", sellers[1]), sessions[1].id) == sessions[1]
    assert join(it, party("Buyer1")).peers["Seller"] in sellers
    with fails_with(Code.ALREADY_EXISTS):
        join(it, party("Buyer1", endpoint="another buyer"), sessions[0].id)


def test_an_offer_lasts_only_while_its_proxy_does(broker, run, party):
    it = broker("--ttl=1s")
    for stop, event in ((signal.SIGTERM, "withdrawn"), (signal.SIGKILL, "expired")):
        seller = run(two_buyer.PROTOCOL, "--role=Seller", ROUTES, f"--broker={it.address}")
        assert join(it, party("Buyer1")).peers == {"Seller": seller.addresses["Seller"]}
        seller.stop(stop)
        assert it.wait_for(event)["address"] == seller.addresses["Seller"]
        assert join(it, party("Buyer1")).peers == {}


def test_a_proxy_registers_again_with_a_broker_that_has_forgotten_it(broker, run):
    it = broker("--ttl=1s", "--state=memory")
    advertised = "--advertise=seller.example:7000"
    run(two_buyer.PROTOCOL, "--role=Seller", ROUTES, f"--broker={it.address}", advertised)
    it.stop()
    it.start()
    assert it.wait_for("registered")["address"] == "seller.example:7000"


def test_another_protocol_is_turned_away_with_the_difference(broker, run, tmp_path):
    it = broker()
    option = f"--broker={it.address}"
    seller = run(two_buyer.PROTOCOL, "--role=Seller", ROUTES, option)
    text, edited = two_buyer.PROTOCOL.read_text(), tmp_path / "edited.scr"
    edited.write_text("// The same.\n" + text.replace("  ", "\t").replace(" <= ", "<="))
    run(edited, "--role=Buyer1", ROUTES, option).stop()

    edited.write_text(text.replace("days: int", "days: string"))
    command = ["run", edited, "--role=Buyer1", "--route=Seller=127.0.0.1:0,-", option]
    assert (
        "after `title, quote, quote, share, buy`, yours has `date(days: string) from Seller to "
        "Buyer2` in place of `date(days: int) from Seller to Buyer2`"
    ) in sessc(*command, cwd=tmp_path, expect=2).stderr
    assert it.wait_for("turned_away")["role"] == "Buyer1"
    seller.stop()
    run(edited, "--role=Buyer1", ROUTES, option)


def test_a_message_to_a_role_that_nobody_offers_can_be_sent_again(own, broker, run):
    option = f"--broker={broker().address}"
    proxy = run(two_buyer.PROTOCOL, "--role=Buyer1", ROUTES, option)
    buyer = own(Endpoint("TwoBuyer", "Buyer1", {"Seller": proxy.addresses["Seller"]}))
    with pytest.raises(Refused, match="nobody offers Seller") as caught:
        buyer.send("s", "Seller", "title", name="Emma")
    assert (caught.value.refusal.retryable, caught.value.refusal.indefinite) == (True, False)
    proxy = run(two_buyer.PROTOCOL, "--role=Seller", ROUTES, option)
    seller = own(Endpoint("TwoBuyer", "Seller", {"Buyer1": proxy.addresses["Buyer1"]}))
    buyer.send("s", "Seller", "title", name="Emma")
    assert seller.receive("s", "Buyer1") == ("title", {"name": "Emma"})


def test_invited_roles_need_no_broker(own, broker, run):
    it, wires = broker(), {}
    for role in two_buyer.ROLES:
        proxy = run(two_buyer.PROTOCOL, f"--role={role}", ROUTES, f"--broker={it.address}")
        peers = {peer: address for peer, address in proxy.addresses.items() if peer != role}
        wires[role] = own(Endpoint("TwoBuyer", role, peers))
    wires["Buyer1"].send("s", "Seller", "title", name="Emma")
    it.stop(signal.SIGKILL)
    wires["Seller"].send("s", "Buyer1", "quote", price=30)
    wires["Seller"].send("s", "Buyer2", "quote", cost=30)
    wires["Buyer1"].send("s", "Buyer2", "share", part=0)
    assert two_buyer.buyer2(wires["Buyer2"], "s") == "Buyer2 will not pay 30"


@pytest.mark.parametrize(
    ("field", "value"),
    [("address", "no port"), ("endpoint", ""), ("role", "x" * 513), ("outline", "{")],
    ids=["address", "endpoint", "role", "outline"],
)
def test_a_malformed_party_is_refused_by_field(broker, party, field, value):
    bad = party("Seller", "127.0.0.1:1")
    setattr(bad, field, value)
    with fails_with(Code.INVALID_ARGUMENT) as caught:
        register(broker(), bad)
    assert f"`{field}`" in caught.value.details()


def test_wrong_options_are_named(broker, tmp_path):
    assert "PROTOCOL.ROLE=ADDR" in sessc("broker", "--offer=Seller=a:1", expect=2).stderr
    broker()
    assert "in use" in sessc("broker", "--listen=127.0.0.1:0", cwd=tmp_path, expect=2).stderr
