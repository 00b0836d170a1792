"""Caches and credentials, under faults between the guard and the API server."""

import asyncio
import json
import time

import msgspec

from sandbox import objects
from sandbox.installed.guard import install_rights
from sandbox.installed.replica import Replica
from tests.support.evictions import bare_pods, name_of, refusal, wait_allowed, wait_verdict
from tests.support.policies import DO_NOT_EVICT, protect, rules
from webhook.cluster.caches import Caches
from webhook.cluster.client import connect
from webhook.cluster.transport import ApiError
from webhook.model.query import Query
from webhook.model.times import format_time

QUICK = ["--stale-after", "3s", "--lease-duration", "3s"]


def readiness(replica):
    status, text = replica.ops("/readyz")
    return status, text.partition(",")[0]


def test_a_silent_watch_is_noticed_holds_evictions_and_is_replaced(cluster, namespace, guard):
    first, second = bare_pods(cluster, namespace, 2)
    running = guard({"exempt": [{"users": ["responder"]}]}, proxied=True, args=QUICK)
    before = running.proxy.count("WATCH */pods")

    running.proxy.silence_watches("WATCH */pods")

    wait_verdict(cluster, first, 429, "guard: cannot judge this eviction now: the guard's cache of pods is stale")
    assert running.metric("drainguard_cache_fresh", kind="Pod") == 0
    assert running.metric("drainguard_cache_age_seconds", kind="Pod") > 3
    assert readiness(running.replica) == (200, "degraded: the guard's cache of pods is stale"), "it is the only one"
    assert cluster.evict(second, user="responder").code == 201
    cluster.wait_for(lambda: running.proxy.count("WATCH */pods") > before + 1, "the client's own deadline", 20)
    running.proxy.heal()
    wait_verdict(cluster, first, 201)


def test_a_bypass_is_seen_even_when_the_node_cache_is_what_is_stale(cluster, namespace, guard):
    (pod,) = bare_pods(cluster, namespace, 1)
    running = guard({}, proxied=True, args=QUICK)
    running.proxy.silence_watches("WATCH */nodes")
    wait_verdict(cluster, pod, 429, "cache of nodes is stale")
    assert "drainguard bypass node/n1" in cluster.evict(pod).message

    cluster.annotate(objects.node("n1"), {"drainguard.io/bypass-until": format_time(time.time() + 600)})

    assert cluster.evict(pod).code == 201


def test_a_replica_that_was_out_of_touch_says_what_it_cannot_account_for(cluster, namespace, guard):
    (pod,) = bare_pods(cluster, namespace, 1)
    running = guard({}, proxied=True, args=QUICK)
    running.proxy.silence_watches("WATCH */pods")
    assert cluster.evict(pod, user="break-glass").code == 201
    cluster.wait_for(lambda: running.metric("drainguard_cache_age_seconds", kind="Pod") > 8, "the ledger to forget")

    running.proxy.heal()

    assert running.wait_records(event="outcomesUnknown")[0]["count"] == 1


def test_a_stale_replica_steps_aside_only_while_another_is_well(cluster, guard):
    running = guard({}, replicas=2, proxied=True, args=QUICK)
    first = running.leader()

    first.proxy.silence_watches("WATCH */pods")
    cluster.wait_for(lambda: first.probe("/readyz") == 503, "it to turn unready")
    assert running.leader() is not first

    running.leader().proxy.silence_watches("WATCH */pods")
    degraded = (200, "degraded: the guard's cache of pods is stale")
    cluster.wait_for(lambda: all(readiness(each) == degraded for each in running.replicas), "both to stay in service")


def test_a_relist_drops_what_was_deleted_during_the_gap(cluster, namespace, guard):
    (pod,) = bare_pods(cluster, namespace, 1, labels={"app": "web"})
    budget = cluster.create(objects.pdb("web", namespace, min_available=1))
    running = guard({}, proxied=True)
    assert cluster.evict(pod, dry_run=True).code == 429
    running.proxy.silence_watches("WATCH */poddisruptionbudgets")
    cluster.delete(budget)

    cluster.wait_for(lambda: running.proxy.expire_watches("WATCH */poddisruptionbudgets"), "a watch to expire")

    wait_verdict(cluster, pod, 201)
    assert running.proxy.count("GET */poddisruptionbudgets") == 2


def test_odd_and_huge_objects_stop_no_watch_and_touch_no_other_pod(cluster, namespace, guard):
    cluster.add_nodes("n1", "n2")
    running = guard(rules(protect(annotations=DO_NOT_EVICT, nodeFit=True)), proxied=True)
    environment = [{"name": f"V{n}", "value": "<" * 30_000} for n in range(10)]
    huge = {"containers": [{"name": "main", "image": "pause", "env": environment}]}
    assert len(msgspec.json.encode(huge).replace(b"<", rb"\u003c")) > 2**20, "as the API server writes it"
    never = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "size", "operator": "Gt", "values": ["many"]}]}]}
    cluster.create_all(
        objects.pod("huge", namespace, node="n1", annotations=DO_NOT_EVICT, pod_spec=huge),
        objects.pod("strange", namespace, node="n1", requests={"cpu": "1e-9", "memory": "9e999"}),
        objects.pod(
            "invalid",
            namespace,
            node="n1",
            pod_spec={"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": never}}},
        ),
        objects.pdb("nobody", namespace, min_available=1, spec={"selector": None}),
    )
    cluster.annotate(objects.node("n2"), {"drainguard.io/bypass-until": "9999-12-31T23:59:59-23:00"})
    (last,) = bare_pods(cluster, namespace, 1)

    def from_the_cache(name):
        reads = running.proxy.count(f"GET */pods/{name}")
        response = running.replica.review(namespace, name, dry_run=True)
        return running.proxy.count(f"GET */pods/{name}") == reads and response

    assert cluster.wait_for(lambda: from_the_cache(name_of(last)), "the watch to go on")["allowed"]
    assert "keep: pod is annotated" in refusal(from_the_cache("huge"))
    for name in ("strange", "invalid"):
        assert "fits on no other node" in refusal(from_the_cache(name))
    assert running.proxy.count("GET /api/v1/pods") == 1
    assert "bug" not in running.log()


async def test_changes_during_a_long_listing_arrive_at_once_and_outrank_its_later_pages(
    bare_cluster, namespace, monkeypatch
):
    *_, changed, deleted = bare_cluster.create_all(*(objects.pod(f"p{n:03d}", namespace) for n in range(502)))
    first_page_read, go_on = asyncio.Event(), asyncio.Event()

    async with connect(bare_cluster.kubeconfig("viewer"), None) as client, asyncio.TaskGroup() as tasks:
        real_pages = client.pages

        async def slow_pages(*arguments):
            async for page in real_pages(*arguments):
                yield page
                first_page_read.set()
                await go_on.wait()

        monkeypatch.setattr(client, "pages", slow_pages)
        caches = Caches(client, tasks, 30)
        pods, following = caches.snapshot.pods, tasks.create_task(caches.follow(["Pod"]))
        await first_page_read.wait()
        bare_cluster.annotate(changed, {"edition": "second"})
        bare_cluster.delete(deleted, grace=0)
        bare_cluster.create(objects.pod("new", namespace))
        await asyncio.to_thread(bare_cluster.wait_for, lambda: pods.get(namespace, "new"), "the watch to speak")
        assert caches.doubt(), "half a listing proves nothing"
        go_on.set()
        await following

        assert pods.get(namespace, name_of(changed)).annotations["edition"] == "second"
        assert pods.get(namespace, name_of(deleted)) is None
        assert len(pods.in_namespace(namespace)) == 502
        await caches.follow([])


async def test_an_object_that_cannot_be_read_is_skipped_and_a_list_is_paged(bare_cluster, namespace, caplog):
    bare_cluster.create_all(*(objects.pod(f"p{n}", namespace) for n in range(501)))
    # Only etcd takes what the API server would refuse. This time has no year that Python can hold.
    odd = objects.pod("odd", namespace, node="n1", started="0000-01-01T00:00:00Z")
    bare_cluster.plane.etcd.put({f"/registry/pods/{namespace}/odd": json.dumps(odd)})

    async with connect(bare_cluster.kubeconfig("viewer"), None) as client, asyncio.TaskGroup() as tasks:
        pages = [len(page.items) async for page in client.pages(f"/api/v1/namespaces/{namespace}/pods")]
        caches = Caches(client, tasks, 30)
        await caches.follow(["Pod"])
        names = {pod.name for pod in caches.snapshot.pods}
        await caches.follow([])

    assert (pages, len(names), "odd" in names) == ([500, 2], 501, False)
    assert "skipping odd: cannot read a Pod" in caplog.text


async def test_pages_are_bounded_in_bytes_and_parts_are_read_ahead_of_a_relist(bare_cluster, namespace, monkeypatch):
    monkeypatch.setattr("webhook.cluster.client._MOST_PAGE_BYTES", 200_000)
    pods = bare_cluster.create_all(
        *(objects.pod(f"p{n:02d}", namespace, node=f"n{n % 2}", annotations={"a": "x" * 50_000}) for n in range(12))
    )
    first_page_read = asyncio.Event()

    async with connect(bare_cluster.kubeconfig("viewer"), None) as client, asyncio.TaskGroup() as tasks:
        sizes = [len(page.items) async for page in client.pages("/api/v1/pods")]
        assert (sum(sizes), max(sizes)) == (12, 3)
        caches, real_pages = Caches(client, tasks, 3), client.pages
        await caches.follow(["Pod"])

        async def endless_pages(path, *arguments):
            async for page in real_pages(path, *arguments):
                if path == "/api/v1/pods":
                    first_page_read.set()
                    await asyncio.Event().wait()
                yield page

        async def expired(*_, **__):
            raise ApiError(410, "too old")
            yield

        monkeypatch.setattr(client, "pages", endless_pages)
        monkeypatch.setattr(client, "lines", expired)
        await first_page_read.wait()
        while not caches.doubt():  # noqa: ASYNC110 - staleness comes with no signal
            await asyncio.sleep(0.05)

        for query, gone in ((Query("Pod", node="n1"), pods[1]), (Query("Pod", namespace), pods[0])):
            bare_cluster.delete(gone, grace=0)
            assert caches.snapshot.pods.get(namespace, name_of(gone))
            assert not caches.covers(query)
            async with asyncio.timeout(30):
                while not caches.covers(query):
                    caches.read_ahead([query])
                    await asyncio.sleep(0.05)
            assert caches.snapshot.pods.get(namespace, name_of(gone)) is None
        assert len(caches.snapshot.pods.in_namespace(namespace)) == 10
        await caches.follow([])


def test_a_replaced_token_is_picked_up_without_a_restart(cluster, namespace, guard):
    first, second = bare_pods(cluster, namespace, 2)
    running = guard({})
    wait_allowed(running.replica, first)

    cluster.delete("ServiceAccount", "drainguard", "drainguard")
    install_rights(cluster)

    def refused():
        return "HTTP 401" in json.dumps(running.replica.review(namespace, "missing"))

    cluster.wait_for(refused, "the old token to be refused")
    running.replica.token_file.write_text(cluster.service_account_token("drainguard", "drainguard"))
    wait_allowed(running.replica, second)


def test_the_api_servers_certificate_is_verified_though_its_ca_has_no_key_identifier(cluster, tmp_path):
    """Every other test shows that such a CA is accepted."""
    install_rights(cluster)
    with Replica(cluster) as replica:
        config = replica.kubeconfig.read_text()
        replica.kubeconfig.write_text(config.replace('"server":', '"tls-server-name": "other.example.com", "server":'))
        result = replica.start().process.wait()
    assert result.returncode == 2
    assert "cannot trust the API server" in result.stderr
