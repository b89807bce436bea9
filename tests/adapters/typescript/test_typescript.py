import re
import shutil
from pathlib import Path

import pytest

from adapters import corpus, identities, samples
from adapters.samples import TRAVEL
from adapters.typescript.node import TSC, install_customer, run
from harness.grpc_peers import Server
from harness.process import Process
from harness.proxy import Proxy
from harness.sessc import ROOT, binary
from travel.peers import CARD, HANDLERS, decode

HERE = Path(__file__).parent
BOOKED = "refused refinement Customer\nbooked TP1351 9007199254740993\n"


def test_the_monitor_agrees_with_replay(workspace):
    corpus.check(["node", workspace / "dist/programs/driver.js"])


@pytest.mark.parametrize("suite", sorted(it.stem for it in HERE.glob("programs/*.test.ts")))
def test_programs_behave(workspace, suite, monkeypatch):
    monkeypatch.setenv("SESSC", str(binary("sessc")))
    monkeypatch.setenv("CHECKOUT", str(ROOT))
    monkeypatch.setenv("SHAPES", " ".join(protocol.stem for protocol in samples.SHAPES))
    report = run("node", "--test-reporter=tap", f"dist/programs/{suite}.js", cwd=workspace)
    assert re.search(r"^# pass [1-9]", report, re.M), report


def test_mistakes_fail_the_type_check(workspace):
    source = Path(shutil.copy(HERE / "mistakes.ts", workspace))
    options = ["--strict", "--noEmit", "--skipLibCheck", "--module", "nodenext"]
    report = run(TSC, *options, source.name, cwd=workspace, expect=2)
    found = re.findall(r"^(\S+)\((\d+),\d+\): error (TS\d+)", report, re.M)
    lines = enumerate(source.read_text().splitlines(), 1)
    marked = [(source.name, str(n), code) for n, it in lines for code in re.findall(r"TS\d+", it)]
    assert found == marked


@pytest.fixture(scope="module")
def customer(tmp_path_factory):
    return install_customer(tmp_path_factory.mktemp("customer"))


@pytest.fixture
def routes(workspace, tmp_path, own):
    """To an agent and a provider in TypeScript."""
    peers = own(Process(["node", workspace / "dist/programs/travel-peers.js"], tmp_path))
    return peers.wait_until("their addresses", lambda: peers.stdout)[0].split()


def test_an_installed_customer_books_a_flight(customer, routes, tmp_path):
    assert run(*customer, "-", *routes, cwd=tmp_path) == BOOKED


def test_it_books_with_an_unmodified_provider_behind_a_proxy(customer, routes, tmp_path, own):
    shutil.copy(TRAVEL.with_suffix(".proto"), tmp_path)
    unlinked = re.sub(r"^link .*", "", TRAVEL.read_text(), flags=re.M)
    (tmp_path / "travel.scr").write_text(unlinked + "component Desk plays Provider { speaks Rpc; }")
    provider = own(Server(HANDLERS))
    command = [binary("sessc"), "run", "travel.scr", "--component", "Desk"]
    proxy = own(Proxy(command, {"Provider": provider.address}, tmp_path))

    route = f"Provider={proxy.addresses['Provider']}"
    assert run(*customer, "-", routes[0], route, cwd=tmp_path) == BOOKED
    [booking] = [decode("BookRequest", call.body) for call in provider.received]
    assert (booking.token, booking.payment.card) == ("ref-TP1351", CARD)
    assert proxy.all_violations() == []


def test_a_listener_ties_roles_and_sessions_to_certificates(workspace, tmp_path, own):
    def start(holder, names):
        program = workspace / "dist/programs/secured-agent.js"
        agent = own(
            Process(["node", program, holder.ca, holder.key, holder.cert, *names], tmp_path)
        )
        return agent.wait_until("its address", lambda: agent.stdout)[0].strip()

    identities.check(tmp_path, start)
