"""One eviction through the guard: what it reads, what it writes, and what it answers when either goes wrong."""

import asyncio
import time
from collections import Counter

import pytest

from sandbox import objects
from sandbox.installed.replica import admission_review
from tests.support import world
from tests.support.policies import DO_NOT_EVICT, protect, rate, rules, unavailable
from tests.support.virtual import clock
from tests.support.virtual.clock import in_virtual_time, until
from tests.support.virtual.cluster import LEDGER_WRITES, POD_READS, VirtualCluster, with_pods

RESPONDER = [{"users": ["responder"]}]


@in_virtual_time
async def test_an_allow_costs_one_read_and_one_write_and_a_hold_or_a_dry_run_nothing():
    async with with_pods(2) as cluster:
        (replica,) = await cluster.start(rules(rate(1)))

        def cost():
            return replica.link.count(POD_READS), replica.link.count(LEDGER_WRITES)

        assert ((await cluster.evict("p0", dry_run=True)).code, cost()) == (201, (0, 0))
        assert ((await cluster.evict("p0")).code, cost()) == (201, (1, 1))
        assert list(cluster.ledger()["entries"]) == [cluster.pod("p0")["metadata"]["uid"]]
        assert ((await cluster.evict("p1")).code, cost()) == (429, (1, 1))
        assert [(each["pod"], each["verdict"], each["dryRun"]) for each in cluster.records(type="decision")] == [
            ("p0", "allow", True),
            ("p0", "allow", False),
            ("p1", "hold", False),
        ]


@in_virtual_time
async def test_requests_that_arrive_together_each_get_their_own_answer_record_and_count():
    kept = [objects.pod(f"kept{n}", node="n1", annotations=DO_NOT_EVICT) for n in range(3)]
    async with VirtualCluster(objects.node("n1"), objects.pod("free", node="n1"), *kept) as cluster:
        (replica,) = await cluster.start(rules(protect()))
        names = ["kept0", "free", "kept1", "missing", "kept2"]

        answers = await asyncio.gather(*(replica.validate(admission_review("default", name)) for name in names))

        assert [answer["allowed"] for answer in answers] == [False, True, False, True, False]
        assert all(f"annotate pod {names[n]} " in answers[n]["status"]["message"] for n in (0, 2, 4))
        assert sorted(each["pod"] for each in cluster.records(verdict="hold")) == ["kept0", "kept1", "kept2"]
        assert await replica.metric("drainguard_decisions_total", verdict="hold") == 3
        assert await replica.metric("drainguard_decision_duration_seconds_count") == 5


@pytest.mark.parametrize("seed", range(5))
def test_replicas_with_uneven_delays_admit_exactly_the_limit(seed):
    async def scenario():
        async with with_pods(30) as cluster:
            for replica in await cluster.start(rules(rate(7)), replicas=3):
                replica.link.latency, replica.link.watch_lag = (0.001, 0.1), (0, 2)
            answers = await asyncio.gather(*(cluster.evict(f"p{n}") for n in range(30)))
            await until(lambda: not cluster.ledger()["entries"], "the outcomes")
            assert sum(bucket[1] for bucket in cluster.ledger()["counters"]["pace Cluster"]) == 7
            return Counter(answer.code for answer in answers)

    assert clock.run(scenario(), seed) == {201: 7, 429: 23}


@in_virtual_time
async def test_the_live_pod_overrules_the_cache_either_way():
    async with with_pods(2) as cluster:
        (replica,) = await cluster.start(rules(protect(), rate(1)))
        replica.link.stall_watches("WATCH */pods")
        cluster.store.patch("pods", "default", "p0", {"metadata": {"annotations": DO_NOT_EVICT}})
        cluster.create(objects.pod("new", node="n1"))

        assert "keep: pod is annotated" in (await cluster.evict("p0")).message
        assert (await cluster.evict("missing")).code == 404
        assert (await cluster.evict("new")).code == 201
        assert [entry["pod"] for entry in cluster.ledger()["entries"].values()] == ["new"]


@in_virtual_time
async def test_a_pod_that_turns_ready_before_its_entry_is_stored_is_judged_again():
    controller, first, second = world.replicas("web", 2)
    starting = objects.merged(second, {"status": {"conditions": [objects.condition("Ready", False)]}})
    async with VirtualCluster(objects.node("n1"), controller, first, starting) as cluster:
        slow, quick = await cluster.start(rules(unavailable(1)), replicas=2)
        slow.link.delay(LEDGER_WRITES, before=1, times=1)
        slow.link.stall_watches("WATCH */pods")
        evicting = asyncio.create_task(cluster.evict("web-1", via=slow))
        await asyncio.sleep(0.2)
        cluster.store.patch("pods", "default", "web-1", {"status": second["status"]})
        await asyncio.sleep(0.2)

        assert (await cluster.evict("web-0", via=quick)).code == 201
        assert "web-0 is being evicted" in (await evicting).message
        await asyncio.sleep(5)
        assert cluster.ledger()["entries"] == {}


@pytest.mark.parametrize(
    ("fault", "doubt"),
    [
        (lambda link: link.lose_request(POD_READS), "the API server is too slow"),
        (lambda link: link.refuse(POD_READS, 500), "HTTP 500"),
        (lambda link: link.lose_request(LEDGER_WRITES), "the ledger is out of reach"),
        (lambda link: link.lose_answer(LEDGER_WRITES), "the ledger is out of reach"),
        (lambda link: link.refuse(LEDGER_WRITES, 403), "HTTP 403"),
    ],
    ids=["read lost", "read fails", "write lost", "answer lost", "write forbidden"],
)
@in_virtual_time
async def test_trouble_with_the_api_server_is_a_hold_in_time_that_costs_no_slot(fault, doubt):
    async with with_pods(3) as cluster:
        (replica,) = await cluster.start(rules(rate(1)))
        fault(replica.link)
        started = time.monotonic()

        answer = await cluster.evict("p0")

        assert (answer.code, time.monotonic() - started < 9) == (429, True)
        assert "guard: cannot judge this eviction now" in answer.message
        assert doubt in answer.message
        replica.link.heal()
        await asyncio.sleep(10)
        assert [(await cluster.evict(name)).code for name in ("p1", "p2")] == [201, 429]


@in_virtual_time
async def test_a_write_that_lands_after_it_was_taken_back_costs_a_slot_only_until_it_is_found_abandoned():
    """The withdrawal changes nothing that is stored, so the version stays, and the late write still matches it."""
    async with with_pods(2) as cluster:
        (replica,) = await cluster.start(rules(rate(1)))
        replica.link.delay(LEDGER_WRITES, before=5, times=1)
        assert "the ledger is out of reach" in (await cluster.evict("p0")).message

        await asyncio.sleep(45)

        assert (await cluster.evict("p1")).code == 201
        assert cluster.pod("p0")["metadata"].get("deletionTimestamp") is None


@in_virtual_time
async def test_a_caller_that_hangs_up_is_not_charged():
    async with with_pods(2) as cluster:
        (replica,) = await cluster.start(rules(rate(1)))
        replica.link.delay(POD_READS, after=2, times=1)
        evicting = asyncio.create_task(cluster.evict("p0"))
        await until(lambda: cluster.ledger()["entries"], "the entry")

        evicting.cancel()

        await until(lambda: not cluster.ledger()["entries"], "the entry to be withdrawn", 1)
        assert (await cluster.evict("p1")).code == 201
        assert not cluster.records(pod="p0")


@in_virtual_time
async def test_a_replica_that_is_cut_off_holds_keeps_the_ways_out_open_and_counts_them_afterwards():
    async with with_pods(3) as cluster:
        (replica,) = await cluster.start(rules(rate(1), exempt=RESPONDER))
        replica.link.lose_request()
        await asyncio.sleep(35)

        held = await cluster.evict("p0")
        started = time.monotonic()
        assert (held.code, "cannot judge this eviction now" in held.message) == (429, True)
        assert (await cluster.evict("p1", user="responder")).code == 201
        assert time.monotonic() - started < 2.5

        replica.link.heal()
        await asyncio.sleep(30)
        assert "pace: 1 of 1" in (await cluster.evict("p2")).message
