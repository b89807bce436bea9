"""A plugin from outside the compiler: its own `sessc` compiles, and the stock one enforces."""

import json
import subprocess

import grpc
import pytest

from harness.grpc_peers import Server, connect, fails_with
from harness.proxy import Proxy
from harness.sessc import ROOT, binary, sessc

POLLING = ROOT / "plugins/rate-limit/polling.scr"


@pytest.fixture(scope="module")
def extended():
    program = binary("sessc-rate-limit")
    return lambda *arguments: subprocess.run([program, *arguments], capture_output=True, text=True)


def refused_polls(ir, times):
    """Each poll is answered at once."""
    poll = {"from": "Client", "to": "Server", "label": "poll"}
    status = {"from": "Server", "to": "Client", "label": "status"}
    lines = [
        {"session": "s", "at": at, "call": call, **message}
        for call, at in enumerate(times)
        for message in (poll, status)
    ]
    output = sessc("replay", ir, "-", stdin="\n".join(map(json.dumps, lines)), expect=1).stdout
    records = [json.loads(line) for line in output.splitlines()]
    assert {(it["kind"], it["blame"], it["source"]) for it in records} == {
        ("timing", "Client", "polling.scr:6")
    }
    return [record["at"] for record in records]


def test_the_window_slides_and_the_receiver_allows_for_the_network(extended, tmp_path):
    assert extended("compile", POLLING, "--target=ir", "-o", tmp_path).returncode == 0
    times = [0, 10, 20, 30, 40, 50, 59.5, 60, 65, 70]
    assert refused_polls(tmp_path / "client.json", times) == [50, 59.5, 65]
    assert refused_polls(tmp_path / "server.json", times) == [50, 60, 65]


@pytest.fixture
def limited_ir(extended, tmp_path):
    (tmp_path / "polling.scr").write_text(
        POLLING.read_text()
        + """
        wire Rpc: grpc "travel.proto" {
          session = header["x-session-id"];
          poll = request Agent.Expire;
          status = reply poll;
        }
        link Client, Server over Rpc;"""
    )
    options = ["-I", ROOT / "protocols/travel", "--target=ir", "-o", tmp_path]
    compiled = extended("compile", tmp_path / "polling.scr", *options)
    assert compiled.returncode == 0, compiled.stderr
    return tmp_path / "client.json"


@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_the_stock_proxy_holds_each_session_to_the_limit(limited_ir, own, tmp_path, mode):
    server = own(Server({"/travel.Agent/Expire": lambda *_: b""}))
    command = [binary("sessc"), "run", limited_ir, "--mode", mode]
    proxy = own(Proxy(command, {"Server": server.address}, tmp_path))
    poll = own(connect(proxy.addresses["Server"])).unary_unary("/travel.Agent/Expire")
    for session in ["a"] * 5 + ["b"] * 5:
        poll(b"", metadata=[("x-session-id", session)])
    for _ in range(2):
        if mode == "observe":
            poll(b"", metadata=[("x-session-id", "a")])
            continue
        with fails_with(grpc.StatusCode.FAILED_PRECONDITION) as caught:
            poll(b"", metadata=[("x-session-id", "a")])
        assert "at most 5 per 1m" in caught.value.details()
    assert [record["session"] for record in proxy.all_violations()] == ["a", "a"]
    assert len(server.received) == {"enforce": 10, "observe": 12}[mode]


def test_its_errors_are_like_the_cores(extended, tmp_path):
    (tmp_path / "never.scr").write_text(POLLING.read_text().replace("most 5", "most 0"))
    checked = extended("check", tmp_path / "never.scr")
    assert checked.returncode == 1
    assert "error[E9001]" in checked.stderr
    assert "from 1 to 1000" in extended("explain", "E9001").stdout


def test_the_stock_compiler_does_not_know_it():
    assert "there is no plugin `rate_limit`" in sessc("check", POLLING, expect=1).stderr
