"""A selection of cluster objects to read."""

from typing import NamedTuple


class Query(NamedTuple):
    """Objects of one kind. An empty field does not narrow it."""

    kind: str
    namespace: str = ""
    name: str = ""
    # A label selector, as `kubectl -l` takes it.
    labels: str = ""
    # For pods: the node that they are on.
    node: str = ""
