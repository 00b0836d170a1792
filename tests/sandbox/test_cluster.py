from contextlib import suppress
from pathlib import Path

import pytest

from sandbox import objects
from sandbox.control_plane.actions import is_ready, names
from sandbox.control_plane.client import ApiError
from sandbox.host.tools import kubernetes_version
from sandbox.objects import daemon_set, deployment, job, pdb, pod, pv, pvc, replication_controller, stateful_set


def test_runs_the_chosen_kubernetes(cluster):
    assert cluster.call("GET", "/version")["gitVersion"].startswith(f"v{kubernetes_version()}.")


def test_every_kind_of_workload_becomes_ready(cluster, namespace):
    cluster.add_nodes("n1", "n2")
    for build in (deployment, stateful_set, replication_controller):
        assert len(cluster.deploy(build(build.__name__.replace("_", "-"), namespace, replicas=3))) == 3
    assert len(cluster.deploy(daemon_set("logs", namespace))) == 2
    batch = cluster.create(job("batch", namespace))
    assert cluster.wait_for(lambda: [each for each in cluster.pods_of(batch) if is_ready(each)], "the job's pod")


def test_stock_kubectl_drains_a_node_and_the_replacements_go_elsewhere(cluster):
    cluster.add_nodes("n1", "n2")
    web = deployment("web", replicas=3)
    cluster.deploy(web, on=["n1"])
    assert len(cluster.pods_on("n1")) == 3

    assert cluster.drain("n1").wait().returncode == 0

    assert [each["spec"]["nodeName"] for each in cluster.wait_ready(web)] == ["n2"] * 3
    evictions = [event for event in cluster.api_audit_events() if event["objectRef"].get("subresource") == "eviction"]
    assert [event["user"]["username"] for event in evictions if event["responseStatus"]["code"] == 201] == [
        "operator"
    ] * 3


def test_a_stateful_set_lands_by_ordinal(cluster):
    cluster.add_nodes("n1", "n2")
    cluster.deploy(stateful_set("db", replicas=3), on=["n2", "n1"])
    assert names(cluster.pods_on("n2")) == ["db-0", "db-2"]


def test_a_pod_follows_its_volume(cluster):
    cluster.add_nodes("n1", zone="a")
    cluster.add_nodes("n2", zone="b")
    cluster.create_all(pv("disk", node_labels={"topology.kubernetes.io/zone": "b"}), pvc("data", volume="disk"))
    assert cluster.deploy(pod("db", claims=["data"]))[0]["spec"]["nodeName"] == "n2"


def test_budgets_and_rights_are_enforced(cluster):
    cluster.add_nodes("n1")
    first, second = cluster.deploy(deployment("web", replicas=2, ready_after=0.1))
    cluster.cordon("n1")
    cluster.wait_budget(cluster.create(pdb("web", min_available=1)), allowed=1)
    assert cluster.evict(first, user="viewer").code == 403
    assert cluster.evict(first, user="anyone-else", dry_run=True).code == 201
    assert cluster.evict(first, user="responder").code == 201
    refusal = cluster.evict(second)
    assert (refusal.code, "disruption budget" in refusal.message) == (429, True)


def test_warnings_are_passed_on(cluster):
    odd = cluster.request("POST", "/api/v1/namespaces/default/pods", pod("p", spec={"a, b": 1, "c": 2}))
    assert odd.warnings == ['unknown field "spec.a, b"', 'unknown field "spec.c"']


def test_the_kubelet_obeys_annotations_and_survives_an_api_server_restart(cluster):
    cluster.add_nodes("n1")
    cluster.restart_api_server()
    slow, ignored, plain = cluster.create_all(
        pod("slow", node="n1", terminate_after=600), pod("ignored", node="n1", ignored=True), pod("plain", node="n1")
    )
    sick = cluster.create(pod("sick", node="n1", never_ready=True) | {"status": None})
    for each in (slow, ignored, plain):
        cluster.delete(each)
    cluster.wait_gone(plain)
    cluster.wait_for(lambda: cluster.get(sick)["status"]["phase"] == "Running", "the sick pod to start")
    assert names(cluster.pods_on("n1")) == ["ignored", "sick", "slow"]
    assert not is_ready(cluster.get(sick))
    assert len(cluster.deploy(deployment("web", replicas=2))) == 2


def test_a_wipe_leaves_nothing(cluster, namespace):
    cluster.add_nodes("n1")
    cluster.deploy(deployment("web", namespace, replicas=5, metadata={"finalizers": ["example.com/stay"]}))
    cluster.create(objects.priority_class("high", 10))
    cluster.wipe()
    assert [kind for kind in ("Node", "Deployment", "ReplicaSet", "Pod") if cluster.list(kind)] == []
    assert names(cluster.list("PriorityClass")) == ["system-cluster-critical", "system-node-critical"]
    with pytest.raises(ApiError, match="404"):
        cluster.get("Namespace", namespace)


def test_a_bare_cluster_keeps_what_is_written(bare_cluster, namespace):
    written = bare_cluster.create(pod("done", namespace, node="n1", phase="Failed"))
    change, seen = next(bare_cluster.watch("Pod", namespace))
    assert (change, seen["status"]["phase"], seen["metadata"]["uid"]) == ("ADDED", "Failed", written["metadata"]["uid"])


def test_only_loopback_is_bound(cluster):
    sockets = set()
    for process in cluster.plane.processes.values():
        for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
            # A connection may close meanwhile. A listener does not.
            with suppress(FileNotFoundError):
                sockets.add(descriptor.readlink().name)
    listening = {}

    def all_three_seen():
        # These tables are the whole machine's, and skip or repeat a row when others change them during the read.
        for table in Path("/proc/net").glob("tcp*"):
            rows = [line.split() for line in table.read_text().splitlines()[1:]]
            listening.update({row[9]: row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets})
        return len(listening) >= 3

    cluster.wait_for(all_three_seen, "the listeners of etcd and the API server")
    assert [address.split(":")[0] for address in listening.values()] == ["0100007F"] * 3


def test_a_new_kubeconfig_leaves_an_earlier_one_of_the_same_name_alone(bare_cluster):
    bare_cluster.plane.write_kubeconfig("viewer", {"token": "of-nobody"})
    assert bare_cluster.kubectl("get", "pods", user="viewer").returncode == 0
