"""This replica's way into the shared ledger. Whatever arrives during one write shares the next."""

import asyncio
import logging
import random
import time
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from webhook.cluster.client import ApiError
from webhook.cluster.ledger_store import LedgerStore
from webhook.guard.judge import Judge
from webhook.guard.metrics import Metrics
from webhook.ledger.format import encode_document
from webhook.ledger.ledger import Ledger
from webhook.ledger.pace import Pace
from webhook.model.verdict import Decision, Request
from webhook.policy.lint import LEDGER_LIMIT_BYTES

log = logging.getLogger(__name__)

Change = Callable[[Ledger], None]
# How long a change that nobody waits for may wait for company.
_LINGER = 0.2
_PAUSE_AFTER_ERROR = 0.5
_MOST_OWED = 5000
# A generous size for an entry, to tell how many more fit.
_ENTRY_BYTES = 1000


class Ticket:
    """A request that waits to be decided against the stored ledger, and entered in it if allowed."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.answer: asyncio.Future[Decision] = asyncio.get_running_loop().create_future()
        # Whether a write that may have succeeded carried its entry.
        self.entered = False


class Book:
    def __init__(self, store: LedgerStore, judge: Judge, metrics: Metrics) -> None:
        # The stored ledger, with the changes that we owe it.
        self.view = Ledger()
        self._store, self._judge, self._metrics = store, judge, metrics
        self._tickets: list[Ticket] = []
        self._owed: dict[tuple[str, str], Change] = {}
        self._wake = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._pace = Pace()
        self._failing = False
        self._complained_at = -float("inf")
        store.listeners.append(self._rebuild_view)
        store.on_replaced = lambda known: self.owe("absorb", store.version, lambda ledger: ledger.absorb(known))

    def submit(self, request: Request) -> Ticket:
        self._tickets.append(ticket := Ticket(request))
        self._wake.set()
        return ticket

    def withdraw(self, ticket: Ticket) -> None:
        """The ticket's caller will not be told "allow" on the strength of it, so it must cost nothing."""
        ticket.answer.cancel()
        if ticket.entered and (pod := ticket.request.pod) is not None:
            uid = ticket.request.uid
            self.owe("withdraw", f"{pod.uid} {uid}", lambda ledger: ledger.withdraw(pod.uid, uid))

    def owe(self, kind: str, key: str, change: Change) -> None:
        """Make a change that takes effect here at once, and is stored as soon as that can be done."""
        # Settling an entry is never refused: those are no more than the entries, and they shrink the ledger.
        if self._owed.pop((kind, key), None) is None and len(self._owed) >= _MOST_OWED and kind != "close":
            if time.monotonic() - self._complained_at > 10:
                self._complained_at = time.monotonic()
                log.error("%d changes are waiting for the ledger; further evictions go uncounted", len(self._owed))
            return
        self._owed[kind, key] = change
        change(self.view)
        self._wake_in(_LINGER)

    async def settle(self, timeout: float) -> None:
        """Wait for what is owed to be stored."""
        self._wake.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while self._owed:  # noqa: ASYNC110 - only at shutdown, which is not worth a signal from every write
                    await asyncio.sleep(0.02)

    async def run(self) -> None:
        conflicts = 0
        while True:
            await self._wake.wait()
            self._wake.clear()
            if await self._write_once():
                conflicts = 0
            else:
                # Without a random pause, the replica nearest to the API server could win every time.
                conflicts += 1
                await asyncio.sleep(random.uniform(0, 0.005 * min(conflicts - 1, 10)))
                self._wake.set()

    async def _write_once(self) -> bool:
        """False: another replica wrote first, and the tickets must be decided again."""
        tickets, self._tickets = self._tickets, []
        if problem := self._store.problem:
            self._give_up(tickets, problem)
            return True
        version, owed, draft = self._store.version, dict(self._owed), self.view.copy()
        draft.expire(time.time())
        decided, pause = await self._decide(tickets, draft), 0.0
        try:
            if owed or any(ticket.entered for ticket, _ in decided):
                stored = await self._store.write(draft, text := encode_document(draft.document), version)
                self._metrics.ledger_writes.labels("ok" if stored else "conflict").inc()
                if not stored:
                    self._tickets[:0] = [ticket for ticket, _ in decided]
                    return False
                self._metrics.ledger_written_bytes.inc(len(text))
                pause = self._pace.pause_after(len(text), time.monotonic())
        except ApiError as error:
            self._metrics.ledger_writes.labels("error").inc()
            if not self._failing:
                log.warning("cannot write the ledger: %s", error)
            self._failing = True
            self._give_up([ticket for ticket, _ in decided], f"the ledger is out of reach: {error}")
            return True
        self._failing = False
        if owed:
            self._owed = {key: change for key, change in self._owed.items() if owed.get(key) is not change}
            self._rebuild_view()
        for ticket, decision in decided:
            if not ticket.answer.done():
                ticket.answer.set_result(decision)
        if pause:
            await asyncio.sleep(pause)
        return True

    async def _decide(self, tickets: list[Ticket], draft: Ledger) -> list[tuple[Ticket, Decision]]:
        room = (LEDGER_LIMIT_BYTES - self._store.size) // _ENTRY_BYTES
        decided = []
        for index, ticket in enumerate(tickets, 1):
            if self._judge.must_yield or index % 100 == 0:
                await asyncio.sleep(0)
            if ticket.answer.done():
                continue
            request, now = ticket.request, time.time()
            if room <= 0:
                request = replace(request, doubt=f"the ledger is full ({self._store.size} bytes)")
            decision = self._judge.decide(request, draft, now)
            if decision.charge is not None:
                draft.reserve(request, decision, now)
                ticket.entered = True
                room -= 1
            decided.append((ticket, decision))
        return decided

    def _give_up(self, tickets: list[Ticket], doubt: str) -> None:
        for ticket in tickets:
            if not ticket.answer.done():
                request, now = replace(ticket.request, doubt=doubt), time.time()
                decision = self._judge.decide(request, self.view, now)
                if decision.charge is not None:
                    self.charge(request, decision, now)
                ticket.answer.set_result(decision)
        if self._owed:
            self._wake_in(_PAUSE_AFTER_ERROR)

    def charge(self, request: Request, decision: Decision, now: float) -> None:
        """Count an eviction that does not wait for the ledger."""
        assert request.pod is not None
        self.owe("reserve", request.pod.uid, lambda ledger: ledger.reserve(request, decision, now))

    def _rebuild_view(self) -> None:
        self.view = self._store.ledger.copy()
        for (kind, key), change in list(self._owed.items()):
            if kind == "close" and key not in self.view.entries:
                # Another replica has settled it. While our own writes fail, these would pile up.
                del self._owed[kind, key]
            else:
                change(self.view)

    def _wake_in(self, delay: float) -> None:
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(delay, self._on_timer)

    def _on_timer(self) -> None:
        self._timer = None
        self._wake.set()
