"""The scheduler's filters, for one pod against one node at a time."""

from collections.abc import Sequence

from webhook.model.objects import Node, Pod
from webhook.model.snapshot import Snapshot
from webhook.model.taints import tolerated
from webhook.rules.node_fit.neighbours import Neighbours, Placed


def shortage_of(resource: str) -> str:
    return "with no pod slot" if resource == "pods" else f"short of {resource}"


class Filters:
    def __init__(self, pod: Pod, snapshot: Snapshot, expected: Sequence[Placed]) -> None:
        self._pod, self._snapshot, self._expected = pod, snapshot, expected
        self._neighbours: Neighbours | None = None
        self._arrivals: dict[str, list[Pod]] = {}
        for other, node in expected:
            self._arrivals.setdefault(node.name, []).append(other)
        claims = (snapshot.claims.get((pod.namespace, name)) for name in pod.claims)
        volumes = (snapshot.volumes.get(claim.volume) for claim in claims if claim)
        self._volume_terms = [volume.node_terms for volume in volumes if volume and volume.node_terms is not None]

    def obstacle(self, node: Node) -> str | None:
        """What keeps the pod off the node, worded to follow a count of nodes."""
        return self._unsuitable(node) or self._crowded(node) or self._wrong_company(node)

    def _unsuitable(self, node: Node) -> str | None:
        placement = self._pod.placement
        if not node.ready or node.cordoned:
            return "cordoned" if node.ready else "not Ready"
        if not placement.node_selector.matches(node.labels) or (
            placement.node_terms is not None and not any(term.admits(node) for term in placement.node_terms)
        ):
            return "outside its node selector or affinity"
        for taint in node.taints:
            if taint.effect in ("NoSchedule", "NoExecute") and not tolerated(taint, placement.tolerations):
                return "with a taint that it does not tolerate"
        for terms in self._volume_terms:
            if not any(term.admits(node) for term in terms):
                return "out of reach of its volumes"
        return None

    def _crowded(self, node: Node) -> str | None:
        placement, arrivals = self._pod.placement, self._arrivals.get(node.name, ())
        for resource, amount in placement.requests.items():
            free = self._snapshot.room.free(node, resource)
            if amount > free:
                return shortage_of(resource)
            if arrivals and amount > free - sum(other.placement.requests.get(resource, 0) for other in arrivals):
                return "whose room is promised to pods just evicted"
        for other in (*self._snapshot.pods.on_node(node.name), *arrivals) if placement.host_ports else ():
            for taken in other.placement.host_ports:
                if not other.finished and any(taken.clashes_with(port) for port in placement.host_ports):
                    return "with its host port in use"
        return None

    def _wrong_company(self, node: Node) -> str | None:
        if self._neighbours is None:
            self._neighbours = Neighbours(self._pod, self._snapshot, self._expected)
        if self._neighbours.repel(node):
            return "ruled out by pod anti-affinity"
        return None if self._neighbours.attract(node) else "ruled out by pod affinity"
