"""protocols/etcd/lease.scr, between `etcdctl` and etcd."""

import json
import queue
import random
import re
import signal
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.request import ProxyHandler, build_opener

import grpc
import pytest

from harness.grpc_peers import connect, fails_with, message_classes
from harness.process import PATIENCE, Process, wait_until
from harness.servers import Etcd, program
from harness.sessc import ROOT

PROTOCOL = ROOT / "protocols/etcd/lease.scr"
MESSAGES = message_classes(PROTOCOL.with_name("rpc.proto"))
# The least that etcd grants, in seconds.
SHORT = 2


def encode(name, **fields):
    return MESSAGES[f"etcdserverpb.{name}"](**fields).SerializeToString()


class Client:
    """`etcdctl`, and gRPC for what that cannot say. It keeps what it was told, less the ids."""

    def __init__(self, address):
        self.address = address
        self.key = f"key-{uuid.uuid4().hex}"
        self.heard = []

    def command(self, *words):
        options = [f"--endpoints={self.address}", f"--command-timeout={PATIENCE}s"]
        return [program("etcdctl"), *options, f"--dial-timeout={PATIENCE}s", *map(str, words)]

    def run(self, *words, stdin="", fails=False):
        done = subprocess.run(self.command(*words), input=stdin, capture_output=True, text=True)
        assert bool(done.returncode) == fails, done.stdout + done.stderr
        said = done.stderr.strip().splitlines()[-1] if fails else done.stdout
        self.heard.append(re.sub(r"[0-9a-f]{12,}|remaining\(\d+s\)", "_", said))
        return said

    def start(self, *words):
        return Process(self.command(*words), ROOT)

    def grant(self, ttl=600):
        return self.run("lease", "grant", ttl).split()[1]

    def put(self, lease, fails=False):
        return self.run("put", self.key, "value", f"--lease={lease}", fails=fails)

    def txn(self, comparison, lease, fails=False):
        script = f"{comparison}\n\nput {self.key} value --lease={lease}\n\n\n"
        return self.run("txn", stdin=script, fails=fails)

    def grant_chosen(self, lease, ttl=600):
        request = encode("GrantRequest", ID=int(lease, 16), TTL=ttl)
        with connect(self.address) as channel:
            channel.unary_unary("/etcdserverpb.Lease/LeaseGrant")(request)

    def renew_on_one_stream(self, leases):
        """The TTL that each got."""
        requests = queue.SimpleQueue()
        for lease in leases:
            requests.put(encode("LeaseId", ID=int(lease, 16)))
        with connect(self.address) as channel:
            call = channel.stream_stream("/etcdserverpb.Lease/LeaseKeepAlive")
            replies = call(iter(requests.get, None))
            state = MESSAGES["etcdserverpb.LeaseState"]
            ttls = [state.FromString(next(replies)).TTL for _ in leases]
            requests.put(None)
        return ttls


@pytest.fixture(scope="module")
def etcd(tmp_path_factory):
    with Etcd(tmp_path_factory.mktemp("etcd")) as server:
        server.wait_until_ready()
        yield server


@pytest.fixture(scope="module")
def built(builder):
    return builder.build(PROTOCOL, "--role=Client") / "client-proxy"


@pytest.fixture
def direct(etcd):
    return Client(etcd.address)


@pytest.fixture
def monitors(start_monitor, etcd, built):
    """An enforcing one that `sessc compile` built, and an observing one from `sessc run`."""
    upstream = {"Etcd": etcd.address}
    enforcing = start_monitor(PROTOCOL, upstream, built=built)
    return enforcing, start_monitor(PROTOCOL, upstream, "observe")


def chosen_id():
    return f"{random.getrandbits(62) | 1 << 62:x}"


def wait_until_expired(direct, lease):
    wait_until("the expiry", lambda: "expired" in direct.run("lease", "timetolive", lease))


def whole_life(client, _):
    lease = client.grant()
    client.put(lease)
    client.run("lease", "keep-alive", "--once", lease)
    client.run("lease", "timetolive", "--keys", lease)
    client.txn('create("absent") = "0"', lease)
    client.run("lease", "revoke", lease)
    assert client.run("get", client.key) == ""


def asking_after_the_end(client, _):
    lease = client.grant()
    client.run("lease", "revoke", lease)
    assert "expired" in client.run("lease", "timetolive", lease)
    assert "not found" in client.run("lease", "keep-alive", "--once", lease, fails=True)
    assert "not found" in client.run("lease", "revoke", lease, fails=True)


def asking_after_the_expiry(client, direct):
    lease = client.grant(SHORT)
    wait_until_expired(direct, lease)
    assert "not found" in client.run("lease", "revoke", lease, fails=True)
    assert "not found" in client.run("lease", "keep-alive", "--once", lease, fails=True)


def renewed_past_its_ttl(client, _):
    lease = client.grant(2 * SHORT)
    with client.start("lease", "keep-alive", lease) as renewing:
        # Each comes a third of the TTL after the one before.
        renewing.wait_until("five renewals", lambda: len(renewing.stdout) >= 5)
        client.put(lease)
        client.run("lease", "revoke", lease)
        wait_until("the news", lambda: "expired or revoked" in "".join(renewing.stdout))


def renewed_elsewhere_and_then_found(client, direct):
    lease, shorter = client.grant(2 * SHORT), direct.grant(2 * SHORT)
    with direct.start("lease", "keep-alive", lease):
        wait_until_expired(direct, shorter)
        client.run("lease", "timetolive", lease)
        client.put(lease)


def granted_elsewhere(client, direct):
    lease = direct.grant()
    client.put(lease)
    client.run("lease", "keep-alive", "--once", lease)
    client.run("lease", "revoke", lease)


def no_lease(client, _):
    client.put(0)
    client.run("put", client.key, "other", "--ignore-lease")
    client.txn("", 0)
    assert "not found" in client.run("lease", "revoke", 0, fails=True)
    assert client.renew_on_one_stream(["0"]) == [0]


def chosen_id_used_again(client, _):
    lease = chosen_id()
    for _ in range(2):
        client.grant_chosen(lease)
        client.put(lease)
        client.run("lease", "revoke", lease)


def chosen_id_used_again_elsewhere(client, direct):
    for question in (["keep-alive", "--once"], ["timetolive"]):
        lease = chosen_id()
        client.grant_chosen(lease)
        client.run("lease", "revoke", lease)
        direct.grant_chosen(lease)
        client.run("lease", *question, lease)
        client.put(lease)


def chosen_id_that_is_taken(client, direct):
    for owner in (client, direct):
        lease = chosen_id()
        owner.grant_chosen(lease)
        with fails_with(grpc.StatusCode.FAILED_PRECONDITION) as caught:
            client.grant_chosen(lease)
        client.heard.append(caught.value.details())
        client.put(lease)


def several_on_one_stream(client, _):
    leases = [client.grant(ttl) for ttl in (100, 200, 300)]
    client.run("lease", "revoke", leases[1])
    assert client.renew_on_one_stream(leases * 2) == [100, 0, 300] * 2
    client.put(leases[0])
    client.put(leases[2])


def fenced_transaction(client, _):
    lease = client.grant()
    client.put(lease)
    client.run("lease", "revoke", lease)
    assert "FAILURE" in client.txn(f'create("{client.key}") > "0"', lease)


def contended_lock(client, _):
    with client.start("lock", client.key) as holder, ThreadPoolExecutor() as pool:
        holder.wait_until("the lock", lambda: holder.stdout)
        waiter = pool.submit(client.run, "lock", client.key, "echo", "mine")
        keys = client.command("get", "--prefix", "--keys-only", client.key)
        wait_until("a queue", lambda: len(subprocess.check_output(keys).split()) == 2)
        assert holder.stop(signal.SIGINT) == 0
        assert waiter.result() == "mine\n"


def election(client, _):
    with client.start("elect", client.key, "first") as leader:
        leader.wait_until("a leader", lambda: "first\n" in leader.stdout)
        with client.start("elect", client.key, "second") as rival:
            assert leader.stop(signal.SIGINT) == 0
            rival.wait_until("a successor", lambda: "second\n" in rival.stdout)


def watching(client, _):
    lease = client.grant()
    with client.start("watch", "--rev=1", client.key) as watch:
        client.put(lease)
        client.run("lease", "revoke", lease)
        watch.wait_until("both events", lambda: {"PUT\n", "DELETE\n"} <= set(watch.stdout))


def health_over_http(client, _):
    with build_opener(ProxyHandler({})).open(f"http://{client.address}/health") as page:
        assert json.load(page)["health"] == "true"


@pytest.mark.parametrize(
    ("scene", "labels"),
    [
        (whole_life, "grant granted put keepAlive renewed timeToLive found revoke revoked"),
        (asking_after_the_end, "revoked found renewed"),
        (asking_after_the_expiry, "revoke renewed"),
        (renewed_past_its_ttl, "renewed put"),
        (renewed_elsewhere_and_then_found, "found put"),
        (granted_elsewhere, "put"),
        (no_lease, "revoke"),
        (chosen_id_used_again, "granted put revoked"),
        (chosen_id_used_again_elsewhere, "renewed found put"),
        (chosen_id_that_is_taken, "grant put"),
        (several_on_one_stream, "renewed put"),
        (fenced_transaction, "revoked"),
        (contended_lock, "granted put"),
        (election, "granted put"),
        (watching, "put"),
        (health_over_http, ""),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_good_use_goes_as_with_no_proxy(scene, labels, etcd, monitors):
    clients = [Client(server.address) for server in (etcd, *monitors)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda client: scene(client, Client(etcd.address)), clients))
    assert clients[0].heard == clients[1].heard == clients[2].heard
    for monitor in monitors:
        assert monitor.finish() == []
        assert monitor.labels() >= set(labels.split())


def revoked(client, _):
    lease = client.grant()
    client.run("lease", "revoke", lease)
    return lease


def revoked_and_asked_about(client, direct):
    lease = revoked(client, direct)
    client.run("lease", "keep-alive", "--once", lease, fails=True)
    client.run("lease", "revoke", lease, fails=True)
    return lease


def revoked_in_its_second_life(client, _):
    lease = chosen_id()
    # An id that was unknown is followed once it is granted.
    client.run("lease", "timetolive", lease)
    for _ in range(2):
        client.grant_chosen(lease)
        client.run("lease", "revoke", lease)
    return lease


def expired(client, direct):
    lease = client.grant(SHORT)
    wait_until_expired(direct, lease)
    return lease


def expired_after_a_renewal(client, direct):
    lease = client.grant(2 * SHORT)
    client.run("lease", "keep-alive", "--once", lease)
    wait_until_expired(direct, lease)
    return lease


def known_to_be_revoked_elsewhere(client, direct):
    lease = client.grant()
    direct.run("lease", "revoke", lease)
    client.run("lease", "keep-alive", "--once", lease, fails=True)
    return lease


@pytest.mark.parametrize(
    ("dead_lease", "kind", "reason"),
    [
        (revoked, "refinement", "!isRevoked"),
        (revoked_and_asked_about, "timing", "has expired"),
        (revoked_in_its_second_life, "refinement", "!isRevoked"),
        (expired, "timing", "has expired"),
        (expired_after_a_renewal, "timing", "has expired"),
        (known_to_be_revoked_elsewhere, "timing", "has expired"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_put_under_a_dead_lease_blames_the_client(dead_lease, kind, reason, direct, monitors):
    def misuse(monitor, expected):
        client = Client(monitor.address)
        lease = dead_lease(client, direct)
        assert expected in client.put(lease, fails=True)
        assert expected in client.txn('create("absent") = "0"', lease, fails=True)
        # One for each, so the client did not retry.
        assert monitor.finish() == [(kind, "Client", "put")] * 2
        assert monitor.records("violation")[0]["session"] == str(int(lease, 16))

    with ThreadPoolExecutor() as pool:
        list(pool.map(misuse, monitors, [reason, "requested lease not found"]))


def test_the_ttl_is_the_one_in_the_reply(direct, monitors):
    enforcing, _ = monitors
    client = Client(enforcing.address)
    lease = client.grant(1)
    assert f"TTL({SHORT}s)" in client.heard[0]
    wait_until_expired(direct, lease)
    client.put(lease, fails=True)
    assert enforcing.finish() == [("timing", "Client", "put")]
    lines = map(json.loads, (enforcing.folder / "trace.jsonl").read_text().splitlines())
    granted = next(line for line in lines if line.get("label") == "granted")
    assert granted["payload"] == {"ttl": f"{SHORT}s"}


def test_a_revocation_outlives_the_proxy(direct, monitors):
    enforcing, _ = monitors
    client = Client(enforcing.address)
    alive, dead = client.grant(), revoked(client, direct)
    enforcing.stop(signal.SIGKILL)
    enforcing.start()
    client.put(alive)
    assert "!isRevoked" in client.put(dead, fails=True)
