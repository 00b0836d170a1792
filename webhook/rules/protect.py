"""`protect`: pods that are to stay where they are."""

from collections.abc import Callable, Iterator
from shlex import quote
from typing import Literal

from webhook.model.objects import Pod
from webhook.model.selectors import EVERYTHING
from webhook.model.times import format_duration, format_wait
from webhook.policy.schema import PriorityThreshold, Protect, Protection
from webhook.rules import node_fit
from webhook.rules.case import Case, Finding

_SYSTEM_CRITICAL = 2_000_000_000


def check(case: Case, name: str, protect: Protect) -> Iterator[Finding]:
    pod = case.pod
    for protection in protect.pods:
        if protection == "PodsWithPVC":
            yield from _claims(case, protection, protect.storage_classes)
        elif why := _KINDS[protection](pod, case):
            yield Finding(protection, why, overridable=True)
    if protect.storage_classes and "PodsWithPVC" not in protect.pods:
        yield from _claims(case, "storageClasses", protect.storage_classes)
    for key, fits in protect.annotation_tests:
        if (value := pod.annotations.get(key)) is not None and fits(value):
            yield Finding("annotations", f"pod is annotated {key}={quote(value[:63])}", overridable=True)
    if protect.priority_threshold and (message := _priority(case, protect.priority_threshold)):
        yield Finding("priorityThreshold", message, overridable=True)
    if protect.min_replicas and (message := _replicas(case, protect.min_replicas)):
        yield Finding("minReplicas", message, overridable=True)
    if protect.min_pod_age is not None:
        yield from _age(case, protect.min_pod_age)
    if protect.node_fit:
        among = protect.fit_node_selector
        yield from node_fit.check(case, among.selector if among else EVERYTHING)


def check_finished(case: Case, protect: Protect) -> Iterator[Finding]:
    """A finished pod serves nobody. All that can be worth keeping is the evidence in a failed bare one."""
    if "FailedBarePods" in protect.pods and (message := _KINDS["FailedBarePods"](case.pod, case)):
        yield Finding("FailedBarePods", message, overridable=True)


def is_overridden(pod: Pod, protect: Protect) -> bool:
    return any(pod.annotations.get(key, "false").lower() != "false" for key in protect.overrides)


def override_remedy(pod: Pod, protect: Protect) -> str:
    key = protect.overrides[0]
    overwrite = " --overwrite" if key in pod.annotations else ""
    return f"To let it go: kubectl -n {quote(pod.namespace)} annotate pod {quote(pod.name)} {key}=true{overwrite}"


# Each gives the message for a pod that it protects, and something false for any other.
_KINDS: dict[Protection, Callable[[Pod, Case], str | Literal[False]]] = {
    "BarePods": lambda pod, _: not pod.owners and pod.phase != "Failed" and "pod has no owner to recreate it",
    "FailedBarePods": lambda pod, _: not pod.owners and pod.phase == "Failed" and "pod has failed and has no owner",
    "DaemonSetPods": lambda pod, _: pod.of_daemon_set and "pod belongs to a DaemonSet",
    "StaticPods": lambda pod, _: pod.static and "pod is a static pod, run by the kubelet itself",
    "SystemCriticalPods": lambda pod, _: (
        (pod.priority or 0) >= _SYSTEM_CRITICAL and f"pod is system-critical (priority {pod.priority})"
    ),
    "PodsWithLocalStorage": lambda pod, _: (
        pod.local_volume is not None and f"pod keeps data on its node (volume {pod.local_volume})"
    ),
    "PodsWithoutPDB": lambda pod, case: (
        not case.snapshot.budgets.selecting(pod) and "no PodDisruptionBudget covers the pod"
    ),
    "PodsWithResourceClaims": lambda pod, _: pod.has_resource_claims and "pod uses a ResourceClaim",
    "AllPods": lambda _pod, _: "the rule protects every pod that it matches",
}


def _claims(case: Case, name: str, classes: tuple[str, ...]) -> Iterator[Finding]:
    for claim_name in case.pod.claims:
        claim = case.snapshot.claims.get((case.pod.namespace, claim_name))
        storage_class = claim.storage_class if claim else None
        if not classes:
            detail = ""
        elif storage_class is None:
            detail = " (class unknown)"
        elif storage_class in classes:
            detail = f" (class {storage_class})"
        else:
            continue
        yield Finding(name, f"pod uses PVC {claim_name}{detail}", overridable=True)
        return


def _priority(case: Case, threshold: PriorityThreshold) -> str | None:
    value, priority = threshold.value, case.pod.priority
    if value is None:
        priority_class = case.snapshot.priority_classes.get(threshold.name or "")
        if priority_class is None:
            return f"the PriorityClass {threshold.name} does not exist, so no pod is known to be below it"
        value = priority_class.value
    if priority is None or priority < value:
        return None
    return f"pod has priority {priority}, and {value} or more is protected"


def _replicas(case: Case, least: int) -> str | None:
    pod = case.pod
    if len(pod.owners) != 1:
        return None
    owner = pod.owners[0]
    siblings = case.snapshot.pods.owned_by(owner.uid)
    count = 1 + sum(each.active and each.name != pod.name and not case.ledger.has(each.uid) for each in siblings)
    return (
        f"{owner.kind}/{owner.name} has {count} of the {least} pods it needs before one may go"
        if count < least
        else None
    )


def _age(case: Case, least: float) -> Iterator[Finding]:
    started, rule = case.pod.started_at, f"must run for {format_duration(least)}"
    if started is None:
        yield Finding("minPodAge", f"pod has not started, and {rule}", overridable=True)
    elif case.now < started + least:
        message = f"pod {rule}; {format_wait(started + least - case.now)} to go"
        yield Finding("minPodAge", message, started + least, overridable=True)
