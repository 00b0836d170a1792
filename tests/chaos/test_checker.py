"""The checker on made-up histories: each limit at its limit, and one past it."""

import pytest

from sandbox.chaos.changes import Sample, bounds
from sandbox.chaos.limits import Rate
from tests.support.chaos import PODS, broken, evict, judge, node, pod, remove


@pytest.mark.parametrize(
    ("per", "same", "other"),
    [("Node", "w2", "w3"), ("Zone", "d1", "w4"), ("Workload", "w4", "b1"), ("Namespace", "d2", "b1")],
)
def test_a_rate_counts_its_own_scope(per, same, other):
    rates = (Rate(per, 1, 10),)
    assert broken([evict("w1"), evict(same)], rates=rates) == [f"rate-{per.lower()}"]
    assert broken([evict("w1"), evict(other)], rates=rates) == []


@pytest.mark.parametrize(
    ("times", "fullest"),
    [
        pytest.param([(0, 0), (5, 5), (9.99, 9.99)], 3, id="just inside"),
        pytest.param([(0, 0), (5, 5), (10, 10)], 2, id="a whole window apart"),
        pytest.param([(0, 0), (9, 9), (11, 11), (12, 12)], 3, id="the window slides"),
        pytest.param([(0, 1), (5, 5), (9, 9.9)], 3, id="inside, whenever they were"),
        pytest.param([(0, 1), (5, 5), (9, 10.1)], 2, id="the last may have been late"),
        pytest.param([(-1, 1), (5, 5), (9.5, 9.5)], 2, id="the first may have been early"),
        pytest.param([(0, 20), (0, 20), (0, 20)], 0, id="nothing is known"),
    ],
)
def test_only_a_window_that_is_certainly_overfull_is_flagged(times, fullest):
    changes = [evict(name, *when) for name, when in zip(PODS, times, strict=False)]
    findings = judge(changes, rates=(Rate("Cluster", 2, 10),))
    assert findings.fullest["rate-cluster"] == fullest
    assert [violation.rule for violation in findings.violations] == ["rate-cluster"] * (fullest > 2)


@pytest.mark.parametrize(
    ("changes", "evictions"),
    [
        pytest.param([pod("w1", marked_evicted=True), evict("w1"), evict("w1"), remove("w1")], 1, id="every step"),
        pytest.param([pod("w1", marked_evicted=True, removed=True)], 1, id="with no grace period"),
        pytest.param([pod("w1", marked_evicted=True)], 0, id="the API server died half way"),
        pytest.param([pod("w1", terminating=True)], 0, id="deleted by its controller"),
        pytest.param([evict("w1"), remove("w1"), evict("w1", uid="again")], 2, id="a namesake"),
    ],
)
def test_what_counts_as_an_eviction(changes, evictions):
    assert judge(changes).evictions == evictions


@pytest.mark.parametrize(
    ("changes", "rules"),
    [
        ([evict("w1", protected=True)], ["protected"]),
        ([pod("w1", protected=True), pod("w1"), evict("w1")], []),
        ([evict("w1"), evict("w1", protected=True)], []),
    ],
)
def test_protection_is_judged_as_the_pod_goes(changes, rules):
    assert broken(changes) == rules


@pytest.mark.parametrize(
    ("changes", "over"),
    [
        pytest.param([evict("w1"), evict("d1"), evict("b1")], False, id="one of each workload"),
        pytest.param([evict("w1"), evict("w2")], True, id="one is terminating"),
        pytest.param([evict("w1"), remove("w1"), evict("w2")], True, id="one is missing"),
        pytest.param([evict("w1"), pod("w1", uid="new", ready=False), evict("w2")], True, id="replacement not Ready"),
        pytest.param([evict("w1"), pod("w1", uid="new"), evict("w2")], False, id="replacement Ready"),
        pytest.param([pod("w1", ready=False), evict("w2")], True, id="one failed by itself"),
        pytest.param([evict("w1"), evict("w2", ready=False)], False, id="an unready pod may go"),
    ],
)
def test_unavailable(changes, over):
    assert broken(changes, unavailable=1) == ["unavailable"] * over


@pytest.mark.parametrize(
    ("changes", "rules"),
    [
        pytest.param([evict("w1"), evict("w2")], [], id="one node"),
        pytest.param([evict("w1"), evict("w3")], ["draining-nodes"], id="two in a zone"),
        pytest.param([evict("w1"), evict("w4")], ["draining-nodes", "draining-zones"], id="two zones"),
        pytest.param([evict("w1"), evict("b1")], [], id="the second is in service"),
        pytest.param([evict("w1"), node("n1", cordoned=False), evict("w4")], [], id="the first is back in service"),
        pytest.param([remove("w1"), remove("w2"), evict("w4")], [], id="the first is empty"),
        pytest.param([remove("w1"), evict("w2"), evict("w3")], ["draining-nodes"], id="a pod is still terminating"),
    ],
)
def test_draining(changes, rules):
    assert broken([node("n1"), node("n2"), node("n3"), *changes], draining_nodes=1, draining_zones=1) == rules


@pytest.mark.parametrize(
    ("changes", "finished"),
    [([], False), ([remove("w1"), evict("w2")], False), ([remove("w1"), remove("w2")], True)],
)
def test_a_cordoned_node_must_end_up_empty(changes, finished):
    assert broken([node("n1"), *changes], finish=False) == ([] if finished else ["unfinished-drain"])


@pytest.mark.parametrize(
    ("outcomes", "right"),
    [
        ({"w1": {"evicted"}}, True),
        ({"w1": {"abandoned", "evicted"}, "w2": {"abandoned"}}, True),
        ({"w1": {"unknown"}}, True),
        ({}, False),
        ({"w1": {"abandoned"}}, False),
        ({"w1": {"evicted", "unguarded"}}, False),
        ({"w1": {"evicted"}, "w2": {"evicted"}}, False),
    ],
)
def test_outcome_records_must_agree_with_what_happened(outcomes, right):
    assert broken([evict("w1")], outcomes) == ([] if right else ["outcome"])


@pytest.mark.parametrize(
    ("revision", "expected"), [(5, (-float("inf"), 1.1)), (6, (2.0, 3.4)), (9, (2.0, 3.4)), (10, (3.0, 4.1))]
)
def test_a_revision_lies_between_the_samples_around_it(revision, expected):
    samples = [Sample(5, 1.0, 1.1), Sample(5, 2.0, 2.1), Sample(9, 3.0, 3.4), Sample(10, 4.0, 4.1)]
    assert bounds(samples, revision) == expected
