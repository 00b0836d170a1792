"""Fetches the history for a review."""

import asyncio
import time
from pathlib import Path

from webhook.audit.history.format import StoredHistory
from webhook.audit.history.store import HistoryStore
from webhook.cluster.client import connect
from webhook.cluster.transport import ApiError
from webhook.model.errors import InputError


def fetch_history(kubeconfig: Path | None, context: str | None, guard_namespace: str) -> StoredHistory:
    async def fetch() -> StoredHistory:
        async with connect(kubeconfig, context) as client:
            return await HistoryStore(client, guard_namespace).read_all(time.time())

    try:
        return asyncio.run(fetch())
    except ApiError as error:
        remedy = "; the ClusterRole drainguard-viewer has the right" if error.status == 403 else ""
        raise InputError(f"cannot read the history: {error}{remedy}") from error
