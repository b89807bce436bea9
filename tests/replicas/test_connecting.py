"""TLS, users, clusters, keys, and what cannot go with a shared store."""

import os
import signal
import subprocess
from urllib.parse import quote

import pytest
import trustme

from harness.process import wait_until
from harness.servers import free_addresses
from harness.sessc import ROOT, binary, sessc
from replicas.shop import PRICE, SHOP, Sale, readiness

PASSWORD = "hunter2/#?%"
ROUTE = ("--listen=127.0.0.1:0", "--upstream=127.0.0.1:1")
# As docs/replicas.md gives it.
RIGHTS = next(
    line.split()[5:]
    for line in (ROOT / "docs/replicas.md").read_text().splitlines()
    if line.startswith("ACL SETUSER")
)
SECRET = {
    "ask(item: string)": "ask(secret item: string)",
    "order(amount: int)": "order(amount: int, secret again: string)",
    "amount == price": "again == item",
}


def refusal(folder, *options, source=SHOP, role="--role=Seller"):
    done = sessc("run", source, role, *ROUTE, *options, cwd=folder, expect=2)
    assert "hunter2" not in done.stdout + done.stderr
    return done.stderr


def share_a_sale(a, b):
    sale = Sale().quoted(a)
    assert (sale.order(b, PRICE + 1), sale.order(b), sale.paid(a)) == (409, 200, 200)


@pytest.fixture
def tls(tmp_path):
    return issue(tmp_path)


def issue(tmp_path):
    """The options of a server that wants a client's certificate, and those of such a client."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    certificate.private_key_pem.write_to_path(tmp_path / "key.pem")
    ca, cert, key = (tmp_path / f"{name}.pem" for name in ("ca", "cert", "key"))
    server = ["--tls-ca-cert-file", ca, "--tls-cert-file", cert, "--tls-key-file", key]
    return server, [f"--state-ca={ca}", f"--state-cert={cert}", f"--state-cert-key={key}"]


def test_tls_with_a_user_that_has_only_the_documented_rights(fleet, start_valkey, tls, tmp_path):
    (server, client), [address] = tls, free_addresses(1)
    valkey = start_valkey(*server, "--tls-port", address.split(":")[1])
    assert valkey.cli("ACL", "SETUSER", "sessc", "on", f">{PASSWORD}", *RIGHTS) == "OK"
    url = f"rediss://sessc:{quote(PASSWORD, safe='')}@{address}/3"
    a, b = fleet.start(url, *client)
    share_a_sale(a, b)
    assert valkey.cli("-n", 3, "KEYS", "*:session:*")
    assert valkey.cli("ACL", "LOG") == ""

    trustme.CA().cert_pem.write_to_path(other := tmp_path / "other.pem")
    assert "certificate" in refusal(tmp_path, f"--state={url}", f"--state-ca={other}", *client[1:])
    assert "password" in refusal(tmp_path, f"--state=rediss://sessc:hunter2@{address}", *client)
    valkey.stop()
    fleet.wait_until("store down")
    assert "hunter2" not in a.output() + str(a.metrics())


def test_a_password_is_in_no_error_or_help(start_valkey, tmp_path):
    valkey = start_valkey("--requirepass", "right")
    assert "password" in refusal(tmp_path, f"--state=redis://{valkey.address}")
    mistyped = ["reddis://:hunter2@127.0.0.1", "redis://:hunter2/x@127.0.0.1", "redis://:hunter2@"]
    for url in [*mistyped, "redis:/:hunter2@127.0.0.1", ":hunter2@127.0.0.1:1", valkey.address]:
        assert "is not redis://" in refusal(tmp_path, f"--state={url}")
    (tmp_path / "proxy.toml").write_text(f'state = "redis://:hunter2@{valkey.address}"')
    assert "password" in refusal(tmp_path, "--config=proxy.toml")
    environment = {**os.environ, "SESSC_STATE": "redis://:hunter2@127.0.0.1"}
    assert b"hunter2" not in subprocess.check_output(
        [binary("sessc"), "run", "--help"], env=environment
    )


def test_a_cluster_shares_the_sessions_out_and_fails_node_by_node(fleet, start_valkey):
    ports = [address.split(":")[1] for address in free_addresses(6)]
    options = ["--cluster-enabled", "yes", "--cluster-port"]
    nodes = [
        start_valkey(*options, bus, name=f"node-{port}", address=f"127.0.0.1:{port}")
        for port, bus in zip(ports[:3], ports[3:], strict=True)
    ]
    for node in nodes:
        node.cli("ACL", "SETUSER", "sessc", "on", ">pw", *RIGHTS)
    nodes[0].cli("--cluster", "create", *(it.address for it in nodes), "--cluster-yes")
    a, b = (fleet.start(f"redis://sessc:pw@{node.address}", count=1)[0] for node in nodes[:2])
    fleet.wait_until("ok")
    sales = [Sale().quoted(a) for _ in range(40)]
    assert all(node.cli("KEYS", "*:session:*") for node in nodes)

    os.kill(nodes[2].pid, signal.SIGSTOP)
    fleet.wait_until("store down")
    calls = [sale.begin(b, "/order", {"amount": PRICE}) for sale in sales]
    statuses = [call.result() for call in calls]
    assert set(statuses) == {200, 503}
    os.kill(nodes[2].pid, signal.SIGCONT)
    wait_until("all are up", lambda: readiness(a).status == readiness(b).status == 200)
    for sale, status in zip(sales, statuses, strict=True):
        assert sale.order(a) == {200: 409, 503: 200}[status]
    assert fleet.verdicts() == [("order", "Buyer", "order")] * statuses.count(200)
    assert [node.cli("ACL", "LOG") for node in nodes] == [""] * 3


def test_a_cluster_is_dialled_again_with_renewed_certificates(fleet, start_valkey, tls, tmp_path):
    (server, client), (address, bus) = tls, free_addresses(2)
    ports = ["--tls-port", address.split(":")[1], "--cluster-port", bus.split(":")[1]]
    cluster = ["--cluster-enabled", "yes", "--cluster-announce-ip", "127.0.0.1"]
    node = start_valkey(*server, *ports, *cluster, "--tls-cluster", "yes")
    assert node.cli("CLUSTER", "ADDSLOTSRANGE", 0, 16383) == "OK"
    wait_until("the cluster is up", lambda: "cluster_state:ok" in node.cli("CLUSTER", "INFO"))
    [replica] = fleet.start(f"rediss://{address}", *client, count=1)
    sale = Sale().quoted(replica)

    issue(tmp_path)
    assert node.cli("CONFIG", "SET", "tls-session-caching", "no") == "OK"
    node.cli("CLIENT", "KILL", "TYPE", "normal")
    wait_until("the order passes", lambda: sale.order(replica) == 200)


def test_the_store_sees_no_secret_and_no_session_key(fleet, start_valkey, tmp_path):
    valkey = start_valkey("--appendonly", "yes", "--appendfsync", "always")
    state, source = f"--state=redis://{valkey.address}", fleet.protocol(SECRET)
    assert "needs --key-file" in refusal(tmp_path, state, source=source)
    for name in ("key", "other"):
        (tmp_path / name).write_bytes(os.urandom(32))
    a, b = fleet.start(valkey, f"--key-file={tmp_path / 'key'}", edits=SECRET)
    sale = Sale().quoted(a)
    statuses = [sale.call(b, "/order", {"again": it}) for it in ("raspberry", "gooseberry")]
    assert statuses == [409, 200]
    written = b"".join(file.read_bytes() for file in (tmp_path / "valkey").rglob("*.aof"))
    assert b":session:" in written
    assert b"berry" not in written
    assert sale.id.encode() not in written
    assert "another key" in refusal(tmp_path, state, "--key-file=other", source=source)


def test_a_secret_in_a_request_that_can_be_retried_needs_a_key_too(fleet, tmp_path):
    source = fleet.protocol({"ask(item": "ask(secret item"})
    assert "needs --key-file" in refusal(tmp_path, "--state=redis://127.0.0.1:1", source=source)


def test_a_prefix_keeps_deployments_apart(fleet, valkey):
    [a], [b] = (fleet.start(f"redis://{valkey.address}?prefix={it}", count=1) for it in "ab")
    sale = Sale().quoted(a)
    assert (sale.ask(b), sale.ask(a)) == (200, 409)


def test_another_format_is_refused(valkey, tmp_path):
    valkey.cli("HSET", "sessc:{Shop:Seller:5}:meta", "format", 2)
    assert "it has format 2" in refusal(tmp_path, f"--state=redis://{valkey.address}")


def test_what_cannot_be_shared_is_refused_at_the_start(fleet, valkey, tmp_path):
    state = f"--state=redis://{valkey.address}"
    assert "need a --state of rediss://" in refusal(tmp_path, "--state-ca=ca.pem")
    assert "--record cannot" in refusal(tmp_path, state, "--record=trace")
    unlinked = fleet.protocol(
        {"link Bank, Seller over Api;": "", '  paid = request POST "/paid";': ""}
    )
    routes = ["--route=Seller=127.0.0.1:0,127.0.0.1:1", "--route=Bank=127.0.0.1:0,127.0.0.1:1"]
    done = sessc("run", unlinked, "--role=Seller", state, *routes, cwd=tmp_path, expect=2)
    assert "on the session wire cannot share" in done.stderr
    mixed, broker = ROOT / "protocols/travel-mixed/travel-mixed.scr", "--broker=127.0.0.1:1"
    routes = ["--route=Agent=127.0.0.1:0,127.0.0.1:1", broker]
    done = sessc("run", mixed, "--component=Office", state, *routes, cwd=tmp_path, expect=2)
    assert "that translates cannot share" in done.stderr
    assert valkey.cli("DBSIZE") == "0"
