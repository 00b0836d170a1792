"""A cache counts as fresh only on etcd's word."""

import signal
import time
from contextlib import aclosing

import pytest

from sandbox import objects
from tests.support.evictions import wait_verdict
from tests.support.policies import rules, unavailable
from webhook.cluster.client import connect
from webhook.cluster.freshness import Freshness, Watched
from webhook.cluster.transport import ApiError

KINDS = ("Pod", "Node", "PodDisruptionBudget", "ReplicaSet", "Ledger")


def test_quiet_is_fresh_but_a_stalled_watch_and_a_lost_etcd_are_stale_until_they_recover(cluster, namespace, guard):
    cluster.add_nodes("n1")
    first, second, *_ = cluster.deploy(objects.deployment("web", namespace, replicas=4))
    cluster.cordon("n1")
    running = guard(rules(unavailable(1)), proxied=True, args=["--stale-after", "3s"])
    proxy, noise = running.proxy, cluster.create(objects.manifest("ConfigMap", "noise", namespace, {}, {}))

    def ages():
        return {kind: running.metric("drainguard_cache_age_seconds", kind=kind) for kind in KINDS}

    def all_fresh():
        return max(ages().values()) < 3

    def only_another_kind_changes():
        cluster.annotate(noise, {"at": str(time.time())})
        return time.monotonic() - quiet_since > 3 and all_fresh()

    quiet_since = time.monotonic()
    cluster.wait_for(only_another_kind_changes, "a proof that is younger than the last change")
    assert proxy.count("GET /api/v1/pods") == 1, "and it came from no listing"

    def held_until_stale():
        answer = cluster.evict(second)
        if answer.code != 429:
            pytest.fail(f"two of four are gone: {answer}")
        return "cannot judge this eviction now" in answer.message

    proxy.stall_watches()
    assert cluster.evict(first).code == 201
    changed_at = time.monotonic()
    cluster.wait_for(held_until_stale, "the stall to be noticed")
    least, age = time.monotonic() - changed_at, ages()["Pod"]
    assert age > least or proxy.count("GET /api/v1/pods") > 1
    reports = [f"/{kind} is out of step with etcd" for kind in ("pods", "replicasets", "configmaps")]
    cluster.wait_for(lambda: all(report in running.log() for report in reports), "the watches to be replaced")
    wait_verdict(cluster, second, 429, "would have 2 of 4 replicas unavailable")
    assert "/nodes is out of step" not in running.log(), "no node has changed"
    proxy.heal()

    etcd = cluster.plane.processes["etcd"]
    etcd.send(signal.SIGSTOP)
    try:
        cut_at, watches = time.monotonic(), proxy.count("WATCH */nodes")
        cluster.wait_for(lambda: proxy.count("WATCH */nodes") > watches + 3, "watches that still end on time")
        least = time.monotonic() - cut_at
        assert min(ages().values()) > least > 3
        assert running.metric("drainguard_cache_fresh") == 0
    finally:
        etcd.send(signal.SIGCONT)
    cluster.wait_for(all_fresh, "every cache to be fresh again")


@pytest.fixture
async def client(bare_cluster):
    async with connect(bare_cluster.kubeconfig("viewer"), None) as connected:
        yield connected


@pytest.fixture
def pods(bare_cluster, namespace):
    return bare_cluster.create_all(*(objects.pod(f"p{n}", namespace) for n in range(7)))


async def listed(client, page_size, stale_after=30):
    """A watch that has listed the pods, and will hear no more."""
    watched = Watched("/api/v1/pods", single_key_path="/api/v1/namespaces/default/pods")
    freshness, page = Freshness(client, watched, stale_after, 5), await client.metadata_page(watched.path, {}, 10)
    freshness.version, freshness.count = page.version, len(page.items)
    freshness.fit_pages_to(3e6 / page_size)
    return freshness


async def proves(freshness):
    freshness.fresh_until = -float("inf")
    await freshness.check()
    return freshness.age < 30


def change_another_kind(cluster, namespace):
    cluster.annotate(objects.namespace(namespace), {"at": str(time.time())})


@pytest.mark.parametrize("page_size", [2, 500])
async def test_any_change_that_the_watch_has_missed_denies_the_proof(bare_cluster, namespace, client, pods, page_size):
    changes = {
        "first": lambda: bare_cluster.annotate(pods[0], {"a": "b"}),
        "last": lambda: bare_cluster.annotate(pods[-1], {"a": "b"}),
        "deleted": lambda: bare_cluster.delete(pods[-1], grace=0),
        "created": lambda: bare_cluster.create(objects.pod("z", namespace)),
    }
    for name, change in changes.items():
        freshness = await listed(client, page_size)
        change_another_kind(bare_cluster, namespace)
        assert await proves(freshness), name
        change()
        version = (await client.metadata_page("/api/v1/pods", {}, 10)).version
        await until_the_api_servers_cache_has_a_change(client, freshness.version)
        assert not await proves(freshness), name
        freshness.advance(version + 1000)
        assert freshness.age < 30, "it is proven once the watch gets there"


async def until_the_api_servers_cache_has_a_change(client, version):
    params = {"watch": "1", "resourceVersion": str(version)}
    async with aclosing(client.lines("/api/v1/pods", params, 30, then_close=True)) as lines:
        await anext(lines)


async def test_a_large_kind_is_swept_for_what_the_api_servers_own_cache_has_missed(
    bare_cluster, namespace, client, pods, monkeypatch
):
    real, sizes, expiring = client.metadata_page, [], []

    async def from_a_stalled_cache(path, params, timeout):
        if params.get("continue") and expiring and expiring.pop():
            raise ApiError(410, "expired", continue_token=params["continue"])
        page = await real(path, params, timeout)
        sizes.append(len(page.items or ()))
        if params.get("resourceVersion") == "0":
            page.metadata.resource_version = "1"
        return page

    changed, deleted = await listed(client, 2), await listed(client, 2)
    monkeypatch.setattr(client, "metadata_page", from_a_stalled_cache)
    bare_cluster.annotate(pods[-1], {"a": "b"})

    assert await proves(changed), "the price of being cheap"
    expiring.append(True)
    assert [await proves(changed) for _ in range(4)] == [True, False, False, False]
    assert max(sizes) == 2

    bare_cluster.delete(pods[-1], grace=0)
    assert not await proves(deleted), "the count shows it at once"


async def test_a_busy_kind_is_proven_without_reading_any_object(bare_cluster, namespace, client, pods):
    freshness = await listed(client, 500, stale_after=3000)
    freshness.prove(time.monotonic() - 100)
    change_another_kind(bare_cluster, namespace)

    await freshness.check()
    assert freshness.age > 100
    freshness.advance(int(bare_cluster.annotate(pods[0], {"a": "b"})["metadata"]["resourceVersion"]))
    assert freshness.age < 100


async def test_a_version_that_etcd_has_not_reached_means_that_it_was_restored(client, pods):
    freshness = await listed(client, 500)
    freshness.version += 1_000_000
    assert not await proves(freshness)
    assert freshness.stalled
