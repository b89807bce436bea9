"""Work that may have to wait for a verdict, written once for threads and for asyncio."""

import asyncio
import contextlib
from collections.abc import Generator
from concurrent.futures import CancelledError, Future
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")

# It yields each future that must be done before it can go on.
Steps: TypeAlias = Generator[Future[Any], None, T]


def wait(steps: Steps[T]) -> T:
    try:
        while True:
            with contextlib.suppress(CancelledError):
                next(steps).result()
    except StopIteration as stop:
        result: T = stop.value
        return result


async def wait_async(steps: Steps[T]) -> T:
    try:
        while True:
            await asyncio.wait([asyncio.wrap_future(next(steps))])
    except StopIteration as stop:
        result: T = stop.value
        return result
    finally:
        steps.close()
