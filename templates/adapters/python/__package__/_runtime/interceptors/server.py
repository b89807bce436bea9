"""Holds a `grpc.server`, and those who call it, to the protocol."""

from collections.abc import Callable, Iterator
from typing import Any

import grpc

from .calls import Call
from .mappings import Metadata
from .referee import Referee
from .steps import Steps, wait

_UNKNOWN = 2
# The reply to a request that is dropped.
NOTHING = object()


def shape_of(handler: Any) -> str:
    sides = (handler.request_streaming, handler.response_streaming)
    return "_".join("stream" if streams else "unary" for streams in sides)


def rebuilt(handler: Any, behaviour: Callable[[Any, Any], Any]) -> Any:
    def serialize(response: Any) -> Any:
        if response is NOTHING:
            return b""
        return handler.response_serializer(response) if handler.response_serializer else response

    build = getattr(grpc, f"{shape_of(handler)}_rpc_method_handler")
    return build(behaviour, handler.request_deserializer, serialize)


class _Context:
    """The handler's context, which also notes the metadata that it sends."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self._initial: Metadata = ()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def send_initial_metadata(self, metadata: Metadata) -> None:
        self._initial = tuple(metadata)
        self._context.send_initial_metadata(metadata)

    def sent_metadata(self) -> Metadata:
        return (*self._initial, *(self._context.trailing_metadata() or ()))

    def end(self, call: Call, response: Any, has_raised: bool) -> Steps[None]:
        code, details = self._context.code(), self._context.details() or b""
        status = code.value[0] if code else 0
        status = status or (_UNKNOWN if has_raised else 0)
        body = None if status else response
        return call.reply(body, self.sent_metadata(), status, details.decode(errors="replace"))


class ServerInterceptor(grpc.ServerInterceptor):
    def __init__(self, referee: Referee) -> None:
        self._referee = referee

    def intercept_service(self, continuation: Callable[[Any], Any], details: Any, /) -> Any:
        handler = continuation(details)
        exchanges = self._referee.exchanges(details.method, {self._referee.machine.role})
        if handler is None or not exchanges:
            return handler

        def stream(request: Any, context: Any) -> Iterator[Any]:
            metadata = tuple(context.invocation_metadata())
            call = Call(self._referee, exchanges, context.peer(), metadata)
            if not context.add_callback(call.abandon):
                context.abort(grpc.StatusCode.CANCELLED, "the call has ended")
            try:
                yield from _serve(call, handler, request, _Context(context))
            except Exception:
                # The refusal of a call that the handler made is no refusal of this one.
                if not call.refusal:
                    raise
                context.set_trailing_metadata(call.refusal.trailing_metadata())
                context.abort(call.refusal.code(), call.refusal.details())

        def unary(request: Any, context: Any) -> Any:
            (response,) = stream(request, context)
            return response

        return rebuilt(handler, stream if handler.response_streaming else unary)


def _serve(call: Call, handler: Any, request: Any, context: _Context) -> Iterator[Any]:
    """The replies that may go out."""
    if handler.request_streaming:
        request = call.requests(request)
    elif not wait(call.request(request)):
        yield from () if handler.response_streaming else [NOTHING]
        return
    try:
        response = getattr(handler, shape_of(handler))(request, context)
        for body in response if handler.response_streaming else ():
            if wait(call.streamed_reply(body, context.sent_metadata())):
                yield body
    except Exception:
        if not call.refusal:
            wait(context.end(call, None, has_raised=True))
        raise
    if call.refusal:
        raise call.refusal
    wait(context.end(call, None if handler.response_streaming else response, has_raised=False))
    if not handler.response_streaming:
        yield response
