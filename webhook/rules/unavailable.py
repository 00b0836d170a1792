"""`unavailable`: so many of a workload's replicas out of service at once."""

from collections.abc import Iterator

from webhook.model.objects import Controller, Pod
from webhook.model.times import format_wait
from webhook.policy.schema import Unavailable
from webhook.rules.case import Case, Finding, describe_unready, listing


def check(case: Case, name: str, rule: Unavailable) -> Iterator[Finding]:
    pod, ledger = case.pod, case.ledger
    if case.replicated_by is None or not pod.ready:
        return
    subject, controllers = _group(case, case.replicated_by, rule.group_by_label)
    desired = sum(controller.replicas or 0 for controller in controllers)
    # Ready times are cut to the second, so a pod may have been Ready for up to a second less than it seems.
    settle = rule.settle + 1 if rule.settle else -float("inf")
    available, waiting, settling = 0, [], []
    for other in _other_pods(case, controllers):
        if other.ready_since is None or not other.active:
            if not other.finished:
                waiting.append(describe_unready(other))
        elif ledger.has(other.uid):
            waiting.append(f"{other.name} is being evicted")
        elif (settled_at := other.ready_since + settle) > case.now:
            settling.append(settled_at)
            waiting.append(f"{other.name} settles in {format_wait(settled_at - case.now)}")
        else:
            available += 1
    limit = rule.limit(desired)
    excess = desired - available - limit
    if excess <= 0:
        return
    message = f"{subject} would have {desired - available} of {desired} replicas unavailable, and {limit} may be"
    if waiting:
        message += f" ({listing(waiting)})"
    elif limit:
        message += " (waiting for replacements to be created)"
    yield Finding("unavailable", message, sorted(settling)[excess - 1] if len(settling) >= excess else None)


def _group(case: Case, own: Controller, label: str | None) -> tuple[str, list[Controller]]:
    namespace = case.pod.namespace
    value = case.pod.labels.get(label) if label else None
    if label is None or value is None:
        return f"{own.kind}/{own.name}", [own]
    # By template rather than by pod, since a workload whose only pod is away must still count.
    members = {each.uid: each for each in case.snapshot.workloads.with_pod_label(namespace, label, value)}
    return f"the group {label}={value}", list({**members, own.uid: own}.values())


def _other_pods(case: Case, controllers: list[Controller]) -> Iterator[Pod]:
    snapshot, pod = case.snapshot, case.pod
    owners = {pod.controller.uid} if pod.controller else set()
    for controller in controllers:
        owners.add(controller.uid)
        owners.update(child.uid for child in snapshot.workloads.children(controller.uid))
    for owner in owners:
        for other in snapshot.pods.owned_by(owner):
            # By name, so that a StatefulSet's earlier pod in a cache that is behind is left out too.
            if other.name != pod.name and (len(other.owners) == 1 or (other.controller or other).uid == owner):
                yield other
