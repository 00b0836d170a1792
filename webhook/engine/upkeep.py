"""What the ledger should let go of, or take note of, as the cluster changes. The guard and a forecast run this list."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from webhook.checks.base import Situation, UpkeepStep, YieldsOnePod
from webhook.checks.registry import CHECKS
from webhook.engine.max_hold import stop_if_satisfied
from webhook.ledger.bypasses import IGNORED_BYPASSES, ends_to_ignore
from webhook.ledger.clocks import SHARED
from webhook.ledger.holds import HOLDS, split_hold_key, stop_on_node
from webhook.ledger.workload_holds import WORKLOAD_HOLDS, stop
from webhook.model.snapshot import Snapshot
from webhook.model.taints import CORDON
from webhook.policy.schema import Policy
from webhook.tenants.acceptance import rule_named
from webhook.tenants.upkeep import expired_tenant_clocks

OFTEN, SELDOM = 0.25, 5.0


class Upkeep(NamedTuple):
    interval: float
    # It follows "cannot" in the log.
    task: str
    steps: Callable[[Situation[Policy]], Iterable[UpkeepStep]]


def upkeep_list() -> list[Upkeep]:
    return [
        Upkeep(OFTEN, "note the bypasses to ignore", bypasses_to_ignore),
        Upkeep(SELDOM, "stop the clocks of workloads that have left", spent_clocks),
        Upkeep(SELDOM, "stop the clocks of rules that no longer hold", satisfied_clocks),
        Upkeep(SELDOM, "stop the clocks of teams' caps", expired_tenant_clocks),
        *(Upkeep(OFTEN, f"keep up {check.key}", check.upkeep) for check in CHECKS if "upkeep" in vars(check)),
    ]


def bypasses_to_ignore(situation: Situation[Policy]) -> Iterator[UpkeepStep]:
    nodes, ignored = situation.snapshot.nodes, situation.ledger[IGNORED_BYPASSES]
    for name in sorted({*ignored, *(name for name, node in nodes.items() if node.bypass or node.rule_bypasses)}):
        ends = ends_to_ignore(nodes[name], ignored, situation.now) if name in nodes else []
        yield IGNORED_BYPASSES.put(name, ends or None)


def spent_clocks(situation: Situation[Policy]) -> Iterator[UpkeepStep]:
    """A workload that has left a node starts afresh with its next pod there."""
    snapshot, present = situation.snapshot, dict[str, set[tuple[str, str]]]()
    for key, (since, *_) in list(situation.ledger[HOLDS].items()):
        if _is_newer_than(snapshot, since):
            continue
        _, node, namespace, workload = split_hold_key(key)
        if node not in present:
            yield None
            pods = (pod for pod in snapshot.pods.on_node(node) if not pod.terminating)
            present[node] = {(pod.namespace, snapshot.workloads.above(pod)[0]) for pod in pods}
        if node != SHARED and (namespace, workload) not in present[node]:
            yield stop_on_node(key, since)


def satisfied_clocks(situation: Situation[Policy]) -> Iterator[UpkeepStep]:
    """A workload's clock stops if the rule would let a pod go by now, although nobody asks."""
    snapshot, ledger, policy, _ = situation
    for key, clock in list(ledger[WORKLOAD_HOLDS].items()):
        rule = rule_named(key.partition(" ")[0], policy, snapshot)
        if (
            rule is None
            or not isinstance(rule.check, YieldsOnePod)
            or not clock["owner"]
            or _is_newer_than(snapshot, clock["since"])
        ):
            continue
        pods = snapshot.pods.owned_by(clock["owner"])
        ready = next((pod for pod in pods if pod.ready and pod.active and not ledger.has(pod.uid)), None)
        if ready is None:
            # With no pods, the controller was deleted or a rollout has replaced it.
            yield None if pods else stop(key, clock["since"])
        else:
            node = snapshot.nodes.get(ready.node)
            cordoned = node and replace(node, cordoned=True, taints=(*node.taints, CORDON))
            yield next(stop_if_satisfied(situation.hypothetical_eviction(ready, cordoned), rule), None)


def _is_newer_than(snapshot: Snapshot, since: float) -> bool:
    """Another replica may have started such a clock for a pod that this one has yet to hear of."""
    return since > snapshot.read_until.get("Pod", math.inf)
