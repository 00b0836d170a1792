"""Random nodes, and pods that use every constraint that `nodeFit` knows."""

from sandbox import objects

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
