"""Mutual TLS and identities on the declared wires, towards clients and upstreams."""

import os
import re
import shutil
import signal
import subprocess

import pytest

from harness.broker import Broker
from harness.certificates import Authority, Holder
from harness.process import wait_until
from harness.servers import Valkey
from security import desk

ROLES = ["--identity=A=*.a.test", "--identity=B=spiffe://test/b"]
DENIED = {"grpc": "PERMISSION_DENIED ", "http": "403 ", "lines": "5", "thrift": ""}

each_wire = pytest.mark.parametrize("kind", desk.WIRES)


@each_wire
def test_a_wrong_or_missing_certificate_is_refused(front, ca, server, outsiders, kind):
    proxy, connect, calls = front(kind, *server.server_options(), *ROLES, secured=["S"])
    for number, outsider in enumerate([*outsiders, None], 1):
        with connect(outsider) as client:
            assert client.call("open", "k") == "cut"
        proxy.reaches("handshake_failures", number)
    assert connect(ca.issue("alice.a.test")).call("open", "k", "x" * 200_000) == "ok"
    assert calls == ["open"]
    assert proxy.all_violations() == []
    assert "it shows no certificate" in proxy.output()


@each_wire
def test_nobody_speaks_as_another_role_or_in_anothers_session(front, ca, server, kind):
    proxy, connect, calls = front(kind, *server.server_options(), *ROLES, secured=["S"])
    bob, witness = ca.issue("bob.a.test"), ca.issue("spiffe://test/b")
    refusal = connect(witness).call("open", "k")
    assert refusal.startswith(DENIED[kind])
    assert "spiffe://test/b may not play A" in refusal
    assert connect(ca.issue("alice.a.test")).call("open", "k") == "ok"

    # Once from the steps in the store, and once from its snapshot.
    for _ in range(3):
        assert "bob.a.test is not the A of this session" in connect(bob).call("add", "k")
        proxy.stop(signal.SIGKILL)
        proxy.start()
    renewed = ca.issue("pod-7.test", "alice.a.test")
    assert connect(renewed).call("add", "k") == "ok"
    assert "may not play B" in connect(renewed).call("vouch", "k")
    assert connect(witness).call("vouch", "k") == "ok"
    assert connect(bob).call("open", "own") == "ok"
    assert calls == ["open", "add", "vouch", "open"]
    assert proxy.total("denied") == 1
    assert proxy.all_violations() == []
    assert proxy.records("denied")[-1]["label"] == "vouch"


def test_the_log_says_what_openssls_defaults_got_wrong(front, ca, server):
    proxy, connect, _ = front("http", *server.server_options(), secured=["S"])
    assert connect(ca.issue("a", is_ca=True)).call("open", "k") == "cut"
    proxy.process.wait_until("the advice", lambda: "CA:FALSE" in proxy.output())


def test_with_no_identities_sessions_still_have_owners(front, ca, server):
    _, connect, _ = front("http", *server.server_options(), secured=["S"])
    first, second = connect(ca.issue()), connect(ca.issue())
    assert first.call("open", "k") == "ok"
    assert "is not the A" in second.call("add", "k")
    assert first.call("add", "k") == "ok"


def test_observe_reports_an_intruder_and_blames_nobody_else(front, ca, server, tmp_path):
    trace = tmp_path / "trace"
    options = [*server.server_options(), *ROLES, "--mode=observe", f"--record={trace}"]
    proxy, connect, calls = front("http", *options, secured=["S"])
    alice, bob = (connect(ca.issue(f"{name}.a.test")) for name in ["alice", "bob"])
    for client, label in [(alice, "open"), (bob, "add"), (bob, "vouch"), (alice, "add")]:
        assert client.call(label, "k") == "ok"
    assert len(calls) == 4
    assert proxy.all_violations() == []
    assert [record["label"] for record in proxy.records("denied")] == ["add", "vouch"]
    assert trace.read_text().count('"label"') == 2


def test_a_session_from_before_mutual_tls_goes_to_whoever_continues_it(
    own, run, ca, server, tmp_path
):
    (address, _), state = own(desk.serving("http")), f"--state={tmp_path / 'state'}"
    plain = run(desk.linked("http"), {"S": address}, state)
    assert own(desk.Client("http", plain.addresses["S"])).call("open", "k") == "ok"
    plain.stop()
    proxy = run(desk.linked("http"), {"S": address}, state, *server.server_options(), secured=["S"])
    alice, bob = (own(desk.Client("http", proxy.addresses["S"], ca.issue(it))) for it in "ab")
    assert alice.call("add", "k") == "ok"
    assert "b is not the A" in bob.call("add", "k")


def test_replicas_share_a_sessions_owner(own, front, ca, server, tmp_path):
    valkey = own(Valkey(tmp_path / "valkey"))
    valkey.wait_until_ready()
    options = [*server.server_options(), f"--state=redis://{valkey.address}"]
    (_, first, _), (_, second, _) = (front("http", *options, secured=["S"]) for _ in range(2))
    assert first(ca.issue("a")).call("open", "k") == "ok"
    assert "b is not the A" in second(ca.issue("b")).call("add", "k")
    assert second(ca.issue("a")).call("add", "k") == "ok"


def test_a_session_that_replicas_no_longer_follow_keeps_its_owner(own, front, ca, server, tmp_path):
    valkey = own(Valkey(tmp_path / "valkey"))
    valkey.wait_until_ready()
    options = [*server.server_options(), f"--state=redis://{valkey.address}"]
    proxy, connect, _ = front("http", *options, secured=["S"])
    assert connect(ca.issue("a")).call("open", "k") == "ok"
    # To the replica, the store has now lost writes.
    valkey.cli("DEL", *valkey.cli("KEYS", "*:writes:*").split())
    wait_until("it has noticed", lambda: "may have lost steps" in proxy.output())
    intruder = connect(ca.issue("b"))
    proxy.process.wait_until(
        "the session is unchecked",
        lambda: intruder.call("add", "k") and proxy.records("unchecked"),
    )
    assert "b is not the A" in intruder.call("add", "k")
    assert connect(ca.issue("a")).call("add", "k") == "ok"


def test_a_reload_brings_no_role_to_a_listener_that_would_not_check_it(own, run, write):
    address, _ = own(desk.serving("http"))
    source = desk.linked("http")
    without_b = source.replace("vouch() from B to S", "vouch() from A to S")
    proxy = run(without_b.replace("link B, S over W;", ""), {"S": address}, "--identity=B=b.test")
    write(source)
    assert "--identity check of B on the route to S" in proxy.reload()["reason"]


def test_after_a_role_is_renamed_its_old_sessions_are_not_denied(own, run, ca, server, tmp_path):
    (address, _), state = own(desk.serving("http")), f"--state={tmp_path / 'state'}"

    def start(name, roles):
        source = re.sub(r"\bA\b", name, desk.linked("http")).replace(f"role {name}, role B", roles)
        options = [*server.server_options(), state, f"--identity={name}=*,B=*"]
        proxy = run(source, {"S": address}, *options, secured=["S"])
        return proxy, lambda it: own(desk.Client("http", proxy.addresses["S"], ca.issue(it)))

    proxy, connect = start("A", "role A, role B")
    for label, sender in [("open", "a"), ("add", "a"), ("vouch", "b")]:
        assert connect(sender).call(label, "ended") == "ok"
    assert connect("a").call("open", "k") == "ok"
    proxy.stop()
    _, connect = start("Asker", "role B, role Asker")
    assert connect("a").call("add", "k") == "ok"
    assert "c is not the B" in connect("c").call("vouch", "ended")


@pytest.mark.parametrize("reorder", ["", "reorder add, open; answer add;"])
def test_a_translating_proxy_keeps_sessions_to_their_owners(own, run, ca, server, reorder):
    near = (
        desk.wire("http")
        .replace("wire W", "wire Near")
        .replace('vouch = request POST "/vouch";', "")
    )
    far = desk.wire("grpc").replace("vouch = request Desk.vouch;", "")
    local = "local protocol { add() to S; open() to S; }" if reorder else ""
    source = f"""global protocol Desk(role A, role S) {{ open() from A to S; add() from A to S; }}
        {near} {far} link A, S over W; component Old plays A {{ speaks Near; {local} {reorder} }}"""
    address, calls = own(desk.serving("grpc"))
    options = server.server_options()
    proxy = run(source, {"S": address}, *options, who="--component=Old", secured=["S"])
    alice, bob = (own(desk.Client("http", proxy.addresses["S"], ca.issue(it))) for it in "ab")
    first, second = ["add", "open"] if reorder else ["open", "add"]
    assert alice.call(first, "k") == "ok"
    assert bob.call(second, "k").startswith('403 {"kind":"denied","message":"b is not the A')
    assert alice.call(second, "k") == "ok"
    wait_until("both have gone on", lambda: calls == ["open", "add"])


@each_wire
def test_an_upstream_gets_the_proxys_certificate_and_proves_its_role(own, run, ca, kind):
    # As SPIFFE's certificates do, it names no host.
    address, calls = own(desk.serving(kind, ca.issue("spiffe://test/s")))
    trust, mine = f"--upstream-ca={ca.file}", ca.issue("proxy.test")
    shown = [f"--upstream-cert={mine.cert}", f"--upstream-key={mine.key}"]
    for options, complaint in [
        (shown, "certificate not valid for name"),
        ([*shown, "--identity=S=spiffe://test/other"], "none of the names"),
        # grpcio hangs up without saying why.
        (["--identity=S=spiffe://test/s"], address if kind == "grpc" else "a client certificate"),
        ([*shown, "--identity=S=spiffe://test/s"], None),
    ]:
        proxy = run(desk.linked(kind), {"S": f"https://{address}"}, trust, *options)
        outcome = own(desk.Client(kind, proxy.addresses["S"])).call("open", "k")
        assert (outcome == "ok") == (complaint is None)
        if complaint:
            proxy.process.wait_until(complaint, lambda: complaint in "".join(proxy.process.stderr))  # noqa: B023
    assert calls == ["open"]


def test_a_client_that_speaks_both_versions_gets_the_one_that_its_server_has(front, server):
    proxy, _, calls = front("http", *server.server_options()[:2], secured=["S"])
    curl = ["curl", "--silent", "--noproxy", "*", "--fail", "--http2", "--cacert", server.ca]
    url = f"https://{proxy.addresses['S']}/open"
    subprocess.run([*curl, "--json", '{"key": "k"}', url], check=True)
    assert calls == ["open"]


def test_a_connection_ends_with_a_proper_goodbye(front, server):
    _, connect, _ = front("http", *server.server_options(), secured=["S"])
    client = connect(server)
    client.connection.sendall(b"nonsense\r\n\r\n")
    with client.connection.makefile("rb") as stream:
        assert stream.read().startswith(b"HTTP/1.1 400")


def test_sighup_takes_new_certificates_and_keeps_the_old_ones_if_those_are_bad(front, tmp_path):
    old, new = (Authority(tmp_path).issue("127.0.0.1") for _ in range(2))
    live = Holder(*(tmp_path / name for name in ["live.crt", "live.key", "live.ca"]))

    def install(cert, key, ca):
        for source, target in [(cert, live.cert), (key, live.key), (ca, live.ca)]:
            shutil.copy(source, target)

    install(old.cert, old.key, old.ca)
    proxy, connect, _ = front("http", *live.server_options(), secured=["S"])
    broker_options = [*live.server_options(), "--state=memory"]
    with Broker(tmp_path, *broker_options, scheme="https://") as broker:

        def reload(event):
            for it in [proxy, broker]:
                os.kill(it.process.pid, signal.SIGHUP)
            return [it.wait_for(event) for it in [proxy, broker]]

        install(new.cert, old.key, new.ca)
        assert all("belongs to the key" in it["reason"] for it in reload("reload_failed"))
        kept = connect(old)
        assert kept.call("open", "k") == "ok"
        desk.dial(broker.address, old).close()

        install(new.cert, new.key, new.ca)
        reload("reloaded")
        assert connect(new).call("open", "other") == "ok"
        assert connect(Holder(old.cert, old.key, new.ca)).call("open", "third") == "cut"
        assert kept.call("add", "k") == "ok"
        desk.dial(broker.address, new).close()
