"""What 1,000 namespaces with 5 rules each cost: in memory, and in the CPU time of one decision."""

import asyncio
import gc
import statistics
import time
import tracemalloc
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from benchmarks.figures import Figure, ratio
from benchmarks.fleet import Fleet
from benchmarks.refusals import spread
from sandbox import objects
from sandbox.control_plane.client import Json
from webhook.audit.log import AuditLog
from webhook.audit.writer import LineWriter
from webhook.cluster.caches import Caches
from webhook.cluster.events import Events
from webhook.cluster.ledger_store import LedgerStore
from webhook.engine.decide import decide
from webhook.guard.guard import Guard
from webhook.guard.ledger_writer import LedgerWriter
from webhook.guard.live_state import LiveState
from webhook.guard.metrics import Metrics
from webhook.guard.reports import Reports
from webhook.jobs.outcomes import OutcomeTracker
from webhook.ledger.ledger import Ledger
from webhook.model.kinds import KINDS
from webhook.model.snapshot import Snapshot
from webhook.model.verdict import Request
from webhook.policy.default import DEFAULT_POLICY_TEXT
from webhook.policy.loading import default_policy, load_policy
from webhook.policy.schema import Policy
from webhook.tenants.acceptance import rules_of

_NAMESPACES, _ROUNDS, _REQUESTS = 1000, 15, 300
# As many as the connections over which `refusals` and `largest` ask.
_AT_ONCE = 32


def run() -> Iterator[Figure]:
    fleet = Fleet(1500)
    snapshot = Snapshot(KINDS[each["kind"]].convert(each) for each in fleet.manifests())
    policy = load_policy(f"{DEFAULT_POLICY_TEXT}tenants: {{maxHold: 4h}}\n".encode(), "the benchmark").policy
    pods = [snapshot.pods.get(*name) for name in spread(fleet, _REQUESTS)]
    requests = [Request(pod.namespace, pod.name, "operator", pod=pod) for pod in pods if pod]

    tracemalloc.start()
    _add_teams(snapshot, policy, lambda rule: f"service-{rule:05d}")
    gc.collect()
    yield (
        "memory, with every namespace's rules built (target: under 30)",
        tracemalloc.get_traced_memory()[0] / 1e6,
        "MB",
    )
    tracemalloc.stop()
    gc.freeze()

    yield from _compare("each rule for one workload", requests, snapshot, policy)
    _add_teams(snapshot, policy, lambda _: None)
    yield from _compare("all five rules for every pod", requests, snapshot, policy)


def _add_teams(snapshot: Snapshot, policy: Policy, app_of: Callable[[int], str | None]) -> None:
    assert policy.tenants is not None
    for number in range(_NAMESPACES):
        namespace = f"team-{number:03d}"
        rules = [
            # No two teams have the same spec, which would be built only once.
            {"name": f"rule-{index}", "contact": f"#{namespace}", **check}
            | ({"match": {"podSelector": f"app={app}"}} if (app := app_of(index)) else {})
            for index, check in enumerate(_CHECKS)
        ]
        status = {"maxHold": "4h", "lastAccepted": msgspec.json.encode({"rules": rules}).decode()}
        manifest = objects.eviction_policy("own", namespace, *rules, status=status)
        snapshot.put(KINDS["EvictionPolicy"].decode(msgspec.json.encode(manifest)))
        if len(rules_of(namespace, policy.tenants, snapshot)) != len(_CHECKS):
            raise RuntimeError(f"the rules of {namespace} were not accepted")


def _compare(case: str, requests: list[Request], snapshot: Snapshot, policy: Policy) -> Iterator[Figure]:
    """Every budget is spent, so every check runs and the budget refuses."""
    policies = policy, default_policy()
    guards = [_guard(snapshot, each) for each in policies]
    with asyncio.Runner() as runner:
        # The first round writes every pod's record. Later ones are folded, as in a stuck drain.
        whole = [[runner.run(_seconds_in(each, requests)) for each in guards] for _ in range(1 + _ROUNDS)][1:]
    bare = [[_seconds(requests, snapshot, each) for each in policies] for _ in range(_ROUNDS)]
    for what, rounds, target in (("a decision", whole, " (target: at most 1.2)"), ("`decide` alone", bare, "")):
        with_teams, without = zip(*rounds, strict=True)
        yield f"{what} with no tenants", statistics.median(without) * 1e6, "µs"
        yield f"{what}, {case}", statistics.median(with_teams) * 1e6, "µs"
        yield f"as a ratio{target}", ratio(with_teams, without), "x"


class _Nowhere:
    def write(self, data: bytes) -> int:
        return len(data)


class _FreshCaches(Caches):
    def doubt(self) -> None:
        return None

    def is_falling_behind(self) -> bool:
        return False


class _FreshState(LiveState):
    def ledger_doubt(self) -> None:
        return None


def _guard(snapshot: Snapshot, policy: Policy) -> Guard:
    """With no API server behind it, which a hold never calls."""
    absent: Any = None
    caches, store = _FreshCaches(absent, absent, 30), LedgerStore(absent, "drainguard", 30)
    caches.snapshot = snapshot
    reports = Reports(AuditLog(LineWriter(_Nowhere()), "", "guard"), Events(absent, "guard"), Metrics())
    writer = LedgerWriter(store, reports.metrics)
    outcomes = OutcomeTracker(absent, caches, writer, reports)
    return Guard(absent, _FreshState(policy, caches, store), writer, outcomes.expect, reports)


async def _seconds_in(guard: Guard, requests: list[Request]) -> float:
    """What the guard's own histogram spans: finding the pod, deciding, and recording."""
    if "pdb" not in (rules := [reason.rule for reason in guard.preview(requests[0]).reasons]):
        raise RuntimeError(f"the checks did not run: the refusal is by {rules}")
    started = time.thread_time()
    for request in requests:
        await guard.admit(request, 10)
    return (time.thread_time() - started) / len(requests)


def _seconds(requests: list[Request], snapshot: Snapshot, policy: Policy) -> float:
    ledger, now, started = Ledger(), time.time(), time.process_time()
    for request in requests:
        decide(request, snapshot, ledger, policy, now)
    return (time.process_time() - started) / len(requests)


_CHECKS: list[Json] = [
    {"schedule": {"deny": [{"cron": "0 3 1 1 *", "duration": "1m"}], "timeZone": "Europe/Berlin"}},
    {"unavailable": {"max": 2}},
    {"rate": {"per": "Workload", "max": 5, "window": "10m"}},
    {"protect": {"annotations": {"example.com/busy": "true"}}},
    {"protect": {"minPodAge": "5m"}},
]
