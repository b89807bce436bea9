"""Programs written against the typed states, on the in-memory network."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta

import pytest

from adapters import samples

pytestmark = pytest.mark.timeout(60)


@asynccontextmanager
async def endpoints(*packages):
    """The clock, the violations that were reported, and an endpoint for each package."""
    network, reported = packages[0].MemoryNetwork(), []
    async with AsyncExitStack() as stack:
        each = [it.Endpoint(network, lambda _, found: reported.append(found)) for it in packages]
        yield network.clock, reported, *[await stack.enter_async_context(it) for it in each]


async def first(stack, session):
    return await stack.enter_async_context(session)


@pytest.fixture
def travel(api):
    return [api(samples.TRAVEL, role) for role in ("Customer", "Agent", "Provider")]


async def test_a_bad_send_can_be_corrected_and_a_state_is_used_once(travel):
    c, a, _ = travel
    async with (
        endpoints(*travel) as (_, reported, customer, agent, provider),
        AsyncExitStack() as s,
    ):
        start = await first(s, customer.open())
        with pytest.raises(c.Violation) as caught:
            await start.send_search(origin="Oslo", destination="Oslo")
        found = caught.value
        assert (found.kind, found.blame, found.expected) == ("refinement", "Customer", ("search",))
        assert found.source == "travel.scr:8"
        with pytest.raises(c.Violation, match="`origin` does not fit") as caught:
            await start.send_search(origin=7, destination="Rome")
        assert caught.value.kind == "payload"
        searched = await start.send_search(origin="Oslo", destination="Rome")
        with pytest.raises(c.StateReused):
            await start.send_search(origin="Oslo", destination="Rome")

        search, advising = await (await first(s, agent.accept())).receive()
        assert search == a.Search("Oslo", "Rome")
        with pytest.raises(a.Violation, match="price"):
            await advising.send_results(flights=[a.Flight("X1", 2**63)])
        waiting = await advising.send_results(flights=[a.Flight("X1", 2**63 - 1)])
        results, choosing = await searched.receive()
        assert results.flights == [c.Flight("X1", 2**63 - 1)]
        selected = await choosing.send_select(flight="X1")
        await (await waiting.receive()).next.send_provider_ref(ref="r1")
        booking = (await selected.receive()).next
        with pytest.raises(c.Violation, match="token == ref"):
            await booking.send_book(token="r2", card="4929")
        booked = await booking.send_book(token="r1", card="4929")
        book, answering = await (await first(s, provider.accept())).receive()
        assert (book.card, repr(book)) == ("4929", "Book(token='r1')")
        await answering.send_error(reason="full")
        assert (await booked.receive()).message == c.Error("full")
    assert reported == []


async def test_a_timeout_waits_for_its_time(travel):
    c, a, p = travel
    async with endpoints(*travel) as (clock, _, customer, agent, provider), AsyncExitStack() as s:
        searched = await (await first(s, customer.open())).send_search(origin="a", destination="b")
        advising = (await (await first(s, agent.accept())).receive()).next
        waiting = await advising.send_results(flights=[])
        choosing = (await searched.receive()).next
        with pytest.raises(c.Violation, match="too early"):
            await choosing.send_timeout_to_agent()
        sleeping = asyncio.create_task(choosing.wait_for_timeout_to_agent())
        await clock.advance(timedelta(minutes=6))
        assert not sleeping.done()
        await clock.advance(timedelta(microseconds=1))
        await sleeping
        await (await choosing.send_timeout_to_agent()).send_timeout_to_provider()
        assert isinstance(await waiting.receive(), a.GotTimeout)
        assert isinstance(await (await first(s, provider.accept())).receive(), p.GotTimeout)


async def test_silence_is_raised_where_the_message_is_awaited(travel):
    c, a, _ = travel
    async with endpoints(c, a) as (clock, reported, customer, agent), AsyncExitStack() as s:
        searched = await (await first(s, customer.open())).send_search(origin="a", destination="b")
        advising = (await (await first(s, agent.accept())).receive()).next
        receiving = asyncio.create_task(searched.receive())
        await clock.advance(timedelta(seconds=6))
        assert not receiving.done()
        with pytest.raises(a.Violation, match="too late"):
            await advising.send_results(flights=[])
        await clock.advance(timedelta(milliseconds=1))
        with pytest.raises(c.Violation) as caught:
            await receiving
        assert (caught.value.kind, caught.value.blame) == ("timing", "Agent")
    assert [it.kind for it in reported] == ["timing", "timing"]


async def test_giving_up_aborts_the_session_without_telling_why(travel):
    c, a, _ = travel

    async def crash(start):
        await start.receive()
        raise KeyError("a secret")

    async with endpoints(c, a) as (_, _, customer, agent):
        serving = asyncio.create_task(agent.serve(crash))
        for _ in range(2):
            async with customer.open() as start:
                searched = await start.send_search(origin="a", destination="b")
                with pytest.raises(c.Aborted) as caught:
                    await searched.receive()
                assert caught.value.blame == "Agent"
                assert "secret" not in str(caught.value)
        serving.cancel()


async def test_a_send_that_never_left_can_be_cancelled_and_made_again(travel):
    c, a, _ = travel
    network = c.MemoryNetwork()
    async with c.Endpoint(network) as customer, customer.open() as start:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(start.send_search(origin="a", destination="b"), 0.01)
        async with a.Endpoint(network) as agent:
            await start.send_search(origin="a", destination="c")
            async with agent.accept() as accepted:
                assert (await accepted.receive()).message.destination == "c"


async def test_runs_overlap_and_branches_join(api):
    c, s = (api(samples.HERE / "upload.scr", role) for role in ("Client", "Store"))

    async def store(start):
        async def answer_pings():
            while True:
                await (await s.Anytime.of(start).receive()).run.send_pong()

        pings = asyncio.create_task(answer_pings())
        state = await (await start.receive()).next.send_created()
        parts = []
        for _ in range(3):
            part, run, state = await state.receive()
            parts.append((part, run))
        for part, run in reversed(parts):
            with pytest.raises(s.Violation, match="number == n"):
                await run.send_stored(number=part.n % 3 + 1)
            await run.send_stored(number=part.n)
        joined = await (await state.receive()).next.run(
            receipt_branch=lambda it: it.send_receipt(bytes_value=6),
            indexed_branch=lambda it: it.send_indexed(),
        )
        pings.cancel()
        return (await joined.receive()).next

    async def take(state):
        return (await state.receive()).next

    async with endpoints(c, s) as (_, reported, client, server):
        serving = asyncio.create_task(server.serve(store))
        async with client.open() as start:
            await (await c.Anytime.of(start).start_ping()).receive()
            parts = await take(await start.send_create(quota=6))
            runs = [await parts.start_part(n=n, size=n) for n in (1, 2)]
            with pytest.raises(c.Violation, match="quota"):
                await parts.start_part(n=3, size=4)
            with pytest.raises(c.Violation, match="out of order"):
                await parts.send_complete(count=2)
            runs.append(await parts.start_part(n=3, size=3))
            assert [(await run.receive()).message.number for run in runs] == [1, 2, 3]
            forked = await parts.send_complete(count=3)
            with pytest.raises(c.StateReused):
                await parts.start_part(n=4, size=0)
            joined = await forked.run(receipt_branch=take, indexed_branch=take)
            assert isinstance(await joined.send_thanks(), c.End)
        serving.cancel()
    assert reported == []


async def test_an_early_message_is_held_and_a_declared_abort_reaches_everyone(api):
    a, b, c = (api(samples.HERE / "relay.scr", role) for role in "ABC")
    async with endpoints(a, b, c) as (_, _, at_a, at_b, at_c):
        async with AsyncExitStack() as s:
            started = await (await first(s, at_a.open())).send_start(wait=timedelta(seconds=1.5))
            start, relaying = await (await first(s, at_b.accept())).receive()
            assert start.wait == timedelta(seconds=1.5)
            await relaying.send_second(m=2)
            await started.send_first(n=1)
            one, state = await (await first(s, at_c.accept())).receive()
            assert (one.n, (await state.receive()).message.m) == (1, 2)
        async with AsyncExitStack() as s:
            started = await (await first(s, at_a.open())).send_start(wait=timedelta())
            waiting = await started.send_first(n=1)
            relaying = (await (await first(s, at_b.accept())).receive()).next
            with pytest.raises(b.Violation):
                await relaying.send_second(m=0)
            with pytest.raises(a.Aborted) as caught:
                await waiting.receive()
            assert caught.value.blame == "B"


async def test_awkward_names_keep_their_spelling_on_the_wire(api):
    one, two = (api(samples.HERE / "awkward.scr", role) for role in ("import", "Import"))
    async with endpoints(one, two) as (_, _, near, far), AsyncExitStack() as s:
        start = await first(s, near.open())
        record = one.Class("a", 1, 2, [3])
        with pytest.raises(one.Violation, match=r"\{\{x\}\}"):
            await start.send_def(for_value='"""*/ {{x}}\\', for_value_2="", for_value_3=record)
        sent = await start.send_def(for_value="x", for_value_2="y", for_value_3=record)
        got, state = await (await first(s, far.accept())).receive()
        assert got == two.Def("x", "y", two.Class("a", 1, 2, [3]))
        when = datetime(2031, 5, 1, 12, 0, 0, 250, UTC)
        fields = {"new": two.Empty(), "constructor": 1, "proto": -1}
        with pytest.raises(two.Violation, match=r"`fn\.after` has no time zone"):
            await state.send_def2(fn=two.End2({}, when, datetime(2031, 5, 1)), **fields)
        await state.send_def2(fn=two.End2({"k": b"\xff"}, when, when), **fields)
        assert (await sent.receive()).message.fn == one.End2({"k": b"\xff"}, when, when)


async def test_expiry_ends_a_wait_and_later_sends(api):
    c, s = (api(samples.HERE / "calls.scr", role) for role in ("Client", "Server"))
    async with endpoints(c, s) as (clock, reported, client, server), AsyncExitStack() as stack:
        opening = await (await first(stack, client.open())).send_open(ttl=1)
        waiting = await (await (await first(stack, server.accept())).receive()).next.send_opened()
        adding = (await opening.receive()).next
        await clock.advance(timedelta(seconds=12))
        with pytest.raises(s.PeerLeft, match="expired"):
            await waiting.receive()
        with pytest.raises(c.Violation, match="expired"):
            await adding.start_add(n=1)
    assert reported == []
