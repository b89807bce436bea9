"""Ten times each limit gets its error in bounded memory, and a well-behaved client is served."""

import json
import struct
import subprocess

import grpc
import pytest

from harness.broker import Broker
from harness.grpc_peers import connect as channel
from harness.grpc_peers import fails_with
from harness.process import PATIENCE, free_address, wait_until
from harness.raw_link import RawLink
from harness.sessc import binary
from security import desk

MIB = 1 << 20
# For the allocator, and for code that is paged in.
SLACK = 24 * MIB
UNLINKED = {"S": "-", "A": "-"}

each_wire = pytest.mark.parametrize("kind", desk.WIRES)


@pytest.fixture(autouse=True)
def _prompt_allocator(monkeypatch):
    """It would keep freed pages for a second, which makes a peak depend on the machine's speed."""
    monkeypatch.setenv("MIMALLOC_PURGE_DELAY", "0")


@each_wire
def test_connections(own, front, kind):
    proxy, connect, _ = front(kind, "--max-connections=10", "--slow-after=1h")
    good = connect()
    assert good.call("open", "k") == "ok"
    flood = [own(desk.dial(proxy.addresses["S"])) for _ in range(100)]
    assert all(map(desk.is_closed, flood[9:]))
    assert proxy.total("connections_shed") == 91
    assert good.call("add", "k") == "ok"


@each_wire
def test_slow_connections_give_way_and_idle_ones_do_not(own, front, kind):
    proxy, connect, _ = front(kind, "--max-connections=10", "--slow-after=0s")
    idle, patient = connect(), connect()
    assert idle.call("open", "k") == "ok"
    # While there is room, nobody is hurried.
    assert connect().call("open", "other") == "ok"
    assert patient.call("open", "late") == "ok"
    flood = [own(desk.dial(proxy.addresses["S"])) for _ in range(100)]
    assert all(map(desk.is_closed, flood[:93]))
    assert connect().call("open", "new") == "ok"
    assert idle.call("add", "k") == "ok"
    proxy.reaches("slow_senders", 94)


@pytest.mark.parametrize("slow_after", ["1h", "0s"])
def test_handshakes(own, front, server, slow_after):
    options = [*server.server_options(), "--max-handshakes=10", f"--slow-after={slow_after}"]
    proxy, connect, _ = front("http", *options, secured=["S"])
    good = connect(server)
    assert good.call("open", "k") == "ok"
    flood = [own(desk.dial(proxy.addresses["S"])) for _ in range(100)]
    if slow_after == "1h":
        assert all(map(desk.is_closed, flood[10:]))
        assert proxy.total("handshakes_shed") == 90
    else:
        assert all(map(desk.is_closed, flood[:90]))
        assert connect(server).call("open", "new") == "ok"
        proxy.reaches("slow_senders", 91)
    assert good.call("add", "k") == "ok"


def test_connections_to_the_session_wire_the_admin_port_and_the_broker(own, run, tmp_path):
    options = ["--max-connections=10", "--slow-after=0s"]
    proxy, broker = run(desk.PROTOCOL, UNLINKED, *options), own(Broker(tmp_path, *options))
    for address in [proxy.addresses["S"], broker.address]:
        flood = [own(desk.dial(address)) for _ in range(100)]
        for connection in flood[:90]:
            assert HEADERS not in dict(frames(connection))
    own(RawLink(proxy.addresses["S"], "Desk", "A", "S", "a"))
    with channel(broker.address) as asker, fails_with(grpc.StatusCode.UNIMPLEMENTED):
        asker.unary_unary("/any/Method")(b"")
    assert broker.wait_for("counters")["counters"]["slow_senders_total"] > 0

    # More at once would pass the usual limit on open files.
    held = []
    for _ in range(2560):
        held.append(desk.dial(proxy.ready["admin"]))
        if len(held) > 256:
            with held.pop(0) as oldest:
                assert desk.is_closed(oldest)
    proxy.reaches("slow_senders", 91 + 2304)
    for connection in held:
        connection.close()


@each_wire
def test_sessions(front, kind):
    proxy, connect, _ = front(kind, "--max-sessions=10")
    good, greedy = connect(), connect()
    assert good.call("open", "k") == "ok"
    outcomes = [greedy.call("open", f"k{number}") for number in range(100)]
    assert outcomes[:9] == ["ok"] * 9
    assert all("limit of 10 sessions" in outcome for outcome in outcomes[9:])
    assert proxy.total("limits") == 91
    assert good.call("add", "k") == "ok"


@each_wire
def test_message_size(front, kind):
    proxy, connect, calls = front(kind, "--max-message-size=4MiB", "--max-header-size=4MiB")
    good = connect()
    assert good.call("open", "k") == "ok"
    before = proxy.process.peak_memory()
    assert "limit" in connect().call("open", "large", "x" * 40 * MIB)
    assert proxy.process.peak_memory() - before < SLACK
    assert proxy.total("oversized_headers" if kind == "lines" else "oversized_messages") == 1
    assert good.call("add", "k") == "ok"
    assert calls == ["open", "add"]


def frame(kind, flags, stream, content=b""):
    return len(content).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + content


def frames(connection):
    with connection.makefile("rb") as stream:
        while head := stream.read(9):
            yield head[3], stream.read(int.from_bytes(head[:3]))


# HTTP/2, as a client that takes no notice of the server's settings speaks it.
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0)
POST = b"\x83\x86\x01\x01a\x04\x0a/Desk/open\x0f\x10\x10application/grpc"
HEADERS, RESET, CONTINUATION, END_HEADERS = 1, 3, 9, 4
REFUSED_STREAM = (7).to_bytes(4)


@pytest.mark.parametrize("port", ["route", "session wire"])
def test_streams_and_http2_heads(own, front, run, port):
    if port == "route":
        proxy, connect, _ = front("grpc", "--max-streams=200", "--max-header-size=16KiB")
    else:
        proxy = run(desk.PROTOCOL, UNLINKED)
    before = proxy.process.peak_memory()
    post = (
        POST
        if port == "route"
        else POST.replace(b"\x0a/Desk/open", b"\x1a/sessc.v1.SessionWire/Link")
    )
    greedy = own(desk.dial(proxy.addresses["S"]))
    calls = (frame(HEADERS, END_HEADERS, 2 * number + 1, post) for number in range(2000))
    greedy.sendall(PREFACE + b"".join(calls))
    resets = (content for kind, content in frames(greedy) if kind == RESET)
    # The session wire ends a connection after 1,024 refusals.
    assert {next(resets) for _ in range(1800 if port == "route" else 1)} == {REFUSED_STREAM}

    verbose = own(desk.dial(proxy.addresses["S"]))
    line = b"\x00\x01x\x7d" + b"y" * 125
    more = frame(CONTINUATION, 0, 1, line * 127) * 10
    verbose.sendall(PREFACE + frame(HEADERS, 0, 1, post) + more)
    proxy.reaches("floods", 1 if port == "route" else 2)
    assert proxy.process.peak_memory() - before < SLACK
    if port == "route":
        assert proxy.total("stream_limits") == 1
        assert connect().call("open", "k") == "ok"
    else:
        own(RawLink(proxy.addresses["S"], "Desk", "A", "S", "a"))


def test_http1_heads(front):
    proxy, connect, _ = front("http")
    verbose = connect()
    verbose.connection.sendall(b"GET / HTTP/1.1\r\nLong: " + b"x" * (2560 << 10) + b"\r\n\r\n")
    assert verbose.answer().startswith("431")
    # It is counted as the connection ends, which is after the answer.
    proxy.reaches("oversized_headers")
    assert proxy.total("oversized_headers") == 1
    assert connect().call("open", "k") == "ok"


@pytest.mark.parametrize("kind", ["http", "thrift"])
@pytest.mark.parametrize("slow_after", ["1h", "0s"])
def test_memory_for_messages_that_never_end(front, kind, slow_after):
    options = ["--max-message-size=5MiB", "--max-buffered=8MiB", f"--slow-after={slow_after}"]
    proxy, connect, _ = front(kind, *options)
    good, before = connect(), proxy.process.peak_memory()
    stalled = [connect() for _ in range(20)]
    for number, client in enumerate(stalled):
        client.connection.sendall(desk.request(kind, "open", f"k{number}", "x" * 4 * MIB)[:-9])
    proxy.reaches("buffer_overflows")
    assert good.call("open", "k") == "ok"
    if slow_after == "0s":
        assert "--slow-after" in stalled[0].answer()
        assert proxy.total("slow_senders") > 0
        wait_until("room", lambda: connect().call("open", "large", "x" * MIB) == "ok")
    else:
        assert "--max-buffered" in stalled[-1].answer()
        assert proxy.total("slow_senders") == 0
    assert proxy.process.peak_memory() - before < 8 * MIB + SLACK


def test_frames_and_queues_of_the_session_wire(own, run, tmp_path):
    proxy, broker = run(desk.PROTOCOL, UNLINKED), own(Broker(tmp_path))
    before = proxy.process.peak_memory()

    def link(role):
        return own(RawLink(proxy.addresses["S"], "Desk", role, "S", role))

    large = link("A")
    large.send(1, "open", "x" * 40 * MIB)
    with fails_with(grpc.StatusCode.OUT_OF_RANGE):
        large.receipt()
    hasty = link("B")
    for sequence in range(1, 641):
        hasty.send(sequence, "vouch", session="early")
    with fails_with(grpc.StatusCode.INVALID_ARGUMENT):
        wait_until("its end", lambda: not hasty.receipt())
    assert (proxy.total("oversized_messages"), proxy.total("queue_overflows")) == (1, 1)
    assert proxy.process.peak_memory() - before < SLACK
    link("A").send(1, "open")
    assert own(RawLink(proxy.addresses["A"], "Desk", "S", "A", "program")).take().label == "open"

    with channel(broker.address) as asker, fails_with(grpc.StatusCode.OUT_OF_RANGE):
        asker.unary_unary("/sessc.v1.Broker/Join")(bytes(40 * MIB))
    assert broker.wait_for("counters")["counters"] == {"oversized_messages_total": 1}


def test_a_reader_that_has_stopped_stalls_nothing(own, write, tmp_path):
    checked = 'add(pad: string) from A to S where pad == "-"'
    source = "use refinements;" + desk.linked("http").replace("add() from A to S", checked)
    (upstream, _), admin = own(desk.serving("http")), free_address()
    options = ["--listen=0", f"--upstream={upstream}", f"--admin={admin}", "--record-values"]
    command = [binary("sessc"), "run", write(source), "--role=S", *options]
    # Its logs and its records go to one pipe, which is read up to `ready` and no further.
    pipe = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=tmp_path, **pipe) as proxy:
        try:
            address = json.loads(proxy.stdout.readline())["routes"][0]["listen"]
            client = own(desk.Client("http", address))
            assert client.call("open", "k") == "ok"
            for _ in range(10):
                assert client.call("add", "k", "x" * 8 * MIB).startswith("409")
            assert client.call("add", "k") == "ok"
            with desk.dial(admin) as scraper, scraper.makefile("r") as page:
                scraper.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
                (lost,) = (it for it in page if it.startswith("sessc_lost_records_total"))
            assert 0 < int(lost.split()[-1]) < 10
            proxy.terminate()
            assert proxy.wait(PATIENCE) == 0
        finally:
            proxy.kill()
