import pytest

from harness.broker import Broker
from harness.proxy import Proxy
from harness.sessc import binary


@pytest.fixture
def run(own, tmp_path):
    """Starts `sessc run` in a folder of its own. Every route has a listener."""
    started = []

    def start(protocol, who, upstreams, *options):
        started.append(who)
        command = [binary("sessc"), "run", protocol, who]
        return own(Proxy(command, upstreams, tmp_path / f"proxy-{len(started)}", options))

    return start


@pytest.fixture
def broker(own, tmp_path):
    return lambda *options: own(Broker(tmp_path, *options))
