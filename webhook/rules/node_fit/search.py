"""The search for another node, after room has been set aside for the pods that left just before."""

from collections import Counter
from collections.abc import Iterator, Sequence

from webhook.model.kinds import CONTROLLER_KINDS
from webhook.model.objects import Node, Pod
from webhook.model.selectors import EVERYTHING, Selector
from webhook.model.snapshot import Snapshot
from webhook.rules.case import Case, Finding
from webhook.rules.node_fit.filters import Filters, shortage_of
from webhook.rules.node_fit.neighbours import Placed


def check(case: Case, among: Selector) -> Iterator[Finding]:
    pod, snapshot = case.pod, case.snapshot
    # First without the promises, which are costly and cannot help a pod that fits nowhere as it is.
    found = find_node(pod, snapshot, among=among)
    if isinstance(found, Node) and (expected := _expected_arrivals(case)):
        found = find_node(pod, snapshot, expected, among)
    if not isinstance(found, Node):
        tally = ", ".join(f"{count} {obstacle}" for obstacle, count in found.most_common(4))
        yield Finding("nodeFit", f"pod fits on no other node ({tally or 'there is none'})")


def find_node(
    pod: Pod, snapshot: Snapshot, expected: Sequence[Placed] = (), among: Selector = EVERYTHING
) -> Node | Counter[str]:
    """The emptiest node, other than its own, that the pod fits on; or else how many nodes each obstacle rules out."""
    met = []
    scarcest, candidates = snapshot.room.candidates(pod.placement.requests)
    for name, obstacle in Filters(pod, snapshot, expected, among).obstacles(candidates):
        if obstacle is None:
            return snapshot.nodes[name]
        met.append(obstacle)
    obstacles = Counter(met)
    obstacles[shortage_of(scarcest)] += len(snapshot.nodes) - (pod.node in snapshot.nodes) - obstacles.total()
    return +obstacles


def _expected_arrivals(case: Case) -> list[Placed]:
    """Where the replacements that have no node yet are likely to land. The scheduler, too, favours empty nodes."""
    expected: list[Placed] = []
    for pod in (*_allowed_to_go(case), *_awaiting_replacement(case.snapshot)):
        if isinstance(node := find_node(pod, case.snapshot, expected), Node):
            expected.append((pod, node))
    return expected


def _allowed_to_go(case: Case) -> Iterator[Pod]:
    for uid, entry in case.ledger.entries.items():
        pod = case.snapshot.pods.get(entry["namespace"], entry["pod"])
        if pod and pod.uid == uid != case.pod.uid and pod.active and pod.owners and pod.taken_by_drain:
            yield pod


def _awaiting_replacement(snapshot: Snapshot) -> Iterator[Pod]:
    for uid, displaced in snapshot.pods.displaced.items():
        pods = list(displaced.values())
        owner = pods[0].controller
        assert owner is not None
        controller = snapshot.workloads.find(owner)
        if controller is not None and controller.replicas is not None:
            # Pods that a scale-down or a rollout removed are not coming back.
            placed = sum(pod.active and pod.node != "" for pod in snapshot.pods.owned_by(uid))
            yield from pods[: max(controller.replicas - placed, 0)]
        elif controller is not None or owner.kind not in CONTROLLER_KINDS:
            yield from pods
