"""Our verdict on PodDisruptionBudgets against the API server's own."""

import random
from collections import Counter

from sandbox import objects
from tests.support.evictions import at_once, codes_at_once, name_of, stored_ledger, wait_verdict
from tests.support.world import World

CODES = {"allow": {201}, "hold": {429}, "reject": {403, 500}}
SELECTORS = [
    None,
    {},
    {"matchLabels": {"app": "a"}},
    {"matchLabels": {"app": "b", "tier": "x"}},
    {"matchExpressions": [{"key": "app", "operator": "In", "values": ["a", "c"]}]},
    {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["a"]}]},
    {"matchExpressions": [{"key": "tier", "operator": "Exists"}]},
    {"matchLabels": {"app": "c"}, "matchExpressions": [{"key": "tier", "operator": "DoesNotExist"}]},
]


def generate(cluster, namespace, chance):
    cluster.create(objects.namespace(namespace))
    budgets, pods = [], []
    for number in range(chance.choice([1, 1, 2, 3])):
        policy = chance.choice([None, "AlwaysAllow", "IfHealthyBudget"])
        spec = {"selector": chance.choice(SELECTORS)}
        budget = cluster.create(objects.pdb(f"b{number}", namespace, min_available=1, unhealthy=policy, spec=spec))
        disrupted = {f"gone-{n}": objects.now() for n in range(chance.choice([0, 0, 0, 0, 0, 2000, 2001]))}
        status = {
            "observedGeneration": chance.choice([0, 1, 1, 1, 1]),
            "disruptionsAllowed": chance.choice([0, 0, 1, 2]),
            "currentHealthy": chance.randrange(3),
            "desiredHealthy": chance.randrange(3),
            "disruptedPods": disrupted,
        }
        budgets.append(cluster.patch_status(budget, status=status))
    for number in range(6):
        labels = {"app": chance.choice("abc")} | chance.choice([{}, {"tier": "x"}])
        phase = chance.choice([*["Running"] * 6, "Pending", "Succeeded", "Failed", "Unknown"])
        pod = cluster.create(
            objects.pod(f"p{number}", namespace, node="n1", phase=phase, ready=chance.random() < 0.6, labels=labels)
        )
        if phase == "Running" and chance.random() < 0.1:
            cluster.request("DELETE", cluster.path(pod))
        pods.append(cluster.get(pod))
    return budgets, pods


def test_the_verdict_equals_the_api_servers_on_generated_pods_and_budgets(bare_cluster):
    chance, seen = random.Random(1), Counter()
    for number in range(70):
        namespace = f"pdb-{number}"
        budgets, pods = generate(bare_cluster, namespace, chance)
        world = World({}, *budgets, *pods)
        for pod in pods:
            theirs = bare_cluster.evict(pod, dry_run=True)
            ours = world.ask(name_of(pod), namespace=namespace)
            assert theirs.code in CODES[ours.verdict], (pod, budgets, ours, theirs)
            seen[theirs.code] += 1
    assert min(seen[code] for code in (201, 403, 429, 500)) >= 5, seen


def test_parallel_evictions_on_a_budget_of_one_spend_one_slot(cluster, namespace, guard):
    cluster.add_nodes("n1")
    pods = cluster.deploy(objects.deployment("web", namespace, replicas=10))
    cluster.cordon("n1")
    cluster.wait_budget(cluster.create(objects.pdb("web", namespace, max_unavailable=1)), 1)
    running = guard({})

    assert codes_at_once(cluster, pods) == {201: 1, 429: 9}

    assert len(running.wait_records(verdict="allow")) == 1
    left = [pod for pod in pods if name_of(pod) != running.records(verdict="allow")[0]["pod"]]
    held = wait_verdict(cluster, left[0], 429, "is Pending")
    assert f"pdb: {namespace}/web needs 9 healthy pods and has 9 (web-" in held.message
    assert held.body["reason"] == "TooManyRequests"
    assert [cause["reason"] for cause in held.body["details"]["causes"]] == ["DisruptionBudget"]
    assert "retryAfterSeconds" not in held.body["details"]


def test_objects_that_just_came_or_went_cause_no_error(cluster, namespace, guard):
    cluster.add_nodes("n1", "n2")
    owner = objects.replica_set("web", namespace, replicas=3)
    pods = cluster.deploy(owner, on=["n1", "n1", "n2"])
    budget = cluster.create(objects.pdb("web", namespace, max_unavailable=3))
    cluster.wait_budget(budget, 3)
    running = guard(proxied=True)

    assert cluster.evict(namespace, "missing").code == 404
    assert stored_ledger(cluster)["entries"] == {}
    for pod, gone in zip(pods, (budget, objects.node("n1"), owner), strict=True):
        cluster.delete(gone)
        assert cluster.evict(pod).code in (201, 404, 429)
    running.proxy.silence_watches("WATCH */pods")
    newborn = [
        objects.pod(f"new-{n}", namespace, node="n2", annotations={"drainguard.io/do-not-evict": "true"})
        for n in range(3)
    ]
    for response in at_once(lambda pod: cluster.evict(cluster.create(pod)), newborn):
        assert "do-not-evict: pod is annotated" in response.message
    assert "bug" not in running.log()
