"""What a proxy has let through stays true, whatever becomes of its process or its disk."""

import itertools
import random
import resource
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException

import pytest

from harness.process import wait_until
from harness.proxy import Proxy
from harness.sessc import binary, sessc
from payments.peers import JsonServer, post

BOOKING = """
use refinements, concurrency;
global protocol Booking(role C, role S) {
  var total: int = 0;
  open() from C to S;
  many { add(n: int) from C to S set total = total + n; }
  book(sum: int) from C to S where sum == total;
}
wire Api: http {
  session = body.id;
  retry = header["idempotency-key"];
  open = request POST "/open";
  add = request POST "/add";
  book = request POST "/book" once;
}
link C, S over Api;
"""


@pytest.fixture
def booked():
    return []


@pytest.fixture
def start(own, tmp_path, booked):
    def serve(path, body, _):
        if path == "/book":
            booked.append(body["id"])
        return 200, {}

    def start(*options, source=BOOKING):
        (tmp_path / "booking.scr").write_text(source)
        sessc("compile", "booking.scr", "--role=C", "--target=ir", "-o", "out", cwd=tmp_path)
        # A write past the limit on file size then fails, as it does on a full disk.
        shell = ["sh", "-c", 'trap "" XFSZ; exec "$@"', "sh"]
        command = [*shell, binary("sessc"), "run", next((tmp_path / "out").glob("[!.]*.json"))]
        return own(Proxy(command, {"S": own(JsonServer(serve)).address}, tmp_path, options))

    return start


def test_a_hundred_kills_under_load_lose_no_step_and_raise_no_alarm(start, booked):
    proxy = start("--workers=2")
    up, finished = threading.Event(), threading.Event()
    answered, cut = [], []

    def attempt(path, session, key="", **body):
        """None if the call's fate is unknown."""
        up.wait()
        try:
            reply = post(proxy.addresses["S"], path, {"id": session, **body}, key)
        except (HTTPException, OSError):
            reply = None
        (answered if reply else cut).append(path)
        return reply and reply[0]

    def insist(*call, **body):
        while (status := attempt(*call, **body)) is None:
            pass
        return status

    def book_until_finished(client):
        sessions = []
        for session in (f"{client}-{n}" for n in itertools.count()):
            assert insist("/open", session, "open") == 200
            for n in [1, 2, 4]:
                assert insist("/add", session, f"add {n}", n=n) == 200
            # A lost `add` would leave another total.
            status = attempt("/book", session, sum=7)
            assert status in (200, None)
            if status:
                sessions.append(session)
            elif client == "impatient":
                insist("/book", session, sum=7)
            if finished.is_set():
                return sessions

    dice = random.Random(9)
    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(book_until_finished, name) for name in ["a", "b", "c", "impatient"]]
        try:
            for _ in range(100):
                goal = len(answered) + dice.randint(1, 30)
                up.set()
                while len(answered) < goal and not any(client.done() for client in clients):
                    time.sleep(0.001)
                up.clear()
                proxy.stop(signal.SIGKILL)
                proxy.addresses["S"] = "127.0.0.1:0"
                proxy.start()
        finally:
            finished.set()
            up.set()
        sessions = [session for client in clients for session in client.result()]

    assert len(sessions) > 50
    assert len(cut) > 50, "the kills must hit open calls"
    assert all(it["session"].startswith("impatient") for it in proxy.records("violation"))
    assert {attempt("/book", session, sum=7) for session in set(booked)} == {409}
    assert set(Counter(booked).values()) == {1}
    assert proxy.records("unchecked") == []
    assert len(list(proxy.folder.rglob("sessions*"))) == 1


class Disk:
    """Fills up when the store has grown by so many bytes."""

    def __init__(self, proxy):
        self.proxy = proxy

    def leave(self, room):
        (segment,) = self.proxy.folder.rglob("sessions-*.log")
        self._limit(segment.stat().st_size + room)

    def clear(self):
        self._limit(resource.RLIM_INFINITY)

    def _limit(self, size):
        limits = (size, resource.RLIM_INFINITY)
        resource.prlimit(self.proxy.process.pid, resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("then", ["crash", "clear"])
def test_a_full_disk_refuses_for_now_and_loses_nothing(start, then):
    proxy = start("--admin=127.0.0.1:0")
    disk = Disk(proxy)

    def call(path, session, **body):
        return post(proxy.addresses["S"], path, {"id": session, **body})[0]

    # The disk fills at every part of a step's frames in turn.
    for room in range(0, 150, 13):
        session, total = str(room), 0
        assert call("/open", session) == 200
        disk.leave(room)
        while (status := call("/add", session, n=1)) == 200:
            total += 1
        assert [status, call("/add", session, n=1), call("/open", "another")] == [503] * 3
        errors = [n for name, n in proxy.metrics().items() if "store_errors" in name]
        assert errors[0] >= 3
        proxy.crash() if then == "crash" else disk.clear()
        assert call("/add", session, n=100) == 200
        proxy.crash()
        assert call("/book", session, sum=total + 101) == 409
        assert call("/book", session, sum=total + 100) == 200


def test_a_deadline_that_a_full_disk_kept_the_client_from_blames_nobody(start):
    source = BOOKING.replace("concurrency", "concurrency, timing")
    source = source.replace("open() from C to S", "open() from C to S reset t")
    source = source.replace("where sum", "when t <= 1s where sum")
    proxy = start(source=source)

    def call(path):
        return post(proxy.addresses["S"], path, {"id": "a", "sum": 0})[0]

    assert call("/open") == 200
    late = time.monotonic() + 1.1
    Disk(proxy).leave(0)
    while time.monotonic() < late:
        assert call("/book") == 503
    Disk(proxy).clear()
    assert call("/book") == 200
    assert proxy.all_violations() == []
    assert proxy.output().count("cannot be written") == 1


def test_an_observer_with_a_full_disk_blames_nobody(start):
    proxy = start("--mode=observe")

    def call(path, session, **body):
        assert post(proxy.addresses["S"], path, {"id": session, **body})[0] == 200

    call("/open", "before")
    Disk(proxy).leave(0)
    call("/add", "before", n=1)
    call("/open", "during")
    wait_until("both are unchecked", lambda: len(proxy.records("unchecked")) == 2)
    Disk(proxy).clear()
    call("/open", "after")
    proxy.crash()
    for session in ["before", "during", "after"]:
        call("/book", session, sum=1)
    assert [record["session"] for record in proxy.all_violations()] == ["after"]
