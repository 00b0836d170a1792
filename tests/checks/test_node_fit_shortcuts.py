"""What spares `nodeFit` work on a large cluster must not change its answer."""

import random
from collections import Counter

import pytest
from msgspec.structs import replace

from sandbox import objects
from tests.support.placements import (
    HOST,
    NAMESPACES,
    REQUIRED,
    ZONE,
    newcomer,
    random_node,
    resident,
    spreading_newcomer,
)
from webhook.model.kinds import KINDS
from webhook.model.objects import Node, Owner
from webhook.model.selectors import EVERYTHING, parse_selector
from webhook.model.snapshot import Snapshot
from webhook.scheduling.arrivals import Arrivals
from webhook.scheduling.filters import Filters
from webhook.scheduling.placing import MOST_PLACED_EXACTLY, expected_arrivals
from webhook.scheduling.search import find_node, has_nodes_to_spare


def view(manifest):
    return KINDS[manifest["kind"]].convert(manifest)


def random_cluster(chance, names):
    manifests = [objects.namespace(name, labels=labels) for name, labels in NAMESPACES.items()]
    for zone in "ab":
        manifests.append(objects.pv(f"disk-{zone}", node_labels={ZONE: zone}))
        manifests.append(objects.pvc(f"in-{zone}", "fit-a", volume=f"disk-{zone}"))
    manifests += [random_node(chance, name) for name in names]
    manifests += [resident(chance, f"r{number}", chance.choice(names)) for number in range(10)]
    return Snapshot(map(view, manifests))


@pytest.mark.parametrize("seed", range(5))
def test_a_node_is_judged_in_its_pool_as_it_is_alone_also_after_changes(seed):
    chance, names = random.Random(seed), [f"n{number}" for number in range(30)]
    snapshot = random_cluster(chance, names)
    for _ in range(200):
        changed = random_node(chance, chance.choice(names))
        changed["status"]["conditions"] = [objects.condition("Ready", chance.random() < 0.8)]
        snapshot.put(view(changed))
        among = parse_selector(chance.choice(["", "", "cores!=2"]))
        expected = [(view(newcomer(chance, "ahead", names)), snapshot.nodes[chance.choice(names)])]
        filters = Filters(view(newcomer(chance, "new", names)), snapshot, Arrivals(expected), among)
        assert list(filters.obstacles(names)) == [next(filters.obstacles([name])) for name in names]


def test_the_domains_that_are_kept_for_a_spread_constraint_follow_the_nodes():
    chance, names = random.Random(1), [f"n{number}" for number in range(4)]
    snapshot = random_cluster(chance, names)
    pods = [view(spreading_newcomer(chance, f"p{number}", "fit-a")) for number in range(30)]
    for _ in range(15):
        snapshot.put(view(random_node(chance, chance.choice(names))))
        for pod in pods:
            fresh = Snapshot([*snapshot.nodes.values(), *snapshot.pods])
            assert find_node(pod, snapshot) == find_node(pod, fresh)


def test_a_pod_with_nodes_to_spare_fits_after_all_those_ahead_of_it():
    chance, names, seen = random.Random(1), [f"n{number}" for number in range(8)], Counter()
    for _ in range(60):
        snapshot = random_cluster(chance, names)
        for _ in range(25):
            pod, *ahead = (view(newcomer(chance, f"p{number}", names)) for number in range(chance.randint(2, 4)))
            fits = isinstance(find_node(pod, snapshot, expected_arrivals(ahead, snapshot)), Node)
            spare = has_nodes_to_spare(pod, snapshot, ahead, EVERYTHING)
            assert fits or not spare
            seen[spare, isinstance(find_node(pod, snapshot), Node), fits] += 1
    assert seen[True, True, True] > 100, seen
    assert seen[False, True, False] > 20, seen


def test_many_pods_are_placed_where_a_search_of_every_node_puts_them_one_by_one():
    chance, names, seen = random.Random(2), [f"n{number}" for number in range(10)], Counter()
    for _ in range(40):
        snapshot = random_cluster(chance, names)
        manifests = [newcomer(chance, f"p{number}", names) for number in range(12)]
        manifests += [spreading_newcomer(chance, f"s{number}", "fit-a") for number in range(6)]
        pods = [*map(view, manifests), *chance.sample(list(snapshot.pods), 4)]
        pods = [replace(pod, controller=Owner(uid=pod.uid)) for pod in chance.sample(pods, len(pods))]
        one_by_one = []
        for pod in pods:
            if fits := isinstance(node := find_node(pod, snapshot, Arrivals(one_by_one)), Node):
                one_by_one.append((pod, node))
            seen[fits] += 1
        assert list(expected_arrivals(pods, snapshot)) == one_by_one
    assert min(seen[True], seen[False]) > 100, seen


@pytest.mark.parametrize(
    ("crowd_cpu", "sibling_ahead", "fits"), [("10m", False, True), ("40m", False, False), ("10m", True, False)]
)
def test_a_crowd_still_takes_its_room_and_a_sibling_in_it_still_closes_its_zone(crowd_cpu, sibling_ahead, fits):
    term = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": ZONE}
    web = {"labels": {"app": "web"}, "pod_spec": {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}}
    judged = view(objects.pod("web-0", requests={"cpu": "1"}, **web))
    ahead = [view(objects.pod(f"p{n}", requests={"cpu": crowd_cpu})) for n in range(MOST_PLACED_EXACTLY + 80)]
    ahead += [view(objects.pod("web-1", **web))] * sibling_ahead
    snapshot = Snapshot(view(objects.node(name, zone="a", cpu="4")) for name in ("n1", "n2"))

    expected = expected_arrivals(ahead, snapshot, judged=judged)

    assert list(expected) == list(expected_arrivals(ahead, snapshot))
    assert isinstance(find_node(judged, snapshot, expected), Node) == fits


@pytest.mark.parametrize(("topology", "spare"), [(HOST, True), (ZONE, False)])
def test_a_pod_ahead_may_close_its_whole_zone(topology, spare):
    term = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": topology}
    ahead = view(objects.pod("loner", pod_spec={"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}))
    snapshot = Snapshot(view(objects.node(name, zone="a")) for name in ("n1", "n2"))
    assert has_nodes_to_spare(view(objects.pod("web", labels={"app": "web"})), snapshot, [ahead], EVERYTHING) == spare


def test_a_sibling_that_fits_nowhere_does_not_cost_a_smaller_one_its_place():
    pods = [
        view(objects.pod(f"web-{number}", owner="StatefulSet/web", requests={"cpu": cpu}))
        for number, cpu in enumerate(["99", "99", "1", "1"])
    ]
    expected = expected_arrivals(pods, Snapshot([view(objects.node("n1", cpu="4"))]))
    assert [pod.name for pod, _ in expected] == ["web-2", "web-3"]


def test_nodes_that_come_and_go_leave_no_growing_trace():
    snapshot, keys = Snapshot([view(objects.node("stays"))]), frozenset([HOST])
    for number in range(50):
        snapshot.put(view(objects.node(f"n{number}")))
        assert snapshot.pools.by_labels(keys)[f"n{number}"] != snapshot.pools.by_labels(keys)["stays"]
        snapshot.remove("Node", "", f"n{number}")
    assert len(snapshot.pools.by_labels(keys).numbers) <= 2
