"""Races that a fault run has found, each made to happen every time."""

from sandbox import objects
from tests.support.evictions import stored_ledger, wait_verdict
from tests.support.policies import rules, unavailable


def test_an_unready_pod_that_turns_ready_before_its_entry_is_stored_is_judged_as_ready(cluster, namespace, guard):
    cluster.add_nodes("n1")
    starting, broken = cluster.deploy(objects.replica_set("web", namespace, replicas=2))
    for pod in (starting, broken):
        cluster.set_ready(pod, False)
    running = guard(rules(unavailable(1)), proxied=True)
    wait_verdict(cluster, starting, 201)

    def turn_ready(method, path):
        if method == "PUT" and path.endswith("/drainguard-ledger"):
            cluster.set_ready(starting, True)
        return False

    running.proxy.drop(turn_ready, when="after")
    response = cluster.evict(starting)

    assert response.code == 429
    assert "would have 2 of 2 replicas unavailable" in response.message
    cluster.wait_for(lambda: not stored_ledger(cluster)["entries"], "the entry to be taken back")
    assert cluster.evict(broken).code == 201
