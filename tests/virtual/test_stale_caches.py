"""Freshness at the default `--stale-after` of 30 s, which is too long to wait for on a real clock."""

import asyncio

import pytest

from sandbox import objects
from tests.support.policies import rules
from tests.support.virtual.clock import in_virtual_time
from tests.support.virtual.cluster import VirtualCluster, with_pods


@in_virtual_time
async def test_a_quiet_cluster_is_never_stale_even_if_no_bookmark_comes():
    async with with_pods(1) as cluster:
        (replica,) = await cluster.start(rules())
        replica.link.stall_watches("WATCH */pods")
        for second in range(120):
            cluster.create(objects.node(f"other-{second}"))
            await asyncio.sleep(1)
            assert await cluster.ask("p0", dry_run=True), second


@in_virtual_time
async def test_a_watch_that_stays_stalled_is_stale_in_time_and_listed_ever_more_rarely():
    async with with_pods(1) as cluster:
        (replica,) = await cluster.start(rules())
        replica.link.stall_watches("WATCH */pods")
        allowed_at = []
        for second in range(300):
            cluster.store.patch("pods", "default", "p0", {"metadata": {"labels": {"at": str(second)}}})
            await asyncio.sleep(1)
            if await cluster.ask("p0", dry_run=True):
                allowed_at.append(second)
        calls = [call for call in replica.link.calls if str(call) == "GET /api/v1/pods"]
        listings = [call for call in calls if "continue" not in call.params]

        assert 20 < max(allowed_at) < 30
        assert 3 <= len(listings) <= 8
        replica.link.heal()
        await asyncio.sleep(10)
        assert await cluster.ask("p0", dry_run=True)


@pytest.mark.parametrize("check", [{"protect": {"pods": ["AllPods"]}}, {"unavailable": {"max": 0}}])
@in_virtual_time
async def test_a_replica_that_has_yet_to_hear_of_a_pod_leaves_its_clock_running(check):
    async with VirtualCluster(objects.node("n1", cordoned=True)) as cluster:
        informed, behind = await cluster.start(rules({"name": "hold", "maxHold": "1m", **check}), replicas=2)
        behind.link.stall_watches("WATCH */pods")
        (owner,) = cluster.create(objects.stateful_set("db"))
        cluster.create(objects.pod("db-0", node="n1", owner=owner))
        await asyncio.sleep(1)
        assert not await cluster.ask("db-0", via=informed)
        await asyncio.sleep(12)
        behind.link.heal()
        await asyncio.sleep(50)
        assert await cluster.ask("db-0", via=informed)
