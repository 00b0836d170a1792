"""Nodes in pools that a pod cannot tell apart, so that a look at one of them serves for all."""

from collections.abc import Mapping

from webhook.model.objects import Node

_MOST_GROUPINGS = 32


class Grouping(dict[str, int]):
    """By a node's name, a number that it shares with the nodes that agree with it in some labels, in their taints, and
    in being Ready or cordoned. It is filled as it is read.
    """

    def __init__(self, nodes: Mapping[str, Node], keys: frozenset[str]) -> None:
        self._nodes, self._keys = nodes, keys
        self.numbers: dict[object, int] = {}

    def __missing__(self, name: str) -> int:
        node = self._nodes[name]
        likeness = (node.ready, node.cordoned, node.taints, *map(node.labels.get, self._keys))
        self[name] = number = self.numbers.setdefault(likeness, len(self.numbers))
        return number


class Pools:
    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self._nodes = nodes
        self._groupings: dict[frozenset[str], Grouping] = {}

    def by_labels(self, keys: frozenset[str]) -> Mapping[str, int]:
        if keys not in self._groupings:
            if len(self._groupings) == _MOST_GROUPINGS:
                del self._groupings[next(iter(self._groupings))]
            self._groupings[keys] = Grouping(self._nodes, keys)
        return self._groupings[keys]

    def touch(self, node: str) -> None:
        for keys, grouping in list(self._groupings.items()):
            grouping.pop(node, None)
            # Pools that have lost their last node keep their number, until they are too many.
            if len(grouping.numbers) > 2 * len(self._nodes):
                del self._groupings[keys]
