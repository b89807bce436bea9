import itertools

import pytest

from harness.process import wait_until
from harness.proxy import Proxy
from harness.servers import Valkey
from harness.sessc import binary
from replicas.shop import SHOP, Seller, readiness


@pytest.fixture
def start_valkey(own, tmp_path):
    def start(*options, name="valkey", address=""):
        valkey = own(Valkey(tmp_path / name, options, address))
        valkey.wait_until_ready()
        return valkey

    return start


@pytest.fixture
def valkey(start_valkey):
    return start_valkey()


@pytest.fixture
def seller(own):
    return own(Seller())


class Fleet:
    """The seller's replicas."""

    def __init__(self, own, folder, seller):
        self.all = []
        self._own, self._folder, self._seller = own, folder, seller
        self._numbers = itertools.count()

    def protocol(self, edits=()):
        """A copy of the shop's, with each old text replaced by its new one."""
        text = SHOP.read_text()
        for old, new in dict(edits).items():
            assert old in text
            text = text.replace(old, new)
        folder = self._folder / f"protocol-{next(self._numbers)}"
        folder.mkdir()
        (folder / "shop.scr").write_text(text)
        return folder / "shop.scr"

    def start(self, store, *options, count=2, edits=(), wrapper=()):
        """`store` is a URL, or something with an address."""
        url = store if isinstance(store, str) else f"redis://{store.address}"
        self.source = self.protocol(edits)
        command = [*wrapper, binary("sessc"), "run", self.source, "--role=Seller"]
        options = [f"--state={url}", "--admin=127.0.0.1:0", *options]
        upstreams = {"Seller": self._seller.address}
        started = [
            self._own(Proxy(command, upstreams, self._folder / "proxy", options))
            for _ in range(count)
        ]
        self.all += started
        return started

    def wait_until(self, text, replicas=None):
        for replica in replicas or self.all:
            wait_until(f"/readyz to say {text}", lambda it=replica: text in readiness(it).text)

    def records(self, event):
        return [record for replica in self.all for record in replica.records(event)]

    def wait_for(self, event, count=1):
        return wait_until(f"a record of {event}", lambda: self.records(event)[count - 1 :])[0]

    def verdicts(self):
        """Stops the replicas. Every violation that any of them saw, as (kind, blame, label)."""
        for replica in self.all:
            replica.stop()
        return sorted((it["kind"], it["blame"], it["label"]) for it in self.records("violation"))


@pytest.fixture
def fleet(own, tmp_path, seller):
    return Fleet(own, tmp_path, seller)
