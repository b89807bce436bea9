"""The session wire over gRPC."""

import asyncio
import contextlib
import ipaddress
import logging
import socket
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from typing import Any

import grpc
import grpc.aio

from ..clock import SystemClock
from ..errors import Failed
from .frames import Frame, Joined, JoinRequest, Lease, decode, encode
from .identities import Denied, Identities, Roles
from .post import Link, Post, WrongPeer

_logger = logging.getLogger("sessc")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0
_BROKER_PATIENCE = 10.0
# Frames that may wait for a peer who does not read, before this end stops reading too.
_BACKLOG = 4096
_CHANNEL_OPTIONS = [
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.use_local_subchannel_pool", 1),
]


def _channel(address: str, credentials: grpc.ChannelCredentials | None) -> grpc.aio.Channel:
    if not address.startswith("https://"):
        return grpc.aio.insecure_channel(f"dns:///{address}", _CHANNEL_OPTIONS)
    target = f"dns:///{address.removeprefix('https://').rstrip('/')}"
    credentials = credentials or grpc.ssl_channel_credentials()
    return grpc.aio.secure_channel(target, credentials, _CHANNEL_OPTIONS)


async def _is_loopback(address: str) -> bool:
    host = address.rpartition(":")[0].strip("[]") or "0.0.0.0"
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return all(ipaddress.ip_address(place[0]).is_loopback for *_, place in found)


async def _relay(
    post: Post,
    role: str,
    endpoint: str,
    address: str | None,
    frames: AsyncIterator[bytes],
    write: Callable[[bytes], Awaitable[None]],
    owner: str | None = None,
) -> None:
    """Carries a stream's frames until it ends. Raises `ValueError` for a bad one."""
    outgoing: asyncio.Queue[Frame] = asyncio.Queue()
    link = Link(role, endpoint, address, outgoing.put_nowait, owner)

    async def keep_writing() -> None:
        while True:
            frame = await outgoing.get()
            # A stream that cannot be written ends for its reader too.
            with contextlib.suppress(grpc.aio.BaseError, asyncio.InvalidStateError):
                await write(encode(frame))
            outgoing.task_done()

    writer = asyncio.create_task(keep_writing())
    post.attach(link)
    try:
        async for data in frames:
            post.receive(link, decode(Frame, data))
            if address is None and outgoing.qsize() > _BACKLOG:
                await outgoing.join()
    finally:
        writer.cancel()
        post.detach(link)


class SessionWire:
    """Talks to other adapters and to proxies. It serves one endpoint.

    An address is `HOST:PORT`, or `https://HOST[:PORT]` with `credentials` or the system's roots.
    `identities` has, for each role, the names of which a certificate that dials in needs one.
    With a `broker`, this role is offered at `advertise`, or else where it listens.
    """

    def __init__(
        self,
        *,
        listen: str | None = None,
        peers: Mapping[str, str] | None = None,
        broker: str | None = None,
        advertise: str | None = None,
        credentials: grpc.ChannelCredentials | None = None,
        server_credentials: grpc.ServerCredentials | None = None,
        identities: Identities | None = None,
    ) -> None:
        self.clock = SystemClock()
        #: Where it listens, with the port that was picked for port 0.
        self.address = listen
        self._peers = dict(peers or {})
        self._broker_address, self._advertise = broker, advertise
        self._credentials, self._server_credentials = credentials, server_credentials
        self._roles = Roles(identities or {})
        self._broker: grpc.aio.Channel | None = None
        self._server: grpc.aio.Server | None = None
        self._dialled: set[tuple[str, str]] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    async def open(self, post: Post) -> None:
        if strangers := self._peers.keys() - post.peers:
            known = ", ".join(sorted(post.peers))
            raise ValueError(f"{min(strangers)!r} is no peer of {post.party.role}, who has {known}")
        if self.address:
            await self._listen(post, self.address)
        for role in self._peers:
            self.dial(post, role, {})
        if self._broker_address:
            self._broker = _channel(self._broker_address, self._credentials)
            post.party.address = self._advertise or self.address or ""
            # With no address this offers nothing, and only has the protocol compared.
            lease = await self._register(post)
            if post.party.address:
                self._spawn(self._renew(post, lease))

    async def close(self, post: Post) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._broker:
            if post.party.address:
                with contextlib.suppress(Failed):
                    await self._ask("Withdraw", post.party, patience=1.0)
            await self._broker.close()
        if self._server:
            await self._server.stop(None)

    async def join(self, post: Post, session: str | None) -> tuple[str, dict[str, str]]:
        if not self._broker:
            return session or str(uuid.uuid4()), {}
        joined = decode(Joined, await self._ask("Join", JoinRequest(post.party, session or "")))
        return joined.id, joined.peers

    def dial(self, post: Post, role: str, peers: dict[str, str]) -> str | None:
        # A peer could name any address, so only an end that uses a broker believes it.
        address = self._peers.get(role) or (peers.get(role) if self._broker_address else None)
        if address and (role, address) not in self._dialled:
            self._dialled.add((role, address))
            self._spawn(self._keep_dialling(post, role, address))
        return address

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _listen(self, post: Post, address: str) -> None:
        async def link(frames: AsyncIterator[bytes], context: Any) -> None:
            try:
                hello = post.greet(decode(Frame, await anext(frames, b"")))
                role, certificate, owner = hello.sender, context.auth_context(), None
                if needs_certificates or "x509_pem_cert" in certificate:
                    owner = self._roles.owner(role, certificate)
                await context.write(encode(post.hello(role)))
                await _relay(post, role, hello.endpoint, None, frames, context.write, owner)
            except Denied as error:
                await context.abort(grpc.StatusCode.PERMISSION_DENIED, str(error))
            except WrongPeer as error:
                await context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error))
            except ValueError as error:
                await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))

        needs_certificates = self._roles.are_tied() or not await _is_loopback(address)
        if needs_certificates and not self._server_credentials:
            cause = "has `identities`" if self._roles.are_tied() else "is beyond loopback"
            raise ValueError(f"{address} {cause}, so it needs `server_credentials`")
        methods: dict[str, Any] = {"Link": grpc.stream_stream_rpc_method_handler(link)}
        service = grpc.method_handlers_generic_handler("sessc.v1.SessionWire", methods)
        server = grpc.aio.server(handlers=[service], options=[("grpc.so_reuseport", 0)])
        if self._server_credentials:
            port = server.add_secure_port(address, self._server_credentials)
        else:
            port = server.add_insecure_port(address)
        scheme = "https://" if self._server_credentials else ""
        self.address = f"{scheme}{address.rpartition(':')[0]}:{port}"
        await server.start()
        self._server = server

    async def _keep_dialling(self, post: Post, role: str, address: str) -> None:
        pause = _FIRST_PAUSE
        while True:
            async with _channel(address, self._credentials) as channel:
                if await self._stream(post, role, address, channel):
                    pause = _FIRST_PAUSE
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
            if role not in self._peers and not post.needs(role, address):
                self._dialled.discard((role, address))
                return

    async def _stream(self, post: Post, role: str, address: str, channel: Any) -> bool:
        """Whether the peer said hello."""
        call = channel.stream_stream("/sessc.v1.SessionWire/Link")()
        hello = None
        try:
            with contextlib.suppress(asyncio.InvalidStateError):
                await call.write(encode(post.hello(role)))
            frames = aiter(call)
            hello = post.greet(decode(Frame, await anext(frames, b"")), role)
            await _relay(post, role, hello.endpoint, address, frames, call.write)
        except grpc.aio.AioRpcError as error:
            if error.code() in (grpc.StatusCode.FAILED_PRECONDITION, grpc.StatusCode.UNIMPLEMENTED):
                post.turned_away(role, address, error.details() or error.code().name)
            _logger.debug("no stream to %s at %s: %s", role, address, error.details())
        except WrongPeer as error:
            post.turned_away(role, address, str(error))
        except ValueError as error:
            _logger.warning("%s at %s broke the session wire: %s", role, address, error)
        finally:
            call.cancel()
        return hello is not None

    async def _ask(self, method: str, request: object, patience: float = _BROKER_PATIENCE) -> bytes:
        assert self._broker
        call: Any = self._broker.unary_unary(f"/sessc.v1.Broker/{method}")
        try:
            return bytes(await call(encode(request), timeout=patience, wait_for_ready=True))
        except grpc.aio.AioRpcError as error:
            code = error.code()
            retryable = code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)
            reason = f"the broker at {self._broker_address}: {error.details()}"
            raise Failed(reason, code.value[0], retryable=retryable) from None

    async def _register(self, post: Post) -> Lease:
        return decode(Lease, await self._ask("Register", post.party))

    async def _renew(self, post: Post, lease: Lease) -> None:
        while True:
            await asyncio.sleep(max(lease.ttl_ms / 3000, _FIRST_PAUSE))
            try:
                lease = await self._register(post)
            except Failed as error:
                _logger.warning("cannot renew the offer: %s", error)
