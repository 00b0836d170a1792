"""`nodeFit` against the real scheduler."""

import random
from collections import Counter

from sandbox import objects
from tests.support.evictions import name_of
from webhook.model.kinds import KINDS
from webhook.model.objects import Node
from webhook.model.snapshot import Snapshot
from webhook.rules.node_fit.filters import Filters
from webhook.rules.node_fit.search import find_node

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
NAMESPACES = {"fit-a": {"team": "a"}, "fit-b": {"team": "b"}}


def sometimes(chance, odds, **fields):
    return fields if chance.random() < odds else {}


def container(chance, name, **more):
    requests = {"cpu": chance.choice(["0", "100m", "0.5", "1"]), "memory": chance.choice(["64Mi", "1e8", "1Gi"])}
    return {"name": name, "image": "pause", "resources": {"requests": requests}, **more}


def pod_term(chance):
    scope = chance.choice(
        [
            {},
            {},
            {"namespaces": ["fit-b"]},
            {"namespaceSelector": {}},
            {"namespaceSelector": {"matchLabels": {"team": "a"}}},
        ]
    )
    return {
        "labelSelector": {"matchLabels": {"app": chance.choice("xyz")}},
        "topologyKey": chance.choice([HOST, ZONE]),
        **scope,
    }


def node_term(chance, nodes):
    return chance.choice(
        [
            {"matchExpressions": [{"key": ZONE, "operator": chance.choice(["In", "NotIn"]), "values": ["a"]}]},
            {"matchExpressions": [{"key": "cores", "operator": chance.choice(["Gt", "Lt"]), "values": ["3"]}]},
            {"matchExpressions": [{"key": ZONE, "operator": "DoesNotExist"}]},
            {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [nodes[chance.randrange(3)]]}]},
        ]
    )


def host_port(chance):
    address = chance.choice([{}, {"hostIP": "127.0.0.1"}, {"hostIP": "127.0.0.2"}])
    return [{"containerPort": 80, "hostPort": 80, "protocol": chance.choice(["TCP", "TCP", "UDP"]), **address}]


def resident(chance, name, node):
    spec = {"containers": [container(chance, "main", **sometimes(chance, 0.4, ports=host_port(chance)))]}
    spec |= sometimes(chance, 0.15, affinity={"podAntiAffinity": {REQUIRED: [pod_term(chance)]}})
    phase = chance.choice(["Running"] * 5 + ["Succeeded"])
    namespace = chance.choice([*NAMESPACES])
    options = {"labels": {"app": chance.choice("xyz")}, "pod_spec": spec}
    return objects.pod(name, namespace, node=node, phase=phase, **options)


def newcomer(chance, name, nodes):
    starters = [
        container(chance, f"init-{n}", **sometimes(chance, 0.5, restartPolicy="Always"))
        for n in range(chance.randrange(3))
    ]
    affinity = sometimes(
        chance,
        0.25,
        nodeAffinity={REQUIRED: {"nodeSelectorTerms": [node_term(chance, nodes) for _ in range(chance.randint(1, 2))]}},
    )
    affinity |= sometimes(chance, 0.3, podAntiAffinity={REQUIRED: [pod_term(chance)]})
    affinity |= sometimes(chance, 0.2, podAffinity={REQUIRED: [pod_term(chance) for _ in range(chance.randint(1, 2))]})
    spec = {
        "containers": [container(chance, "main", **sometimes(chance, 0.4, ports=host_port(chance)))],
        "initContainers": starters,
        "affinity": affinity,
        **sometimes(chance, 0.2, runtimeClassName="heavy"),
        **sometimes(chance, 0.15, nodeSelector={ZONE: "b"}),
    }
    # Nothing tolerates a cordon here: the scheduler would let it in, and we on purpose would not.
    tolerations = chance.choice(
        [[], ["pool=db"], ["pool=web"], ["pool:NoExecute"], [{"key": "pool", "operator": "Exists"}]]
    )
    claims = sometimes(chance, 0.2, claims=[f"in-{chance.choice('ab')}"])
    return objects.pod(
        name, "fit-a", labels={"app": chance.choice("xyz")}, pod_spec=spec, tolerations=tolerations, **claims
    )


def random_node(chance, name):
    cores = chance.choice([2, 3, 4])
    taints = chance.choice([[], [], [], ["pool=db"], ["pool=web:NoExecute"], ["pool=web:PreferNoSchedule"]])
    options = {
        "zone": chance.choice(["a", "a", "b", "b", None]),
        "cordoned": chance.random() < 0.1,
        "pods": chance.choice([2, 9, 9, 9]),
    }
    return objects.node(name, cpu=str(cores), memory="3Gi", taints=taints, labels={"cores": str(cores)}, **options)


def scheduled(cluster, pod):
    """The node that the scheduler chose, or once it has found none, its reasons."""

    def decided():
        live = cluster.get(pod)
        reasons = [
            each["message"] for each in live["status"].get("conditions", []) if each.get("reason") == "Unschedulable"
        ]
        return (live["spec"].get("nodeName"), reasons) if "nodeName" in live["spec"] or reasons else None

    return cluster.wait_for(decided, "the scheduler")


def remove(cluster, *manifests):
    for manifest in manifests:
        cluster.delete(manifest, grace=0)


def surroundings(cluster):
    made = [cluster.apply(objects.namespace(name, labels=labels)) for name, labels in NAMESPACES.items()]
    heavy = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "heavy"}, "handler": "heavy"}
    cluster.request("POST", "/apis/node.k8s.io/v1/runtimeclasses", heavy | {"overhead": {"podFixed": {"cpu": "750m"}}})
    for zone in "ab":
        made.append(cluster.create(objects.pv(f"disk-{zone}", node_labels={ZONE: zone})))
        claim = cluster.create(objects.pvc(f"in-{zone}", "fit-a", volume=f"disk-{zone}"))
        cluster.wait_for(lambda claim=claim: cluster.get(claim)["status"]["phase"] == "Bound", "the claim to bind")
        made.append(claim)
    return made


def disagreement(cluster, snapshot, manifest):
    pod = cluster.create(manifest)
    view, (theirs, reasons) = KINDS["Pod"].convert(pod), scheduled(cluster, pod)
    remove(cluster, pod)
    ours = find_node(view, snapshot)
    if theirs:
        obstacle = Filters(view, snapshot, ()).obstacle(snapshot.nodes[theirs])
        return ours, obstacle or (None if isinstance(ours, Node) else f"the scheduler chose {theirs}")
    return ours, f"we chose {ours.name}, and the scheduler says {reasons}" if isinstance(ours, Node) else None


def test_a_pod_fits_somewhere_exactly_when_the_scheduler_places_it(cluster):
    chance, seen, fixed = random.Random(2), Counter(), surroundings(cluster)
    for scene in range(14):
        names = [f"fit-{scene}-{n}" for n in range(3)]
        nodes = cluster.create_all(*(random_node(chance, name) for name in names))
        residents = cluster.create_all(*(resident(chance, f"r{scene}-{n}", names[n % 3]) for n in range(5)))
        snapshot = Snapshot(KINDS[each["kind"]].convert(each) for each in (*fixed, *nodes, *residents))
        for number in range(15):
            manifest = newcomer(chance, f"p{scene}-{number}", names)
            found = []

            def agrees(manifest=manifest, snapshot=snapshot, found=found):
                # The scheduler's own cache can be a moment behind the scene, and nothing tells when it has caught up.
                ours, fault = disagreement(cluster, snapshot, manifest)
                assert not fault, f"{name_of(manifest)}: {fault}; {manifest['spec']}"
                found[:] = ["fits"] if isinstance(ours, Node) else ours
                return True

            cluster.wait_for(agrees, "the scheduler and nodeFit to agree")
            seen.update(found)
        remove(cluster, *residents, *nodes)
    assert seen["fits"] > 50, seen
    assert len(seen) == 11, f"every obstacle should have decided a case: {seen}"
