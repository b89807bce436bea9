"""Holds a `grpc.aio.server`, and those who call it, to the protocol."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, NoReturn

import grpc
import grpc.aio

from .calls import Call
from .mappings import Metadata
from .referee import Referee
from .server import NOTHING, rebuilt, shape_of
from .steps import wait_async


class _Ended(Exception):
    """The handler has asked to abort. That waits until its status has been judged."""


class _Context:
    """The handler's context, through which its messages and its status pass the monitor."""

    def __init__(self, context: Any, call: Call) -> None:
        self._context, self._call = context, call
        self._initial: Metadata = ()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    async def send_initial_metadata(self, metadata: Metadata) -> None:
        self._initial = tuple(metadata)
        await self._context.send_initial_metadata(metadata)

    async def read(self) -> Any:
        while (body := await self._context.read()) is not grpc.aio.EOF:
            if await wait_async(self._call.request(body)):
                break
        return body

    async def write(self, body: Any) -> None:
        if await wait_async(self._call.streamed_reply(body, self._initial)):
            await self._context.write(body)

    async def abort(self, code: Any, details: str = "", trailing_metadata: Any = ()) -> NoReturn:
        self._context.set_code(code)
        self._context.set_details(details or self._context.details())
        if trailing_metadata:
            self._context.set_trailing_metadata(trailing_metadata)
        raise _Ended

    async def abort_with_status(self, status: Any) -> NoReturn:
        await self.abort(status.code, status.details, status.trailing_metadata)

    async def end(self, body: Any, has_raised: bool) -> None:
        code = self._context.code() or grpc.StatusCode.OK
        if has_raised and code is grpc.StatusCode.OK:
            code = grpc.StatusCode.UNKNOWN
        status, details = code.value[0], self._context.details() or ""
        metadata = (*self._initial, *(self._context.trailing_metadata() or ()))
        await wait_async(self._call.reply(None if status else body, metadata, status, details))


async def _serve(call: Call, handler: Any, request: Any, context: _Context) -> Any:
    if handler.request_streaming:
        request = call.requests_async(request)
    elif not await wait_async(call.request(request)):
        return None if handler.response_streaming else NOTHING
    try:
        response = getattr(handler, shape_of(handler))(request, context)
        if isinstance(response, AsyncIterator):
            async for body in response:
                await context.write(body)
            response = None
        elif inspect.isawaitable(response):
            response = await response
        else:
            raise TypeError("a handler that the protocol binds must be an `async def`")
    except Exception:
        if not call.refusal:
            await context.end(None, has_raised=True)
        raise
    if call.refusal:
        raise call.refusal
    await context.end(response, has_raised=False)
    return response


class AioServerInterceptor(grpc.aio.ServerInterceptor):
    def __init__(self, referee: Referee) -> None:
        self._referee = referee

    async def intercept_service(
        self, continuation: Callable[[Any], Awaitable[Any]], details: Any, /
    ) -> Any:
        handler = await continuation(details)
        exchanges = self._referee.exchanges(details.method, {self._referee.machine.role})
        if handler is None or not exchanges:
            return handler

        async def serve(request: Any, context: Any) -> Any:
            metadata = tuple(context.invocation_metadata())
            call = Call(self._referee, exchanges, context.peer(), metadata)
            try:
                return await _serve(call, handler, request, _Context(context, call))
            except Exception as error:
                if refusal := call.refusal:
                    await context.abort(
                        refusal.code(), refusal.details(), refusal.trailing_metadata()
                    )
                if isinstance(error, _Ended):
                    await context.abort(context.code(), context.details())
                raise
            finally:
                call.abandon()

        return rebuilt(handler, serve)
