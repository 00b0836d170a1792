"""The API server's 429, and a listing that outlives its continue token."""

import asyncio
import time

import pytest

from sandbox import objects
from sandbox.stand_ins.proxy import FaultProxy
from tests.support.dumps import run
from tests.support.evictions import bare_pods
from webhook.cluster import client as client_module
from webhook.cluster.caches import Caches
from webhook.cluster.client import Client, connect
from webhook.cluster.transport import ApiError

NODES = "/api/v1/nodes"


@pytest.fixture
def proxy(bare_cluster):
    with FaultProxy(bare_cluster.url, bare_cluster.ca_file) as started:
        yield started


@pytest.fixture
def kubeconfig(bare_cluster, proxy):
    return bare_cluster.plane.write_kubeconfig("throttled", {"token": bare_cluster.plane.tokens["admin"]}, proxy.url)


async def refusal(call):
    with pytest.raises(ApiError) as caught:
        await call
    return caught.value


async def test_a_call_waits_as_asked_within_its_deadline_and_ten_times_at_most(proxy, kubeconfig):
    async with connect(kubeconfig, None) as client:
        proxy.throttle(retry_after=1, times=1)
        started = time.monotonic()
        assert (await client.json("GET", NODES, timeout=60))["kind"] == "NodeList"
        assert (time.monotonic() - started >= 1, proxy.count()) == (True, 2)

        endless = proxy.throttle(retry_after=0)
        assert (await refusal(client.call("GET", NODES, timeout=60))).status == 429
        assert endless.hits == 11
        proxy.heal()

        long = proxy.throttle(f"GET {NODES}", retry_after=50)
        errors = [await refusal(client.call("GET", NODES, timeout=10)) for _ in range(5)]
        assert all("overloaded" in str(error) and error.retry_after > 10 for error in errors)
        assert long.hits == 1, "a caller that retries by itself asks no sooner"
        assert await client.json("GET", "/api/v1/pods"), "and no other call suffers"


async def test_the_429_of_an_eviction_is_a_verdict(bare_cluster, namespace, proxy, kubeconfig):
    bare_pods(bare_cluster, namespace, 1, labels={"app": "web"}, ready=True)
    # No controller has seen it, so the API server answers with Retry-After.
    bare_cluster.create(objects.pdb("web", namespace, min_available=1))
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "p0"}}
    async with connect(kubeconfig, None) as client:
        path = f"/api/v1/namespaces/{namespace}/pods/p0/eviction"
        errors = [await refusal(client.call("POST", path, eviction, timeout=60)) for _ in range(2)]
    assert all(error.status == 429 and "disruption budget" in str(error) for error in errors)
    assert proxy.count() == 2


async def test_a_watch_waits_as_asked_and_does_not_list_again(bare_cluster, proxy, kubeconfig):
    fault = proxy.throttle("WATCH *", retry_after=1, times=1)
    async with connect(kubeconfig, None) as client, asyncio.TaskGroup() as tasks:
        caches, started = Caches(client, tasks, 30), time.monotonic()
        await caches.follow(["Node"])
        bare_cluster.create(objects.node("n1"))
        await asyncio.to_thread(bare_cluster.wait_for, lambda: "n1" in caches.snapshot.nodes, "the watch")
        await caches.follow([])
    assert (fault.hits, time.monotonic() - started >= 1, proxy.count("GET *")) == (1, True, 1)


def test_a_command_outlasts_a_429_and_an_expired_continue_token(
    bare_cluster, namespace, proxy, kubeconfig, monkeypatch, tmp_path
):
    first, *_ = bare_pods(bare_cluster, namespace, 5)
    real_page, refusals = Client.page, []

    async def page(self, path, params, timeout):
        if "continue" in params and not refusals:
            bare_cluster.delete(first, grace=0)
            # Or it would serve the next page from memory, until it has heard of the compaction.
            bare_cluster.plane.etcd.compact()
            bare_cluster.restart_api_server()
            refusals.append(await refusal(real_page(self, path, params, timeout)))
        return await real_page(self, path, params, timeout)

    monkeypatch.setattr(client_module, "PAGE_SIZE", 2)
    monkeypatch.setattr(Client, "page", page)
    throttled = proxy.throttle("GET *", retry_after=0, times=3)
    (policy := tmp_path / "policy.yaml").write_text("apiVersion: drainguard.io/v1alpha1\nkind: DrainGuardPolicy\n")

    result = run("explain", "node/n1", "-o", "json", "--policy", policy, "--kubeconfig", kubeconfig)

    assert sorted(pod["pod"] for pod in result.json["pods"]) == ["p1", "p2", "p3", "p4"], result
    assert (throttled.hits, [error.status for error in refusals]) == (3, [410])
    assert refusals[0].continue_token
