"""Warnings about a policy that is valid, but unlikely to do what its author wants."""

import math
from collections.abc import Iterator

from webhook.model.times import format_duration, format_time
from webhook.model.verdict import RECONCILER
from webhook.policy.fields import Match, Scoped, glob_matcher
from webhook.policy.schedule import Schedule
from webhook.policy.schema import Policy, Protect, Rate, Rule

# Leaves room under the 1 MiB that a ConfigMap holds.
LEDGER_LIMIT_BYTES = 900_000

# The largest cluster that Kubernetes supports.
_SCOPES = {"Node": 5_000, "Namespace": 5_000, "Workload": 15_000, "Zone": 10, "Cluster": 1}
_COUNTER_BYTES, _BUCKET_BYTES, _MOST_BUCKETS = 60, 25, 61
_MOST_EVICTIONS_A_SECOND = 50
# Kinds of pod that most nodes run, and that stay what they are however long a drain waits.
_COMMON_PODS = ("DaemonSetPods", "SystemCriticalPods", "PodsWithLocalStorage", "BarePods", "AllPods")
_SELECTORS = ("pod_selector", "namespace_selector", "node_selector")


def lint(policy: Policy, now: float) -> list[str]:
    warnings = []
    for index, match in enumerate(policy.exempt):
        if _matches_all(match):
            warnings.append(f"exempt[{index}]: matches every eviction, so no rule ever holds")
        warnings.extend(f"exempt[{index}]: {key} is an empty list, so it exempts nobody" for key in _empty_lists(match))
    for rule in policy.rules:
        found = [*_scope(rule), *_idle(rule, now)]
        if rule.action != "Warn":
            found += [*_admits_nothing(rule, now), *_wedges_drains(rule)]
        warnings.extend(f"rule {rule.name}: {text}" for text in found)
    if policy.taints.mode != "Disabled":
        warnings.extend(f"taints: {text}" for text in _reconciler(policy))
    return [*warnings, *_ledger(policy)]


def _matches_all(match: Match) -> bool:
    lists = (match.namespaces, match.users, match.groups)
    selectors = [getattr(match, name) for name in _SELECTORS]
    return (
        match.node_taints is None
        and all(globs is None or _has_wildcard(globs) for globs in lists)
        and not any(selector and selector.selector.requirements for selector in selectors)
    )


def _has_wildcard(globs: tuple[str, ...]) -> bool:
    return any(set(each) == {"*"} for each in globs)


def _empty_lists(match: Match) -> list[str]:
    return [key for key, value in match.model_dump().items() if value == ()]


def _scope(scoped: Scoped) -> Iterator[str]:
    for key in _empty_lists(scoped.match):
        yield f"match.{key} is an empty list, so it applies to nothing"
    for index, match in enumerate(scoped.except_):
        if _matches_all(match):
            yield f"except[{index}] matches every eviction, so it applies to nothing"
        for key in _empty_lists(match):
            yield f"except[{index}].{key} is an empty list, so it excepts nothing"


def _idle(rule: Rule, now: float) -> Iterator[str]:
    if protect := rule.protect:
        settings = (protect.pods, protect.storage_classes, protect.annotations, protect.priority_threshold)
        if not (any(settings) or protect.node_fit or protect.min_pod_age or (protect.min_replicas or 0) > 1):
            yield "protect names nothing, so the rule does nothing"
        yield from _idle_selector(protect)
    if rule.unavailable and rule.unavailable.max == "0%":
        yield "unavailable.max of 0% still lets one replica go, since a percentage is at least 1"
    if schedule := rule.schedule:
        for key, windows in (("allow", schedule.allow or ()), ("deny", schedule.deny)):
            for index, window in enumerate(windows):
                if window.cron is None and (end := window.dates(schedule.zone)[1]) <= now:
                    yield f"schedule.{key}[{index}] ended at {format_time(end)}, and does nothing now"


def _idle_selector(protect: Protect) -> Iterator[str]:
    if protect.fit_node_selector and not protect.node_fit:
        yield "protect.fitNodeSelector does nothing without nodeFit: true"


def _admits_nothing(rule: Rule, now: float) -> Iterator[str]:
    until = f" until maxHold ({format_duration(rule.max_hold)}) runs out" if rule.max_hold else ""
    if rule.rate and rule.rate.max == 0:
        yield f"rate.max is 0, so it admits nothing{until}"
    if rule.unavailable and rule.unavailable.max == 0:
        yield f"unavailable.max is 0, so it admits no Ready replica{until}"
    if rule.draining:
        for key, limit in (("maxNodes", rule.draining.max_nodes), ("maxZones", rule.draining.max_zones)):
            if limit == 0:
                yield f"draining.{key} is 0, so no drain can start{until}"
    if rule.schedule and (reason := _stays_closed(rule.schedule, now)):
        yield f"{reason}, so it admits nothing{until}"
    if rule.protect and "AllPods" in rule.protect.pods and not (rule.protect.overrides or rule.max_hold):
        yield "AllPods with no overrides and no maxHold admits nothing, and leaves a pod no way out"


def _stays_closed(schedule: Schedule, now: float) -> str | None:
    stretch = schedule.at(now)
    if stretch.open or stretch.opens:
        return None
    if stretch.end == math.inf:
        return "the schedule never opens"
    return f"the schedule stays closed as far as it was searched, to {format_time(stretch.end)}"


def _wedges_drains(rule: Rule) -> Iterator[str]:
    if _only_reconciler(rule.match):
        return
    protect = rule.protect
    if rule.action == "Reject":
        passing = rule.check_name if protect is None else "minPodAge" if protect.min_pod_age else None
        if passing:
            yield f"Reject makes kubectl drain give up at once, though {passing} clears by itself; use action: Hold"
    if protect is None or rule.max_hold or not _binds_every_drain(rule):
        return
    kinds = [kind for kind in protect.pods if kind in _COMMON_PODS and (kind != "AllPods" or protect.overrides)]
    if kinds:
        remedy = "add maxHold" if rule.action == "Hold" else "use action: Hold with maxHold"
        yield (
            f"refuses {', '.join(kinds)} to every caller for ever, so a drain that must evict one never finishes; "
            f"{remedy}, narrow the match, or move it to taints.protect"
        )


def _only_reconciler(match: Match) -> bool:
    return match.users is not None and set(match.users) <= {RECONCILER}


def _binds_every_drain(rule: Rule) -> bool:
    """A rule that picks its pods or its callers is taken as meant. One that only leaves some out is not."""
    return _matches_all(rule.match) and not any(map(_matches_all, rule.except_))


def _reconciler(policy: Policy) -> Iterator[str]:
    taints = policy.taints
    yield from _scope(taints)
    yield from _idle_selector(taints.protect)
    if taints.included_taints == ():
        yield "includedTaints is an empty list, so the reconciler acts on no taint"
    if _has_wildcard(taints.excluded_taints):
        yield "excludedTaints matches every taint, so the reconciler acts on none"
    if taints.match.users and not glob_matcher(taints.match.users)(RECONCILER):
        yield f"match.users leaves out {RECONCILER}, so the reconciler looks at no pod"
    if "AllPods" in taints.protect.pods and not taints.protect.overrides:
        yield "protect has AllPods and no overrides, so the reconciler evicts nothing"


def _ledger(policy: Policy) -> Iterator[str]:
    limits = [r for r in policy.rules if r.rate and r.rate.per == "Cluster" and r.action != "Warn" and not r.max_hold]
    sizes = {
        rule.name: _worst_bytes(rule.rate, [limit.rate for limit in limits if limit.rate and _covers(limit, rule)])
        for rule in policy.rules
        if rule.rate
    }
    if (total := sum(sizes.values())) > LEDGER_LIMIT_BYTES:
        largest = max(sizes, key=sizes.__getitem__)
        yield (
            f"ledger: in a cluster of {_SCOPES['Node']:,} nodes the rate rules may need {total:,} bytes "
            f"({sizes[largest]:,} for rule {largest}), but it holds {LEDGER_LIMIT_BYTES:,}, and evictions are held "
            "while it is full; shorten the window, or add a lower rate per Cluster"
        )


def _covers(limit: Rule, rule: Rule) -> bool:
    """Whether every eviction that `rule` counts must also pass `limit`."""
    same_or_wider = limit.match == rule.match or _matches_all(limit.match)
    return same_or_wider and all(match in rule.except_ for match in limit.except_)


def _worst_bytes(rate: Rate, ceilings: list[Rate]) -> int:
    evictions = min(
        (
            math.ceil(rate.window * _MOST_EVICTIONS_A_SECOND),
            *(ceiling.max * math.ceil(rate.window / ceiling.window) for ceiling in ceilings),
        )
    )
    buckets = min(_SCOPES[rate.per] * min(rate.max, _MOST_BUCKETS), evictions)
    return min(_SCOPES[rate.per], buckets) * _COUNTER_BYTES + buckets * _BUCKET_BYTES
