"""The Rust target. `programs/tests/behaviour/` has the tests that are written in Rust."""

import json
import os
import re
import shutil
import subprocess

import grpc
import pytest

from adapters import corpus, samples
from adapters.rust import workspace
from harness.broker import Broker
from harness.grpc_peers import Server, connect
from harness.process import Process
from harness.proxy import Proxy
from harness.raw_link import RawLink
from harness.sessc import binary, sessc
from travel.peers import BOOK, HANDLERS, Booking, encode


@pytest.fixture(scope="module")
def built():
    return workspace.build()


@pytest.fixture
def provider(built, tmp_path):
    with Process([built.program("provider"), "127.0.0.1:0"], tmp_path) as process:
        process.address = process.wait_until("ready", lambda: process.stdout)[0].split()[1]
        yield process


def customer(provider, endpoint="c"):
    return RawLink(provider.address, "Travel", "Customer", "Provider", endpoint)


def test_every_crate_and_its_readme_compile_with_no_warning_from_clippy(built):
    assert {*built.crates, "programs"} <= set(built.artifacts), built.report()
    assert all(map(workspace.is_wrong, built.diagnostics)), built.report()


@pytest.mark.parametrize("name", ["wrong_types", "wrong_moves"])
def test_mistakes_do_not_compile(built, name):
    lines = (workspace.HERE / f"programs/src/bin/{name}.rs").read_text().splitlines()
    marks = [(number, re.search(r"// (E\d+)$", line)) for number, line in enumerate(lines, 1)]
    errors = [it for it in built.diagnostics[name] if it["level"] == "error"]
    found = {
        (span["line_start"], it["code"]["code"])
        for it in errors
        for span in it["spans"]
        if span["is_primary"]
    }
    assert found == {(number, mark[1]) for number, mark in marks if mark}


def test_the_corpus_gets_the_verdicts_of_replay(built):
    corpus.check([built.program("driver")])


def test_behaviour(built, tmp_path):
    with Broker(tmp_path) as broker:
        env = os.environ | {"BROKER": broker.address}
        done = subprocess.run([built.program("behaviour")], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_one_role_alone_is_a_crate_with_its_own_runtime(tmp_path):
    for role in ("Agent", "Provider"):
        sessc("compile", samples.TRAVEL, "--target=rust", "--role", role, "-o", tmp_path / role)
    (tmp_path / "src").mkdir()
    (tmp_path / "src/lib.rs").touch()
    (tmp_path / "Cargo.toml").write_text(
        '[workspace]\n[package]\nname = "both"\nedition = "2024"\n[dependencies]\n'
        'travel-agent.path = "Agent"\ntravel-provider.path = "Provider"\n'
    )
    command = ["cargo", "metadata", "--format-version=1", "--no-deps"]
    packages = json.loads(subprocess.check_output(command, cwd=tmp_path))["packages"]
    assert {"travel-agent-sessc-ir", "travel-provider-sessc-ir"} < {it["name"] for it in packages}


def test_a_bad_message_is_refused_and_a_corrected_one_passes(provider):
    with customer(provider) as link:
        link.send(1, "search")
        stranger = link.receipt().refusal
        assert (stranger.kind, stranger.blame) == ("order", "Customer")
        assert sorted(stranger.expected) == ["book", "timeout"]
        link.send(2, "book", {"token": 7})
        assert link.receipt().refusal.kind == "payload"
        link.send(3, "book", {"token": "t", "card": "4242"})
        assert not link.receipt().HasField("refusal")
        assert link.take().label == "ok"
        assert link.take().close.blame == ""
    provider.wait_until("the booking", lambda: "booked t\n" in provider.stdout)


def test_a_dropped_stream_loses_nothing_and_repeats_nothing(provider):
    with customer(provider) as link:
        link.send(1, "book", {"token": 7})
        link.send(2, "book", {"token": "t", "card": "5"})
        first = link.envelope()
    with customer(provider) as link:
        link.send(1, "book", {"token": 7})
        link.send(2, "book", {"token": "t", "card": "5"})
        assert [link.receipt().refusal.kind for _ in range(2)] == ["payload", ""]
        assert link.take() == first
        assert json.loads(first.payload) == {"reason": "card declined"}
        provider.wait_until("the outcome", lambda: provider.stdout[1:] == ["declined t\n"])
    with customer(provider, "another") as link:
        link.send(3, "timeout")
        assert link.receipt().refusal.code == grpc.StatusCode.ALREADY_EXISTS.value[0]


def test_a_refusal_after_held_aborts_the_session(provider):
    with customer(provider) as link:
        link.send(1, "book", {"token": "t", "card": "4"})
        reply = link.envelope()
        link.answer(reply, held=True)
        provider.wait_until("the booking", lambda: "booked t\n" in provider.stdout)
        link.answer(reply, refusal={"kind": "timing", "blame": "Provider"})
        assert [link.envelope().close.blame for _ in range(2)] == ["", "Provider"]


def test_a_wrong_hello_is_turned_away(provider):
    with pytest.raises(grpc.RpcError) as error:
        RawLink(provider.address, "Travel", "Agent", "Provider", "a")
    assert error.value.code() == grpc.StatusCode.FAILED_PRECONDITION


def test_a_grpc_customer_books_through_its_proxy(provider, own, tmp_path):
    shutil.copy(samples.TRAVEL.with_suffix(".proto"), tmp_path)
    text = samples.TRAVEL.read_text().replace("link Customer, Provider over Rpc;", "")
    (tmp_path / "travel.scr").write_text(text + "component App plays Customer { speaks Rpc; }")
    command = [binary("sessc"), "run", "travel.scr", "--component", "App"]
    upstreams = {"Agent": own(Server(HANDLERS)).address, "Provider": provider.address}
    proxy = own(Proxy(command, upstreams, tmp_path))
    booking = Booking({role: own(connect(at)) for role, at in proxy.addresses.items()})
    token = booking.reserve()
    with pytest.raises(grpc.RpcError) as error:
        booking.call(BOOK, encode("BookRequest", token=token, payment={"card": "5"}))
    assert (error.value.code(), error.value.details()) == (grpc.StatusCode.ABORTED, "card declined")
    assert proxy.all_violations() == []
