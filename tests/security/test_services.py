"""Who gets into the session wire, the broker and the admin port."""

import base64
import http.client
import json
import signal
import ssl

import grpc
import pytest

from harness.broker import Broker
from harness.certificates import Anonymous
from harness.grpc_peers import connect, fails_with, message_classes
from harness.raw_link import RawLink
from harness.sessc import ROOT, sessc
from security import desk

Code = grpc.StatusCode
MESSAGES = message_classes(ROOT / "proto/sessc/v1/broker.proto")
TOKEN = "0123456789abcdef"


def test_the_session_wire(own, run, ca, server, outsiders):
    roles = ["--identity=A=*.a.test", "--identity=B=b.test"]
    proxy = run(desk.PROTOCOL, {"S": "-", "A": "-"}, *server.options(), *roles, secured=["S"])

    def link(holder, role="A"):
        credentials = holder.channel_credentials()
        return own(RawLink(proxy.addresses["S"], "Desk", role, "S", "same", credentials))

    def program():
        return own(RawLink(proxy.addresses["A"], "Desk", "S", "A", "program"))

    for outsider in outsiders:
        with fails_with(Code.UNAVAILABLE):
            link(outsider)
    with fails_with(Code.PERMISSION_DENIED):
        link(ca.issue("b.test"))

    alice = link(ca.issue("alice.a.test"))
    alice.send(1, "open")
    assert program().take().label == "open"
    assert not alice.receipt().HasField("refusal")
    proxy.stop(signal.SIGKILL)
    proxy.start()

    # It even knows the endpoint that the session is bound to.
    bob = link(ca.issue("bob.a.test"))
    bob.send(2, "add")
    bob.send(3, close={"blame": "A"})
    assert [bob.receipt().refusal.code for _ in range(2)] == [Code.PERMISSION_DENIED.value[0]] * 2
    alice = link(ca.issue("alice.a.test"))
    alice.send(2, "add")
    assert program().take().label == "add"
    assert not alice.receipt().HasField("refusal")
    assert proxy.total("denied") == 2
    assert proxy.all_violations() == []


def test_a_proxy_dials_only_the_peer_that_has_the_role(own, run, ca):
    roles = "--identity=A=spiffe://test/a,B=spiffe://test/b,S=spiffe://test/s"
    a, b, s = (ca.issue(f"spiffe://test/{it}") for it in "abs")

    def pair(holder):
        far = run(desk.PROTOCOL, {"S": "-", "A": "-"}, *holder.options(), roles, secured=["S"])
        routes = {"S": f"https://{far.addresses['S']}"}
        unreached = "--route=B=-,https://" + far.addresses["S"]
        return far, run(desk.PROTOCOL, routes, *a.options(), roles, unreached, who="--role=A")

    far, near = pair(s)
    own(RawLink(near.addresses["S"], "Desk", "A", "S", "sender")).send(1, "open")
    assert own(RawLink(far.addresses["A"], "Desk", "S", "A", "receiver")).take().label == "open"

    far, near = pair(b)
    complaint = f"{far.addresses['S']}: its certificate has none of the names"
    near.process.wait_until("its complaint", lambda: complaint in near.output())


def test_the_broker(own, run, write, ca, server, outsiders, tmp_path):
    roles = ["--identity=Desk.A=*.a.test", "--identity=Desk.S=desk.test"]
    broker = own(Broker(tmp_path, *server.server_options(), *roles, scheme="https://"))
    sessc("compile", write(desk.PROTOCOL), "--role=A", "--target=ir", "-o", tmp_path / "ir")
    (ir,) = (tmp_path / "ir").glob("[!.]*.json")
    outline = json.dumps(json.loads(ir.read_text())["outline"])

    def call(holder, method, role="A"):
        names = {"protocol": "Desk", "role": role, "endpoint": "e", "address": "127.0.0.1:1"}
        request = MESSAGES["sessc.v1.Party"](**names, outline=outline)
        if method == "Join":
            request = MESSAGES["sessc.v1.JoinRequest"](party=request, session="s")
        with connect(broker.address, holder and holder.channel_credentials()) as channel:
            channel.unary_unary(f"/sessc.v1.Broker/{method}")(request.SerializeToString())

    for outsider in [*outsiders, None]:
        with fails_with(Code.UNAVAILABLE):
            call(outsider, "Register")
    alice, bob = ca.issue("alice.a.test"), ca.issue("bob.a.test")
    for role in ["S", "B"]:
        with fails_with(Code.PERMISSION_DENIED):
            call(alice, "Register", role)
    assert broker.wait_for("counters")["counters"]["handshake_failures_total"] >= 1
    call(alice, "Register")
    call(alice, "Join")
    broker.stop(signal.SIGKILL)
    broker.start()

    call(bob, "Withdraw")
    with fails_with(Code.ABORTED):
        call(bob, "Register")
    with fails_with(Code.ALREADY_EXISTS):
        call(bob, "Join")
    call(alice, "Join")

    at = [f"--broker=https://{broker.address}", "--broker-identity=desk.test"]
    proxy = run(desk.PROTOCOL, {"S": "-", "A": "-"}, *server.options(), *at, secured=["S"])
    assert broker.wait_for("registered")["address"] == f"https://{proxy.addresses['S']}"
    with pytest.raises(RuntimeError, match=r"alice\.a\.test may not play Desk\.S"):
        run(desk.PROTOCOL, {"S": "-", "A": "-"}, *alice.options(), *at, secured=["S"])


def get(proxy, path, holder=None, **headers):
    connection = http.client.HTTPConnection(proxy.ready["admin"])
    connection.sock = desk.dial(proxy.ready["admin"], holder)
    try:
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status
    finally:
        connection.close()


def test_the_admin_port_with_a_token(run, tmp_path):
    (tmp_path / "token").write_bytes(f"\ufeff{TOKEN}\r\n".encode())
    proxy = run(desk.linked("http"), {"S": "127.0.0.1:1"}, f"--admin-token-file={tmp_path}/token")
    assert [get(proxy, path) for path in ["/healthz", "/readyz"]] == [200, 200]
    assert [get(proxy, path) for path in ["/", "/metrics", "/healthz/../metrics"]] == [401] * 3
    for token, status in [(TOKEN, 200), (TOKEN[:-1], 401), ("", 401)]:
        password = base64.b64encode(f"anybody:{token}".encode()).decode()
        for authorization in [f"Bearer {token}", f"Basic {password}"]:
            named = {"Authorization": authorization, "Host": "pod.cluster.test"}
            assert get(proxy, "/metrics", **named) == status


def test_the_admin_port_with_certificates(run, ca, server, outsiders):
    options = [*server.server_options(), "--admin-identity=*.a.test"]
    proxy = run(desk.linked("http"), {"S": "127.0.0.1:1"}, *options, admin="https://0")
    assert get(proxy, "/metrics", ca.issue("prometheus.a.test")) == 200
    kubelet = Anonymous(ca.file)
    assert [get(proxy, path, kubelet) for path in ["/readyz", "/metrics", "/"]] == [200, 403, 403]
    for outsider in outsiders[1:]:
        with pytest.raises(ssl.SSLError, match="alert"):
            get(proxy, "/metrics", outsider)
