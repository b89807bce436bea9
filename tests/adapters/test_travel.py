"""Travel across three languages, each role from its generated package."""

import re
import shutil
import subprocess
import sys

import pytest

from adapters import samples
from adapters.rust import workspace
from adapters.typescript.node import install_customer, run
from harness.broker import Broker
from harness.certificates import Authority
from harness.grpc_peers import Server
from harness.process import Process
from harness.proxy import Proxy
from harness.sessc import binary, sessc
from travel.peers import CARD, HANDLERS, decode

# The customer first tries a wrong token, which its own monitor refuses.
BOOKED = "refused refinement Customer\nbooked TP1351 120\n"


def address(process):
    return process.wait_until("it listens", lambda: process.stdout)[0].split()[1]


@pytest.fixture(scope="module")
def customer(tmp_path_factory):
    return install_customer(tmp_path_factory.mktemp("customer"))


@pytest.fixture(scope="module")
def book(customer, tmp_path_factory):
    """Has the TypeScript customer book with the Python agent, and the provider at an address."""
    folder = tmp_path_factory.mktemp("travel")
    package, site = folder / "agent", folder / "site"
    sessc("compile", samples.TRAVEL, "--role", "Agent", "--target", "python", "-o", package)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", site, package], check=True)
    program = samples.HERE.parent / "travel/agent.py"
    command = ["env", f"PYTHONPATH={site}", sys.executable, program, "127.0.0.1:0"]
    with Process(command, folder) as agent:
        route = f"Agent={address(agent)}"
        yield lambda provider, *env: run(
            "env",
            *env,
            *customer,
            "-",
            route,
            *([f"Provider={provider}"] if provider else []),
            cwd=folder,
        )
    assert agent.stderr == []


@pytest.fixture(scope="module")
def rust_provider():
    return workspace.build().program("provider")


def test_with_a_provider_in_rust(book, rust_provider, own, tmp_path):
    provider = own(Process([rust_provider, "127.0.0.1:0"], tmp_path))
    assert book(address(provider)) == BOOKED
    outcomes = provider.wait_until("the booking", lambda: provider.stdout[1:])
    assert outcomes == ["booked ref-TP1351\n"]


def test_with_a_provider_found_under_mutual_tls(book, rust_provider, own, tmp_path):
    ca = Authority(tmp_path)
    central, shop, airline = (ca.issue(f"{it}.test", "127.0.0.1") for it in ["b", "shop", "air"])
    roles = ["--identity=Travel.Customer=shop.test", "--identity=Travel.Provider=air.test"]
    broker = own(Broker(tmp_path, *central.server_options(), *roles, scheme="https://"))
    (tmp_path / "both.pem").write_bytes(airline.cert.read_bytes() + airline.key.read_bytes())
    settings = [f"ca={ca.file}", "certificate=both.pem", "customer=shop.test"]
    command = [rust_provider, "https://127.0.0.1:0", f"broker=https://{broker.address}", *settings]
    own(Process(command, tmp_path))
    assert broker.wait_for("registered")["address"].startswith("https://")
    secured = [f"TLS={ca.file},{shop.key},{shop.cert}", f"BROKER=https://{broker.address}"]
    assert book(None, *secured) == BOOKED


def test_with_an_unmodified_grpc_provider_behind_a_proxy(book, own, tmp_path):
    shutil.copy(samples.TRAVEL.with_suffix(".proto"), tmp_path)
    unlinked = re.sub(r"^link .*", "", samples.TRAVEL.read_text(), flags=re.M)
    (tmp_path / "travel.scr").write_text(unlinked + "component Desk plays Provider { speaks Rpc; }")
    provider = own(Server(HANDLERS))
    command = [binary("sessc"), "run", "travel.scr", "--component", "Desk"]
    proxy = own(Proxy(command, {"Provider": provider.address}, tmp_path))
    assert book(proxy.addresses["Provider"]) == BOOKED
    [booking] = [decode("BookRequest", call.body) for call in provider.received]
    assert (booking.token, booking.payment.card) == ("ref-TP1351", CARD)
    assert proxy.all_violations() == []
