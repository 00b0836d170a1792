"""With the chart's rights and its budget, a replica evicts a silent one."""

from sandbox import objects
from sandbox.installed.guard import install_rights

LABELS = {"app.kubernetes.io/name": "drainguard"}


def test_a_silent_replica_is_evicted_as_far_as_the_budget_allows(cluster, guard):
    install_rights(cluster)
    cluster.patch("Namespace", "drainguard", metadata={"labels": {"pod-security.kubernetes.io/enforce": None}})
    cluster.add_nodes("a", "b")
    _, silent = cluster.deploy(objects.stateful_set("guard", "drainguard", replicas=2, labels=LABELS), on="ab")
    budget = cluster.wait_budget(cluster.create(objects.pdb("guard", "drainguard", max_unavailable=0)), 0)
    last_beat = {f"v1.heartbeat.drainguard.io/{silent['metadata']['uid']}": "1"}
    lease = objects.manifest("Lease", "drainguard-replicas", "drainguard", {}, {"annotations": last_beat})
    cluster.create(lease | {"apiVersion": "coordination.k8s.io/v1"})
    running = guard()

    cluster.wait_for(lambda: "violate the pod's disruption budget" in running.log(), "the budget to refuse")
    cluster.patch(budget, spec={"maxUnavailable": 1})

    cluster.wait_gone(silent)
    (record,) = running.wait_records(event="replicaEvicted")
    assert (record["pod"], record["cause"]) == ("guard-1", "silent")
