"""A drain of every node in turn under traffic and a policy of the user's own: without the guard, and with it."""

from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from sandbox import objects
from sandbox.chaos.findings import Findings
from sandbox.chaos.limits import Limits
from sandbox.control_plane.actions import names
from sandbox.control_plane.client import Json
from sandbox.installed.replica import policy_text
from sandbox.real import shop
from sandbox.real.stage import Stage
from sandbox.real.traffic import Traffic, fetch

_REQUESTS_A_SECOND, _LEAST_A_SECOND = 20, 10
# Longer than the Job runs, so that it is not what the control waits for.
_CONTROL_TIMEOUT = "--timeout=45s"


class _Outcome(NamedTuple):
    finished: bool
    traffic: dict[str, Traffic]
    job_succeeded: bool
    findings: Findings

    @property
    def requests(self) -> str:
        return ", ".join(f"{name} {each}" for name, each in self.traffic.items())


def control(stage: Stage) -> None:
    stage.say("The control: a rolling drain with no guard")
    outcome = _roll(stage, "control", _CONTROL_TIMEOUT)
    failed = any(each.failed for each in outcome.traffic.values())
    stage.expect(
        failed or not outcome.finished, f"it {'finished' if outcome.finished else 'stalled'}; {outcome.requests}"
    )
    broken = sorted({violation.rule for violation in outcome.findings.violations})
    stage.say(f"          the Job {'finished' if outcome.job_succeeded else 'failed'}; the checker flags {broken}")
    stage.clear("control")


def guarded(stage: Stage) -> None:
    stage.say("A rolling drain of all nodes")
    stage.start_afresh("drain", {"policy": policy_text(shop.POLICY)})
    before, since = names(stage.guard_pods()), objects.now()
    outcome = _roll(stage, "shop")
    stage.expect(outcome.finished, "kubectl drained every node")
    traffic = outcome.traffic.values()
    well = all(not each.failed and each.per_second >= _LEAST_A_SECOND for each in traffic)
    stage.expect(well, f"{outcome.requests}")
    stage.expect(outcome.job_succeeded, "the Job finished, with its first pod")
    findings = outcome.findings
    stage.expect(
        not findings.violations and findings.judged["order"] >= len(stage.nodes),
        f"{findings.judged['order']} agents went last, and {findings.evictions} evictions broke no rule "
        f"{findings.violations or ''}",
    )
    stage.expect(not set(before) & set(names(stage.guard_pods())), "every pod of the guard was replaced")
    _review(stage, since, findings.evictions)
    stage.clear("shop")


def _roll(stage: Stage, namespace: str, *flags: str) -> _Outcome:
    cluster, nodes = stage.cluster, list(stage.nodes)
    urls = shop.open_shop(cluster, namespace, nodes)
    job = shop.start_job(cluster, namespace, nodes[0])
    with ExitStack() as clients:
        traffic = {
            name: clients.enter_context(Traffic(partial(fetch, url), _REQUESTS_A_SECOND)) for name, url in urls.items()
        }
        finished = all(stage.drain(node, *flags) for node in nodes)
        for name in shop.SERVICES:
            cluster.wait_ready(cluster.get("Deployment", name, namespace))
    limits = Limits(
        replicas={f"{namespace}/web": shop.SERVICES["web"]},
        unavailable=1,
        budgets={f"{namespace}/invoices": 1},
        goes_last={f"{namespace}/agent"},
        replaced_first={f"{namespace}/invoices"},
    )
    status = cluster.get(job)["status"]
    return _Outcome(
        finished, traffic, status.get("succeeded") and not status.get("failed"), stage.judge(namespace, limits)
    )


def _review(stage: Stage, since: str, evictions: int) -> None:
    """With no file, so from the history."""

    def is_whole(review: Json) -> bool:
        return review["totals"]["evicted"] >= evictions and all(drain["ending"] for drain in review["items"])

    review = stage.audit("--since", since, until=is_whole)
    drains = sorted(review["items"], key=lambda drain: drain["start"])
    told = [(drain["node"], drain["callers"], drain["left"], drain["orderLost"]) for drain in drains]
    stage.expect(told == [(node, ["operator"], [], False) for node in stage.nodes], f"audit lists the drains: {told}")
    held_by = {each["rule"] for each in drains[0]["heldBy"]}
    stage.expect(held_by >= {rule["name"] for rule in shop.POLICY["rules"]}, f"what held the first: {sorted(held_by)}")
    evicted, detaches = review["totals"]["evicted"], sum(drain["detaches"] for drain in drains)
    stage.expect(evicted == evictions and detaches, f"{evicted} evictions, and {detaches} pods replaced first")
    stage.expect(review["coverage"]["complete"], f"and no gap {review['coverage']['gaps'] or ''}")
    stage.show("audit", "--since", since)
