"""Controller, scheduler and kubelet in one, for the ReplicationControllers that have most of the pods.

It writes each replacement straight into etcd, bound and Ready. That takes a fifth of the processor time of the real
way, which would leave a small machine little for evictions.
"""

import json
import random
import threading
import time
import uuid
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from sandbox import objects
from sandbox.chaos.changes import ChangeLog
from sandbox.control_plane.client import Json
from sandbox.control_plane.cluster import Cluster
from sandbox.host.closing import Closing

_TICK = 0.1


class Replicator(Closing):
    """`delays` has, by name, the seconds for which a controller goes without a pod that it has lost."""

    def __init__(self, cluster: Cluster, changes: ChangeLog, delays: Mapping[str, float]) -> None:
        self._etcd, self._changes, self._delays = cluster.plane.etcd, changes, delays
        owners = cluster.list("ReplicationController")
        self._owners = {f"{each['metadata']['namespace']}/{each['metadata']['name']}": each for each in owners}
        self._closing = threading.Event()
        for workload, owner in self._owners.items():
            for _ in range(owner["spec"]["replicas"]):
                self._add_pod(workload)
        self._cleanup = ExitStack()
        self._cleanup.callback(self._cleanup.enter_context(ThreadPoolExecutor(1)).submit(self._replace).result)
        self._cleanup.callback(self._closing.set)

    def _replace(self) -> None:
        due: list[tuple[float, str]] = []
        while not self._closing.wait(_TICK):
            now = time.monotonic()
            lost = (pod.workload for pod in self._changes.take_removed() if pod.workload in self._owners)
            due += [(now + self._delays[workload.partition("/")[2]], workload) for workload in lost]
            for workload in (workload for at, workload in due if at <= now):
                self._add_pod(workload)
            due = [each for each in due if each[0] > now]

    def _add_pod(self, workload: str) -> None:
        owner, uid = self._owners[workload], str(uuid.uuid4())
        name, namespace = f"{owner['metadata']['name']}-{uid[:8]}", owner["metadata"]["namespace"]
        nodes = [node.name for node in self._changes.nodes() if not (node.cordoned or node.tainted or node.lost)]
        template: Json = owner["spec"]["template"]
        pod = objects.pod(
            name,
            namespace,
            node=random.choice(nodes),
            uid=uid,
            owner=owner,
            ignored=True,
            labels=template["metadata"]["labels"],
            metadata={"creationTimestamp": objects.now()},
            spec={**template["spec"], "terminationGracePeriodSeconds": 0},
        )
        self._etcd.put({f"/registry/pods/{namespace}/{name}": json.dumps(pod)})
