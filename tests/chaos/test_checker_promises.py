"""The checker on made-up histories: each promise that rests on time or on the caller, just kept and just broken."""

import math
from pkgutil import resolve_name

import pytest

from sandbox.chaos.flaws import FLAWS
from sandbox.chaos.limits import OneAtATime, Rate, TimedHold
from sandbox.chaos.record import EXEMPT, RECONCILER, BudgetState, Change, Entry, ReportedOutage, Span, StoredHistory
from tests.support.chaos import broken, call, evict, node, pod, remove


def span(kind, start, end, subject="", value=0):
    return Span(kind, start, start, end, end, subject, value)


def budget(spent, at):
    return Change(BudgetState("red/db", spent), at, at)


def back_on(node, at):
    return pod("w1", at, uid="new", node=node), evict("w1", 30, uid="new", node=node)


def held_by_default(times):
    return [call("w1", at, rules=["default-no-outage"]) for at in times]


def timed_refusals(*times):
    message = "denied the request: stubborn: pod must run for 24h; the rule yields in 5s"
    return [call("w1", at, rules=["stubborn"], message=message) for at in times]


BY_BUDGET = {"code": 429, "message": "Cannot evict pod as it would violate the pod's disruption budget."}
HOLD = TimedHold("max-hold", "stubborn", "red/web", 5, memory=20)
LIMITS = {
    "schedule": {"closed": {"red/web": 10}},
    "freeze": {"spans": [span("freeze", 10, 20)]},
    "pdb": {"budgets": {"red/db": 1}, "stale_after": 3},
    "settle": {"settling": OneAtATime("red/db", 2, 5)},
    "wait-for": {"waited_for": OneAtATime("blue/web", 2, 5)},
    "max-hold": {"timed_holds": (HOLD,)},
    "one-pod-a-yield": {"yielding": OneAtATime("red/web", 4, 5)},
    "way-out": {"stale_after": 3},
    "protected": {"stale_after": 3},
    "reconciler": {"reconciled": {"red/db"}, "taint_settle": 5, "patience": 60},
    "order": {"goes_last": {"red/db"}},
    "last-ready-pod": {"replaced_first": {"blue/web"}},
    "detached-pod": {"replaced_first": {"blue/web"}},
    "certificate": {},
    "floor": {"kept_serving": {"red/web"}, "majorities": {"red/web": 3}, "stale_after": 3},
    "dry-run": {"rehearsed": {"blue/web"}},
    "default-drain": {"under_defaults": {"red/web"}},
}
TAINTED, UNTAINTED = node("n2", False, 0, tainted=True), node("n2", False, 100)
# For each check: a history that keeps its promise, and one that breaks it.
CASES = {
    "schedule": [
        ([evict("w1", 70)], [evict("w1", 69.9)]),
        ([call("w1", 59, 61), evict("w1", 61)], [call("w1", 60, 61), evict("w1", 61)]),
    ],
    "freeze": [
        ([call("w1", 9, 15), evict("w1", 15)], [evict("w1", 15)]),
        ([call("w1", 14, 15, user=EXEMPT), evict("w1", 15)], [call("w1", 14, 15, user="admin"), evict("w1", 15)]),
    ],
    "pdb": [
        ([evict("d1")], [evict("d1"), evict("d2", 1)]),
        ([pod("d2", 9, ready=False), evict("d1", 10)], [pod("d2", 1, ready=False), evict("d1", 10)]),
        (
            [budget(False, 0), budget(True, 8), call("d1", 10, **BY_BUDGET)],
            [budget(False, 0), budget(True, 6), call("d1", 10, **BY_BUDGET)],
        ),
    ],
    "settle": [([pod("d2", ready_since=5), evict("d1", 10)], [pod("d2", ready_since=6), evict("d1", 10)])],
    "wait-for": [
        (
            [evict("b1", 1), pod("b1", 5, uid="b3", node="n1", ready_since=5), evict("b1", 10, uid="b3", node="n1")],
            [
                evict("b1", 1),
                pod("b1", 6, uid="b3", node="n1", ready_since=6),
                evict("b1", 10, uid="b3", node="n1", ready_since=6),
            ],
        ),
        ([evict("b1", 1), evict("b2", 2)], [evict("b1", 1), pod("b2", 1, node="n1"), evict("b2", 2, node="n1")]),
    ],
    "max-hold": [
        ([evict("w1", 10, overridden=True)], [evict("w1", 10)]),
        ([call("w1", 5, rules=["stubborn"]), evict("w2", 10)], [call("w1", 6, rules=["stubborn"]), evict("w2", 10)]),
        ([call("w1", 0, rules=["stubborn"]), evict("w1", 10)], [call("w1", 0, rules=["stubborn"]), evict("w3", 10)]),
        (
            [call("w3", 0, rules=["stubborn"]), remove("w3", 5), *back_on("n2", 24)],
            [call("w4", 0, rules=["stubborn"]), remove("w4", 5), *back_on("n3", 26)],
        ),
        (timed_refusals(0, 20), timed_refusals(0, 21)),
        ([call("w1", 0, rules=["stubborn"]), *timed_refusals(21)], timed_refusals(0, 170)),
    ],
    "one-pod-a-yield": [
        ([evict("w1"), evict("w2", 5), evict("w3", 10)], [evict("w1"), evict("w2", 5), evict("w3", 9)])
    ],
    "way-out": [
        ([call("w1", 1, user=EXEMPT, rules=["pdb"])], [call("w1", 1, user=EXEMPT, rules=["guard"])]),
        (
            [node("n1", at=8, lost=True), call("w1", 10, rules=["x"])],
            [node("n1", lost=True), call("w1", 10, rules=["x"])],
        ),
        (
            [node("n1", bypassed_until=10), call("w1", 10, rules=["x"])],
            [node("n1", bypassed_until=11), call("w1", 10, rules=["x"])],
        ),
    ],
    "protected": [
        (
            [node("n1", bypassed_until=8), evict("w1", 10, protected=True)],
            [node("n1", bypassed_until=6), evict("w1", 10, protected=True)],
        )
    ],
    "reconciler": [
        (
            [TAINTED, call("d1", 5, user=RECONCILER), evict("d1", 5)],
            [TAINTED, call("d1", 4, user=RECONCILER), evict("d1", 4)],
        ),
        (
            [TAINTED, evict("d1", 9), evict("w3", 9)],
            [TAINTED, evict("d1", 9), call("w3", 9, user=RECONCILER), evict("w3", 9)],
        ),
        ([TAINTED, node("n2", False, 59)], [TAINTED, UNTAINTED]),
        ([TAINTED, pod("d1", 1, uid="back"), UNTAINTED], [TAINTED, pod("w3", 1, uid="back"), UNTAINTED]),
    ],
    "order": [
        ([node("n2"), remove("w3", 1), evict("d1", 2)], [node("n2"), evict("w3", 1), evict("d1", 20)]),
        ([node("n2"), evict("d1", 15)], [node("n2"), evict("d1", 14)]),
        ([node("n2"), evict("d1", 30)], [node("n2"), call("w3", 25, rules=["x"]), evict("d1", 30)]),
    ],
    "last-ready-pod": [
        (
            [evict("b1"), pod("b2", 1, uid="new"), pod("b2", 2, terminating=True)],
            [evict("b1"), pod("b2", 1, uid="new", ready=False), pod("b2", 2, terminating=True)],
        )
    ],
    "detached-pod": [([remove("b2")], [remove("b2"), pod("b1", detached=True)]), ([evict("b2")], [])],
    "floor": [
        ([evict("w1")], [evict("w1"), evict("w2", 1)]),
        ([pod("w2", 9, ready=False), evict("w1", 10)], [pod("w2", 1, ready=False), evict("w1", 10)]),
    ],
    "dry-run": [
        ([call("b1", 1, rules=["freeze"])], [call("b1", 1, rules=["once"])]),
        ([pod("w1", detached=True)], [pod("b1", detached=True)]),
    ],
    "default-drain": [
        (held_by_default(range(0, 61, 5)), held_by_default(range(0, 66, 5))),
        (held_by_default([0, 5, *range(100, 150, 5)]), held_by_default([0, 5, *range(100, 165, 5)])),
    ],
    "certificate": [([call("w1", 0, code=500, message="EOF")], [call("w1", 0, code=500, message="x509: has expired")])],
}


@pytest.mark.parametrize(("check", "kept", "not_kept"), [(check, *pair) for check in CASES for pair in CASES[check]])
def test_a_promise(check, kept, not_kept):
    assert broken(kept, **LIMITS[check]) == []
    assert broken(not_kept, **LIMITS[check]) == [check]


@pytest.mark.parametrize(
    ("restart", "rules"), [((0.1, 21), []), ((-20, 4), []), ((-20, 3), ["max-hold"]), ((25, 50), ["max-hold"])]
)
def test_the_time_that_the_api_server_is_down_does_not_make_a_yield_late(restart, rules):
    assert broken(timed_refusals(0, 24), timed_holds=(HOLD,), spans=[span("restart", *restart)]) == rules


@pytest.mark.parametrize(("killed", "rules"), [(1, []), (16, ["max-hold"])])
def test_a_clock_may_be_lost_with_the_replica_that_has_just_started_it(killed, rules):
    assert broken(timed_refusals(0, 170), timed_holds=(HOLD,), spans=[span("kill", killed, killed + 1)]) == rules


@pytest.mark.parametrize(("skew", "rules"), [(0.5, ["rate-cluster"]), (-1, [])])
def test_a_window_is_exact_to_within_the_skew(skew, rules):
    spans = [span("skew", 3, 4, value=skew)]
    assert broken([evict("w1", 0), evict("d1", 9)], rates=(Rate("Cluster", 1, 10),), spans=spans) == rules


@pytest.mark.parametrize(("scaled", "rules"), [((0, 20, 4), []), ((0, 20, 5), ["unavailable"]), ((9, 20, 5), [])])
def test_a_workload_that_is_scaled_up_wants_more_replicas_once_the_guard_must_know(scaled, rules):
    start, end, replicas = scaled
    spans = [span("scale", start, end, "red/web", replicas)]
    assert broken([evict("w1", 10)], unavailable=1, stale_after=3, spans=spans) == rules


@pytest.mark.parametrize(
    ("stored", "killed", "gaps", "whole"),
    [
        pytest.param(["allow", "evicted"], None, [], True, id="both records"),
        pytest.param(["evicted"], None, [(0, math.inf)], False, id="a gap excuses nothing by itself"),
        pytest.param(["allow"], (15, "a"), [(5, 20)], True, id="killed, and it says so"),
        pytest.param(["allow"], (15, "a"), [], False, id="killed, and it does not say so"),
        pytest.param(["allow"], (15, "b"), [(5, 20)], False, id="another replica was killed"),
        pytest.param(["allow"], (30, "a"), [(5, 40)], False, id="killed long after"),
    ],
)
def test_the_history_lacks_only_what_a_kill_took(stored, killed, gaps, whole):
    log = [Entry("w1", "allow", 10, "a"), Entry("w1", "evicted", 10, "a")]
    spans = [span("kill", killed[0], killed[0], killed[1])] if killed else []
    history = StoredHistory({("w1", says) for says in stored}, gaps)
    assert broken([evict("w1", 10)], log=log, spans=spans, history=history) == ([] if whole else ["history"])


DOWN_FOR_TEN = [remove("d1", 5), evict("d2", 10), pod("d2", 20, uid="new")]
CRASH = [remove("d1", 5), pod("d2", 10, ready=False), pod("d2", 20)]


@pytest.mark.parametrize(
    ("steps", "reported", "checks"),
    [
        (DOWN_FOR_TEN, [("d2", 10, 11.9)], []),
        (DOWN_FOR_TEN, [], ["outage-missed"]),
        (DOWN_FOR_TEN, [("d1", 5, 15), ("d2", 10, 10)], ["outage-invented"]),
        (DOWN_FOR_TEN, [("d2", 10, 12.1)], ["outage-length"]),
        (DOWN_FOR_TEN, [("d2", 10, None)], ["outage-length"]),
        (DOWN_FOR_TEN, [("d2", 10, 30, True)], []),
        (CRASH, [], []),
        (CRASH, [("d2", 10, 10)], ["outage-invented"]),
        ([node("n3"), *CRASH], [("d2", 10, 10)], []),
    ],
)
def test_the_reported_outages_are_those_that_took_place(steps, reported, checks):
    assert broken(steps, outages=[ReportedOutage(*each) for each in reported]) == checks


@pytest.mark.parametrize("flaw", FLAWS)
def test_every_flaw_still_has_its_target(flaw):
    assert callable(resolve_name(FLAWS[flaw].target))
