"""A node with a replica of the guard loses power. For how long do evictions fail?"""

import time
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

from sandbox.control_plane.actions import is_ready
from sandbox.control_plane.client import Json
from sandbox.installed.replica import NAME
from sandbox.real.stage import Stage
from sandbox.real.supplies import NEW_TAG
from sandbox.real.traffic import Traffic

# In bursts, as from a drain, so that the API server keeps connections to every replica.
_CALLS_A_SECOND, _AT_ONCE = 20, 40
_FIRST_CALLS_A_SECOND = 4
# The webhook's timeout, and then some: a call that went to the dead node has failed by then.
_QUIET = 15


def node_loss(stage: Stage) -> None:
    stage.say("A node with a replica of the guard is killed")
    left_to_kubernetes = _kill_one(stage, "--peer-timeout=0s")
    by_default = _kill_one(stage)
    stage.expect(
        by_default < left_to_kubernetes / 2, f"evictions fail for {by_default:.0f}s, not {left_to_kubernetes:.0f}s"
    )


def _kill_one(stage: Stage, *flags: str) -> float:
    cluster = stage.cluster
    stage.release(NEW_TAG, {"extraArgs": list(flags)}, "--reset-values")
    victim = cluster.wait_for(lambda: _apart(stage), "the replicas to be on two nodes", 120)
    node = stage.nodes[victim["spec"]["nodeName"]]

    def is_out_of_service() -> bool:
        endpoints = (e for each in cluster.list("EndpointSlice", NAME) for e in each.get("endpoints") or ())
        return not any(e["conditions"]["ready"] and e["nodeName"] == node.name for e in endpoints)

    with (
        _on_new_connections(stage) as first_call,
        Traffic(first_call, _FIRST_CALLS_A_SECOND) as first_calls,
        Traffic(stage.probe, _CALLS_A_SECOND, _AT_ONCE) as bursts,
    ):
        cluster.wait_for(lambda: len(bursts.answers) > 5 * _CALLS_A_SECOND, "the first bursts")
        killed_at = time.time()
        node.kill()
        cluster.wait_for(is_out_of_service, "the dead replica to leave the Service", 180)
        noticed_at = time.time()
        cluster.wait_for(lambda: max(bursts.answers).asked > noticed_at + _QUIET, "the later calls")
    how = " ".join(flags) or "by default"
    stage.say(f"          {how}: the replica left the Service after {noticed_at - killed_at:.1f}s")
    lasted = []
    for what, traffic in (("calls in bursts", bursts), ("calls on a new connection", first_calls)):
        lasted.append(max((answer.asked for answer in traffic.failed), default=killed_at) - killed_at)
        stage.say(f"            {len(traffic.failed)} {what} failed, the last made {lasted[-1]:.1f}s after the kill")
    if not flags:
        cluster.wait_for(lambda: _ready_elsewhere(stage, node.name) == 2, "a second replica", 180)
        stage.say(f"            two replicas were Ready again within {time.time() - killed_at:.0f}s")
    node.start()
    node.wait_ready()
    return max(lasted)


@contextmanager
def _on_new_connections(stage: Stage) -> Iterator[Callable[[], str]]:
    """Calls like the first eviction after a quiet spell, for which the API server has no connection to use again.

    It keeps its connections by `clientConfig`, so a copy of the registration gets a new remark in its CA bundle
    before each call.
    """
    cluster, numbers, pod = stage.cluster, count(), "first-in-a-while"
    registration = cluster.get("ValidatingWebhookConfiguration", NAME)
    webhook = registration["webhooks"][0] | {
        "matchConditions": [{"name": "ours", "expression": f"request.name == '{pod}'"}]
    }
    copy = cluster.create(registration | {"metadata": {"name": pod}, "webhooks": [webhook]})

    def call() -> str:
        bundle = b64decode(webhook["clientConfig"]["caBundle"]) + b"# %d\n" % next(numbers)
        config = webhook["clientConfig"] | {"caBundle": b64encode(bundle).decode()}
        cluster.patch(copy, webhooks=[webhook | {"clientConfig": config}])
        return stage.probe(pod)

    yield call
    cluster.delete(copy)


def _apart(stage: Stage) -> Json | None:
    pods = stage.guard_pods()
    return pods[0] if len({pod["spec"]["nodeName"] for pod in pods}) == len(pods) else None


def _ready_elsewhere(stage: Stage, dead: str) -> int:
    return sum(is_ready(pod) and pod["spec"]["nodeName"] != dead for pod in stage.cluster.list("Pod", NAME))
