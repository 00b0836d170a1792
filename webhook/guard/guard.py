"""The one path that every eviction takes: look up, decide, reserve, record."""

import asyncio
import time

from msgspec.structs import replace

from webhook.audit.log import AuditLog
from webhook.cluster.client import ApiError, Client
from webhook.cluster.events import Events
from webhook.guard.book import Book, Ticket
from webhook.guard.judge import Judge
from webhook.guard.metrics import Metrics
from webhook.guard.outcomes import Outcomes
from webhook.model.errors import InputError
from webhook.model.objects import Node, Pod
from webhook.model.verdict import Decision, Request, explanation

# Beyond this many requests waiting on the API server, more would only run out of time.
_MOST_WAITING = 1000
_PARALLEL_READS = 32
# How long an eviction that will be allowed whatever happens waits to learn which pod it takes.
_BRIEF_READ = 2.0
_EVENT_REASONS = {"hold": "EvictionHeld", "reject": "EvictionRejected", "allow": "EvictionWarning"}


class Guard:
    def __init__(
        self,
        client: Client,
        judge: Judge,
        book: Book,
        outcomes: Outcomes,
        audit: AuditLog,
        events: Events,
        metrics: Metrics,
    ) -> None:
        self._client, self._judge, self._book, self._outcomes = client, judge, book, outcomes
        self._audit, self._events, self._metrics = audit, events, metrics
        self._reads = asyncio.Semaphore(_PARALLEL_READS)
        self._waiting = 0

    def preview(self, request: Request) -> Decision:
        """The decision from memory, with nothing spent and nothing recorded."""
        return self._judge.decide(request, self._book.view, time.time())

    async def admit(self, request: Request, timeout: float, *, recorded: bool = False) -> tuple[Request, Decision]:
        """Answer within `timeout`; the request comes back with its pod. `recorded`: an allow is in the log already."""
        started = time.monotonic()
        if self._judge.must_yield:
            await self._judge.turn()
        request = replace(request, pod=self._judge.snapshot.pods.get(request.namespace, request.name))
        decision = self._judge.decide(request, self._book.view, time.time())
        # A hold comes from memory, unless memory may be hiding the bypass that the hold recommends.
        held = decision.verdict == "hold" and not self._judge.caches.is_stale("Node")
        if request.pod is None or not (held or request.dry_run):
            request, decision = await self._verify(request, decision, started + timeout - time.monotonic())
        if decision.charge is not None and request.pod is not None and not request.dry_run and not recorded:
            self._outcomes.expect(request.pod)
        if not (recorded and decision.verdict == "allow"):
            self.record(request, decision)
        self._metrics.time(time.monotonic() - started)
        return request, decision

    def record(self, request: Request, decision: Decision) -> None:
        now, cause, pod = time.time(), decision.cause, request.pod
        self._audit.decision(request, decision, cause, self._judge.policy.digest, now)
        self._metrics.count(decision, cause, request.dry_run)
        if pod is None or request.dry_run or not decision.reasons:
            return
        if (
            decision.departing
            and decision.verdict != "allow"
            and self._book.view.refusal_is_news(request, decision, now)
        ):
            self._book.owe("refusal", pod.uid, lambda ledger: ledger.note_refusal(request, decision, now))
        if self._events.wants(pod, cause):
            note = f"Eviction by {request.user}: {explanation(decision.reasons)}"
            self._events.send(pod, cause, _EVENT_REASONS[decision.verdict], note)

    async def _verify(self, request: Request, first: Decision, timeout: float) -> tuple[Request, Decision]:
        """Anything but a hold has lasting effects, so it rests on the live pod and on the stored ledger."""
        if self._waiting >= _MOST_WAITING:
            return self._in_doubt(request, f"the guard is overloaded, with {self._waiting} evictions waiting")
        self._waiting += 1
        try:
            async with asyncio.timeout(timeout):
                return await self._read_and_reserve(request, first)
        except TimeoutError:
            return self._in_doubt(request, "the API server is too slow")
        except (ApiError, InputError) as error:
            return self._in_doubt(request, str(error))
        except Exception as error:
            return request, self._judge.after_bug(request, error, time.time())
        finally:
            self._waiting -= 1

    async def _read_and_reserve(self, request: Request, first: Decision) -> tuple[Request, Decision]:
        if request.pod is not None and self._reads_nodes:
            request = replace(request, node=self._judge.snapshot.nodes.get(request.pod.node))
        # The cache is nearly always right, so the write starts now and is taken back if the read shows otherwise.
        ticket = self._book.submit(request) if _waits_for_ledger(request, first) else None
        try:
            async with asyncio.timeout(_BRIEF_READ if first.charge and first.unconditional else None):
                live = await self._read_live(request)
            if ticket is None or live != request:
                self._withdraw(ticket)
                ticket, decision = None, self.preview(live)
                if not _waits_for_ledger(live, decision):
                    return self._charged(live, decision)
                ticket = self._book.submit(live)
            decision = await ticket.answer
            if decision.charge is not None and (ready := await self._turned_ready(live)):
                self._withdraw(ticket)
                live, ticket = ready, self._book.submit(ready)
                decision = await ticket.answer
            if decision.charge is not None:
                ticket = None
            return live, decision
        finally:
            self._withdraw(ticket)

    async def _turned_ready(self, request: Request) -> Request | None:
        """An unready pod passes limits on availability. If it turned Ready before its entry was stored, another
        eviction may have been admitted on the strength of it, and only a read after the write can tell.
        """
        if request.pod is None or request.pod.ready:
            return None
        live = await self._read_live(request)
        return live if live.pod is not None and live.pod.ready else None

    @property
    def _reads_nodes(self) -> bool:
        return self._judge.policy.turns_on_fresh_taints or self._judge.caches.is_stale("Node")

    async def _read_live(self, request: Request) -> Request:
        async with self._reads:
            pod = await self._client.view("Pod", request.namespace, request.name)
            assert pod is None or isinstance(pod, Pod)
            if pod is None or not pod.node or not self._reads_nodes:
                return replace(request, pod=pod, node=None)
            node = await self._client.view("Node", "", pod.node)
            assert node is None or isinstance(node, Node)
            return replace(request, pod=pod, node=node)

    def _withdraw(self, ticket: Ticket | None) -> None:
        if ticket is not None:
            self._book.withdraw(ticket)

    def _in_doubt(self, request: Request, doubt: str) -> tuple[Request, Decision]:
        request = replace(request, doubt=doubt)
        return self._charged(request, self.preview(request))

    def _charged(self, request: Request, decision: Decision) -> tuple[Request, Decision]:
        if decision.charge is not None and not request.dry_run:
            self._book.charge(request, decision, time.time())
        return request, decision


def _waits_for_ledger(request: Request, decision: Decision) -> bool:
    return decision.charge is not None and not decision.unconditional and not request.dry_run
