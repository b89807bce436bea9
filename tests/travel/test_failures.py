"""Calls that fail, proxies that restart, and messages that come early or very late."""

import shutil
import signal
import threading

import grpc
import pytest

from harness.grpc_peers import failing, fails_with
from harness.process import PATIENCE, wait_until
from travel.peers import BOOK, RELEASE, SELECT, TRAVEL, encode


def test_a_definite_failure_can_be_tried_again(travel):
    booking = travel.booking()
    token = booking.reserve()
    travel.provider.once(BOOK, failing(grpc.StatusCode.UNAUTHENTICATED))
    with fails_with(grpc.StatusCode.UNAUTHENTICATED):
        booking.book(token)
    booking.book(token)
    assert travel.verdicts() == []


def test_a_booking_whose_fate_is_unknown_cannot_be_sent_again(travel):
    booking = travel.booking()
    token = booking.reserve()
    travel.provider.once(BOOK, failing(grpc.StatusCode.UNKNOWN))
    with fails_with(grpc.StatusCode.UNKNOWN):
        booking.book(token)
    with travel.refusal():
        booking.book(token)
    assert travel.verdicts() == [("order", "Customer", "book")]


def test_a_select_whose_reply_was_lost_can_be_sent_again(travel):
    booking = travel.booking()
    booking.search()
    cancelled = threading.Event()

    def never_heard(_, context):
        if context.add_callback(cancelled.set):
            cancelled.wait(PATIENCE)
        return encode("SelectReply", ref="lost")

    travel.agent.once(SELECT, never_heard)
    call = booking.begin(SELECT, encode("SelectRequest", flight="BA502"))
    wait_until("the agent to get the call", lambda: travel.calls() == 2)
    call.cancel()

    booking.book(booking.select())
    assert travel.verdicts() == []


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
def test_a_booking_goes_on_across_restarts(deploy, how):
    travel = deploy()
    booking = travel.booking()

    def restart():
        travel.proxy.stop(how)
        travel.proxy.start()
        travel.reconnect()

    booking.search()
    restart()
    token = booking.select()
    restart()
    with travel.refusal():
        booking.book("forged")
    travel.proxy.wait_for("violation")
    booking.book(token)
    restart()
    with travel.refusal():
        booking.book(token)
    assert travel.verdicts() == [("refinement", "Customer", "book"), ("order", "Customer", "book")]
    (store,) = (travel.proxy.folder / ".sessc").iterdir()
    assert store.name.lower() == "travel-customer"


def test_state_in_memory_leaves_nothing_on_disk(deploy):
    travel = deploy("--state", "memory")
    travel.booking().complete()
    assert travel.verdicts() == []
    assert list(travel.proxy.folder.iterdir()) == []


def test_an_idle_session_is_evicted_and_raises_no_alarm_if_it_resumes(deploy):
    travel = deploy("--idle", "1s")
    booking = travel.booking()
    booking.search()
    assert travel.proxy.wait_for("incomplete")["session"] == booking.id
    booking.book(booking.select())
    assert travel.verdicts() == []
    assert travel.proxy.records("unchecked")[0]["session"] == booking.id


HANDOVER = """
global protocol Handover(role Customer, role Agent, role Provider) {
  book() from Customer to Provider;
  expire() from Customer to Agent;
  release() from Agent to Provider;
}

wire Rpc: grpc "travel.proto" {
  session = header["x-session-id"];
  book = request Provider.Book;
  expire = request Agent.Expire;
  release = request Provider.Release;
}

link Customer, Agent over Rpc;
link Customer, Provider over Rpc;
link Agent, Provider over Rpc;
"""


@pytest.fixture(scope="module")
def handover(builder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("handover")
    shutil.copy(TRAVEL / "travel.proto", folder)
    (folder / "handover.scr").write_text(HANDOVER)
    return builder.build(folder / "handover.scr", "--role", "Provider")


def test_a_message_that_overtakes_another_peers_is_held_then_delivered(deploy, handover):
    travel = deploy(roles=["Provider"], binaries=handover)
    booking = travel.booking()
    travel.booking().call(BOOK)
    release = booking.begin(RELEASE)

    # This call follows on the same connection, so the proxy has seen the release by its end.
    travel.booking().call(BOOK)
    assert not release.done()
    assert [call.method for call in travel.provider.received] == [BOOK, BOOK]

    booking.call(BOOK)
    assert release.result() == b""
    assert sorted(call.method for call in travel.provider.received) == [BOOK, BOOK, BOOK, RELEASE]
    assert travel.verdicts() == []
