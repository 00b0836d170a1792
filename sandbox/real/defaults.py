"""A drain of every node in turn under traffic, with no policy, label or budget: without the guard, and with it."""

from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from sandbox import objects
from sandbox.chaos.limits import Limits
from sandbox.control_plane.client import Json, Objects
from sandbox.real import shop
from sandbox.real.stage import Stage
from sandbox.real.traffic import Traffic, fetch

_REQUESTS_A_SECOND, _LEAST_A_SECOND = 20, 10
_STAYING_UP = {"invoices": 1, "search": 1, "web": 3}
_MEMBERS, _NO_TWIN, _NO_PRE_STOP = "members", "reports", "hasty"
_SAFE = (*_STAYING_UP, _MEMBERS)
_TOLERANCE = 2.0


class _Outcome(NamedTuple):
    finished: bool
    traffic: dict[str, Traffic]
    # Each eviction that took a workload below its floor.
    below_floor: list[str]


def control(stage: Stage) -> None:
    stage.say("The control: workloads as they ship, and no guard")
    outcome = _roll(stage, "unguarded", _deploy(stage, "unguarded"))
    for name, traffic in outcome.traffic.items():
        stage.expect(traffic.failed or name not in ("invoices", "search"), f"{name} {traffic}")
    stage.expect(any(_MEMBERS in each for each in outcome.below_floor), "the StatefulSet lost its majority")
    stage.clear("unguarded")


def guarded(stage: Stage) -> None:
    stage.say("Workloads as they ship, and the chart with no policy")
    stage.start_afresh("defaults", {})
    urls, since = _deploy(stage, "plain"), objects.now()
    preflight = "preflight", "-n", "plain", "--in-place"
    stage.show(*preflight)
    verdicts = {row["workload"].partition("/")[2]: row["verdict"] for row in stage.command(*preflight)["workloads"]}
    wanted = dict.fromkeys(_SAFE, "safe") | {_NO_TWIN: "down", _NO_PRE_STOP: "dropsRequests"}
    stage.expect(verdicts == wanted, f"preflight says {verdicts}")

    outcome = _roll(stage, "plain", urls)
    stage.expect(outcome.finished, "kubectl drained every node")
    for name, traffic in outcome.traffic.items():
        is_well = not traffic.failed and traffic.per_second >= _LEAST_A_SECOND
        stage.expect(is_well or name not in _SAFE, f"{name} {traffic}")
    stage.expect(not outcome.below_floor, f"the majority was never lost {outcome.below_floor or ''}")

    seen = outcome.traffic[_NO_TWIN].outages()
    outages = _reported_outages(stage, since, len(seen))
    named = {each["workload"] for each in outages}
    stage.expect(named == {f"Deployment/{_NO_TWIN}"}, f"audit reports outages of {sorted(named)}")
    lengths = [each["seconds"] or 0 for each in outages]
    agree = len(seen) == len(lengths) and all(abs(a - b) <= _TOLERANCE for a, b in zip(seen, lengths, strict=True))
    stage.expect(agree, f"of {lengths} seconds, where the client saw {[round(each, 1) for each in seen]}")
    stage.show("audit", "--since", since)
    stage.clear("plain")


def _deploy(stage: Stage, namespace: str) -> dict[str, str]:
    """All on the first node, which is the worst case. Returns each Service's URL."""
    cluster, recreate = stage.cluster, {"strategy": {"type": "Recreate"}}
    shop.make_namespace(cluster, namespace)
    workloads = [
        *(objects.deployment(name, namespace, replicas=n, pod_spec=shop.server()) for name, n in _STAYING_UP.items()),
        objects.stateful_set(_MEMBERS, namespace, replicas=3, pod_spec=shop.server()),
        # With a preStop sleep it would go on answering for that long, since kube-proxy has no other pod to choose.
        objects.deployment(_NO_TWIN, namespace, pod_spec=shop.server(pre_stop=False), spec=recreate),
        objects.deployment(_NO_PRE_STOP, namespace, replicas=2, pod_spec=shop.server(pre_stop=False)),
    ]
    for workload in workloads:
        cluster.deploy(workload, on=list(stage.nodes)[:1])
    return shop.expose(cluster, namespace, (*_SAFE, _NO_TWIN, _NO_PRE_STOP))


def _roll(stage: Stage, namespace: str, urls: dict[str, str]) -> _Outcome:
    cluster, finished = stage.cluster, True
    with ExitStack() as clients:
        traffic = {
            name: clients.enter_context(Traffic(partial(fetch, url), _REQUESTS_A_SECOND)) for name, url in urls.items()
        }
        for node in stage.nodes:
            finished &= stage.drain(node)
            # As if the node took that long to upgrade. It keeps one node's outages apart from the next one's.
            for workload in (*cluster.list("Deployment", namespace), *cluster.list("StatefulSet", namespace)):
                cluster.wait_ready(workload)
            cluster.wait_for(traffic[_NO_TWIN].is_answered, f"{_NO_TWIN} to answer")
    limits = Limits(kept_serving={f"{namespace}/{name}" for name in _SAFE}, majorities={f"{namespace}/{_MEMBERS}": 2})
    violations = stage.judge(namespace, limits).violations
    return _Outcome(finished, traffic, [each.message for each in violations if each.rule == "floor"])


def _reported_outages(stage: Stage, since: str, count: int) -> Objects:
    def is_whole(review: Json) -> bool:
        return sum(each["seconds"] is not None for each in review["items"]) >= count

    review = stage.audit("--since", since, "--by", "outage", until=is_whole)
    return sorted(review["items"], key=lambda each: each["start"])
