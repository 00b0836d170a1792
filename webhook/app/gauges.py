"""The metrics that are read off the replica's state when Prometheus asks."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from webhook.ledger.holds import current_holds
from webhook.policy.lint import LEDGER_LIMIT_BYTES
from webhook.rules import rate

if TYPE_CHECKING:
    from webhook.app.replica import Replica


class Gauges(Collector):
    def __init__(self, replica: "Replica") -> None:
        self._replica = replica

    def collect(self) -> Iterator[Metric]:
        replica, now = self._replica, time.time()
        ledger = replica.book.view
        oldest = min((since for _, since in current_holds(ledger.holds, now)), default=now)
        values = {
            "ready": ("Whether /readyz answers 200.", replica.readiness()[0]),
            "leader": ("Whether this replica runs the reconciler.", replica.lease.leading),
            "frozen": ("Whether a freeze is in force.", ledger.freeze is not None and ledger.freeze.in_force(now)),
            "drains": ("Drains under way.", len(ledger.drains)),
            "oldest_hold_seconds": ("Age of the oldest hold that a drain is still running into.", now - oldest),
            "ledger_size_bytes": ("Size of the stored ledger.", replica.store.size),
            "ledger_limit_bytes": ("Size at which the ledger is full.", LEDGER_LIMIT_BYTES),
            "policy_load_ok": ("Whether the last load of the policy succeeded.", replica.policy_file.last_load_ok),
            "audit_folds": ("Refusals that are being folded.", replica.audit.folds),
        }
        if expires := replica.certificate.expires:
            values["certificate_expiry_timestamp_seconds"] = (
                "When the serving certificate expires.",
                expires.timestamp(),
            )
        for name, (description, value) in values.items():
            yield GaugeMetricFamily(f"drainguard_{name}", description, float(value))
        yield CounterMetricFamily("drainguard_audit_records", "Audit records made.", replica.audit.records)
        yield CounterMetricFamily("drainguard_audit_dropped", "Audit records lost.", replica.audit.writer.dropped)
        watches = {**replica.caches.watches, "Ledger": replica.store.watch}
        ages = {kind: watch.age for kind, watch in watches.items() if watch.listed.is_set()}
        yield _by("kind", "cache_age_seconds", "How far behind a cache may be, at most.", ages)
        fresh = {kind: float(age < replica.caches.stale_after) for kind, age in ages.items()}
        yield _by("kind", "cache_fresh", "Whether a cache is fresh enough to decide on.", fresh)
        yield _by("rule", "budget_used_ratio", "How full a limit is, where it is fullest.", self._budgets(now))

    def _budgets(self, now: float) -> dict[str, float]:
        policy, ledger = self._replica.judge.policy, self._replica.book.view
        ratios = {rule.name: 0.0 for rule in policy.rules if rule.rate or rule.draining}
        for rule, _, used in rate.usage(policy, ledger, now):
            ratios[rule.name] = max(ratios[rule.name], used / max(rule.rate.max if rule.rate else 1, 1))
        for rule in policy.rules:
            if rule.draining is not None:
                holders = ledger.slot_holders(rule.name, now)
                pairs = ((len(holders), rule.draining.max_nodes), (len(set(holders.values())), rule.draining.max_zones))
                ratios[rule.name] = max(used / max(most, 1) for used, most in pairs if most is not None)
        return ratios


def _by(label: str, name: str, description: str, values: dict[str, float]) -> Metric:
    family = GaugeMetricFamily(f"drainguard_{name}", description, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
