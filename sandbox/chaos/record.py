"""What the checker is given: the limits, and every stored change of a pod or a node."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Scope = Literal["Node", "Namespace", "Cluster", "Workload", "Zone"]

PROTECTED, UNAVAILABLE, DRAINING_NODES, DRAINING_ZONES = "protected", "unavailable", "draining-nodes", "draining-zones"
PROTECTION = "drainguard.io/do-not-evict"


@dataclass(frozen=True)
class Rate:
    per: Scope
    most: int
    window: int

    @property
    def rule(self) -> str:
        return f"rate-{self.per.lower()}"


@dataclass(frozen=True)
class Limits:
    rates: tuple[Rate, ...]
    # The desired replicas of each workload, which is written NAMESPACE/NAME.
    replicas: Mapping[str, int]
    unavailable: int
    draining_nodes: int
    draining_zones: int


@dataclass(frozen=True, slots=True)
class PodState:
    uid: str
    namespace: str
    name: str
    workload: str
    node: str
    ready: bool = True
    protected: bool = False
    # The API server marks a pod just before it deletes it for an eviction.
    marked_evicted: bool = False
    terminating: bool = False
    removed: bool = False


@dataclass(frozen=True, slots=True)
class NodeState:
    name: str
    zone: str
    cordoned: bool = False


@dataclass(frozen=True, slots=True)
class Change:
    """It was stored at some moment from `earliest` to `latest`, in seconds since the run began."""

    state: PodState | NodeState
    earliest: float
    latest: float
