"""`protect`: pods that are to stay where they are."""

from collections.abc import Callable, Iterable, Iterator
from shlex import quote
from typing import Literal

from webhook.model.objects import Pod
from webhook.model.selectors import EVERYTHING
from webhook.model.times import format_duration, format_wait
from webhook.policy.schema import Protect
from webhook.rules import node_fit
from webhook.rules.case import Case, Finding

_SYSTEM_CRITICAL = 2_000_000_000


def check(case: Case, name: str, protect: Protect) -> list[Finding]:
    findings = []
    for protection in protect.in_use:
        if test := _BY_MESSAGE.get(protection):
            if message := test(case, protect):
                findings.append(Finding(protection, message, overridable=True))
        else:
            findings += _BY_FINDINGS[protection](case, protect)
    return findings


def check_finished(case: Case, protect: Protect) -> Iterator[Finding]:
    """A finished pod serves nobody. All that can be worth keeping is the evidence in a failed bare one."""
    if "FailedBarePods" in protect.pods and (message := _BY_MESSAGE["FailedBarePods"](case, protect)):
        yield Finding("FailedBarePods", message, overridable=True)


def is_overridden(pod: Pod, protect: Protect) -> bool:
    return any(pod.annotations.get(key, "false").lower() != "false" for key in protect.overrides)


def override_remedy(pod: Pod, protect: Protect) -> str:
    key = protect.overrides[0]
    overwrite = " --overwrite" if key in pod.annotations else ""
    return f"To let it go: kubectl -n {quote(pod.namespace)} annotate pod {quote(pod.name)} {key}=true{overwrite}"


def _claims(case: Case, protect: Protect) -> str | None:
    for claim_name in case.pod.claims:
        claim = case.snapshot.claims.get((case.pod.namespace, claim_name))
        storage_class = claim.storage_class if claim else None
        if not protect.storage_classes:
            return f"pod uses PVC {claim_name}"
        if storage_class is None or storage_class in protect.storage_classes:
            return f"pod uses PVC {claim_name} (class {storage_class or 'unknown'})"
    return None


def _priority(case: Case, protect: Protect) -> str | None:
    threshold, priority = protect.priority_threshold, case.pod.priority
    assert threshold is not None
    if (value := threshold.value) is None:
        priority_class = case.snapshot.priority_classes.get(threshold.name or "")
        if priority_class is None:
            return f"the PriorityClass {threshold.name} does not exist, so no pod is known to be below it"
        value = priority_class.value
    if priority is None or priority < value:
        return None
    return f"pod has priority {priority}, and {value} or more is protected"


def _replicas(case: Case, protect: Protect) -> str | None:
    pod, least = case.pod, protect.min_replicas or 0
    if len(pod.owners) != 1:
        return None
    owner = pod.owners[0]
    siblings = case.snapshot.pods.owned_by(owner.uid)
    count = 1 + sum(each.active and each.name != pod.name and not case.ledger.has(each.uid) for each in siblings)
    if count >= least:
        return None
    return f"{owner.kind}/{owner.name} has {count} of the {least} pods it needs before one may go"


def _annotations(case: Case, protect: Protect) -> Iterator[Finding]:
    for key, fits in protect.annotation_tests:
        if (value := case.pod.annotations.get(key)) is not None and fits(value):
            yield Finding("annotations", f"pod is annotated {key}={quote(value[:63])}", overridable=True)


def _age(case: Case, protect: Protect) -> Iterator[Finding]:
    started, least = case.pod.started_at, protect.min_pod_age or 0
    rule = f"must run for {format_duration(least)}"
    if started is None:
        yield Finding("minPodAge", f"pod has not started, and {rule}", overridable=True)
    elif case.now < started + least:
        message = f"pod {rule}; {format_wait(started + least - case.now)} to go"
        yield Finding("minPodAge", message, started + least, overridable=True)


def _fit(case: Case, protect: Protect) -> Iterator[Finding]:
    return node_fit.check(case, protect.fit_node_selector.selector if protect.fit_node_selector else EVERYTHING)


# Each gives the message for a pod that it protects, and something false for any other.
_BY_MESSAGE: dict[str, Callable[[Case, Protect], str | Literal[False] | None]] = {
    "BarePods": lambda case, _: (
        not case.pod.owners and case.pod.phase != "Failed" and "pod has no owner to recreate it"
    ),
    "FailedBarePods": lambda case, _: (
        not case.pod.owners and case.pod.phase == "Failed" and "pod has failed and has no owner"
    ),
    "DaemonSetPods": lambda case, _: case.pod.of_daemon_set and "pod belongs to a DaemonSet",
    "StaticPods": lambda case, _: case.pod.static and "pod is a static pod, run by the kubelet itself",
    "SystemCriticalPods": lambda case, _: (
        (case.pod.priority or 0) >= _SYSTEM_CRITICAL and f"pod is system-critical (priority {case.pod.priority})"
    ),
    "PodsWithLocalStorage": lambda case, _: (
        case.pod.local_volume is not None and f"pod keeps data on its node (volume {case.pod.local_volume})"
    ),
    "PodsWithoutPDB": lambda case, _: (
        not case.snapshot.budgets.selecting(case.pod) and "no PodDisruptionBudget covers the pod"
    ),
    "PodsWithResourceClaims": lambda case, _: case.pod.has_resource_claims and "pod uses a ResourceClaim",
    "AllPods": lambda _case, _: "the rule protects every pod that it matches",
    "PodsWithPVC": _claims,
    "storageClasses": _claims,
    "priorityThreshold": _priority,
    "minReplicas": _replicas,
}
# These have more to say: several findings, a time, or that no override lifts them.
_BY_FINDINGS: dict[str, Callable[[Case, Protect], Iterable[Finding]]] = {
    "annotations": _annotations,
    "minPodAge": _age,
    "nodeFit": _fit,
}
