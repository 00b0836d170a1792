"""Topology spread constraints, reduced to the domains that can take one more pod."""

from collections import Counter
from collections.abc import Collection, Iterator
from functools import partial

from msgspec import Struct

from webhook.model.objects import Node, NodeTerm, Placement, Pod, Spread
from webhook.model.selectors import EVERYTHING, Labels, Selector
from webhook.model.snapshot import Snapshot
from webhook.model.taints import Toleration, repels
from webhook.scheduling.arrivals import Arrivals, Group
from webhook.scheduling.neighbours import labelled


class SpreadLimits:
    """Where a pod may go. It does not count where it is now, and nor do those whose UID is in `leaving`."""

    def __init__(self, pod: Pod, snapshot: Snapshot, arrivals: Arrivals, leaving: Collection[str]) -> None:
        self._pod, self._snapshot, self._arrivals, self._leaving = pod, snapshot, arrivals, leaving
        self._limits = [self._limit(constraint) for constraint in pod.placement.spread]

    def admit(self, labels: Labels, ignoring: str = "") -> bool:
        for key, counts, most in self._limits:
            if key != ignoring and (key not in labels or counts.get(labels[key], 0) > most):
                return False
        return True

    def full_domains(self, topology_key: str) -> set[str]:
        limits = [(counts, most) for key, counts, most in self._limits if key == topology_key]
        return {domain for counts, most in limits for domain, count in counts.items() if count > most}

    def _limit(self, constraint: Spread) -> tuple[str, Counter[str], int]:
        """The topology key, the pods in each of its domains, and the most that a domain may have before this one."""
        namespace, selector = self._pod.namespace, constraint.selector
        key, eligibility = constraint.topology_key, _eligibility(constraint, self._pod.placement)
        domain_of, domains = self._snapshot.pools.domains(key, eligibility)
        group = Group(
            (namespace, selector, key, eligibility),
            self._arrivals.within(namespace),
            partial(self._residents, selector),
            lambda other: selector.matches(other.labels),
            domain_of.get,
        )
        # To the scheduler an empty selector matches the new pod, and none that is placed.
        counts = self._arrivals.count(group, self._pod) if selector.requirements else Counter()
        fewest = min(counts.values()) if len(counts) == domains >= max(constraint.min_domains, 1) else 0
        return key, counts, fewest + constraint.max_skew - selector.matches(self._pod.labels)

    def _residents(self, selector: Selector) -> Iterator[Pod]:
        pods = labelled(selector, self._snapshot.pods.in_namespace(self._pod.namespace))
        return (pod for pod in pods if pod.active and pod.uid not in self._leaving)


class _Eligibility(Struct, frozen=True):
    """Which nodes a constraint counts. By default tainted and cordoned ones too, so that emptying one soon leaves no
    other within `maxSkew`.
    """

    topology_keys: frozenset[str]
    node_selector: Selector
    node_terms: tuple[NodeTerm, ...] | None
    # None: taints rule no node out.
    tolerations: tuple[Toleration, ...] | None

    def __call__(self, node: Node) -> bool:
        return (
            node.labels.keys() >= self.topology_keys
            and self.node_selector.matches(node.labels)
            and (self.node_terms is None or any(term.admits(node) for term in self.node_terms))
            and (self.tolerations is None or not repels(node.taints, self.tolerations))
        )


def _eligibility(constraint: Spread, placement: Placement) -> _Eligibility:
    return _Eligibility(
        frozenset(each.topology_key for each in placement.spread),
        placement.node_selector if constraint.honors_affinity else EVERYTHING,
        placement.node_terms if constraint.honors_affinity else None,
        placement.tolerations if constraint.honors_taints else None,
    )
