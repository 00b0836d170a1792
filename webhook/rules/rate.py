"""`rate`: so many evictions in a sliding window."""

from collections.abc import Iterator, Sequence

from webhook.ledger.ledger import Ledger
from webhook.model.objects import ZONE_LABEL
from webhook.model.times import format_duration, format_wait
from webhook.policy.schema import Policy, Rate, Rule
from webhook.rules.case import Case, Finding

_WHERE = {"Node": "from node", "Namespace": "in namespace", "Workload": "of", "Zone": "from zone"}


def counter_for(case: Case, name: str, rate: Rate) -> str | None:
    """The counter that this eviction is charged to. A pod with no node, or a node with no zone, has none."""
    match per := rate.per:
        case "Node":
            scope = case.pod.node
        case "Namespace":
            scope = case.pod.namespace
        case "Cluster":
            return f"{name} Cluster"
        case "Workload":
            scope = f"{case.pod.namespace}/{case.workload}"
        case "Zone":
            scope = case.node.labels.get(ZONE_LABEL, "") if case.node else ""
    return f"{name} {per} {scope}" if scope else None


def scope_of(counter: str) -> str:
    return "".join(counter.split(" ", 2)[2:])


def check(case: Case, name: str, rate: Rate) -> Sequence[Finding]:
    if case.ledger.is_idle and rate.max:
        return ()
    counter = counter_for(case, name, rate)
    if counter is None or (used := case.ledger.used(counter, rate.window, case.now, case.pod.uid)) < rate.max:
        return ()
    where = "in the cluster" if rate.per == "Cluster" else f"{_WHERE[rate.per]} {scope_of(counter)}"
    if rate.max == 0:
        return [Finding("rate", f"the limit for evictions {where} is 0")]
    clears_at = case.ledger.frees_at(counter, rate.window, case.now, used - rate.max + 1)
    usage = f"{used} of {rate.max} evictions {where} in the last {format_duration(rate.window)}"
    return [Finding("rate", f"{usage}; next slot in {format_wait(clears_at - case.now)}", clears_at)]


def usage(policy: Policy, ledger: Ledger, now: float) -> Iterator[tuple[Rule, str, int]]:
    """Every counter in use: its rule, its scope ("" for the cluster), and the evictions in its window."""
    rules = {(rule.name, rule.rate.per): rule for rule in policy.rules if rule.rate}
    for counter in sorted(ledger.counters()):
        name, per, *_ = (*counter.split(" ", 2), "")
        rule = rules.get((name, per))  # type: ignore[arg-type]
        if rule is not None and rule.rate is not None and (used := ledger.used(counter, rule.rate.window, now)):
            yield rule, scope_of(counter), used
