"""Gathers what arrives in one turn of the event loop, to be worked on together."""

import asyncio
from collections.abc import Callable
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Batch(Generic[Item, Result]):
    """A step done for many requests in a row is faster, since its code stays in the processor's caches.

    Nothing waits for company: a request that comes alone is a batch of one.
    """

    def __init__(self, work: Callable[[list[Item]], list[Result]]) -> None:
        self._work = work
        self._waiting: list[tuple[Item, asyncio.Future[Result]]] = []

    def add(self, item: Item) -> asyncio.Future[Result]:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._take_all)
        self._waiting.append((item, future := loop.create_future()))
        return future

    def _take_all(self) -> None:
        waiting, self._waiting = self._waiting, []
        self._finish([each for each in waiting if not each[1].cancelled()])

    def _finish(self, waiting: list[tuple[Item, asyncio.Future[Result]]]) -> None:
        try:
            results = self._work([item for item, _ in waiting])
        except Exception as error:
            if len(waiting) == 1:
                waiting[0][1].set_exception(error)
            else:
                # A bug that one item sets off must not fail its neighbours.
                for each in waiting:
                    self._finish([each])
        else:
            for (_, future), result in zip(waiting, results, strict=True):
                future.set_result(result)
