import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.sessc import sessc

SOON = {"within 30s": "within 500ms", "concurrency;": "concurrency; tolerance 0s;"}


def summary(records):
    return [(record["kind"], record["blame"], record["label"]) for record in records]


def is_refusal(reply, words=""):
    status, body = reply
    return status == 409 and words in body["error"]["message"]


@pytest.mark.parametrize(
    ("amount", "kind"), [(401, "refinement"), (-1, "refinement"), (None, "payload")]
)
def test_a_capture_must_be_within_what_was_authorised(amount, kind, world, monitor):
    proxy = monitor(world)
    world.provider.held = 400
    payment = world.authorise(1000)
    assert is_refusal(world.capture(payment, amount), "amount" if amount is None else "taken")
    world.capture(payment, 400)
    assert world.provider.ledger == [("payments", 1000), ("capture", 400)]
    assert summary(proxy.all_violations()) == [(kind, "Client", "capture")]


def test_refunds_cannot_add_up_to_more_than_was_captured(world, monitor):
    proxy = monitor(world)
    payment = world.authorise(1000)
    world.capture(payment, 800)
    world.refund(payment, 500, "r1")
    proxy.stop(signal.SIGKILL)
    proxy.start()
    assert is_refusal(world.refund(payment, 301, "r2"), "refunded + part <= taken")
    # Neither of these is a retry.
    assert is_refusal(world.refund(payment, 500))
    assert is_refusal(world.refund(payment, 501, "r1"))
    world.refund(payment, 300, "r2")
    assert world.provider.ledger[2:] == [("refunds", 500), ("refunds", 300)]
    assert summary(proxy.all_violations()) == [("refinement", "Client", "refund")] * 3


def test_of_racing_refunds_only_those_that_fit_pass(world, monitor):
    proxy = monitor(world)
    payment = world.paid(1000)
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda n: world.refund(payment, 300, f"r{n}"), range(8)))
    assert sorted(status for status, _ in replies) == [200] * 3 + [409] * 5
    assert summary(proxy.all_violations()) == [("refinement", "Client", "refund")] * 5


def test_calls_out_of_order(world, monitor):
    proxy = monitor(world)
    paid, voided = world.paid(1000), world.authorise(1000)
    assert is_refusal(world.refund(voided, 1))
    world.void(voided)
    assert is_refusal(world.capture(voided, 1))
    assert is_refusal(world.capture(paid, 1000, "another key"))
    assert is_refusal(world.void(paid))
    labels = ["refund", "capture", "capture", "void"]
    assert summary(proxy.all_violations()) == [("order", "Client", label) for label in labels]


def test_a_webhook_that_never_comes_blames_the_provider(world, monitor):
    proxy = monitor(world, "--mode=captured=observe", edits=SOON)
    declined, silent = world.authorise(1000), world.authorise(1000)
    world.provider.mishaps = [402]
    world.capture(declined, 1000)
    world.capture(silent, 1000)
    world.refund(silent, 1)
    assert proxy.wait_for("violation")["session"] == silent
    # In this mode a late one still arrives.
    assert world.provider.notify(silent, 1000) == (200, {})
    assert world.refund(silent, 999) == (200, {"amount": 999})
    assert summary(proxy.all_violations()) == [("timing", "Provider", "captured")]


def test_the_provider_must_keep_to_the_amounts(world, monitor):
    proxy = monitor(world)
    payment = world.authorise(1000)
    world.capture(payment, 900)
    assert is_refusal(world.provider.notify(payment, 1000))
    world.provider.held = 1001
    assert world.call("", 1000)[0] == 502
    assert world.shop.events == []
    labels = ["captured", "authorised"]
    assert summary(proxy.all_violations()) == [("refinement", "Provider", it) for it in labels]


def test_an_observer_reports_and_refuses_nothing(world, monitor):
    proxy = monitor(world, "--mode=observe")
    payment = world.authorise(1000)
    assert world.capture(payment, 1001)[0] == world.refund(payment, 1002)[0] == 200
    labels = ["capture", "refund"]
    assert summary(proxy.all_violations()) == [("refinement", "Client", it) for it in labels]


def test_recorded_payments_are_replayed_against_an_edited_protocol(
    world, monitor, protocol, tmp_path
):
    trace = tmp_path / "trace.jsonl"
    proxy = monitor(world, "--mode=observe", f"--record={trace}")
    for amount in (100, 5000, 7000):
        world.provider.mishaps = ["lose reply"]
        world.authorise(amount, f"a{amount}")
        payment = world.authorise(amount, f"a{amount}")
        world.capture(payment, amount)
        world.provider.notify(payment, amount)
        world.provider.notify(payment, amount)
        world.provider.mishaps = [402, "lose reply"]
        for _ in range(3):
            world.refund(payment, amount, f"r{amount}")
    assert proxy.all_violations() == []

    same = sessc("replay", protocol(), "--role=Client", trace)
    assert same.stdout == ""
    assert [line.split()[-1] for line in same.stderr.splitlines()[2:]] == ["`void`"]

    capped = protocol({"where taken > 0": "where taken <= 1000 && taken > 0"})
    edited = sessc("replay", capped, "--role=Client", trace, expect=1)
    records = [json.loads(line) for line in edited.stdout.splitlines()]
    guarded = [record for record in records if record["kind"] == "refinement"]
    assert summary(guarded) == [("refinement", "Client", "capture")] * 2
    assert {record["session"] for record in records} == {"pay_2", "pay_3"}
    causes, consequences = edited.stderr.split("later in those sessions")
    [cause] = causes.splitlines()[2:]
    assert cause.split()[:2] == ["2", guarded[0]["source"]]
    assert "`refund`" in consequences
