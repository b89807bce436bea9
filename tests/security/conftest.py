from itertools import count

import pytest

from harness.certificates import Anonymous, Authority
from harness.process import wait_until
from harness.proxy import Proxy
from harness.sessc import binary
from security import desk


@pytest.fixture(scope="session")
def ca(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("ca"))


@pytest.fixture(scope="session")
def server(ca):
    return ca.issue("desk.test", "127.0.0.1")


@pytest.fixture(scope="session")
def outsiders(ca, tmp_path_factory):
    """Clients that must not get past a handshake where `*.a.test` may."""
    forged = Authority(tmp_path_factory.mktemp("other")).issue("alice.a.test")
    forged.ca = ca.file
    expired = ca.issue("alice.a.test", days=-1)
    return [Anonymous(ca.file), forged, expired, ca.issue("mallory.test"), ca.issue()]


class Measured(Proxy):
    def total(self, metric):
        series = self.metrics().items()
        return sum(value for name, value in series if name.startswith(f"sessc_{metric}_total"))

    def reaches(self, metric, count=1):
        wait_until(f"{count} of {metric}", lambda: self.total(metric) >= count)


@pytest.fixture
def write(tmp_path):
    def protocol(source):
        for name, text in {**desk.FILES, "desk.scr": source}.items():
            (tmp_path / name).write_text(text)
        return tmp_path / "desk.scr"

    return protocol


@pytest.fixture
def run(own, write, tmp_path):
    numbers = count()

    def start(source, upstreams, *options, who="--role=S", secured=(), admin="0"):
        command = [binary("sessc"), "run", write(source), who, f"--admin={admin}", "--drain=0s"]
        folder = tmp_path / f"proxy-{next(numbers)}"
        return own(Measured(command, upstreams, folder, options, secured))

    return start


@pytest.fixture
def front(own, run):
    """A proxy before a server, with a way to connect to it and the calls that have gone through."""

    def start(kind, *options, secured=()):
        address, calls = own(desk.serving(kind))
        proxy = run(desk.linked(kind), {"S": address}, *options, secured=secured)
        return proxy, lambda who=None: own(desk.Client(kind, proxy.addresses["S"], who)), calls

    return start
