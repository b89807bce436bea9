"""The session wire inside one process, for tests."""

import asyncio
import itertools
from collections.abc import Callable
from typing import Any

from ..clock import ManualClock
from .frames import Frame
from .post import Link, Post


class MemoryNetwork:
    """Joins the endpoints that are opened on it, one for each role, from any role's package."""

    def __init__(self, clock: ManualClock | None = None) -> None:
        self.clock = clock or ManualClock()
        self._posts: dict[Post, list[tuple[Post, Link]]] = {}
        self._sessions = itertools.count(1)

    # Each package has its own copy of these classes, so a post is taken on trust.
    async def open(self, post: Any) -> None:
        self._posts[post] = []
        for other in self._posts:
            if other.party.protocol == post.party.protocol and other.party.role in post.peers:
                self._connect(post, other)

    async def close(self, post: Any) -> None:
        for other, link in self._posts.pop(post):
            other.detach(link)

    async def join(self, post: Any, session: str | None) -> tuple[str, dict[str, str]]:
        return session or f"s{next(self._sessions)}", {}

    def dial(self, post: Any, role: str, peers: dict[str, str]) -> str | None:
        return None

    def _connect(self, one: Post, other: Post) -> None:
        links: dict[Post, Link] = {}

        def sender(to: Post) -> Callable[[Frame], None]:
            def arrive(frame: Frame) -> None:
                if to in self._posts:
                    to.receive(links[to], frame)

            def send(frame: Frame) -> None:
                self.clock.note_activity()
                asyncio.get_running_loop().call_soon(arrive, frame)

            return send

        for near, far in ((one, other), (other, one)):
            links[near] = Link(far.party.role, far.party.endpoint, None, sender(far))
            self._posts[far].append((near, links[near]))
        for near, link in links.items():
            near.attach(link)
