"""The commands, on dumps and files that have EvictionPolicy objects."""

import json

import pytest

from sandbox import objects
from sandbox.host.tools import CHECKOUT
from tests.support.dumps import NOW, as_list, as_yaml, run, run_offline, workload
from tests.support.ledgers import ledger_manifest
from tests.support.tenants import CAP, hold_all, own, with_tenants
from webhook.model.times import parse_time

RULE = "team-a/own/all"
TEAM = (CHECKOUT / "examples/teams/checkout.yaml").read_text()


def dump(*manifests, **node):
    return [objects.node("n1", **node), objects.node("n2"), *workload("web", ["n1", "n2"], "team-a"), *manifests]


@pytest.mark.parametrize(
    ("command", "node"),
    [(["explain", "node/n1"], {}), (["doctor"], {"cordoned": True}), (["taints"], {"taints": ["retired"]})],
)
def test_each_command_names_the_team_s_rule(tmp_path, command, node):
    assert f"{RULE}: " in run_offline(tmp_path, dump(own(hold_all()), **node), *command, policy=with_tenants()).out


def test_doctor_names_the_team_s_rule_also_where_it_cannot_load_the_cluster_s_policy(tmp_path):
    broken = objects.manifest("ConfigMap", "drainguard-policy", "drainguard", {"data": {"policy.yaml": "mode: ["}}, {})
    manifests = dump(own(hold_all(), status={"maxHold": "2h"}), broken, cordoned=True)
    assert f"{RULE}: " in run_offline(tmp_path, manifests, "doctor").out


def test_a_forecast_waits_for_the_cap(tmp_path):
    plan = run_offline(tmp_path, dump(own(hold_all())), "plan", "n1", "-ojson", policy=with_tenants()).json
    assert plan["verdict"] == "finishes"
    assert CAP <= plan["durationSeconds"] < CAP + 120


def test_without_the_cluster_s_policy_the_status_gives_the_cap(tmp_path):
    result = run_offline(tmp_path, dump(own(hold_all(), status={"maxHold": "2h"})), "explain", "node/n1")
    assert "the namespace's rules yield in 2h" in result.out


@pytest.mark.parametrize(
    ("manifests", "policy", "told"),
    [
        ([], with_tenants(), "the dump has no EvictionPolicy, so the team's own rules are not seen"),
        ([own(hold_all())], {}, "team-a/own is not accepted: the cluster's policy does not list this namespace"),
        ([own(hold_all(action="Reject"))], with_tenants(), "use action: Hold. It has no rules in force"),
    ],
)
def test_rules_that_are_not_seen_or_not_in_force_are_told(tmp_path, manifests, policy, told):
    result = run_offline(tmp_path, dump(*manifests), "explain", "node/n1", policy=policy)
    assert (result.status, told in result.err) == (0, True)


@pytest.mark.parametrize("policy", [with_tenants(), None], ids=["by the policy", "by the object's status"])
def test_status_lists_what_a_team_s_rate_has_used(tmp_path, policy):
    slow = own({"name": "slow", "rate": {"per": "Namespace", "max": 2, "window": "1h"}}, status={"maxHold": "2h"})
    used = [[parse_time(NOW) - 60, 2, 3600]]
    counters = {"team-a/own/slow Namespace team-a": used, "team-a/own/removed Namespace team-a": used}
    manifests = dump(slow, ledger_manifest(json.dumps({"v": 1, "counters": counters})))

    assert run_offline(tmp_path, manifests, "status", "-ojson", policy=policy).json["budgets"] == [
        {"rule": "team-a/own/slow", "per": "Namespace", "scope": "team-a", "used": 2, "max": 2, "windowSeconds": 3600}
    ]
    shown = run_offline(tmp_path, manifests, "status", policy=policy).out
    assert "team-a/own/slow Namespace team-a 2/2 1h" in " ".join(shown.split())


def check(text, *options):
    return run("policy", "check", *options, "-", stdin=text)


def test_policy_check_takes_them_alone_among_manifests_in_a_list_or_beside_the_cluster_s_policy():
    valid = "valid: EvictionPolicy team-a/checkout, 3 rules, 0 warnings\n"
    assert check(TEAM, "--strict").out == check(f"{TEAM}---\n{as_yaml(objects.deployment('web'))}").out == valid
    assert check(as_yaml(as_list([own(hold_all()), own(name="none")]))).out.count("valid") == 2

    cluster = (CHECKOUT / "examples/multi-tenant.yaml").read_text()
    both = check(f"{cluster}---\n{as_yaml(own(hold_all(maxHold='9h')))}", "--strict")
    assert (both.status, both.out.count("valid"), "cut short by the cap of 4h" in both.err) == (1, 2, True)


@pytest.mark.parametrize(
    ("text", "told"),
    [
        (TEAM.replace("{max: 1}", "{mx: 1}"), ":15: spec.rules[1].unavailable.mx: unknown key"),
        (TEAM.replace("{podSelector: app=checkout}", "", 1), ":9: spec.rules[0].match: has no value"),
        (TEAM.replace("spec:\n  rules:", "rules:"), ":5: rules: unknown key"),
        (f"{TEAM}---\n{TEAM}", "a second EvictionPolicy named checkout"),
        (as_yaml(*(own(name=f"p{n}") for n in range(26))), "may have 25 policies"),
    ],
    ids=range(5),
)
def test_policy_check_says_where_one_is_wrong(text, told):
    result = check(text)
    assert (result.status, told in result.err) == (2, True), result.err
