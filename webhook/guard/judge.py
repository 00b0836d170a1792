"""`decide`, given the live policy, the caches and the clock."""

import asyncio
import logging
import time

from msgspec.structs import replace

from webhook.cluster.caches import Caches
from webhook.cluster.ledger_store import LedgerStore
from webhook.ledger.ledger import Ledger
from webhook.model.verdict import Decision, Request
from webhook.policy.schema import Policy
from webhook.rules.decide import decide

log = logging.getLogger(__name__)

# Decisions that take longer than the first number may have the event loop for the second at a stretch.
_SLOW, _SLICE = 0.0005, 0.004
# The turns of the loop that others then get: enough to read a request and answer it.
_TURNS_OFF = 4


class Judge:
    def __init__(self, policy: Policy, caches: Caches, store: LedgerStore) -> None:
        self.policy = policy
        self.caches, self.snapshot, self._store = caches, caches.snapshot, store
        self._spent = 0.0
        self._bug_logged_at = -float("inf")

    def doubt(self) -> str | None:
        """Why no decision can be trusted at the moment, if none can."""
        if doubt := self.caches.doubt() or self._store.problem:
            return doubt
        return "the guard has lost sight of its ledger" if time.monotonic() > self._store.watch.fresh_until else None

    def decide(self, request: Request, ledger: Ledger, now: float) -> Decision:
        if request.doubt is None and (doubt := self.doubt()):
            request = replace(request, doubt=doubt)
        started = time.perf_counter()
        try:
            return decide(request, self.snapshot, ledger, self.policy, now)
        except Exception as error:
            return self.after_bug(request, error, now)
        finally:
            if (spent := time.perf_counter() - started) > _SLOW:
                if not self._spent:
                    asyncio.get_running_loop().call_soon(self._count_down, _TURNS_OFF)
                self._spent += spent

    def after_bug(self, request: Request, error: Exception, now: float) -> Decision:
        """Hold, without touching again the pod that may have caused it. The ways out still work."""
        if time.monotonic() - self._bug_logged_at > 10:
            self._bug_logged_at = time.monotonic()
            log.error("bug while judging %s/%s", request.namespace, request.name, exc_info=error)
        node = request.node or (self.snapshot.nodes.get(request.pod.node) if request.pod else None)
        doubt = f"the guard ran into a bug ({type(error).__name__}); see its log"
        return decide(replace(request, pod=None, node=node, doubt=doubt), self.snapshot, Ledger(), self.policy, now)

    @property
    def must_yield(self) -> bool:
        """Whether slow decisions, such as for pods that fit nowhere, have had the loop for long enough."""
        return self._spent > _SLICE

    async def turn(self) -> None:
        while self.must_yield:  # noqa: ASYNC110 - it waits for a turn of the loop, not for time
            await asyncio.sleep(0)

    def _count_down(self, turns: int) -> None:
        if turns > 1:
            asyncio.get_running_loop().call_soon(self._count_down, turns - 1)
        else:
            self._spent = 0.0
