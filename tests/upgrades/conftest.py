import pytest

from harness.proxy import Proxy
from harness.sessc import binary
from translation import stores


class Deployment:
    """`sessc run` on a file that the test edits."""

    def __init__(self, folder, source, upstreams, options):
        self.file = folder / "protocol.scr"
        self.file.write_text(source)
        command = [binary("sessc"), "run", self.file, "-I", stores.HERE]
        self.proxy = Proxy(command, upstreams, folder, ["--admin=127.0.0.1:0", *options])

    def change(self, source, how="reload"):
        self.file.write_text(source)
        if how == "reload":
            record = self.proxy.reload()
            assert record["event"] == "reloaded", self.proxy.output()
        else:
            self.proxy.crash()

    def metric(self, name, label=""):
        series = self.proxy.metrics().items()
        (value,) = [n for key, n in series if key.startswith(f"sessc_{name}{{") and label in key]
        return value


@pytest.fixture
def deploy(own, tmp_path):
    def start(source, upstreams, *options):
        deployment = Deployment(tmp_path, source, upstreams, options)
        own(deployment.proxy)
        return deployment

    return start


@pytest.fixture(params=["reload", "crash"])
def how(request):
    return request.param
