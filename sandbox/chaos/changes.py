"""Every change of a pod, a node or a budget, read from etcd itself, so that a restart of the API server loses none.

etcd keeps no times. Its revision is therefore sampled all along: a change came after the last sample that lacks it
was asked for, and before the first that has it was answered.
"""

import json
import math
import threading
import time
from base64 import b64decode, b64encode
from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

import urllib3

from sandbox.chaos.record import (
    BYPASS,
    DETACHED,
    OVERRIDE,
    PROTECTION,
    TAINT,
    BudgetState,
    Change,
    NodeState,
    PodState,
    State,
)
from sandbox.control_plane.client import Json
from sandbox.control_plane.cluster import Cluster
from sandbox.host.closing import Closing
from sandbox.host.waiting import wait_for

# The API server must be started with this, or what etcd holds is protobuf.
STORE_JSON = "--storage-media-type=application/json"

_NODES, _BUDGETS, _PODS = "/registry/minions/", "/registry/poddisruptionbudgets/", "/registry/pods/"
_SAMPLE_SECONDS = 0.05


class Sample(NamedTuple):
    revision: int
    asked: float
    answered: float


def bounds(samples: Sequence[Sample], revision: int) -> tuple[float, float]:
    """When a revision was made. The last sample must have it."""
    index = bisect_left(samples, revision, key=lambda sample: sample.revision)
    return samples[index - 1].asked if index else -float("inf"), samples[index].answered


class ChangeLog(Closing):
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._states: list[tuple[int, State]] = []
        self._pods: dict[str, PodState] = {}
        self._nodes: dict[str, NodeState] = {}
        self._removed: deque[PodState] = deque()
        self._evicted: set[str] = set()
        self._samples: list[Sample] = []
        self._closing = threading.Event()
        with ExitStack() as cleanup:
            self._etcd = cleanup.enter_context(
                urllib3.connection_from_url(cluster.plane.etcd.url, maxsize=2, retries=False, timeout=60)
            )
            # One range for all kinds, because only the events of one watch come in order.
            watch = {"key": _encode(_NODES), "range_end": _encode(f"{_PODS}~"), "start_revision": 1}
            stream = self._etcd.request(
                "POST", "/v3/watch", json={"create_request": watch}, preload_content=False, timeout=None
            )
            cleanup.callback(stream.close)
            threads = cleanup.enter_context(ThreadPoolExecutor(2))
            cleanup.callback(stream.shutdown)
            cleanup.callback(self._closing.set)
            self._jobs = threads.submit(self._follow, stream), threads.submit(self._sample)
            self._cleanup = cleanup.pop_all()

    def evicted(self) -> set[str]:
        """The UIDs of the pods evicted so far."""
        self._require_unbroken()
        return self._evicted.copy()

    def count_evicted(self) -> int:
        self._require_unbroken()
        return len(self._evicted)

    def pods(self) -> list[PodState]:
        """As they are now, or were a moment ago."""
        return list(self._pods.values())

    def nodes(self) -> list[NodeState]:
        return list(self._nodes.values())

    def take_removed(self) -> list[PodState]:
        """The pods that have gone since the last call."""
        return [self._removed.popleft() for _ in range(len(self._removed))]

    def changes(self, node: str) -> list[Change]:
        """Everything up to now. It annotates `node`, and knows by seeing that change that it has all before it."""
        marked = self._cluster.patch("Node", node, metadata={"annotations": {"read-at": str(time.time())}})
        last = int(marked["metadata"]["resourceVersion"])

        def caught_up() -> bool:
            self._require_unbroken()
            return min(self._states[-1][0], self._samples[-1].revision) >= last

        wait_for(caught_up, "etcd's history")
        return [Change(state, *bounds(self._samples, at)) for at, state in list(self._states) if at <= last]

    def _require_unbroken(self) -> None:
        for job in self._jobs:
            if job.done():
                raise RuntimeError(f"etcd's history has a gap, so the run cannot be judged: {job.exception()!r}")

    def _sample(self) -> None:
        while not self._closing.wait(_SAMPLE_SECONDS):
            asked = time.time()
            answer = self._etcd.request("POST", "/v3/kv/range", json={"key": _encode("/")}).json()
            self._samples.append(Sample(int(answer["header"]["revision"]), asked, time.time()))

    def _follow(self, stream: urllib3.BaseHTTPResponse) -> None:
        for line in stream:
            result = json.loads(line)["result"]
            if result.get("canceled"):
                raise RuntimeError(f"etcd ended the watch: {result}")
            for event in result.get("events", ()):
                if state := self._state_after(event):
                    self._states.append((int(event["kv"]["mod_revision"]), state))

    def _state_after(self, event: Json) -> State | None:
        key = b64decode(event["kv"]["key"]).decode()
        if event.get("type") == "DELETE":
            if key not in self._pods:
                return None
            self._removed.append(gone := replace(self._pods.pop(key), removed=True))
            if gone.marked_evicted:
                self._evicted.add(gone.uid)
            return gone
        if not key.startswith((_NODES, _BUDGETS, _PODS)):
            return None
        stored = json.loads(b64decode(event["kv"]["value"]))
        if key.startswith(_NODES):
            node = self._nodes[key] = _node_state(stored)
            return node
        if key.startswith(_BUDGETS):
            return BudgetState(key.removeprefix(_BUDGETS), not stored["status"].get("disruptionsAllowed"))
        # The guard's own pods have no such label, and the webhook is not asked about them.
        if "app" not in stored["metadata"].get("labels", ()):
            return None
        pod = self._pods[key] = _pod_state(stored)
        if pod.terminating and pod.marked_evicted:
            self._evicted.add(pod.uid)
        return pod


def _node_state(node: Json) -> NodeState:
    metadata, bypass = node["metadata"], node["metadata"].get("annotations", {}).get(BYPASS)
    return NodeState(
        metadata["name"],
        metadata["labels"]["topology.kubernetes.io/zone"],
        cordoned=node["spec"].get("unschedulable", False),
        lost="Ready" not in _true_conditions(node),
        tainted=any(taint["key"] == TAINT for taint in node["spec"].get("taints", ())),
        bypassed_until=datetime.fromisoformat(bypass).timestamp() if bypass else -math.inf,
    )


def _pod_state(pod: Json) -> PodState:
    metadata, true = pod["metadata"], _true_conditions(pod)
    annotations = metadata.get("annotations", {})
    return PodState(
        metadata["uid"],
        metadata["namespace"],
        metadata["name"],
        f"{metadata['namespace']}/{metadata['labels']['app']}",
        pod["spec"].get("nodeName", ""),
        ready="Ready" in true,
        ready_since=datetime.fromisoformat(true["Ready"]["lastTransitionTime"]).timestamp() if "Ready" in true else 0,
        finished=pod["status"].get("phase") in ("Succeeded", "Failed"),
        protected=PROTECTION in annotations and OVERRIDE not in annotations,
        overridden=OVERRIDE in annotations,
        detached=DETACHED in metadata["labels"],
        marked_evicted=true.get("DisruptionTarget", {}).get("reason") == "EvictionByEvictionAPI",
        terminating="deletionTimestamp" in metadata,
    )


def _true_conditions(stored: Json) -> Json:
    return {each["type"]: each for each in stored["status"].get("conditions", ()) if each["status"] == "True"}


def _encode(text: str) -> str:
    return b64encode(text.encode()).decode()
