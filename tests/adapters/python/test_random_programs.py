"""Programs that make random choices among what their types allow never break the protocol."""

import asyncio
import inspect
import json
import random
from contextlib import AsyncExitStack
from datetime import timedelta

import pytest

from adapters import samples
from harness.sessc import sessc

SENDS = 40


class Player:
    def __init__(self, package, dice, tasks, received):
        self.package, self.dice, self.tasks, self.received = package, dice, tasks, received
        self.messages = 0

    async def play(self, state):
        while not isinstance(state, self.package.End | self.package.Done):
            for _ in range(self.dice.randrange(6)):
                await asyncio.sleep(0)
            state = await self._step(state)
        return state

    async def _step(self, state):
        if hasattr(state, "run"):
            return await state.run(
                **dict.fromkeys(inspect.signature(state.run).parameters, self.play)
            )
        sends = [it for it in dir(state) if it.startswith(("send_", "start_"))]
        self.messages += 1
        if not sends:
            got = await state.receive()
            self.received.append(got)
            if hasattr(got, "run"):
                self.tasks.create_task(self.play(got.run))
            return getattr(got, "next", got)
        if self.messages > SENDS:
            await asyncio.Future()
        name = self.dice.choice(sends)
        send = getattr(state, name)
        payload = {it.name: it.annotation() for it in inspect.signature(send).parameters.values()}
        if name.startswith("start_"):
            self.tasks.create_task(self.play(await send(**payload)))
            return state
        try:
            return await send(**payload)
        except self.package.Violation:
            # Only `after runs` can refuse it, while a run is still out.
            if name != "send_last":
                raise
            return state


@pytest.mark.parametrize("protocol", samples.SHAPES, ids=lambda it: it.stem)
async def test_no_false_alarms(api, protocol, tmp_path):
    sessc("compile", protocol, "--target", "ir", "-o", tmp_path)
    roles = json.loads(next(tmp_path.glob("[!.]*.json")).read_text())["monitor"]["roles"]
    packages = [api(protocol, role) for role in roles]
    network, reported, received = packages[0].MemoryNetwork(), [], []

    async def session(package, endpoint, name):
        async with endpoint.open(name) as start, asyncio.TaskGroup() as tasks:
            await Player(package, random.Random(name + package.__name__), tasks, received).play(
                start
            )

    async with AsyncExitStack() as stack:
        each = [it.Endpoint(network, lambda _, found: reported.append(found)) for it in packages]
        endpoints = [await stack.enter_async_context(it) for it in each]
        for seed in range(15):
            pairs = zip(packages, endpoints, strict=True)
            tasks = [asyncio.create_task(session(*pair, f"s{seed}")) for pair in pairs]
            await network.clock.advance(timedelta())
            for task in tasks:
                if not task.cancel():
                    task.result()
            await asyncio.gather(*tasks, return_exceptions=True)
    assert reported == []
    assert len(received) >= 15
