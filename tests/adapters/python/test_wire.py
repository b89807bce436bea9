"""The session wire over real sockets, against a peer that protoc's own classes speak for."""

import asyncio
import json
import subprocess
import sys
from contextlib import asynccontextmanager

import grpc
import pytest

from adapters import identities, samples
from harness.certificates import Anonymous, Authority
from harness.grpc_peers import fails_with, message_classes
from harness.process import Process, free_address
from harness.raw_link import RawLink
from harness.sessc import ROOT, sessc

pytestmark = pytest.mark.timeout(120)

Frame = message_classes(ROOT / "proto/sessc/v1/session.proto")["sessc.v1.Frame"]
SEARCH = {"origin": "Oslo", "destination": "Rome"}


@asynccontextmanager
async def stream(address, endpoint="e1", protocol="Travel"):
    async with grpc.aio.insecure_channel(address) as channel:
        method = "/sessc.v1.SessionWire/Link"
        call = channel.stream_stream(method, Frame.SerializeToString, Frame.FromString)()
        hello = {"protocol": protocol, "from": "Customer", "to": "Agent", "endpoint": endpoint}
        await call.write(Frame(hello=hello))
        assert (await call.read()).hello.to == "Customer"
        yield call
        call.cancel()


async def send(call, sequence, label, payload):
    text = payload if isinstance(payload, str) else json.dumps(payload)
    envelope = {"session": "s1", "from": "Customer", "to": "Agent", "sequence": sequence}
    await call.write(Frame(envelope={**envelope, "label": label, "payload": text}))


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder in which pip has installed the agent's package."""
    folder = tmp_path_factory.mktemp("installed")
    sessc("compile", samples.TRAVEL, "--role", "Agent", "--target", "python", "-o", folder / "src")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", folder / "site", folder / "src"], check=True)
    return folder / "site"


@pytest.fixture
def start_agent(installed, own, tmp_path):
    def start(address="127.0.0.1:0", *variables):
        program = samples.HERE.parent / "travel/agent.py"
        command = ["env", f"PYTHONPATH={installed}", *variables, sys.executable, program, address]
        agent = own(Process(command, tmp_path))
        return agent, agent.wait_until("it listens", lambda: agent.stdout)[0].split()[1]

    return start


async def test_repeats_get_their_receipts_and_unacknowledged_envelopes_are_resent(start_agent):
    _, address = start_agent()
    async with stream(address) as call:
        refused = [("nonsense", {}), ("select", {}), ("search", "{"), ("search", {"origin": None})]
        kinds = []
        for sequence, (label, payload) in enumerate([*refused, ("search", {})], 1):
            await send(call, sequence, label, payload)
            refusal = (await call.read()).receipt.refusal
            assert (refusal.blame, list(refusal.expected)) == ("Customer", ["search"])
            kinds.append(refusal.kind)
        assert kinds == ["order", "order", "payload", "payload", "refinement"]
        await send(call, 9, "search", SEARCH)
        assert (await call.read()) == Frame(receipt={"session": "s1", "sequence": 9})
        results = (await call.read()).envelope
        assert json.loads(results.payload)["flights"][1]["price"] == str(2**53 + 1)
    async with stream(address, endpoint="another") as call:
        await send(call, 10, "select", {"flight": "BA502"})
        assert (await call.read()).receipt.refusal.code == grpc.StatusCode.ALREADY_EXISTS.value[0]
    async with stream(address) as call:
        assert (await call.read()).envelope == results
        await send(call, 5, "search", {})
        assert (await call.read()).receipt.refusal.kind == "refinement"
        await send(call, 9, "search", SEARCH)
        assert (await call.read()) == Frame(receipt={"session": "s1", "sequence": 9})
        await send(call, 0, "search", SEARCH)
        assert await call.code() == grpc.StatusCode.INVALID_ARGUMENT


async def test_a_peer_of_another_protocol_or_role_is_turned_away(api, start_agent):
    _, address = start_agent()
    with pytest.raises(grpc.aio.AioRpcError, match="FAILED_PRECONDITION"):
        async with stream(address, protocol="Other"):
            pass
    c = api(samples.TRAVEL, "Provider")
    with pytest.raises(ValueError, match="'Agent' is no peer of Provider"):
        async with c.Endpoint(c.SessionWire(peers={"Agent": address})):
            pass
    u = api(samples.HERE / "upload.scr", "Client")
    async with (
        u.Endpoint(u.SessionWire(peers={"Store": address})) as client,
        client.open() as start,
    ):
        with pytest.raises(u.Failed, match="is not Store"):
            await start.send_create(quota=1)


async def test_many_bookings_at_once_with_the_installed_agent(api, start_agent):
    c, p = api(samples.TRAVEL, "Customer"), api(samples.TRAVEL, "Provider")
    agent, address = start_agent()
    tokens = []

    async def provide(start):
        book, state = await start.receive()
        tokens.append(book.token)
        return await state.send_ok()

    async def book(start):
        results, state = await (await start.send_search(**SEARCH)).receive()
        reference, state = await (
            await state.send_select(flight=results.flights[1].number)
        ).receive()
        return (await (await state.send_book(token=reference.ref, card="1")).receive()).next

    wire = p.SessionWire(listen="127.0.0.1:0")
    async with p.Endpoint(wire) as provider:
        serving = asyncio.create_task(provider.serve(provide))
        peers = {"Agent": address, "Provider": wire.address}
        async with c.Endpoint(c.SessionWire(peers=peers)) as customer:
            await asyncio.gather(*(customer.run(book) for _ in range(30)))
        serving.cancel()
    assert tokens == ["ref-BA502"] * 30
    agent.stop()
    assert agent.stderr == []


async def test_a_send_waits_for_its_peer_and_fails_if_that_restarts(api, start_agent):
    c, address = api(samples.TRAVEL, "Customer"), free_address()
    async with c.Endpoint(c.SessionWire(peers={"Agent": address})) as it, it.open() as start:
        sending = asyncio.create_task(start.send_search(**SEARCH))
        agent, _ = await asyncio.to_thread(start_agent, address)
        choosing = (await (await sending).receive()).next
        await asyncio.to_thread(agent.stop)
        await asyncio.to_thread(start_agent, address)
        with pytest.raises(c.Failed, match="lost the session") as caught:
            await choosing.send_select(flight="BA502")
        assert caught.value.indefinite


def test_a_listener_ties_roles_and_sessions_to_certificates(start_agent, tmp_path):
    def start(holder, names):
        tls = ",".join(map(str, [holder.ca, holder.key, holder.cert, *names]))
        return start_agent("127.0.0.1:0", f"TLS={tls}")[1]

    identities.check(tmp_path, start)


async def test_identities_hold_even_if_the_credentials_ask_for_no_certificate(api, tmp_path):
    agent, own = api(samples.TRAVEL, "Agent"), Authority(tmp_path).issue("127.0.0.1")
    one_way = grpc.ssl_server_credentials([(own.key.read_bytes(), own.cert.read_bytes())])
    options = {"listen": "127.0.0.1:0", "identities": {"Customer": "*"}}
    wire = agent.SessionWire(server_credentials=one_way, **options)
    async with agent.Endpoint(wire):
        address, credentials = wire.address[8:], Anonymous(own.ca).channel_credentials()
        with fails_with(grpc.StatusCode.PERMISSION_DENIED):
            await asyncio.to_thread(
                RawLink, address, "Travel", "Customer", "Agent", "e", credentials
            )
    with pytest.raises(ValueError, match="has `identities`"):
        async with agent.Endpoint(agent.SessionWire(**options)):
            pass
