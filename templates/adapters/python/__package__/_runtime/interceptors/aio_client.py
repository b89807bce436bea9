"""Holds the calls on a `grpc.aio` channel, and their replies, to the protocol."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import grpc.aio

from .calls import Call
from .referee import Referee
from .steps import wait_async


async def _end(call: Call, inner: Any, body: Any) -> None:
    metadata = (*(await inner.initial_metadata() or ()), *(await inner.trailing_metadata() or ()))
    status, details = (await inner.code()).value[0], await inner.details()
    await wait_async(call.reply(body, metadata, status, details or ""))


async def _reply(call: Call, inner: Any) -> Any:
    try:
        try:
            body = await inner
        except grpc.aio.AioRpcError:
            body = None
        await _end(call, inner, body)
    except asyncio.CancelledError as cancelled:
        # grpcio cancels a call whose stream of requests has raised.
        raise call.refusal or cancelled from None
    finally:
        call.abandon()
    return inner


async def _replies(call: Call, inner: Any) -> AsyncIterator[Any]:
    try:
        try:
            async for body in inner:
                metadata = tuple(await inner.initial_metadata() or ())
                if await wait_async(call.streamed_reply(body, metadata)):
                    yield body
        except grpc.aio.AioRpcError:
            await _end(call, inner, None)
            raise
        await _end(call, inner, None)
    except asyncio.CancelledError as cancelled:
        raise call.refusal or cancelled from None
    finally:
        call.abandon()
        inner.cancel()


class _Interceptor:
    def __init__(self, referee: Referee, callees: set[str], connection: str) -> None:
        self._referee, self._callees, self._connection = referee, callees, connection

    async def _intercept(
        self, continuation: Any, details: Any, request: Any, sends: bool, receives: bool
    ) -> Any:
        """`sends` and `receives` say which sides are streams."""
        path = details.method.decode() if isinstance(details.method, bytes) else details.method
        exchanges = self._referee.exchanges(path, self._callees)
        if not exchanges:
            return await continuation(details, request)
        call = Call(self._referee, exchanges, self._connection, tuple(details.metadata or ()))
        try:
            if sends:
                request = call.requests_async(request)
            else:
                await wait_async(call.request(request))
            inner = await continuation(details, request)
        except BaseException:
            call.abandon()
            raise
        if receives:
            return _replies(call, inner)
        return _Pending(call, inner) if sends else await _reply(call, inner)


class _Pending:
    """A call whose requests the program may yet write, so its reply cannot be awaited first."""

    def __init__(self, call: Call, inner: Any) -> None:
        self._inner = inner
        self._judged = asyncio.create_task(_reply(call, inner))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def __await__(self) -> Any:
        inner = yield from self._judged.__await__()
        return (yield from inner.__await__())


class _UnaryUnary(_Interceptor, grpc.aio.UnaryUnaryClientInterceptor):
    async def intercept_unary_unary(self, continuation: Any, details: Any, body: Any, /) -> Any:
        return await self._intercept(continuation, details, body, False, False)


class _UnaryStream(_Interceptor, grpc.aio.UnaryStreamClientInterceptor):
    async def intercept_unary_stream(self, continuation: Any, details: Any, body: Any, /) -> Any:
        return await self._intercept(continuation, details, body, False, True)


class _StreamUnary(_Interceptor, grpc.aio.StreamUnaryClientInterceptor):
    async def intercept_stream_unary(self, continuation: Any, details: Any, body: Any, /) -> Any:
        return await self._intercept(continuation, details, body, True, False)


class _StreamStream(_Interceptor, grpc.aio.StreamStreamClientInterceptor):
    async def intercept_stream_stream(self, continuation: Any, details: Any, body: Any, /) -> Any:
        return await self._intercept(continuation, details, body, True, True)


def aio_client_interceptors(referee: Referee, callees: set[str]) -> list[Any]:
    connection = str(next(referee.numbers))
    kinds = (_UnaryUnary, _UnaryStream, _StreamUnary, _StreamStream)
    return [kind(referee, callees, connection) for kind in kinds]
