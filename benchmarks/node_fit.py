"""One `nodeFit` decision that must first place 1,000 replacements on 5,000 nodes. The event loop waits for it."""

import gc
import statistics
import time
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from benchmarks.figures import Figure
from benchmarks.fleet import SHARED_TAINT, Fleet, node_name
from sandbox import objects
from sandbox.control_plane.client import Json
from webhook.ledger.ledger import Ledger
from webhook.model.kinds import KINDS
from webhook.model.objects import HOSTNAME_LABEL, ZONE_LABEL, Pod
from webhook.model.selectors import EVERYTHING
from webhook.model.snapshot import Snapshot
from webhook.scheduling.awaited import ahead_of
from webhook.scheduling.search import obstacles_to_moving

_NODES, _DRAINED, _REPLACEMENTS, _PODS_A_NAMESPACE, _ROUNDS = 5000, 40, 1000, 300, 5
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def _terms(kind: str, topology: str) -> Callable[[Json], Json]:
    return lambda own: {"affinity": {kind: {_REQUIRED: [{"labelSelector": own, "topologyKey": topology}]}}}


def _spread(*topologies: str) -> Callable[[Json], Json]:
    hard = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    return lambda own: {
        "topologySpreadConstraints": [{"labelSelector": own, "topologyKey": key, **hard} for key in topologies]
    }


# What every pod asks for, given a selector for its siblings; a workload's replicas; and how many of them have left.
_CASES: dict[str, tuple[Callable[[Json], Json], int, int]] = {
    "few nodes left": (lambda _: {"nodeSelector": {"small": "true"}}, 10, 1),
    "affinity to a zone": (_terms("podAffinity", ZONE_LABEL), 10, 1),
    "affinity to a host": (_terms("podAffinity", HOSTNAME_LABEL), 10, 1),
    "anti-affinity across zones": (_terms("podAntiAffinity", ZONE_LABEL), 3, 1),
    "spread over zones": (_spread(ZONE_LABEL), 10, 1),
    "spread over zones and hosts, 4 workloads": (_spread(ZONE_LABEL, HOSTNAME_LABEL), 300, 250),
}


def run() -> Iterator[Figure]:
    fleet, longest = Fleet(_NODES * 30), 0.0
    nodes = []
    for number in range(_NODES):
        manifest = fleet.node(number)
        manifest["spec"]["unschedulable"] = number < _DRAINED
        manifest["metadata"]["labels"]["small"] = str(number % 25 == 0).lower()
        nodes.append(KINDS["Node"].convert(manifest))
    for name, case in _CASES.items():
        snapshot = Snapshot(nodes)
        judged = _fill(snapshot, *case)
        assert len(ahead_of(judged, snapshot, Ledger())) == _REPLACEMENTS
        # As a replica does once it is ready.
        gc.freeze()
        times = []
        for _ in range(_ROUNDS):
            # A drain changes nodes all the time, so what is kept until one changes is worked out each round.
            snapshot.pools.touch(node_name(0))
            began = time.process_time()
            obstacles = obstacles_to_moving(judged, snapshot, Ledger(), EVERYTHING)
            times.append(time.process_time() - began)
            assert obstacles is None, (name, obstacles)
        gc.unfreeze()
        longest = max(longest, statistics.median(times))
        yield name, statistics.median(times) * 1000, "ms"
    yield "the longest (target: under 100)", longest * 1000, "ms"


def _fill(snapshot: Snapshot, spec: Callable[[Json], Json], replicas: int, gone: int) -> Pod:
    """Workloads in five sizes, each with pods that have just left a drained node. Returns a sibling of the last."""
    for workload in range(_REPLACEMENTS // gone):
        app, namespace = f"app-{workload}", f"team-{workload * replicas // _PODS_A_NAMESPACE}"
        options: objects.PodOptions = {
            "labels": {"app": app},
            "owner": f"Rollout/{app}",
            "requests": {"cpu": f"{250 * (1 + workload % 5)}m", "memory": "512Mi"},
            "tolerations": [SHARED_TAINT],
            "pod_spec": spec({"matchLabels": {"app": app}}),
        }
        template = KINDS["Pod"].convert(objects.pod(app, namespace, **options))
        assert isinstance(template, Pod)
        for replica in range(replicas):
            number = workload * replicas + replica
            # Three nodes in a row are in three zones, and a pod that leaves keeps its place in that order.
            node = number % (_DRAINED - 1) if replica < gone else _DRAINED + 2 + number % 4950
            snapshot.put(replace(template, name=f"{app}-{replica}", uid=f"{app}-{replica}", node=node_name(node)))
        for replica in range(gone):
            snapshot.remove("Pod", namespace, f"{app}-{replica}")
    judged = snapshot.pods.get(namespace, f"{app}-{gone}")
    assert judged is not None
    return judged
