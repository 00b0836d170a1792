"""Each verdict and cause, on small clusters."""

import pytest

from sandbox import objects
from tests.support.dumps import budget, workload
from tests.support.forecasts import NODES, deployment, replace_first
from tests.support.policies import DO_NOT_EVICT, protect, rules, unavailable
from tests.support.preflights import PRE_STOP, PROBE, RECREATE, findings, service, serving, verdicts

ACCEPTS = {"drainguard.io/allow-outage": "true"}
ONE_SHOT = {"restartPolicy": "Never"}
GUARDED = rules(replace_first(), unavailable(1), protect(rule={"maxHold": "24h"}))


def changed(manifests, **spec):
    manifests[0]["spec"] |= spec
    return manifests


def job(**spec):
    owner = objects.job("web", "shop", spec=spec)
    return [owner, objects.pod("web-x", "shop", node="n1", owner=owner, pod_spec=ONE_SHOT)]


def behind(*containers, **spec):
    return [*deployment("web", ["n1", "n2"], pod_spec={"containers": list(containers)}), service("web", **spec)]


def members(*nodes, **options):
    return workload("web", nodes, kind="StatefulSet", **options)


def on_local_disks(*nodes):
    owner, *pods = members(*nodes)
    disks = []
    for pod, node in zip(pods, nodes, strict=True):
        pod["spec"]["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": node}}]
        disks += [
            objects.pvc(node, "shop", volume=node),
            objects.pv(node, node_labels={"kubernetes.io/hostname": node}),
        ]
    return [owner, *pods, *disks]


WITH_A_VOLUME = [*deployment("web", ["n1"], claims=["data"]), objects.pvc("data", "shop")]
CASES = {
    "replaced first": (deployment("web", ["n1"]), "safe"),
    "one at a time": (members("n1", "n1", "n2"), "safe"),
    "no room but on the new node": (deployment("web", ["n1", "n2", "n3"], requests={"cpu": "30"}), "safe"),
    "a shut budget": ([*members("n1", "n2"), budget("web", 2, 2)], "blocks pdbNeverAllows"),
    "an operator's budget": ([*members("n1"), budget("web", 1, 1, owner="Cluster/pg")], "blocks pdbManaged"),
    "two budgets": ([*members("n1", "n2"), budget("web", 2, 1), budget("b", 2, 1, app="web")], "blocks pdbOverlap"),
    "a hold of a day": (members("n1", "n2", annotations=DO_NOT_EVICT), "blocks marked"),
    "Recreate": (changed(deployment("web", ["n1"]), **RECREATE), "down noSurge"),
    "a volume": (WITH_A_VOLUME, "down noTwin"),
    "Recreate for a volume": (
        changed([dict(each, spec=dict(each["spec"])) for each in WITH_A_VOLUME], **RECREATE),
        "down noTwin",
    ),
    "one member": (members("n1"), "down noTwin"),
    "a local disk": (on_local_disks("n1"), "down tiedToNode"),
    "local disks": (on_local_disks("n1", "n2", "n3"), "blocks tiedToNode"),
    "a bare pod": ([objects.pod("web", "shop", node="n1")], "losesWork barePod"),
    "a Job with no retry": (job(backoffLimit=0), "losesWork jobCannotRetry"),
    "a Job that retries": (job(), "safe"),
    "a step of a workflow": (
        [objects.pod("p", "shop", node="n1", owner="Workflow/web", pod_spec=ONE_SHOT)],
        "losesWork runsToEnd",
    ),
    "probe and hook": (behind(serving(PROBE, PRE_STOP)), "safe"),
    "no hook": (behind(serving(PROBE)), "dropsRequests noPreStop"),
    "no probe": (behind(serving(PRE_STOP)), "dropsRequests noReadinessProbe"),
    "only the sidecar has them": (
        behind(serving(PROBE, PRE_STOP, name="proxy", ports=[{"containerPort": 15090}]), serving()),
        "dropsRequests noReadinessProbe noPreStop",
    ),
    "only the sidecar lacks them": (behind(serving(name="proxy", ports=[]), serving(PROBE, PRE_STOP)), "safe"),
    "a port by name": (behind(serving(PROBE), ports=[{"port": 80, "targetPort": "http"}]), "dropsRequests noPreStop"),
    "a headless Service": (behind(serving(), clusterIP="None"), "safe"),
    "a Service for metrics": (behind(serving(), ports=[{"name": "http-metrics", "port": 8080}]), "safe"),
    "another's Service": (behind(serving(), selector={"app": "other"}), "safe"),
    "a Service with no selector": (behind(serving(), selector=None), "safe"),
    "local traffic": (
        behind(serving(PROBE, PRE_STOP), type="LoadBalancer", externalTrafficPolicy="Local"),
        "dropsRequests localTraffic",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_with_the_guard(preflight, name):
    manifests, expected = CASES[name]

    result = preflight(manifests, policy=GUARDED)

    assert list(findings(result.json).values()) == [expected]
    assert result.status == (expected.split()[0] in ("blocks", "down"))
    assert all(cause["message"] and cause["fix"] for cause in result.json["workloads"][0]["causes"])


@pytest.mark.parametrize(
    ("manifests", "expected"),
    [
        (deployment("web", ["n1"]), "down singleReplica"),
        (deployment("web", ["n1", "n2"]), "down noBudget"),
        ([*deployment("web", ["n1", "n2"]), budget("web", 2, 1)], "safe"),
        ([*members("n1", "n1", "n2"), budget("web", 3, 1)], "losesMajority looseBudget"),
        (members("n1", "n2", annotations=DO_NOT_EVICT), "down noBudget"),
    ],
)
def test_with_no_guard(preflight, manifests, expected):
    assert list(findings(preflight(manifests, "-ojson --no-guard", GUARDED).json).values()) == [expected]


def tolerating(*keys):
    return deployment("web", ["n1"], tolerations=keys)


def yielding_after(max_hold):
    return rules(unavailable(1, {"maxHold": max_hold}))


THIRD, THIRD_IS_BROKEN = (members("n1", "n2", "n3", ready=ready)[-1] for ready in (True, False))
# For each fix that is no command: what is given to `preflight` before it is followed, and after.
IN_WORDS = {
    "singleReplica": [(deployment("web", ["n1"]), "", each) for each in (rules(), None)],
    "tiedToNode": [(each, "", GUARDED) for each in (on_local_disks("n1"), deployment("web", ["n1"]))],
    "notReplacedFirst": [(each, "", None) for each in (tolerating("*"), tolerating())],
    "obstacle": [([*members("n1", "n2", "n3")[:-1], each], "", None) for each in (THIRD_IS_BROKEN, THIRD)],
    "ruleLifted": [(members("n1", "n1"), "", yielding_after(each)) for each in ("10s", "5m")],
    "goesWithNode": [(each, "--evictor karpenter", GUARDED) for each in (tolerating("*"), tolerating())],
    "deletedAtTimeout": [
        (members("n1", "n1", annotations=each), "--evictor gke", GUARDED) for each in (DO_NOT_EVICT, {})
    ],
}


@pytest.mark.parametrize("cause", IN_WORDS)
def test_a_fix_in_words_works_when_it_is_followed(preflight, cause):
    before, after = (
        next(iter(findings(preflight(manifests, f"-ojson {words}", policy).json).values()))
        for manifests, words, policy in IN_WORDS[cause]
    )
    assert (before.split()[-1], after) == (cause, "safe")


@pytest.mark.parametrize("nodes", [["n9"], ["n1", "n9"], ["n8", "n9"]])
def test_a_workload_with_a_pod_on_a_node_that_the_dump_lacks_is_unknown(preflight, nodes):
    answer = preflight(members(*nodes), "-ojson --fail-on unknown")
    (workload,) = answer.json["workloads"]
    assert (answer.status, workload["verdict"]) == (1, "unknown")
    assert [cause["message"][:25] for cause in workload["causes"]] == ["the dump lacks the node n"]


@pytest.mark.parametrize("evictor", ["kubectl", "eks", "aks", "gke", "karpenter", "cluster-autoscaler", "cluster-api"])
def test_the_defaults_under_each_evictor(preflight, evictor):
    quorum, lone = (
        workload(name, nodes, kind="StatefulSet") for name, nodes in (("zk", ["n1", "n1", "n2"]), ("db", ["n2"]))
    )
    answer = preflight([*deployment("web", ["n1"]), *quorum, *lone], f"-ojson --evictor {evictor}").json
    assert findings(answer) == {"StatefulSet/db": "down noTwin", "Deployment/web": "safe", "StatefulSet/zk": "safe"}


def test_a_rule_that_yields_is_not_blamed_for_an_outage_that_it_only_put_off(preflight):
    assert findings(preflight(members("n1", annotations=DO_NOT_EVICT)).json) == {
        "StatefulSet/web": "blocks marked noTwin"
    }


def test_a_reboot_in_place_has_no_spare_node_but_keeps_the_disks(preflight):
    crowded = deployment("big", ["n1", "n2", "n3"], requests={"cpu": "30"})
    cluster = [*on_local_disks("n1", "n2", "n3"), *crowded, budget("big", 3, 2)]
    assert set(verdicts(preflight(cluster, "-ojson --in-place", GUARDED).json).values()) == {"safe"}


@pytest.mark.parametrize(
    ("evictor", "expected"),
    [
        ("kubectl", "safe"),
        ("eks", "blocks marked"),
        ("aks", "safe"),
        ("gke --evictor-timeout 10m", "blocks marked deletedAtTimeout"),
    ],
)
def test_a_hold_blocks_if_it_is_longer_than_the_evictor_waits(preflight, evictor, expected):
    policy = rules(protect(rule={"maxHold": "20m"}))
    marked = members("n1", "n1" if "gke" in evictor else "n2", annotations=DO_NOT_EVICT)
    answer = preflight(marked, f"-ojson --evictor {evictor}", policy).json
    assert findings(answer)["StatefulSet/web"] == expected


@pytest.mark.parametrize("evictor", ["kubectl", "karpenter", "cluster-autoscaler", "eks"])
def test_one_teams_blocker_hides_nothing_from_another(preflight, evictor):
    critical = workload("dns", ["n1"], "system", "StatefulSet", priority=2_000_000_000)
    cluster = [*members("n1", "n2"), budget("web", 2, 2), *critical]
    answer = preflight(cluster, f"-ojson --evictor {evictor}", GUARDED).json
    assert verdicts(answer) == {"StatefulSet/web": "blocks", "StatefulSet/dns": "down"}


def test_a_node_that_has_opted_out_has_a_row_of_its_own(preflight):
    nodes = [objects.node("n1", annotations={"karpenter.sh/do-not-disrupt": "true"}), *NODES[1:]]
    answer = preflight(members("n1"), "-ojson --evictor karpenter", GUARDED, nodes).json
    assert findings(answer) == {"Node/n1": "blocks nodeOptedOut", "StatefulSet/web": "down noTwin"}


def test_a_closed_window_is_no_workloads_fault(preflight):
    sundays = {"name": "sundays", "schedule": {"allow": [{"cron": "0 12 * * 0", "duration": "1h"}]}}
    answer = preflight(deployment("web", ["n1"]), policy=rules(replace_first(), sundays)).json
    assert verdicts(answer) == {"Deployment/web": "safe"}
    assert answer["notes"][0].startswith("the rule sundays makes the upgrade wait for up to 144h")


def test_namespaces_and_their_workloads_come_worst_first(preflight):
    cluster = [
        *deployment("fine", ["n1"], namespace="a"),
        *workload("accepting", ["n1"], "a", "StatefulSet", labels=ACCEPTS),
        objects.pod("debug", "b", node="n2"),
        *workload("db", ["n2"], "b", "StatefulSet"),
        objects.pod("debug", "c", node="n2"),
        *workload("shut", ["n3"], "c", "StatefulSet"),
        budget("shut", 1, 1, "c"),
        objects.pod("agent", "c", node="n1", owner="DaemonSet/agent"),
    ]

    def listed(words):
        answer = preflight(cluster, f"-ojson {words}", GUARDED, nodes).json
        return [f"{each['namespace']} {each['workload'].partition('/')[2]}" for each in answer["workloads"]]

    nodes = [objects.node(name, labels={"pool": name}) for name in ("n1", "n2", "n3")]
    assert listed("") == ["c shut", "c debug", "b db", "b debug", "a accepting", "a fine"]
    assert listed("-n b") == ["b db", "b debug"]
    assert listed("-l pool=n2") == ["b db", "b debug", "c debug"]


@pytest.mark.parametrize(
    ("manifests", "words", "status"),
    [
        (members("n1"), "", 1),
        (members("n1"), "--fail-on blocks", 0),
        (members("n1"), "--fail-on never", 0),
        (members("n1", labels=ACCEPTS), "--fail-on unknown", 0),
        ([*members("n1", labels=ACCEPTS), budget("web", 1, 1)], "", 1),
        (behind(serving()), "--fail-on losesWork", 0),
        (behind(serving()), "--fail-on dropsRequests", 1),
        (members("n1"), "--fail-on safe", 2),
        (members("n1"), "-n shpo", 2),
        (members("n1"), "-l pool=none", 2),
    ],
)
def test_the_exit_status(preflight, manifests, words, status):
    assert preflight(manifests, words, GUARDED).status == status


def test_what_matches_nothing_is_pointed_out(preflight):
    def keeping(name, **match):
        return protect(rule={"name": name, "match": match})

    policy = rules(
        keeping("mistyped", podSelector="app=wbe"),
        keeping("in-use", podSelector="app=web"),
        keeping("for-karpenter", users=["karpenter"], nodeTaints=["karpenter.sh/disrupted"]),
        tenants={},
    )
    own = objects.eviction_policy("own", "shop", keeping("renamed", podSelector="app=old"))
    cluster = [*members("n1", "n2"), budget("web", 2, 1), objects.pdb("idle", "shop", min_available=1), own]

    notes = preflight(cluster, policy=policy).json["notes"]

    assert sorted(notes) == [
        "the PodDisruptionBudget shop/idle selects no pod",
        "the rule mistyped matches no pod",
        "the rule shop/own/renamed matches no pod",
    ]
    assert preflight(members("n1", "n2")).json["notes"] == []
