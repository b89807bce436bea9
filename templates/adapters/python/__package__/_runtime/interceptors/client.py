"""Holds the calls on a `grpc.Channel`, and their replies, to the protocol."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Self

import grpc

from .calls import Call, Refused
from .mappings import Metadata
from .referee import Referee
from .steps import wait


class _Judged:
    """Stands for grpcio's call, and gives only what has passed."""

    def __init__(self, call: Call, inner: Any) -> None:
        self._call, self._inner = call, inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def _end(self, body: Any) -> None:
        if self._call.refusal:
            self._call.abandon()
            raise self._call.refusal
        inner = self._inner
        metadata: Metadata = (*(inner.initial_metadata() or ()), *(inner.trailing_metadata() or ()))
        wait(self._call.reply(body, metadata, inner.code().value[0], inner.details() or ""))


class _Reply(_Judged):
    def __init__(self, call: Call, inner: Any) -> None:
        super().__init__(call, inner)
        self._outcome: Future[Any] = Future()
        if inner.done():
            self._judge()
        else:
            # A held reply would block the thread on which grpcio completes every other call.
            inner.add_done_callback(lambda _: threading.Thread(target=self._judge).start())

    def _judge(self) -> None:
        try:
            error = self._inner.exception()
            if error is None or isinstance(error, grpc.RpcError):
                self._end(None if error else self._inner.result())
        except (Refused, grpc.FutureCancelledError) as failure:
            error = failure
        if error is None:
            self._outcome.set_result(self._inner.result())
        else:
            self._call.abandon()
            self._outcome.set_exception(error)

    def done(self) -> bool:
        return self._outcome.done()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        try:
            return self._outcome.exception(timeout)
        except TimeoutError:
            raise grpc.FutureTimeoutError from None

    def result(self, timeout: float | None = None) -> Any:
        self.exception(timeout)
        return self._outcome.result()

    def code(self) -> Any:
        error = self.exception()
        return (error if isinstance(error, Refused) else self._inner).code()

    def details(self) -> Any:
        error = self.exception()
        return (error if isinstance(error, Refused) else self._inner).details()

    def add_done_callback(self, callback: Callable[[Any], None]) -> None:
        self._outcome.add_done_callback(lambda _: callback(self))


class _Replies(_Judged):
    def __init__(self, call: Call, inner: Any) -> None:
        super().__init__(call, inner)
        self._has_ended = False

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        try:
            while True:
                body = next(self._inner)
                metadata = tuple(self._inner.initial_metadata() or ())
                if wait(self._call.streamed_reply(body, metadata)):
                    return body
        except Refused:
            self.cancel()
            raise
        except (StopIteration, grpc.RpcError):
            if not self._has_ended:
                self._has_ended = True
                self._end(None)
            raise

    def cancel(self) -> bool:
        self._call.abandon()
        return bool(self._inner.cancel())


class ClientInterceptor(
    grpc.UnaryUnaryClientInterceptor,
    grpc.UnaryStreamClientInterceptor,
    grpc.StreamUnaryClientInterceptor,
    grpc.StreamStreamClientInterceptor,
):
    def __init__(self, referee: Referee, callees: set[str]) -> None:
        self._referee, self._callees = referee, callees
        self._connection = str(next(referee.numbers))

    def intercept_unary_unary(self, continuation: Any, details: Any, request: Any, /) -> Any:
        return self._intercept(continuation, details, request, False, _Reply)

    def intercept_unary_stream(self, continuation: Any, details: Any, request: Any, /) -> Any:
        return self._intercept(continuation, details, request, False, _Replies)

    def intercept_stream_unary(self, continuation: Any, details: Any, requests: Any, /) -> Any:
        return self._intercept(continuation, details, requests, True, _Reply)

    def intercept_stream_stream(self, continuation: Any, details: Any, requests: Any, /) -> Any:
        return self._intercept(continuation, details, requests, True, _Replies)

    def _intercept(
        self, continuation: Any, details: Any, request: Any, streams: bool, judged: type[_Judged]
    ) -> Any:
        exchanges = self._referee.exchanges(details.method, self._callees)
        if not exchanges:
            return continuation(details, request)
        call = Call(self._referee, exchanges, self._connection, tuple(details.metadata or ()))
        if streams:
            request = call.requests(request)
        else:
            wait(call.request(request))
        try:
            return judged(call, continuation(details, request))
        except BaseException:
            call.abandon()
            raise
