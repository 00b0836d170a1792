import pytest
from hypothesis import given
from hypothesis import strategies as st

from webhook.model.taints import LOST_NODE_TAINTS, WELL_KNOWN_TAINTS, Taint, Toleration

TAINT = Taint("tier", "5", "NoSchedule")


@pytest.mark.parametrize(
    ("toleration", "tolerates"),
    [
        (Toleration(operator="Exists"), True),
        (Toleration(operator="Exists", effect="NoExecute"), False),
        (Toleration("tier", "Exists"), True),
        (Toleration("other", "Exists"), False),
        (Toleration("tier", "", "5"), True),
        (Toleration("", "Equal", "5", "NoSchedule"), True),
        (Toleration("tier", "Equal", "05"), False),
        (Toleration("tier"), False),
        (Toleration("tier", "Like", "5"), False),
        (Toleration("tier", "Gt", "4"), True),
        (Toleration("tier", "Gt", "5"), False),
        (Toleration("tier", "Lt", "6"), True),
    ],
)
def test_tolerations(toleration, tolerates):
    assert toleration.tolerates(TAINT) is tolerates


@pytest.mark.parametrize("odd", ["", "+1", "01", "-0", "1.0", " 1", "1_0", "1\n", "٣", str(2**63), str(-(2**63) - 1)])
@pytest.mark.parametrize("operator", ["Gt", "Lt"])
def test_only_plain_64_bit_integers_compare(odd, operator):
    assert not Toleration("tier", operator, odd).tolerates(TAINT)
    assert not Toleration("tier", operator, "5").tolerates(Taint("tier", odd))


_INT64 = st.integers(-(2**63), 2**63 - 1) | st.integers(-2, 2)


@given(_INT64, _INT64)
def test_comparisons_are_about_the_taints_value(tolerated, tainted):
    answers = [Toleration("k", op, str(tolerated)).tolerates(Taint("k", str(tainted))) for op in ("Lt", "Equal", "Gt")]
    assert answers == [tainted < tolerated, tainted == tolerated, tainted > tolerated]


@pytest.mark.parametrize(
    ("pattern", "named"),
    [("tier", True), ("ti*", True), ("tier=5", True), ("*=5", True), ("tier=", False), ("Tier", False), ("*5", False)],
)
def test_patterns(pattern, named):
    assert TAINT.is_named_by((pattern,)) is named


def test_signals_are_well_known_and_placement_is_not():
    signals = {"node.kubernetes.io/unschedulable", "node.cilium.io/agent-not-ready", *LOST_NODE_TAINTS}
    placement = {"dedicated", "node-role.kubernetes.io/control-plane", "CriticalAddonsOnly"}
    assert {key for key in signals | placement if Taint(key).is_named_by(WELL_KNOWN_TAINTS)} == signals
