"""The objects that a decision reads: what to fetch from a cluster, and what to miss in a dump."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from webhook.forecast.scene import Scene
from webhook.model.kinds import CONTROLLER_KINDS
from webhook.model.objects import Pod
from webhook.model.query import Query
from webhook.model.snapshot import Snapshot
from webhook.model.verdict import RECONCILER, Request
from webhook.policy.schema import Protect
from webhook.rules.decide import subject_of


@dataclass(frozen=True)
class Need:
    query: Query
    # What comes of doing without. Empty where a cluster may well have no such object, so that none is missed.
    without: str = ""


def for_matching(requests: Iterable[Request], scene: Scene) -> Iterator[Need]:
    """What decides which rules apply."""
    policy = scene.policy
    scopes = (*policy.rules, policy.taints)
    matches = (*policy.exempt, *(match for scope in scopes for match in (scope.match, *scope.except_)))
    by_labels = any(match.namespace_selector for match in matches)
    for request in requests:
        if request.pod and request.pod.node:
            yield Need(Query("Node", name=request.pod.node), "node labels, taints, cordons and bypasses are not seen")
        if by_labels:
            yield Need(Query("Namespace", name=request.namespace), "a namespaceSelector sees no labels")


def for_judging(requests: Iterable[Request], scene: Scene) -> Iterator[Need]:
    """What the rules that apply read. It grows as owners come into the snapshot, so ask until nothing is new."""
    snapshot = scene.snapshot
    for request in requests:
        pod = request.pod
        assert pod is not None
        yield Need(Query("PodDisruptionBudget", pod.namespace), "no budget is checked")
        yield Need(Query("Pod", pod.namespace), "a workload's other replicas count as unavailable")
        for kind in _kinds_above(pod, snapshot):
            yield Need(Query(kind, pod.namespace), "workloads and their replica counts may be misjudged")
        subject = subject_of(request, request.node or snapshot.nodes.get(pod.node), snapshot)
        for rule in scene.policy.rules:
            if rule.protect and rule.applies_to(subject):
                yield from _for_protecting(pod, rule.name, rule.protect)
            elif rule.unavailable and rule.unavailable.group_by_label in pod.labels and rule.applies_to(subject):
                yield from (Need(Query(kind, pod.namespace)) for kind in CONTROLLER_KINDS)
        if request.user == RECONCILER:
            yield from _for_protecting(pod, "taints", scene.policy.taints.protect)


def for_placing(pod: Pod) -> Iterator[Need]:
    """What the search for another node reads."""
    yield Need(Query("Node"), "no other node is seen to have room")
    yield Need(Query("Pod"), "other nodes seem emptier than they are")
    for kind in ("PersistentVolumeClaim", "PersistentVolume") if pod.claims else ():
        yield Need(Query(kind), "volumes are taken to be in reach of every node")
    if any(term.namespace_selector for term in (*pod.placement.affinity, *pod.placement.anti_affinity)):
        yield Need(Query("Namespace"), "an affinity's namespaceSelector sees no labels")
    else:
        yield Need(Query("Namespace"))


def _for_protecting(pod: Pod, rule: str, protect: Protect) -> Iterator[Need]:
    if protect.node_fit:
        yield from for_placing(pod)
    if protect.storage_classes and pod.claims:
        yield Need(Query("PersistentVolumeClaim", pod.namespace), f"the rule {rule} protects claims of any class")
    if protect.priority_threshold and (name := protect.priority_threshold.name):
        yield Need(Query("PriorityClass", name=name), f"the rule {rule} protects pods of any priority")


def _kinds_above(pod: Pod, snapshot: Snapshot) -> set[str]:
    kinds: set[str] = set()
    owner = pod.controller
    while owner is not None and owner.kind in CONTROLLER_KINDS and owner.kind not in kinds:
        kinds.add(owner.kind)
        controller = snapshot.workloads.find(owner)
        owner = controller.owner if controller else None
    if "ReplicaSet" in kinds and "pod-template-hash" in pod.labels and owner is None:
        kinds.add("Deployment")
    return kinds
