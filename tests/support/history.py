"""Reads and writes the history in a `Store`, with no guard in between."""

import asyncio
import json
import random
import time

from tests.support.audit_logs import reviewed
from tests.support.virtual.store import Refused
from webhook.audit.history.store import HistoryStore
from webhook.cluster.transport import ApiError

HEAD = ("configmaps", "drainguard", "drainguard-history")


class ConfigMaps:
    """In place of the `Client`. `trouble` is the share of calls that are slow, lost, or lose their answer."""

    def __init__(self, store, trouble=0.0):
        self.store, self.trouble = store, trouble

    async def find(self, path, timeout):
        return await self._send(self.store.find, path.rpartition("/")[2])

    async def call(self, method, path, body, timeout):
        await self._send(self.store.create, json.loads(json.dumps(body)))

    async def replace(self, path, body, timeout):
        await self._send(self.store.replace, path.rpartition("/")[2], json.loads(json.dumps(body)))

    async def _send(self, action, *args):
        fault = random.choice(["slow", "request", "answer"]) if random.random() < self.trouble else None
        await asyncio.sleep(random.uniform(0.001, 60 if fault == "slow" else 0.01))
        try:
            answer = None if fault == "request" else action("configmaps", "drainguard", *args)
        except Refused as refusal:
            raise ApiError(refusal.code, str(refusal)) from None
        if fault in ("request", "answer"):
            raise ApiError(0, "lost")
        return answer


def history_store(store, trouble=0.0):
    return HistoryStore(ConfigMaps(store, trouble), "drainguard")


async def read(store):
    return await history_store(store).read_all(time.time())


async def review(store, *files, **options):
    """What `drainguard audit -o json` would print."""
    return reviewed(*files, history=await read(store), **options)


async def gaps(store, **options):
    return [gap["cause"] for gap in (await review(store, **options))["coverage"]["gaps"]]


def stored_bytes(store):
    kept = [each for each in store.list("configmaps") if "history" in each["metadata"]["name"]]
    texts = sum(len(text) for each in kept for text in each.get("data", {}).values())
    return texts + sum(len(data) * 3 // 4 for each in kept for data in each.get("binaryData", {}).values())
