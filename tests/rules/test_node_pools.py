"""`nodeFit` looks at one node of a pool. The answer must be that of a look at each, also after nodes change."""

import random

import pytest

from sandbox import objects
from tests.support.placements import NAMESPACES, ZONE, newcomer, random_node, resident
from webhook.model.kinds import KINDS
from webhook.model.selectors import parse_selector
from webhook.model.snapshot import Snapshot
from webhook.rules.node_fit.filters import Filters


def view(manifest):
    return KINDS[manifest["kind"]].convert(manifest)


@pytest.mark.parametrize("seed", range(5))
def test_a_node_is_judged_in_its_pool_as_it_is_alone(seed):
    chance, names = random.Random(seed), [f"n{number}" for number in range(30)]
    manifests = [objects.namespace(name, labels=labels) for name, labels in NAMESPACES.items()]
    for zone in "ab":
        manifests.append(objects.pv(f"disk-{zone}", node_labels={ZONE: zone}))
        manifests.append(objects.pvc(f"in-{zone}", "fit-a", volume=f"disk-{zone}"))
    manifests += [random_node(chance, name) for name in names]
    manifests += [resident(chance, f"r{number}", chance.choice(names)) for number in range(10)]
    snapshot = Snapshot(map(view, manifests))
    for _ in range(100):
        changed = random_node(chance, chance.choice(names))
        changed["status"]["conditions"] = [objects.condition("Ready", chance.random() < 0.8)]
        snapshot.put(view(changed))
        among = parse_selector(chance.choice(["", "", "cores!=2"]))
        filters = Filters(view(newcomer(chance, "new", names)), snapshot, (), among)
        assert list(filters.obstacles(names)) == [next(filters.obstacles([name])) for name in names]


def test_nodes_that_come_and_go_leave_no_growing_trace():
    snapshot, keys = Snapshot([view(objects.node("stays"))]), frozenset(["kubernetes.io/hostname"])
    for number in range(50):
        snapshot.put(view(objects.node(f"n{number}")))
        assert snapshot.pools.by_labels(keys)[f"n{number}"] != snapshot.pools.by_labels(keys)["stays"]
        snapshot.remove("Node", "", f"n{number}")
    assert len(snapshot.pools.by_labels(keys).numbers) <= 2
