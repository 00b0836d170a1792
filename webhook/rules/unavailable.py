"""`unavailable`: so many of a workload's replicas out of service at once."""

from collections.abc import Iterable, Iterator

from webhook.model.objects import Controller, Pod
from webhook.model.times import format_wait
from webhook.policy.schema import Unavailable
from webhook.rules.case import Case, Finding, describe_unready, listing


def check(case: Case, name: str, rule: Unavailable) -> Iterable[Finding]:
    pod, own, snapshot = case.pod, case.replicated_by, case.snapshot
    if own is None or pod.ready_since is None:
        return ()
    label, owner = rule.group_by_label, (pod.controller or own).uid
    if label is None and _has_plenty(case, rule, own.replicas or 0, snapshot.pods.serving(owner)):
        return ()
    subject, controllers = _group(case, own, label) if label else (None, [own])
    desired, owners = 0, {owner}
    for controller in controllers:
        desired += controller.replicas or 0
        owners.update((controller.uid,), snapshot.workloads.children(controller.uid))
    if _has_plenty(case, rule, desired, sum(map(snapshot.pods.serving, owners))):
        return ()
    return _pod_by_pod(case, rule, subject or f"{own.kind}/{own.name}", owners, desired)


def _has_plenty(case: Case, rule: Unavailable, desired: int, serving: int) -> bool:
    """Whether it passes even should this pod, and every one in the ledger, be among those serving."""
    return not rule.settle and desired - serving + 1 + case.ledger.pod_count <= rule.limit(desired)


def _pod_by_pod(case: Case, rule: Unavailable, subject: str, owners: set[str], desired: int) -> Iterator[Finding]:
    ledger, limit = case.ledger, rule.limit(desired)
    # Ready times are cut to the second, so a pod may have been Ready for up to a second less than it seems.
    settle = rule.settle + 1 if rule.settle else -float("inf")
    available, waiting, settling = 0, [], []
    for other in _other_pods(case, owners):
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
    excess = desired - available - limit
    if excess <= 0:
        return
    message = f"{subject} would have {desired - available} of {desired} replicas unavailable, and {limit} may be"
    if waiting:
        message += f" ({listing(waiting)})"
    elif limit:
        message += " (waiting for replacements to be created)"
    yield Finding("unavailable", message, sorted(settling)[excess - 1] if len(settling) >= excess else None)


def _group(case: Case, own: Controller, label: str) -> tuple[str | None, list[Controller]]:
    """The group's name, if the pod is in one, and the workloads that count together."""
    if (value := case.pod.labels.get(label)) is None:
        return None, [own]
    # By template rather than by pod, since a workload whose only pod is away must still count.
    members = {each.uid: each for each in case.snapshot.workloads.with_pod_label(case.pod.namespace, label, value)}
    return f"the group {label}={value}", list({**members, own.uid: own}.values())


def _other_pods(case: Case, owners: set[str]) -> Iterator[Pod]:
    snapshot, pod = case.snapshot, case.pod
    for owner in owners:
        for other in snapshot.pods.owned_by(owner):
            # By name, so that a StatefulSet's earlier pod in a cache that is behind is left out too.
            if other.name != pod.name and (len(other.owners) == 1 or (other.controller or other).uid == owner):
                yield other
