"""Busy replicas take turns at the ledger. No limit rests on that, and nobody waits long for it."""

import asyncio
import time
from unittest import mock

import pytest

from tests.support.policies import rate, rules
from tests.support.virtual.clock import in_virtual_time, run, until
from tests.support.virtual.cluster import LEDGER, LEDGER_WRITES, with_pods

NEXT_WRITERS = "drainguard.io/next-writers"


def line(cluster):
    return cluster.store.get(*LEDGER)["metadata"].get("annotations", {}).get(NEXT_WRITERS, "").split()


async def timed(cluster, name, replica):
    started = time.monotonic()
    code = (await cluster.evict(name, via=replica)).code
    return code, time.monotonic() - started


async def keep_busy(cluster, replicas, pods, every=0.01):
    """Requests that come at a steady pace, to each replica in turn. Returns each one's code and seconds."""
    asking = []
    for number in pods:
        asking.append(cluster.spawn(timed(cluster, f"p{number}", replicas[number % len(replicas)])))
        await asyncio.sleep(every)
    return await asyncio.gather(*asking)


async def conflicts(replicas):
    return [await each.metric("drainguard_ledger_writes_total", result="conflict") for each in replicas]


def slow_down(*replicas, seconds=0.02):
    for replica in replicas:
        replica.link.delay(LEDGER_WRITES, before=seconds)


@in_virtual_time
async def test_three_busy_replicas_stop_conflicting_and_keep_a_limit_exactly():
    async with with_pods(90) as cluster:
        replicas = await cluster.start(rules(rate(85)), replicas=3)
        slow_down(*replicas)
        load = cluster.spawn(keep_busy(cluster, replicas, range(90)))
        await until(lambda: len(line(cluster)) == 3, "all to be in line", 0.5)
        before = await conflicts(replicas)

        await asyncio.sleep(0.4)

        assert (await conflicts(replicas), load.done()) == (before, False)
        assert sum(code == 201 for code, _ in await load) == 85
        assert max(seconds for _, seconds in await load) < 0.3


@in_virtual_time
async def test_a_replica_that_loses_every_race_gets_a_turn():
    async with with_pods(51) as cluster:
        near, far = await cluster.start(rules(rate(1000)), replicas=2)
        slow_down(near)
        slow_down(far, seconds=0.03)
        load = cluster.spawn(keep_busy(cluster, [near], range(50)))
        await asyncio.sleep(0.1)

        code, seconds = await timed(cluster, "p50", far)

        assert (code, seconds < 0.25, load.done()) == (201, True, False)
        await load


@in_virtual_time
async def test_evictions_that_come_one_at_a_time_wait_for_no_turn_and_cost_one_write_each():
    async with with_pods(24) as cluster:
        replicas = await cluster.start(rules(rate(100)), replicas=2)
        for replica in replicas:
            replica.link.latency = replica.link.watch_lag = (0.002, 0.002)

        for number in range(24):
            code, seconds = await timed(cluster, f"p{number}", replicas[number // 2 % 2])
            assert (code, seconds < 0.01, line(cluster)) == (201, True, [])
            await asyncio.sleep(0.03)

        assert len(cluster.ledger()["entries"]) < 12, "the confirmations rode along"
        assert sum(replica.link.count(LEDGER_WRITES) for replica in replicas) == 24
        await until(lambda: not cluster.ledger()["entries"], "the last ones to be confirmed", 1)


@pytest.mark.parametrize("ahead", ["dead", "x " * 10_000], ids=["a dead replica", "nonsense"])
def test_whoever_is_ahead_and_does_not_write_is_passed_over(ahead):
    async def scenario():
        async with with_pods(7) as cluster:
            (replica,) = await cluster.start(rules(rate(100)))
            await keep_busy(cluster, [replica], range(6), every=0)
            (ours,) = line(cluster)
            cluster.store.patch(*LEDGER, {"metadata": {"annotations": {NEXT_WRITERS: f"{ahead} {ours}", "a": "b"}}})
            await asyncio.sleep(0.005)

            code, seconds = await timed(cluster, "p6", replica)

            assert (code, line(cluster)) == (201, [ours])
            assert 0.015 < seconds < (0.05 if ahead == "dead" else 1.05)
            assert cluster.store.get(*LEDGER)["metadata"]["annotations"]["a"] == "b"

    run(scenario(), 0)


@in_virtual_time
async def test_a_replica_that_knows_nothing_of_turns_shares_the_ledger():
    async with with_pods(45) as cluster:
        replicas = await cluster.start(rules(rate(40)), replicas=2)
        # Like the first release, it writes at once, and leaves the line as it found it.
        unaware = mock.Mock(wait=mock.AsyncMock(), line_after_us=lambda busy: " ".join(line(cluster)))
        with mock.patch("webhook.guard.ledger_writer.WriteTurns", return_value=unaware):
            replicas += await cluster.start(rules(rate(40)))
        slow_down(*replicas)

        answers = await keep_busy(cluster, replicas, range(45))

        assert unaware.tried.called
        assert sum(code == 201 for code, _ in answers) == 40
        assert max(seconds for _, seconds in answers) < 1


@in_virtual_time
async def test_a_replica_that_may_not_ask_for_a_turn_still_gets_its_evictions_stored():
    async with with_pods(30) as cluster:
        replicas = await cluster.start(rules(rate(100)), replicas=2)
        refusals = [each.link.refuse("PATCH */configmaps/drainguard-ledger", 403) for each in replicas]
        slow_down(*replicas)

        answers = await keep_busy(cluster, replicas, range(30))

        assert ({code for code, _ in answers}, any(each.hits for each in refusals)) == ({201}, True)
