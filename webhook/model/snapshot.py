"""The cluster as a decision sees it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from webhook.model.indexes.budgets import BudgetIndex
from webhook.model.indexes.capacity import Capacity
from webhook.model.indexes.pods import PodIndex, drop_from
from webhook.model.indexes.pools import Pools
from webhook.model.indexes.workloads import Workloads
from webhook.model.karpenter import INTERRUPTIONS, Interruption, NodeClaim, with_its_end
from webhook.model.kind import Unread
from webhook.model.kinds import CONTROLLER_KINDS, KINDS, Namespace
from webhook.model.objects import Node, View
from webhook.model.selectors import Labels

V = TypeVar("V", bound=View)
_KIND_OF = {kind.view_type: kind.name for kind in (*KINDS.values(), INTERRUPTIONS) if kind.name not in CONTROLLER_KINDS}


def identity(view: View) -> tuple[str, str, str]:
    """Kind, namespace ("" if it has none) and name. A view of a type that several kinds share has a `kind`."""
    kind = _KIND_OF.get(type(view)) or getattr(view, "kind")  # noqa: B009 - no part of View
    return kind, getattr(view, "namespace", ""), view.name


class Snapshot:
    """Checks only read it. Whoever fills it does so between decisions, never during one."""

    def __init__(self, views: Iterable[View] = ()) -> None:
        # Pods, budgets and controllers have indexes. Every other kind has a plain table.
        self.pods = PodIndex()
        self.budgets = BudgetIndex()
        self.workloads = Workloads()
        self._tables: dict[str, dict[str, Any]] = defaultdict(dict)
        self._by_namespace: dict[tuple[str, str], dict[str, Any]] = {}
        self.nodes: dict[str, Node] = self._tables["Node"]
        self._namespaces = self.table(Namespace)
        self.capacity = Capacity(self.nodes)
        self.pools = Pools(self.nodes)
        # By namespace, what `rules_of` has made of its EvictionPolicy objects since they or its labels last changed.
        self.tenant_rules: dict[str, Any] = {}
        # By the name of an optional kind: why it is not shown as it is.
        self.unread: dict[str, Unread] = {}
        # For those kinds and for pods: up to when a watch has proven that it has every change.
        self.read_until: dict[str, float] = {}
        # By node, the NodeClaims that are being deleted.
        self.ending: dict[str, NodeClaim] = {}
        # Whether the API server lets a namespace's pods be evicted without asking the guard.
        self.is_unguarded: Callable[[str], bool] = lambda _: False
        for view in views:
            self.put(view)

    def table(self, view_type: type[V]) -> Mapping[str, V]:
        """The objects of a kind that has no index, by NAME or NAMESPACE/NAME."""
        return self._tables[_KIND_OF[view_type]]

    def in_namespace(self, view_type: type[V], namespace: str) -> Collection[V]:
        """Likewise, of one namespace."""
        return self._by_namespace.get((_KIND_OF[view_type], namespace), {}).values()

    def selected(self, kind: str, namespace: str) -> Mapping[str, Any]:
        """By name, the objects that a `Selection` has in one namespace."""
        return self._by_namespace.get((kind, namespace), {})

    def completed(self, node: Node) -> Node:
        """The node with what other objects tell of its end. Those in `nodes` have that already."""
        return with_its_end(node, self.ending.get(node.name), self.table(Interruption).values())

    def namespace_labels(self, name: str) -> Labels:
        namespace = self._namespaces.get(name)
        # The API server gives every namespace this label, so it holds for one that we have not seen yet.
        return namespace.labels if namespace else {"kubernetes.io/metadata.name": name}

    def get(self, kind: str, namespace: str, name: str) -> View | None:
        if kind == "Pod":
            return self.pods.get(namespace, name)
        if kind == "PodDisruptionBudget":
            return self.budgets.get(namespace, name)
        if kind in CONTROLLER_KINDS:
            return self.workloads.get(kind, namespace, name)
        return self._tables[kind].get(_table_key(namespace, name))

    def of_kind(self, kind: str) -> Iterator[View]:
        if kind == "Pod":
            return iter(self.pods)
        if kind == "PodDisruptionBudget":
            return iter(self.budgets)
        if kind in CONTROLLER_KINDS:
            return self.workloads.of_kind(kind)
        return iter(self._tables[kind].values())

    def by_namespace(self, kind: str) -> dict[str, Mapping[str, View]]:
        """By namespace ("" if the kind has none) and name. Namespaces that come later do not show in it."""
        if kind == "Pod":
            return dict(self.pods.by_namespace)
        if kind == "PodDisruptionBudget":
            return dict(self.budgets.by_namespace)
        groups = self.workloads.by_namespace if kind in CONTROLLER_KINDS else self._by_namespace
        return {namespace: views for (their_kind, namespace), views in groups.items() if their_kind == kind}

    def put(self, view: View) -> View | None:
        """Add or update an object, and return what stood under its name."""
        kind, namespace, name = identity(view)
        old = self.get(kind, namespace, name)
        if isinstance(view, Node):
            view = self.completed(view)
        if old != view:
            self._replace(kind, namespace, name, old, view)
        return old

    def remove(self, kind: str, namespace: str, name: str) -> View | None:
        old = self.get(kind, namespace, name)
        if old is not None:
            self._replace(kind, namespace, name, old, None)
        return old

    def forget(self, kind: str) -> None:
        for view in list(self.of_kind(kind)):
            self.remove(*identity(view))
        self.unread.pop(kind, None)
        self.read_until.pop(kind, None)

    def _replace(self, kind: str, namespace: str, name: str, old: Any, new: Any) -> None:
        if kind == "Pod":
            self.pods.replace(old, new)
            self.capacity.replace(old, new)
        elif kind == "PodDisruptionBudget":
            self.budgets.replace(old, new)
            self.pods.outages.clear()
        elif kind in CONTROLLER_KINDS:
            self.workloads.replace(old, new)
            self.pods.outages.clear()
        elif new is None:
            del self._tables[kind][_table_key(namespace, name)]
            drop_from(self._by_namespace, (kind, namespace), name)
        else:
            self._tables[kind][_table_key(namespace, name)] = new
            self._by_namespace.setdefault((kind, namespace), {})[name] = new
        if kind == "Node":
            self.capacity.touch(name)
            self.pools.touch(name)
        elif kind in ("EvictionPolicy", "Namespace"):
            self.tenant_rules.pop(namespace or name, None)
        elif isinstance(old or new, NodeClaim | Interruption):
            self._follow_end_of_node(old, new)

    def _follow_end_of_node(self, old: NodeClaim | Interruption | None, new: NodeClaim | Interruption | None) -> None:
        if isinstance(old, NodeClaim) and self.ending.get(old.node) is old:
            del self.ending[old.node]
        if isinstance(new, NodeClaim) and new.deleting:
            self.ending[new.node] = new
        for name in {each.node for each in (old, new) if each} & self.nodes.keys():
            self.put(self.nodes[name])


def _table_key(namespace: str, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name
