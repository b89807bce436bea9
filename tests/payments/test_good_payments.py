"""What a well-behaved shop and provider do gets the same result through the proxy as without it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.process import PATIENCE


def together(world, calls):
    """Makes the calls overlap: none is answered until all have arrived."""
    barrier = threading.Barrier(len(calls), timeout=PATIENCE)
    world.provider.before_reply = lambda _: barrier.wait()
    with ThreadPoolExecutor(len(calls)) as pool:
        list(pool.map(lambda call: call(), calls))
    world.provider.before_reply = lambda _: None


def partial_capture_and_refunds(world):
    payment = world.authorise(1000)
    world.capture(payment, 900)
    world.refund(payment, 300)
    world.provider.notify(payment, 900)
    world.refund(payment, 300)
    world.refund(payment, 300)


def partial_authorisation(world):
    world.provider.held = 400
    payment = world.authorise(1000)
    world.capture(payment, 400)
    world.provider.notify(payment, 400)


def voiding(world):
    payment = world.authorise(1000)
    world.provider.mishaps = ["lose reply"]
    world.void(payment)
    world.void(payment)


def payments_side_by_side(world):
    small, large = world.authorise(10), world.authorise(2**53 + 1)
    for payment, amount in [(large, 2**53 + 1), (small, 10)]:
        world.capture(payment, amount)
        world.provider.notify(payment, amount)
        world.refund(payment, amount)


def retrying_after(*mishaps):
    def scene(world):
        def retried(call, *arguments):
            world.provider.mishaps = list(mishaps)
            return [call(*arguments) for _ in range(len(mishaps) + 1)][-1]

        payment = retried(world.authorise, 1000, "a")
        retried(world.capture, payment, 1000, "c")
        world.provider.notify(payment, 1000)
        retried(world.refund, payment, 600, "r1")
        retried(world.refund, payment, 400, "r2")
        assert [amount for _, amount in world.provider.ledger] == [1000, 1000, 600, 400]

    scene.__name__ = f"retrying after {mishaps}"
    return scene


def retrying_much_later(world):
    payment = world.authorise(1000, "a")
    world.capture(payment, 1000, "c")
    world.provider.notify(payment, 1000)
    world.refund(payment, 600, "r1")
    world.refund(payment, 400, "r2")
    world.refund(payment, 600, "r1")
    world.capture(payment, 1000, "c")
    assert world.authorise(1000, "a") == payment


def retrying_while_the_first_attempt_is_open(world):
    together(world, [lambda: world.authorise(1000, "a")] * 2)
    together(world, [lambda: world.capture("pay_1", 1000, "c")] * 2)
    world.provider.notify("pay_1", 1000)
    together(world, [lambda: world.refund("pay_1", 1000, "r")] * 2)


def concurrent_refunds(world):
    payment = world.paid(1000)
    together(world, [lambda n=n: world.refund(payment, 100, f"r{n}") for n in range(10)])


def declined_calls(world):
    world.provider.mishaps = [402]
    world.authorise(1000)
    payment = world.authorise(1000)
    world.provider.mishaps = [402, 402]
    world.capture(payment, 1000, "c1")
    world.void(payment)
    world.capture(payment, 500, "c2")
    world.provider.notify(payment, 500)
    world.provider.mishaps = [422]
    world.refund(payment, 500, "r1")
    world.refund(payment, 500, "r2")


def voiding_after_a_lost_capture(world):
    payment = world.authorise(1000)
    world.provider.mishaps = ["lose request"]
    world.capture(payment, 1000)
    world.void(payment)


def webhook_overtakes_the_reply(world):
    payment = world.authorise(1000)
    notify = world.provider.notify
    world.provider.before_reply = lambda action: action == "capture" and notify(payment, 1000)
    # The shop acts on the webhook before it answers that, and before the capture's reply.
    world.shop.on_event = lambda _: world.refund(payment, 1000)
    world.capture(payment, 1000)


def webhook_is_the_only_news(world):
    payment = world.authorise(1000)
    world.provider.mishaps = ["lose reply"]
    world.capture(payment, 1000)
    world.provider.notify(payment, 1000)
    world.refund(payment, 1000)


def webhook_delivered_again(world):
    payment = world.authorise(1000)
    world.capture(payment, 1000)
    for world.shop.status in [503, 400, 200, 200]:
        world.replies.append(world.provider.notify(payment, 1000))
        world.refund(payment, 250)


def other_webhooks(world):
    payment = world.authorise(1000)
    world.replies.append(world.provider.notify(payment, 1000, "payment.authorised"))
    world.void(payment)
    world.replies.append(world.provider.notify(payment, 1000, "payment.voided"))


SCENES = [
    partial_capture_and_refunds,
    partial_authorisation,
    voiding,
    payments_side_by_side,
    retrying_after("none"),
    retrying_after("lose request"),
    retrying_after("lose reply"),
    retrying_after("lose reply", 409, 503, "lose request", 429),
    retrying_much_later,
    retrying_while_the_first_attempt_is_open,
    concurrent_refunds,
    declined_calls,
    voiding_after_a_lost_capture,
    webhook_overtakes_the_reply,
    webhook_is_the_only_news,
    webhook_delivered_again,
    other_webhooks,
]


@pytest.mark.parametrize("mode", ["enforce", "observe"])
@pytest.mark.parametrize("scene", SCENES)
def test_the_proxy_changes_nothing(scene, mode, new_world, monitor):
    def play(world):
        scene(world)
        return world.replies, world.provider.ledger, world.shop.events

    direct, watched = new_world(), new_world()
    proxy = monitor(watched, f"--mode={mode}")
    assert play(watched) == play(direct)
    assert proxy.all_violations() == []
    assert proxy.records("unchecked") == []


def test_a_payment_from_before_the_proxy_is_unchecked(world, monitor):
    payment = world.paid(1000)
    proxy = monitor(world)
    assert world.refund(payment, 1000) == (200, {"amount": 1000})
    assert proxy.all_violations() == []
    assert [record["session"] for record in proxy.records("unchecked")] == [payment]
