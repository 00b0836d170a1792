"""What the guard adds to evictions that it allows, through the real API server; and what replicas cost the ledger."""

import re
import statistics
from collections.abc import Iterator
from itertools import islice
from urllib.parse import urlsplit

from benchmarks import load
from benchmarks.figures import Figure, ratio
from benchmarks.fleet import PODS_A_WORKLOAD, Fleet, store
from sandbox.cluster import Cluster
from sandbox.guard import Guard
from sandbox.pki import trusting
from sandbox.replica import PROBE_POD
from sandbox.scratch import LOOPBACK
from webhook.policy.default import DEFAULT_POLICY_TEXT

# The default policy's rules, all of which are checked and charged, with rates that a benchmark does not reach.
POLICY = re.sub(r"max: \d+, window", "max: 100000, window", DEFAULT_POLICY_TEXT).replace("max: 50%", "max: 100%")
_ROUNDS, _IN_A_ROW, _BURST, _BURSTS = 7, 100, 110, 5


class Evictor:
    def __init__(self, cluster: Cluster, fleet: Fleet) -> None:
        self._cluster = cluster
        store(cluster.plane.etcd, (fleet.budget(number, PODS_A_WORKLOAD) for number in range(fleet.workloads)))
        # Node by node, as drains go, in an order that keeps two pods of one workload apart.
        nodes = sorted(range(fleet.nodes), key=lambda node: node % PODS_A_WORKLOAD)
        numbers = (number for node in nodes for number in range(node, fleet.pods, fleet.nodes))
        self._pods = map(fleet.pod_name, numbers)

    def evict(self, count: int, at_once: int) -> load.Run:
        cluster = self._cluster
        requests = [
            load.post(
                f"/api/v1/namespaces/{namespace}/pods/{name}/eviction",
                {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}},
                cluster.tokens["admin"],
            )
            for namespace, name in islice(self._pods, count)
        ]
        port = urlsplit(cluster.url).port or 0
        return load.send(port, trusting(cluster.ca_file.read_text()), LOOPBACK, requests, at_once, b"201 Created")

    def measure(self) -> tuple[float, float]:
        """The median of evictions in a row, and of bursts, in milliseconds, after one burst to warm up."""
        self.evict(_BURST, _BURST)
        in_a_row = self.evict(_IN_A_ROW, 1).percentile(0.5)
        return in_a_row * 1000, statistics.median(self.evict(_BURST, _BURST).seconds for _ in range(_BURSTS)) * 1000


def run(cluster: Cluster, fleet: Fleet) -> Iterator[Figure]:
    evictor, plain, guarded = Evictor(cluster, fleet), [], []
    for _ in range(_ROUNDS):
        # With no guard running at all, so that the baseline does not share the machine with one.
        _unregister(cluster)
        plain.append(evictor.measure())
        with Guard(cluster, POLICY):
            guarded.append(evictor.measure())
    for index, (what, target) in enumerate((("one eviction", 2.2), (f"{_BURST} evictions at once", 1.7))):
        without, with_guard = ([each[index] for each in rounds] for rounds in (plain, guarded))
        yield f"{what}, no webhook", statistics.median(without), "ms"
        yield f"{what}, guarded", statistics.median(with_guard), "ms"
        yield f"{what} against no webhook (target: at most {target})", ratio(with_guard, without), "x"
    yield from _conflicts(cluster, evictor)


def _conflicts(cluster: Cluster, evictor: Evictor) -> Iterator[Figure]:
    for replicas in (1, 2, 3):
        with Guard(cluster, POLICY, replicas=replicas) as guard:
            evictions = evictor.evict(1500, 32)
            stored, lost = (guard.metric("drainguard_ledger_writes_total", result=each) for each in ("ok", "conflict"))
            size = guard.replica.metric("drainguard_ledger_size_bytes")
        what = f"{replicas} replicas, 32 evictors"
        yield f"{what}: evictions", evictions.rate, "/s"
        yield f"{what}: p99", evictions.percentile(0.99) * 1000, "ms"
        yield f"{what}: evictions a write", len(evictions.latencies) / stored, ""
        yield f"{what}: writes that conflict", 100 * lost / (stored + lost), "%"
        yield f"{what}: ledger", size / 1000, "kB"


def _unregister(cluster: Cluster) -> None:
    if cluster.find("ValidatingWebhookConfiguration", "drainguard"):
        cluster.delete("ValidatingWebhookConfiguration", "drainguard")
    cluster.wait_for(lambda: cluster.evict("default", PROBE_POD).code == 404, "the webhook to be forgotten")
