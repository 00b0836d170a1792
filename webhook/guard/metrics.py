"""The counters. No label takes its values from the cluster: only from the policy and from closed sets."""

from itertools import product
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, disable_created_metrics

from webhook.audit.record import Outcome
from webhook.model.verdict import Decision, Way


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._decisions = self._counter(
            "decisions", "Verdicts given.", verdict=("allow", "hold", "reject"), dry_run=("false", "true")
        )
        self._reasons = self._counter("reasons", "Reasons given, dry runs apart.", rule=(), check=(), action=())
        self._reasons.labels("guard", "cannotKnow", "Hold")
        self._ways_out = self._counter("ways_out", "Refusals that a way out set aside.", way=get_args(Way))
        self.outcomes = self._counter("outcomes", "Outcomes recorded by this replica.", outcome=get_args(Outcome))
        self.ledger_writes = self._counter("ledger_writes", "Writes to the ledger.", result=("ok", "conflict", "error"))
        self.policy_loads = self._counter("policy_loads", "Loads of the policy.", result=("ok", "error"))
        self.reconciler_evictions = self._counter(
            "reconciler_evictions", "Evictions that the reconciler sent.", result=("ok", "error")
        )
        self.duration = Histogram(
            "drainguard_decision_duration_seconds",
            "From a request to its verdict.",
            buckets=(0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10),
            registry=self.registry,
        )
        self._series: dict[object, list[Counter]] = {}

    def count(self, decision: Decision, cause: object, dry_run: bool) -> None:
        """`cause` stands for the decision's verdict and reasons. Finding a series costs more than counting in it."""
        series = self._series.get((cause, dry_run))
        if series is None:
            series = [self._decisions.labels(decision.verdict, "true" if dry_run else "false")]
            series += [self._reasons.labels(r.rule, r.check, r.action) for r in decision.reasons if not dry_run]
            if len(self._series) < 1000:
                self._series[cause, dry_run] = series
        for counter in series:
            counter.inc()
        for lift in () if dry_run or decision.verdict != "allow" else decision.lifted_by:
            self._ways_out.labels(lift.way).inc()

    def _counter(self, name: str, description: str, **labels: tuple[str, ...]) -> Counter:
        """Series start at 0, so that `increase` sees their first step."""
        counter = Counter(f"drainguard_{name}", description, list(labels), registry=self.registry)
        for values in product(*labels.values()):
            counter.labels(*values)
        return counter
