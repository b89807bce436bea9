from contextlib import ExitStack

import pytest

from harness.sessc import Builder, binary


@pytest.fixture(scope="session", autouse=True)
def _built_sessc():
    """Keeps the build out of the first test's time limit."""
    binary("sessc")


@pytest.fixture(scope="session")
def builder(tmp_path_factory):
    return Builder(tmp_path_factory.mktemp("proxies"))


@pytest.fixture
def own():
    """Takes a server, proxy or channel, and closes it when the test ends."""
    with ExitStack() as stack:
        yield stack.enter_context
