"""The counters. No label takes its values from the cluster: only from the policy and from closed sets."""

import bisect
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, product
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, disable_created_metrics
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from webhook.audit.record import Outcome
from webhook.checks.base import GUARD_RULE
from webhook.model.tenancy import metric_label
from webhook.model.verdict import Cause, Decision, Verdict, Way

_BUCKETS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0)


class Metrics(Collector):
    """What every decision counts is kept in plain numbers until a scrape, since the library's own take locks."""

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._ways_out = self._counter("ways_out", "Refusals that a way out set aside.", way=get_args(Way))
        self.outcomes = self._counter("outcomes", "Outcomes recorded by this replica.", outcome=get_args(Outcome))
        self.ledger_writes = self._counter("ledger_writes", "Writes to the ledger.", result=("ok", "conflict", "error"))
        self.ledger_written_bytes = self._counter("ledger_written_bytes", "What ledger writes added to etcd.")
        self.policy_loads = self._counter("policy_loads", "Loads of the policy.", result=("ok", "error"))
        self.reconciler_evictions = self._counter(
            "reconciler_evictions", "Evictions that the reconciler sent.", result=("ok", "error")
        )
        self.taints_over_max_nodes = Gauge(
            "drainguard_taints_over_max_nodes", "Taints left alone for being on too many nodes.", registry=self.registry
        )
        self.replacements = self._counter(
            "replacement_steps", "Detaches and restores that this replica saw.", step=("detach", "restore")
        )
        self.detached_pods = Gauge("drainguard_detached_pods", "Pods that await a replacement.", registry=self.registry)
        self._decisions: dict[tuple[str, bool], int] = dict.fromkeys(product(get_args(Verdict), (False, True)), 0)
        self._reasons: dict[tuple[str, str, str], int] = defaultdict(int, {(GUARD_RULE, "cannotKnow", "Hold"): 0})
        self._durations, self._total_duration = [0] * (len(_BUCKETS) + 1), 0.0
        self.registry.register(self)

    def count(self, decision: Decision, cause: Cause, dry_run: bool) -> None:
        self._decisions[decision.verdict, dry_run] += 1
        if not dry_run:
            for reason in cause:
                self._reasons[reason if reason in self._reasons else (metric_label(reason[0]), *reason[1:])] += 1
            for lift in decision.lifted_by if decision.verdict == "allow" else ():
                self._ways_out.labels(lift.way).inc()

    def time(self, seconds_each: float, count: int = 1) -> None:
        self._durations[bisect.bisect_left(_BUCKETS, seconds_each)] += count
        self._total_duration += seconds_each * count

    def collect(self) -> Iterator[Metric]:
        decisions = CounterMetricFamily("drainguard_decisions", "Verdicts given.", labels=["verdict", "dry_run"])
        for (verdict, dry_run), count in self._decisions.items():
            decisions.add_metric([verdict, str(dry_run).lower()], count)
        labels = ["rule", "check", "action"]
        reasons = CounterMetricFamily("drainguard_reasons", "Reasons given, dry runs apart.", labels=labels)
        for reason, count in self._reasons.items():
            reasons.add_metric(reason, count)
        buckets = list(zip([*map(str, _BUCKETS), "+Inf"], accumulate(self._durations), strict=True))
        name = "drainguard_decision_duration_seconds"
        yield from (decisions, reasons)
        yield HistogramMetricFamily(name, "From a request to its verdict.", buckets, self._total_duration)

    def _counter(self, name: str, description: str, **labels: tuple[str, ...]) -> Counter:
        """Series start at 0, so that `increase` sees their first step."""
        counter = Counter(f"drainguard_{name}", description, list(labels), registry=self.registry)
        for values in product(*labels.values()) if labels else ():
            counter.labels(*values)
        return counter
