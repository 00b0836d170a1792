"""From the API's JSON to views: what a pod requests, and objects with odd contents."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from webhook.model.errors import InputError
from webhook.model.kinds import KINDS


def view(kind, **parts):
    """By both routes, which must agree: bytes from a watch, and values from a dump."""
    manifest = {"metadata": {"name": "x"}, **parts}
    decoded = KINDS[kind].decode(json.dumps(manifest).encode())
    assert KINDS[kind].convert(manifest) == decoded
    return decoded


def asks(sidecar=False, **requests):
    return {"resources": {"requests": requests}, **({"restartPolicy": "Always"} if sidecar else {})}


@pytest.mark.parametrize(
    ("spec", "requests"),
    [
        ({}, {}),
        ({"containers": [asks(cpu="1"), asks(cpu="500m", memory="1Ki")]}, {"cpu": 1500, "memory": 1024}),
        (
            {"containers": [asks(cpu=1, memory=9)], "initContainers": [asks(cpu=2, memory=1)]},
            {"cpu": 2000, "memory": 9},
        ),
        ({"containers": [asks(memory=2)], "initContainers": [asks(True, memory=3)]}, {"memory": 5}),
        ({"initContainers": [asks(True, memory=3), asks(memory=4)]}, {"memory": 7}),
        ({"initContainers": [asks(memory=4), asks(True, memory=3)]}, {"memory": 4}),
        ({"containers": [asks(memory=8, gpu=1)], **asks(memory=2, gpu=5)}, {"memory": 2, "gpu": 1}),
        ({**asks(**{"hugepages-2Mi": 4, "cpu": 1}), "overhead": {"cpu": "10m"}}, {"hugepages-2Mi": 4, "cpu": 1010}),
        ({"containers": [asks(cpu="lots", memory="-1"), {"resources": None}]}, {}),
    ],
)
def test_pod_requests(spec, requests):
    assert view("Pod", spec=spec).placement.requests == {**requests, "pods": 1}


_AMOUNTS = st.integers(0, 50)


@given(st.lists(st.tuples(st.booleans(), _AMOUNTS), max_size=5), st.lists(_AMOUNTS, max_size=3), _AMOUNTS)
def test_a_pod_requests_the_most_that_ever_runs_at_once(inits, containers, overhead):
    running, moments = [], []
    for stays, amount in inits:
        running.append(amount)
        moments.append(sum(running))
        if not stays:
            running.pop()
    moments.append(sum(running + containers))
    spec = {
        "initContainers": [asks(stays, memory=str(amount)) for stays, amount in inits],
        "containers": [asks(memory=str(amount)) for amount in containers],
        "overhead": {"memory": str(overhead)},
    }
    assert view("Pod", spec=spec).placement.requests.get("memory", 0) == max(moments) + overhead


@pytest.mark.parametrize("kind", KINDS)
def test_a_name_is_all_that_an_object_needs(kind):
    assert view(kind, novel={"field": [1]}).name == "x"
    with pytest.raises(InputError, match=f"cannot read a {kind}.*name"):
        KINDS[kind].convert({"metadata": {}})
    with pytest.raises(InputError, match=f"cannot read a {kind}"):
        KINDS[kind].decode(b'{"metadata": ')


@pytest.mark.parametrize(
    ("kind", "parts", "attribute", "expected"),
    [
        ("Pod", "status: {phase: Dreaming}", "active", True),
        ("Pod", "status: {conditions: [{type: Ready, status: 'True', lastTransitionTime: null}]}", "ready", True),
        ("Pod", "status: {conditions: [{type: Ready, status: Unknown}]}", "ready", False),
        ("Pod", "status: {startTime: '1970-01-01T01:00:05+01:00'}", "started_at", 5),
        ("Pod", "spec: {volumes: [{name: v, emptyDir: {medium: Memory}}]}", "local_volume", "v"),
        ("Pod", "spec: {volumes: [{name: v, ephemeral: {}}], tolerations: null}", "claims", ()),
        ("Pod", "metadata: {name: x, annotations: {kubernetes.io/config.source: api}}", "static", False),
        ("Pod", "metadata: {name: x, annotations: {kubernetes.io/config.source: file}}", "static", True),
        ("Pod", "metadata: {name: x, ownerReferences: [{kind: A}, {kind: DaemonSet}]}", "taken_by_drain", False),
        ("Node", "status: {conditions: []}", "ready", True),
        ("Node", "status: {conditions: [{type: Ready, status: Unknown}]}", "lost", True),
        ("Node", "spec: {taints: [{key: node.kubernetes.io/out-of-service, effect: Novel}]}", "lost", True),
        ("Node", "metadata: {name: x, annotations: {drainguard.io/bypass-until: soon}}", "bypass", None),
        ("PodDisruptionBudget", "metadata: {name: x, generation: 1}", "status_is_current", False),
        ("PodDisruptionBudget", "spec: {unhealthyPodEvictionPolicy: Novel}", "unhealthy_policy", "Novel"),
        ("PersistentVolumeClaim", "spec: {storageClassName: ''}", "storage_class", None),
        ("Deployment", "spec: {replicas: 0}", "replicas", 0),
        ("Job", "spec: {parallelism: 3}", "replicas", None),
    ],
)
def test_odd_objects(kind, parts, attribute, expected):
    assert getattr(view(kind, **yaml.safe_load(parts)), attribute) == expected


@pytest.mark.parametrize(
    ("selector", "matches"),
    [
        (None, False),
        ({}, True),
        ({"matchLabels": None, "matchExpressions": [{"key": "a", "operator": "Exists", "values": None}]}, True),
        ({"matchExpressions": [{"key": "a", "operator": "Novel"}]}, False),
        ({"matchExpressions": [{"key": "a", "operator": "Gt", "values": ["1"]}]}, False),
    ],
)
def test_a_budgets_selector(selector, matches):
    assert view("PodDisruptionBudget", spec={"selector": selector}).selector.matches({"a": "2"}) is matches
