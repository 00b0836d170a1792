"""Runs one item of the upkeep list against the shared ledger."""

import asyncio
import time

from webhook.checks.base import Situation
from webhook.engine.upkeep import Upkeep
from webhook.guard.ledger_writer import LedgerWriter
from webhook.guard.live_state import LiveState
from webhook.model.verdict import LedgerUpdate


async def keep_up(upkeep: Upkeep, live: LiveState, writer: LedgerWriter) -> None:
    if live.doubt() is not None:
        return
    live.snapshot.read_until["Pod"] = time.time() - live.caches.watches["Pod"].age
    for step in upkeep.steps(Situation(live.snapshot, writer.view, live.policy, time.time())):
        if isinstance(step, LedgerUpdate):
            writer.submit(step)
        elif step is None:
            await asyncio.sleep(0)
