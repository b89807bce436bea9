"""What a travel agent's listener must do under mutual TLS, in any language."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import grpc

from harness.certificates import Authority, Holder
from harness.grpc_peers import fails_with
from harness.raw_link import RawLink

CUSTOMERS = ["*.A.test", "spiffe://test/shops/*"]


def check(folder: Path, start: Callable[[Holder, list[str]], str]) -> None:
    """`start` gives the address of an agent that has these names for the Customer."""
    ca = Authority(folder)
    address = start(ca.issue("127.0.0.1"), CUSTOMERS).removeprefix("https://")
    with ExitStack() as stack:

        def link(holder: Holder) -> RawLink:
            credentials = holder.channel_credentials()
            it = RawLink(address, "Travel", "Customer", "Agent", "same", credentials)
            return stack.enter_context(it)

        strangers = ["a.test", "x.y.a.test", "spiffe://test/shops", "spiffe://test/shopsx/a"]
        for holder in [ca.issue(), *map(ca.issue, strangers)]:
            with fails_with(grpc.StatusCode.PERMISSION_DENIED):
                link(holder)

        alice = link(ca.issue("alice.a.test"))
        alice.send(1, "search", {"origin": "Oslo", "destination": "Rome"})
        assert not alice.receipt().HasField("refusal")
        assert alice.take().label == "results"

        # It even knows the endpoint that the session is bound to.
        bob = link(ca.issue("spiffe://test/shops/bob"))
        bob.send(2, "select", {"flight": "BA502"})
        assert bob.receipt().refusal.code == grpc.StatusCode.ALREADY_EXISTS.value[0]
        alice.close()
        renewed = link(ca.issue("pod-7.test", "Alice.a.test"))
        renewed.send(2, "select", {"flight": "BA502"})
        assert not renewed.receipt().HasField("refusal")
        while renewed.take().label != "providerRef":
            pass
