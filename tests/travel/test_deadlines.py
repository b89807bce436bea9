import threading
import time

import grpc
import pytest

from harness.grpc_peers import fails_with
from harness.process import PATIENCE
from travel.peers import EXPIRE, HANDLERS, RELEASE, SEARCH, encode

TOLERANCE = 1


@pytest.fixture(scope="module")
def one_second_to_select(build_variant):
    return build_variant({"6m": "1s"})


@pytest.fixture(scope="module")
def one_second_to_answer(build_variant):
    return build_variant({"within 5s": "within 1s"})


@pytest.mark.parametrize("roles", ["Customer", "Agent", "Customer Agent Provider"])
def test_a_late_select_is_refused_and_the_timeout_passes(deploy, one_second_to_select, roles):
    travel = deploy(roles=roles.split(), binaries=one_second_to_select)
    booking = travel.booking()
    booking.search()
    time.sleep(1.1 if "Customer" in roles else 1.1 + TOLERANCE)
    with travel.refusal():
        booking.select()
    booking.call(EXPIRE)
    booking.call(RELEASE)
    assert travel.verdicts() == [("timing", "Customer", "select")]


@pytest.mark.parametrize(("role", "allowed"), [("Customer", 1 + TOLERANCE), ("Agent", 1)])
def test_a_silent_agent_is_reported_when_its_time_is_up(
    deploy, one_second_to_answer, role, allowed
):
    travel = deploy(roles=[role], binaries=one_second_to_answer)
    reported = threading.Event()

    def answer_too_late(body, context):
        reported.wait(PATIENCE)
        return HANDLERS[SEARCH](body, context)

    travel.agent.once(SEARCH, answer_too_late)
    booking, start = travel.booking(), time.monotonic()
    call = booking.begin(SEARCH, encode("SearchRequest", origin="A", destination="B"))
    record = travel.proxy.wait_for("violation")
    assert time.monotonic() - start >= allowed
    assert not call.done()
    assert (record["session"], record["expected"]) == (booking.id, ["results"])

    reported.set()
    with fails_with(grpc.StatusCode.INTERNAL) as caught:
        call.result()
    assert ("sessc-refused", "reply") in caught.value.trailing_metadata()
    assert [verdict[:2] for verdict in travel.verdicts()] == [("timing", "Agent")]
