"""An event loop on a thread of its own, so that synchronous code can own asynchronous servers."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from typing import Any, TypeVar

import uvloop

from sandbox.host.closing import Closing

T = TypeVar("T")


class BackgroundServer(Closing):
    def __init__(self) -> None:
        self._cleanup = ExitStack()
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name=type(self).__name__, daemon=True)
        self._thread.start()
        self._cleanup.callback(self._end_loop)

    def _run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(60)

    def _call(self, function: Callable[[], T]) -> T:
        async def on_the_loop() -> T:
            return function()

        return self._run(on_the_loop())

    def _end_loop(self) -> None:
        async def cancel_the_rest() -> None:
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        self._run(cancel_the_rest())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
