import subprocess

import grpc
import pytest

from harness.grpc_peers import fails_with
from travel.peers import BOOK, SEARCH, SELECT, encode

MALFORMED = {
    "length_past_the_end": b"\x0a\x7fBA",
    "endless_varint": b"\x10" + b"\xff" * 20,
    "not_utf8": b"\x0a\x02\xff\xfe",
    # A good first field, then an unknown one of 80 MiB.
    "oversized": b"\x0a\x05BA502\x12\x80\x80\x80\x28" + bytes(80 << 20),
}


@pytest.mark.parametrize("name", MALFORMED)
def test_a_bad_request_fails_alone(deploy, name):
    travel = deploy()
    booking, neighbour = travel.booking(), travel.booking()
    booking.search()
    token = neighbour.reserve()
    with travel.refusal():
        booking.call(SELECT, MALFORMED[name])
    neighbour.book(token)
    booking.book(booking.select())
    assert travel.verdicts() == [("payload", "Customer", "select")]


@pytest.mark.parametrize("name", MALFORMED)
def test_a_bad_reply_fails_alone_and_blames_the_server(deploy, name):
    travel = deploy()
    booking = travel.booking()
    booking.search()
    travel.agent.once(SELECT, lambda *_: MALFORMED[name])
    with fails_with(grpc.StatusCode.INTERNAL) as caught:
        booking.select()
    assert ("sessc-refused", "reply") in caught.value.trailing_metadata()
    assert "Agent" in caught.value.details()
    booking.book(booking.select())
    assert travel.verdicts() == [("payload", "Agent", "providerRef")]


def test_a_compressed_request_is_judged_like_a_plain_one(deploy):
    travel = deploy()
    booking = travel.booking()

    def search(destination):
        body = encode("SearchRequest", origin="A" * 500, destination=destination * 500)
        booking.stub(SEARCH)(body, metadata=booking.metadata, compression=grpc.Compression.Gzip)

    with travel.refusal():
        search("A")
    search("B")
    assert travel.verdicts() == [("refinement", "Customer", "search")]


def test_a_dead_upstream_is_unavailable_until_it_returns(travel):
    booking = travel.booking()
    token = booking.reserve()
    travel.provider.stop()
    with fails_with(grpc.StatusCode.UNAVAILABLE):
        booking.book(token)

    # The call never left, so even a `once` request may be sent again.
    travel.provider.start()
    booking.book(token)
    assert [call.method for call in travel.provider.received] == [BOOK]
    assert travel.verdicts() == []


def start_error(binaries, travel, folder, listen):
    command = [binaries / "agent-proxy", "--listen", listen, "--upstream", travel.agent.address]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (2, "")
    (line,) = done.stderr.splitlines()
    assert line.startswith("error: ")
    return line


def test_a_busy_port_is_a_one_line_error(deploy, binaries, tmp_path):
    travel = deploy(roles=["Agent"])
    busy = travel.proxy.addresses["Agent"]
    line = start_error(binaries, travel, tmp_path, busy)
    assert busy in line
    assert "in use" in line


def test_a_store_in_use_is_a_one_line_error(deploy, binaries):
    travel = deploy(roles=["Agent"])
    line = start_error(binaries, travel, travel.proxy.folder, "127.0.0.1:0")
    assert ".sessc" in line
    assert "another proxy" in line
    travel.booking().complete()
