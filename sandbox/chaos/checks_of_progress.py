"""That nothing was held, or left behind, which should have gone on."""

import math
import re
from functools import partial
from itertools import dropwhile, groupby, pairwise

from sandbox.chaos.findings import Findings
from sandbox.chaos.record import DEFAULT_RULES, EXEMPT, Call
from sandbox.chaos.replay import Replay

# For how long the start of a clock may go unstored, since two faults can last this long.
_LOST_START = 15
_NO_WAY_OUT = {"pdb", "replace-first", f"{DEFAULT_RULES}replace-last-pod"}
# For how long the reconciler first leaves a workload alone whose pod has landed on a tainted node.
_COMEBACK_PAUSE = 300
# Three members in turn take 10 s to come back, and each may meet a fault.
_LONGEST_DEFAULT_HOLD, _LONGEST_RETRY = 60, 10


def drains(run: Replay, findings: Findings) -> None:
    for name, node in run.nodes.items():
        left = [pod.name for pod in run.on_node[name].values()] if node.cordoned else []
        findings.judge("unfinished-drain", left, f"node {name} is cordoned and still has {left}")


def late_yields(run: Replay, findings: Findings) -> None:
    for hold in run.limits.timed_holds:
        for stay in (stay for stay in run.stays.values() if stay.pod.workload == hold.workload):
            # A replica that has yet to hear of the cordon starts no clock, and promises no end.
            timed = (call for call in run.calls_for(stay) if _promises_an_end(call, hold.rule))
            if refusals := list(dropwhile(partial(_may_be_lost, run), timed)):
                first, last = refusals[0].answered, refusals[-1].received
                held = last - first
                # No clock can be shared while the API server restarts, which takes long on a busy machine.
                restarts = run.spans("restart", first, last)
                down = sum(min(span.ended, last) - max(span.begun, first) for span in restarts)
                message = f"{stay.pod.name} was still held after {held:.1f}s, for a limit of {hold.seconds}s"
                findings.judge(hold.check, held - down > hold.seconds + _LOST_START, message)


def default_drains(run: Replay, findings: Findings) -> None:
    """There is always room, so no default rule has cause to hold a pod for long."""
    for stay in (stay for stay in run.stays.values() if stay.pod.workload in run.limits.under_defaults):
        calls = run.calls_for(stay)
        for is_theirs, row in groupby(calls, lambda call: any(rule.startswith(DEFAULT_RULES) for rule in call.rules)):
            if is_theirs:
                # A drain that was given up leaves a pause, and the next one may be held afresh.
                pauses = [later.received - earlier.received for earlier, later in pairwise(row)]
                held = sum(pause for pause in pauses if pause < _LONGEST_RETRY)
                message = f"the default rules held {stay.pod.name} for {held:.0f}s on end"
                findings.judge("default-drain", held > _LONGEST_DEFAULT_HOLD, message)


def ways_out(run: Replay, findings: Findings) -> None:
    for stay in run.stays.values():
        for call in run.calls_by_name(stay.pod):
            start, end = call.received - run.limits.stale_after, call.answered
            if not stay.arrived <= start <= call.received <= stay.left:
                continue
            nodes, skew = run.node_states(stay.pod.node, start, end), run.skew(start, end)
            # A replica whose cache is stale may not know of the node's state. It needs no cache to know the caller.
            by_node = "guard" not in call.rules and all(n.lost or n.bypassed_until > end + skew for n in nodes)
            if call.user == EXEMPT or by_node:
                message = f"at {end:.2f}, {stay.pod.name} had a way out, and was refused: {call.message}"
                findings.judge("way-out", call.rules - _NO_WAY_OUT, message)


def tainted_nodes(run: Replay, findings: Findings) -> None:
    """The run takes a taint off when the node is clear, or else when its patience ends."""
    taints = [(node, start, end) for node in run.nodes for start, end in _times_tainted(run, node)]
    stays = [stay for stay in run.stays.values() if stay.pod.workload in run.limits.reconciled]
    comebacks = [
        stay
        for node, start, end in taints
        for stay in stays
        if stay.pod.node == node and start - run.limits.stale_after <= stay.arrived <= end
    ]
    for node, start, end in taints:
        paused = {stay.pod.workload for stay in comebacks if start - _COMEBACK_PAUSE < stay.arrived < end}
        left = [s.pod for s in stays if s.pod.node == node and s.arrived < start and end < s.left]
        overdue = [pod.name for pod in left if pod.workload not in paused and end - start >= run.limits.patience]
        findings.judge("reconciler", overdue, f"after {end - start:.0f}s with a taint, {node} still has {overdue}")


def detached_pods(run: Replay, findings: Findings) -> None:
    for workload in run.limits.replaced_first:
        pods = [pod for pods in run.on_node.values() for pod in pods.values() if pod.workload == workload]
        staying = [f"{pod.name}{' (detached)' * pod.detached}" for pod in pods if not pod.terminating]
        wrong = len(staying) != 1 or any(pod.detached and not pod.terminating for pod in pods)
        findings.judge("detached-pod", wrong, f"{workload} wants one pod, and ends with {staying}")


def certificates(run: Replay, findings: Findings) -> None:
    for call in run.evidence.calls:
        findings.judge("certificate", "x509:" in call.message, f"at {call.answered:.2f}: {call.message}")


def _promises_an_end(call: Call, rule: str) -> bool:
    return bool(re.search(rf"(denied the request: |\n){rule}.* yields? .*in \d", call.message))


def _may_be_lost(run: Replay, call: Call) -> bool:
    """A clock starts over if the replica that started it dies before it can write the ledger."""
    return bool(run.spans("kill", call.answered, call.answered + _LOST_START))


def _times_tainted(run: Replay, node: str) -> list[tuple[float, float]]:
    times, start = [], math.inf
    for state, change in run.node_changes(node):
        if state.tainted:
            start = min(start, change.earliest)
        elif start < math.inf:
            times.append((start, change.latest))
            start = math.inf
    return times
