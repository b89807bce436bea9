"""Adapters beside proxies and unmodified gRPC programs, and finding each other through a broker."""

import asyncio
import shutil

import grpc
import pytest

from adapters import samples
from harness.broker import Broker
from harness.certificates import Authority
from harness.grpc_peers import Server, connect, failing
from harness.proxy import Proxy
from harness.sessc import binary
from travel import peers

pytestmark = pytest.mark.timeout(120)

COMPONENTS = """
component App plays Customer { speaks Rpc; }
component Airline plays Provider { speaks Rpc; }
"""


@pytest.fixture
def protocol(tmp_path):
    """Travel with no links, so that every pair of roles is on the session wire."""
    shutil.copy(samples.TRAVEL.with_suffix(".proto"), tmp_path)
    lines = samples.TRAVEL.read_text().splitlines(keepends=True)
    path = tmp_path / "travel.scr"
    path.write_text("".join(it for it in lines if not it.startswith("link")) + COMPONENTS)
    return path


def advisor(package):
    async def advise(start):
        flights = [package.Flight(**flight) for flight in peers.FLIGHTS]
        waiting = await (await start.receive()).next.send_results(flights=flights)
        return await (await waiting.receive()).next.send_provider_ref(ref="r1")

    return advise


async def test_adapters_and_a_proxied_provider_meet_through_a_broker(api, own, protocol, tmp_path):
    c, a = api(samples.TRAVEL, "Customer"), api(samples.TRAVEL, "Agent")
    broker, airline = own(Broker(tmp_path)), own(Server(peers.HANDLERS))
    command = [
        binary("sessc"),
        "run",
        protocol,
        "--component=Airline",
        f"--broker={broker.address}",
    ]
    proxy = own(Proxy(command, {"Provider": airline.address}, tmp_path / "proxy"))
    broker.wait_for("registered")

    async def book(customer):
        async with customer.open() as start:
            choosing = (await (await start.send_search(origin="a", destination="b")).receive()).next
            reference, booking = await (await choosing.send_select(flight="BA502")).receive()
            booked = await booking.send_book(token=reference.ref, card=peers.CARD)
            return (await booked.receive()).message

    async with (
        a.Endpoint(a.SessionWire(listen="127.0.0.1:0", broker=broker.address)) as agent,
        c.Endpoint(c.SessionWire(broker=broker.address)) as customer,
    ):
        serving = asyncio.create_task(agent.serve(advisor(a)))
        assert await book(customer) == c.Ok()
        airline.once(peers.BOOK, failing(grpc.StatusCode.ABORTED, "full"))
        assert await book(customer) == c.Error("full")
        airline.once(peers.BOOK, failing(grpc.StatusCode.PERMISSION_DENIED))
        with pytest.raises(c.Failed) as caught:
            await book(customer)
        assert (caught.value.code, caught.value.indefinite) == (7, False)
        serving.cancel()

        other = tmp_path / "other.scr"
        other.write_text(samples.TRAVEL.read_text().split("wire")[0].replace("Provider", "Auditor"))
        p = api(other, "Auditor")
        with pytest.raises(p.Failed, match="not the Travel that is registered"):
            async with p.Endpoint(p.SessionWire(broker=broker.address)):
                pass
    assert peers.decode("BookRequest", airline.received[0].body).payment.card == peers.CARD
    assert proxy.all_violations() == []


async def test_a_grpc_customer_reaches_a_typed_agent_through_its_proxy(
    api, own, protocol, tmp_path
):
    a = api(samples.TRAVEL, "Agent")
    wire = a.SessionWire(listen="127.0.0.1:0")
    async with a.Endpoint(wire) as agent:
        serving = asyncio.create_task(agent.serve(advisor(a)))
        command = [binary("sessc"), "run", protocol, "--component=App"]
        routes = {"Agent": wire.address, "Provider": wire.address}
        proxy = own(await asyncio.to_thread(Proxy, command, routes, tmp_path / "proxy"))
        booking = peers.Booking({"Agent": own(connect(proxy.addresses["Agent"]))})
        assert await asyncio.to_thread(booking.reserve) == "r1"
        serving.cancel()
    assert proxy.all_violations() == []


async def test_adapters_join_a_broker_and_a_proxy_under_mutual_tls(api, own, protocol, tmp_path):
    c, a = api(samples.TRAVEL, "Customer"), api(samples.TRAVEL, "Agent")
    ca, roles = Authority(tmp_path), ["Customer", "Agent", "Provider"]
    held = {role: ca.issue(f"spiffe://test/{role}", "127.0.0.1") for role in [*roles, "broker"]}
    grants = [f"{role}=spiffe://test/{role}" for role in roles]
    options = [*held["broker"].server_options(), *(f"--identity=Travel.{it}" for it in grants)]
    broker, airline = (
        own(Broker(tmp_path, *options, scheme="https://")),
        own(Server(peers.HANDLERS)),
    )
    at = f"https://{broker.address}"
    command = [binary("sessc"), "run", protocol, "--component=Airline", f"--broker={at}"]
    options = [*held["Provider"].options(), f"--identity={','.join(grants)}"]
    routes = {"Provider": airline.address}
    proxy = own(Proxy(command, routes, tmp_path / "proxy", options, secured=["Provider"]))

    def wire(package, holder, **more):
        return package.SessionWire(broker=at, credentials=holder.channel_credentials(), **more)

    listening = {"listen": "127.0.0.1:0", "server_credentials": held["Agent"].server_credentials()}
    async with (
        a.Endpoint(wire(a, held["Agent"], **listening)) as agent,
        c.Endpoint(wire(c, held["Customer"])) as customer,
        customer.open() as start,
    ):
        serving = asyncio.create_task(agent.serve(advisor(a)))
        choosing = (await (await start.send_search(origin="a", destination="b")).receive()).next
        reference, booking = await (await choosing.send_select(flight="BA502")).receive()
        booked = await booking.send_book(token=reference.ref, card=peers.CARD)
        assert (await booked.receive()).message == c.Ok()
        serving.cancel()
    assert proxy.all_violations() == []

    with pytest.raises(a.Failed, match=r"may not play Travel\.Agent"):
        async with a.Endpoint(wire(a, held["Customer"])):
            pass
    with pytest.raises(ValueError, match="beyond loopback"):
        async with a.Endpoint(a.SessionWire(listen="0.0.0.0:0")):
            pass
