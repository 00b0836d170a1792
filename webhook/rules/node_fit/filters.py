"""The scheduler's filters, for one pod."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import chain

from webhook.model.objects import HOSTNAME_LABEL, Node, Pod
from webhook.model.selectors import Selector
from webhook.model.snapshot import Snapshot
from webhook.model.taints import Taint, Toleration, tolerated
from webhook.rules.node_fit.neighbours import Neighbours, Placed, topology_keys


def shortage_of(resource: str) -> str:
    return "with no pod slot" if resource == "pods" else f"short of {resource}"


class Filters:
    def __init__(self, pod: Pod, snapshot: Snapshot, expected: Sequence[Placed], among: Selector) -> None:
        self._pod, self._snapshot, self._among = pod, snapshot, among
        self._expected = expected
        self._arrivals: dict[str, list[Pod]] = {}
        for other, node in expected:
            self._arrivals.setdefault(node.name, []).append(other)
        claims = (snapshot.claims.get((pod.namespace, name)) for name in pod.claims)
        volumes = (snapshot.volumes.get(claim.volume) for claim in claims if claim)
        self._volume_terms = [volume.node_terms for volume in volumes if volume and volume.node_terms is not None]

    @cached_property
    def _neighbours(self) -> Neighbours:
        """Only once a node gets that far, since it may take a look at every pod of a namespace."""
        return Neighbours(self._pod, self._snapshot, self._expected)

    def obstacles(self, names: Iterable[str]) -> Iterator[tuple[str, str | None]]:
        """Each node but the pod's own, with what keeps the pod off it, worded to follow a count of nodes."""
        nodes, pool_of, own = self._snapshot.nodes, self._pools(), self._pod.node
        barriers: dict[object, str | None] = {}
        for name in names:
            if name != own:
                pool = name if pool_of is None else pool_of[name]
                if pool not in barriers:
                    barriers[pool] = self._barrier(nodes[name])
                yield name, barriers[pool] or self._crowded(nodes[name])

    def _pools(self) -> Mapping[str, int] | None:
        """None if the pod tells nodes apart by name."""
        placement = self._pod.placement
        terms = list(chain(placement.node_terms or (), *self._volume_terms))
        selectors = (self._among, placement.node_selector, *(term.labels for term in terms))
        keys = {requirement.key for selector in selectors for requirement in selector.requirements}
        keys |= topology_keys(self._pod, self._snapshot, self._expected)
        by_name = HOSTNAME_LABEL in keys or any(term.fields.requirements for term in terms)
        return None if by_name else self._snapshot.pools.by_labels(frozenset(keys))

    def _barrier(self, node: Node) -> str | None:
        """What keeps the pod off, however empty the node is. It may read only what `_pools` groups nodes by."""
        placement, labels = self._pod.placement, node.labels
        if not self._among.matches(labels):
            return "outside fitNodeSelector"
        if not node.ready or node.cordoned:
            return "cordoned" if node.ready else "not Ready"
        if not placement.node_selector.matches(labels) or (
            placement.node_terms is not None and not any(term.admits(node) for term in placement.node_terms)
        ):
            return "outside its node selector or affinity"
        if self._neighbours.repel(labels):
            return "ruled out by pod anti-affinity"
        if placement.affinity and not self._neighbours.attract(labels):
            return "ruled out by pod affinity"
        if node.taints and _repels(node.taints, placement.tolerations):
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


@lru_cache(maxsize=1024)
def _repels(taints: tuple[Taint, ...], tolerations: tuple[Toleration, ...]) -> bool:
    return any(taint.effect in ("NoSchedule", "NoExecute") and not tolerated(taint, tolerations) for taint in taints)
