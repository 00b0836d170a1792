"""What became of an allowed eviction: found out, recorded, and settled in the ledger, whoever is left to do it."""

import asyncio
import time

import pytest

from sandbox import objects
from tests.support.policies import rate, rules
from tests.support.virtual.clock import in_virtual_time, until
from tests.support.virtual.cluster import LEDGER_WRITES, POD_READS, with_pods
from webhook.ledger.ledger import RENEWAL_LIMIT, REQUEST_LIFETIME


def outcomes(cluster):
    return [(each["pod"], each["outcome"], each["replica"]) for each in cluster.records(type="outcome")]


async def settled(cluster, timeout):
    await until(lambda: not cluster.ledger()["entries"], "every entry to be closed", timeout)


@in_virtual_time
async def test_the_replica_that_allowed_an_eviction_records_it_once_with_no_further_read():
    async with with_pods(1) as cluster:
        other, asked = await cluster.start(rules(rate(1)), replicas=2)

        assert (await cluster.evict("p0", via=asked)).code == 201
        await settled(cluster, 1)
        await asyncio.sleep(60)

        assert outcomes(cluster) == [("p0", "evicted", asked.name)]
        assert (asked.link.count(POD_READS), other.link.count(POD_READS)) == (1, 0)


@pytest.mark.parametrize("clock_ahead", [0, -3600, 3600])
@in_virtual_time
async def test_a_slot_comes_back_only_once_the_request_cannot_still_be_running_whatever_the_clocks_say(clock_ahead):
    async with with_pods(2) as cluster:
        (asked,) = await cluster.start(rules(rate(1)))
        (survivor,) = await cluster.start(rules(rate(1)), clock_ahead=clock_ahead)
        assert await cluster.ask("p0", via=asked)
        await asyncio.sleep(20)
        assert await cluster.ask("p0", via=asked)
        last_allowed = time.monotonic()
        await asked.kill()

        await settled(cluster, REQUEST_LIFETIME + 5)

        assert time.monotonic() - last_allowed > REQUEST_LIFETIME
        assert outcomes(cluster) == [("p0", "abandoned", survivor.name)]
        assert (await cluster.evict("p1")).code == 201


@in_virtual_time
async def test_a_pod_that_is_allowed_again_and_again_but_stays_lets_another_have_its_slot():
    async with with_pods(2) as cluster:
        await cluster.start(rules(rate(1)))
        started = time.monotonic()

        async with asyncio.timeout(RENEWAL_LIMIT + REQUEST_LIFETIME + 10):
            await cluster.ask("p0")
            while (await cluster.evict("p1")).code != 201:
                await asyncio.sleep(5)
                await cluster.ask("p0")

        assert time.monotonic() - started > RENEWAL_LIMIT


@in_virtual_time
async def test_a_pod_that_went_while_the_cache_was_behind_is_not_taken_for_abandoned():
    async with with_pods(1) as cluster:
        (replica,) = await cluster.start(rules(rate(1)))
        replica.link.stall_watches("WATCH */pods")
        assert (await cluster.evict("p0")).code == 201
        await until(lambda: cluster.pod("p0") is None, "the pod to go")
        cluster.create(objects.pod("p0", node="n1"))

        await settled(cluster, REQUEST_LIFETIME + 5)

        assert "abandoned" not in {outcome for _, outcome, _ in outcomes(cluster)}
        assert [bucket[1] for bucket in cluster.ledger()["counters"]["pace Cluster"]] == [1]


@in_virtual_time
async def test_an_entry_stays_while_the_pod_cannot_be_read():
    async with with_pods(1) as cluster:
        (replica,) = await cluster.start(rules(rate(1)))
        assert await cluster.ask("p0")
        replica.link.refuse(POD_READS, 503)

        await asyncio.sleep(2 * REQUEST_LIFETIME)
        assert (len(cluster.ledger()["entries"]), outcomes(cluster)) == (1, [])

        replica.link.heal()
        await settled(cluster, 3)


@in_virtual_time
async def test_an_entry_outlives_a_record_that_was_never_written_so_that_another_replica_writes_it():
    async with with_pods(1) as cluster:
        asked, survivor = await cluster.start(rules(rate(1)), replicas=2)
        asked.log.stuck = True
        assert (await cluster.evict("p0", via=asked)).code == 201
        await asyncio.sleep(1.5)

        await asked.kill()

        await settled(cluster, 5)
        assert outcomes(cluster) == [("p0", "evicted", survivor.name)]


@in_virtual_time
async def test_a_log_that_stays_stuck_does_not_keep_the_entry_for_good():
    async with with_pods(1) as cluster:
        (replica,) = await cluster.start(rules(rate(1)))
        replica.log.stuck = True
        assert (await cluster.evict("p0")).code == 201

        await settled(cluster, 10)

        replica.log.unstick()
        assert outcomes(cluster) == [("p0", "evicted", replica.name)]


@in_virtual_time
async def test_an_exempt_eviction_that_is_slow_to_reach_the_ledger_is_not_taken_for_an_unguarded_one():
    async with with_pods(1) as cluster:
        one, _ = await cluster.start({"exempt": [{"users": ["operator"]}]}, replicas=2)
        one.link.lose_request(LEDGER_WRITES, times=2)

        assert (await cluster.evict("p0", via=one)).code == 201
        await asyncio.sleep(12)

        assert [record["outcome"] for record in cluster.records(type="outcome")] == ["evicted"]
