import pytest

from harness.proxy import Proxy
from harness.sessc import ROOT, binary
from payments.peers import Provider, Shop, World


@pytest.fixture
def new_world(own):
    return lambda: World(own(Provider()), own(Shop()))


@pytest.fixture
def world(new_world):
    return new_world()


@pytest.fixture
def protocol(tmp_path):
    """A copy of the ready protocol, with each old text replaced by its new one."""

    def protocol(edits=()):
        text = (ROOT / "protocols/payments/payments.scr").read_text()
        for old, new in dict(edits).items():
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "payments.scr").write_text(text)
        return tmp_path / "payments.scr"

    return protocol


@pytest.fixture
def monitor(own, tmp_path, protocol):
    """Puts the client's proxy between a world's shop and provider."""

    def monitor(world, *options, edits=()):
        command = [binary("sessc"), "run", protocol(edits), "--role=Client"]
        upstreams = {"Provider": world.provider.address, "Client": world.shop.address}
        proxy = own(Proxy(command, upstreams, tmp_path / "proxy", options))
        world.api = proxy.addresses["Provider"]
        world.provider.webhook_address = proxy.addresses["Client"]
        return proxy

    return monitor
