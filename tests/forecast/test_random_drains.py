"""Rules hold, and do not deadlock one another, whatever the cluster, the policy and the evictors.

DRAINGUARD_SEEDS=2000 searches further.
"""

import os
from collections import Counter
from dataclasses import replace

import pytest

from tests.support.drain_checker import PATIENCE, History
from tests.support.random_drains import App, Limit, Setup, random_setup

# Fewer would not meet every way out and every ending.
SEEDS = range(max(200, int(os.environ.get("DRAINGUARD_SEEDS", 0))))
TWO_NODES = {"zones": {"n1": "a", "n2": "b", "spare": "a"}, "drains": dict.fromkeys(["n1", "n2"], ("kubectl", "bot"))}


def test_no_limit_is_passed_but_by_a_way_out_and_what_may_finish_does():
    ways, outcomes, waits = Counter(), Counter(), Counter()
    for seed in SEEDS:
        setup = random_setup(seed)
        history = History(setup, setup.simulate())

        assert history.violations() == [], f"seed {seed}"
        assert [node_drain.node for node_drain in history.owed() if node_drain.outcome != "drained"] == [], (
            f"seed {seed}"
        )

        ways += history.ways_used
        outcomes.update(node_drain.outcome for node_drain in history.forecast.node_drains)
        waits.update(
            wait.reason.check for node_drain in history.forecast.node_drains for wait in node_drain.longest_waits()
        )

    assert set(ways) == {"exempt", "bypass", "exemptLostNodes", "override", "maxHold"}
    assert outcomes["drained"] > outcomes["blocked"] + outcomes["gaveUp"]
    assert min(outcomes["blocked"], outcomes["gaveUp"]) > 20
    assert set(waits) == {"annotations", "rate", "unavailable", "draining", "schedule", "freeze", "PodDisruptionBudget"}


@pytest.mark.parametrize("check", ["protect", "rate", "unavailable", "draining", "schedule", "freeze", "pdb"])
def test_the_checker_notices_a_limit_that_is_not_enforced(check):
    setups = map(random_setup, SEEDS)
    noticed = (found for each in setups for found, _ in History(each, each.without(check).simulate()).violations())
    assert next(noticed, None) == check


def test_the_checker_accepts_no_way_out_that_was_not_due():
    def setup(max_hold):
        limit = Limit("keep", "protect", {"annotations": {"drainguard.io/do-not-evict": "true"}}, max_hold=max_hold)
        return Setup(apps=[App("a", "red", "Deployment", ["n1"], annotated=True)], limits=[limit], **TWO_NODES)

    assert [check for check, _ in History(setup(600), setup(60).simulate()).violations()] == ["protect"]


def test_the_checker_notices_a_drain_that_is_stuck_without_cause():
    limit = Limit("none", "rate", {"per": "Cluster", "max": 0, "window": 60})
    setup = Setup(apps=[App("a", "red", "Deployment", ["n1"])], limits=[limit], **TWO_NODES)

    history = History(replace(setup, limits=[]), setup.simulate())

    assert [node_drain.node for node_drain in history.owed() if node_drain.outcome != "drained"] == ["n1"]


def test_two_drains_that_each_hold_the_slot_that_the_other_needs_both_finish():
    limits = [Limit(namespace, "draining", {"maxNodes": 1}, namespace) for namespace in ("red", "blue")]
    # n1 comes to its red pod only after n2 has taken the red slot.
    apps = [App("a", "blue", "Deployment", ["n1", "n2"]), App("b", "red", "Deployment", ["n1", "n2"])]
    setup = Setup(TWO_NODES["zones"], apps, limits, {"n1": ("one-by-one", "bot"), "n2": ("kubectl", "bot")})

    forecast = setup.simulate()

    assert forecast.finishes
    assert PATIENCE <= forecast.duration < PATIENCE + 60
    assert History(setup, forecast).violations() == []


def test_a_drain_that_is_stuck_for_good_gives_up_its_slot():
    apps = [App("stuck", "red", "StatefulSet", ["n1"], min_available=1), App("a", "red", "Deployment", ["n1", "n2"])]

    forecast = Setup(apps=apps, limits=[Limit("turns", "draining", {"maxNodes": 1})], **TWO_NODES).simulate()

    assert [node_drain.outcome for node_drain in forecast.node_drains] == ["blocked", "drained"]
    assert PATIENCE <= forecast.node_drains[1].evictions[0].at - forecast.started <= PATIENCE + 5


def test_a_rule_that_has_yielded_stays_so_while_another_holds_for_days():
    saturday = {"side": "allow", "hour": 0, "weekday": 6, "minutes": 2, "finishStarted": False}
    limits = [Limit("weekend", "schedule", saturday), Limit("replicas", "unavailable", {"max": 0}, max_hold=2 * 86400)]

    forecast = Setup(apps=[App("a", "red", "Deployment", ["n1"])], limits=limits, **TWO_NODES).simulate()

    assert [each.at - forecast.started for each in forecast.evictions] == [5 * 86400]
