"""Brings up to date the part of a cache that an eviction needs, while a long relist has yet to end.

What is read is as new as etcd was when it was asked for, so it is good for `--stale-after` whatever the watch does.
"""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

import msgspec

from webhook.cluster.answers import Page, decode_header
from webhook.cluster.client import Client, is_object_name
from webhook.cluster.freshness import NO_SUCH_OBJECT
from webhook.cluster.kind_sink import KindSink
from webhook.cluster.transport import ApiError
from webhook.cluster.versions import Key, Versions
from webhook.cluster.watch import BATCH, Relist, Watch
from webhook.model.query import Query

log = logging.getLogger(__name__)

_PARALLEL_READS = 4


class ReadAhead:
    """For one kind. However often a part is asked for, it is read twice in `stale_after`; more only if that fails."""

    def __init__(self, client: Client, tasks: asyncio.TaskGroup, watch: Watch, sink: KindSink) -> None:
        self._client, self._tasks, self._watch, self._sink = client, tasks, watch, sink
        self._stale_after = watch.stale_after
        self._slots = asyncio.Semaphore(_PARALLEL_READS)
        self._reading: dict[Query, asyncio.Task[None]] = {}

    def can_read(self, query: Query) -> bool:
        """Not a whole kind: that is what the relist does."""
        return self._watch.relist is not None and is_object_name(query.namespace or query.name or query.node)

    def covers(self, query: Query, at: float | None = None) -> bool:
        relist = self._watch.relist
        return relist is not None and (at or time.monotonic()) < relist.fresh_until.get(query, 0)

    def refresh(self, query: Query) -> asyncio.Task[None] | None:
        """The read to wait for, if there is one."""
        relist = self._watch.relist
        if relist and query not in self._reading and time.monotonic() >= relist.next_read.get(query, 0):
            self._reading[query] = self._tasks.create_task(self._refresh(query))
        return self._reading.get(query)

    async def _refresh(self, query: Query) -> None:
        try:
            async with self._slots:
                if relist := self._watch.relist:
                    await self._read_and_note(query, relist)
        finally:
            del self._reading[query]

    async def _read_and_note(self, query: Query, relist: Relist) -> None:
        started = time.monotonic()
        try:
            async with asyncio.timeout(self._stale_after / 2):
                if await self._read(query, relist.versions):
                    relist.fresh_until[query] = started + self._stale_after
                    relist.next_read[query] = started + self._stale_after / 2
        except (ApiError, msgspec.DecodeError, TimeoutError) as error:
            log.warning("cannot read %s ahead of the listing: %s", self._sink.kind.plural, str(error) or "too slow")
            relist.next_read[query] = time.monotonic() + self._stale_after / 6

    async def _read(self, query: Query, versions: Versions) -> bool:
        """False if the relist has ended, or begun anew: nothing then keeps older word from overwriting this."""
        found: set[Key] = set()
        version = 0
        async with aclosing(self._pages(query)) as pages:
            async for page in pages:
                version = page.version
                for index, item in enumerate(page.items or ()):
                    if index % BATCH == 0:
                        await asyncio.sleep(0)
                    if not self._is_current(versions):
                        return False
                    found.add(key := decode_header(item).key)
                    if versions.advance(key, version):
                        self._sink.put(item)
        if not self._is_current(versions):
            return False
        for key in self._sink.cached(query) - found:
            if versions.advance(key, version):
                self._sink.remove(*key)
        if query.namespace:
            versions.advance_namespace(query.namespace, version)
        return True

    def _is_current(self, versions: Versions) -> bool:
        return self._watch.relist is not None and self._watch.relist.versions is versions

    async def _pages(self, query: Query) -> AsyncGenerator[Page, None]:
        kind, client, timeout = self._sink.kind, self._client, self._stale_after / 2
        if query.node:
            # etcd would go through every pod. The API server's cache has an index, and waits for etcd's revision.
            now = await client.metadata_page(kind.path("default"), NO_SUCH_OBJECT, timeout)
            params = {"resourceVersion": str(now.version), "resourceVersionMatch": "NotOlderThan"}
            yield await client.page(kind.path(), params | {"fieldSelector": f"spec.nodeName={query.node}"}, timeout)
            return
        params = {"fieldSelector": f"metadata.name={query.name}"} if query.name else {}
        async with aclosing(client.pages(kind.path(query.namespace or None), params, timeout)) as pages:
            async for page in pages:
                yield page
