import shutil
from contextlib import contextmanager

import grpc
import pytest

from harness.grpc_peers import Server, connect, fails_with
from harness.proxy import Proxy
from travel.peers import HANDLERS, TRAVEL, Booking


class Deployment:
    """Both services, and the proxies of `roles` between them and the customer."""

    def __init__(self, own, folder, command_for, roles, options):
        self.servers = {callee: own(Server(HANDLERS)) for callee in ("Agent", "Provider")}
        self.agent, self.provider = self.servers.values()
        self.proxies = {}
        addresses = {callee: server.address for callee, server in self.servers.items()}
        # The customer's comes last, since it calls the others.
        for role in sorted(roles, key=lambda role: role == "Customer"):
            upstreams = dict(addresses) if role == "Customer" else {role: addresses[role]}
            proxy = own(Proxy(command_for(role), upstreams, folder / role, options))
            self.proxies[role] = proxy
            addresses.update(proxy.addresses)
        self.proxy = self.proxies[roles[0]]
        self.channels = {}
        self._connect = lambda: {callee: own(connect(at)) for callee, at in addresses.items()}
        self.reconnect()

    def reconnect(self):
        """Spares the next call a connection that the client has not yet noticed to be dead."""
        self.channels.update(self._connect())

    def booking(self):
        return Booking(self.channels)

    def calls(self):
        """How many have reached a server."""
        return len(self.agent.received) + len(self.provider.received)

    @contextmanager
    def refusal(self, messages=None):
        """The call made inside is refused before it reaches a server. Adds why to `messages`."""
        calls = self.calls()
        with fails_with(grpc.StatusCode.FAILED_PRECONDITION) as caught:
            yield
        assert ("sessc-refused", "request") in caught.value.trailing_metadata()
        assert self.calls() == calls
        if messages is not None:
            messages.append(caught.value.details())

    def verdicts(self):
        """Stops the proxies. Every violation that any of them saw, as (kind, blame, label)."""
        for channel in self.channels.values():
            channel.close()
        proxies = reversed(self.proxies.values())
        records = [record for proxy in proxies for record in proxy.all_violations()]
        return [(record["kind"], record["blame"], record.get("label")) for record in records]


@pytest.fixture(scope="session")
def build_variant(builder, tmp_path_factory):
    """Builds a copy of the travel protocol, after replacing some of its text."""

    def build(replacements):
        folder = tmp_path_factory.mktemp("protocol")
        shutil.copy(TRAVEL / "travel.proto", folder)
        source = (TRAVEL / "travel.scr").read_text()
        for old, new in replacements.items():
            assert old in source
            source = source.replace(old, new)
        (folder / "travel.scr").write_text(source)
        return builder.build(folder / "travel.scr")

    return build


@pytest.fixture(scope="session")
def binaries(build_variant):
    return build_variant({})


@pytest.fixture
def deploy(own, tmp_path, binaries):
    def start(*options, roles=("Customer",), binaries=binaries, command_for=None):
        command_for = command_for or (lambda role: [binaries / f"{role.lower()}-proxy"])
        return Deployment(own, tmp_path, command_for, roles, options)

    return start


@pytest.fixture(params=[("Customer",), ("Customer", "Agent", "Provider")], ids=["one", "in_a_row"])
def travel(request, deploy):
    """The test runs with the customer's proxy alone, and again with the servers' behind it."""
    return deploy(roles=request.param)
