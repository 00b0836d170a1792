"""The one decision, for the webhook, the reconciler, `explain` and `plan` alike."""

from collections.abc import Callable, Iterable
from typing import Any

from webhook.ledger.drains import DRAIN_PATIENCE
from webhook.ledger.ledger import Ledger
from webhook.model.objects import Node
from webhook.model.snapshot import Snapshot
from webhook.model.times import format_time, format_wait
from webhook.model.verdict import RECONCILER, Action, Charge, Decision, Lift, Reason, Request, Verdict, Way
from webhook.policy.fields import Subject
from webhook.policy.schema import Policy, Protect, Rule
from webhook.rules import draining, pdb, protect, rate, schedule, unavailable
from webhook.rules.case import Case, Finding, bypass_remedy
from webhook.rules.ways_out import apply_max_hold, blanket_way_out, clock_of

# By the check's name in the policy. Each is given the case, the rule's name and its own part of the rule.
CHECKS: dict[str, Callable[[Case, str, Any], Iterable[Finding]]] = {
    "protect": protect.check,
    "rate": rate.check,
    "unavailable": unavailable.check,
    "draining": draining.check,
    "schedule": schedule.check,
}
# How long a `maxHold` clock outlives its last refusal: a drain that is tried once a day must not start it afresh.
_CLOCK_MEMORY = 48 * 3600


def decide(request: Request, snapshot: Snapshot, ledger: Ledger, policy: Policy, now: float) -> Decision:
    """Run every rule, and give every reason."""
    pod = request.pod
    node = request.node or (snapshot.nodes.get(pod.node) if pod else None)
    subject = subject_of(request, node, snapshot)
    tally = _Tally(policy, blanket_way_out(subject, policy, now))
    if request.doubt is not None:
        tally.doubt(request)
    if pod is None:
        return tally.decision()
    workload, replicated_by = snapshot.workloads.above(pod)
    case = Case(pod, node, policy.is_departing(node), workload, replicated_by, snapshot, ledger, now)
    if pod.terminating or request.required_pod_uid not in (None, pod.uid):
        # Nothing will be evicted, and the API server has the right answer.
        return tally.decision(case)
    rules = policy.rules_for(subject)
    if request.doubt is None:
        _run_checks(case, rules, tally)
        if request.user == RECONCILER:
            tally.protect_from_reconciler(case, policy.taints.protect)
    return tally.decision(case, rules)


def subject_of(request: Request, node: Node | None, snapshot: Snapshot) -> Subject:
    pod_labels = request.pod.labels if request.pod else None
    namespace_labels = snapshot.namespace_labels(request.namespace)
    return Subject(request.namespace, request.user, request.groups, pod_labels, namespace_labels, node)


def _run_checks(case: Case, rules: list[Rule], tally: "_Tally") -> None:
    if case.pod.finished:
        for rule in rules:
            for finding in protect.check_finished(case, rule.protect) if rule.protect else ():
                tally.find(case, rule, finding)
        return
    freeze = case.ledger.freeze
    if freeze is not None and freeze.in_force(case.now):
        by = f" by {freeze.user}" if freeze.user else ""
        message = f"evictions are frozen{by} until {format_time(freeze.until)}: {freeze.reason}"
        tally.add(Reason("freeze", "freeze", "Hold", message, "To end it: drainguard unfreeze", freeze.until))
    for rule in rules:
        check, name, settings = rule.check
        for finding in CHECKS[check](case, name, settings):
            tally.find(case, rule, finding)
    if (until := case.ledger.sits_out_until(case.pod.uid, case.now)) is not None:
        message = "the pod was allowed but stayed, so something else refuses it; it sits out a turn"
        remedy = f"Look for another admission webhook. Next try in {format_wait(until - case.now)}"
        tally.add(Reason("guard", "sittingOut", "Hold", message, remedy, until))
    # An eviction that need not wait for the ledger is not held by what the ledger says of the budget either.
    if reason := pdb.check(case, count_reservations=tally.way_out is None):
        tally.reasons.append(reason)


class _Tally:
    """Gathers findings, and applies actions, ways out and the policy's mode to them."""

    __slots__ = ("lifts", "policy", "reasons", "way_out")

    def __init__(self, policy: Policy, way_out: Way | None) -> None:
        self.policy, self.way_out = policy, way_out
        self.reasons: list[Reason] = []
        self.lifts: list[Lift] = []

    def doubt(self, request: Request) -> None:
        remedy = f"This clears by itself. {bypass_remedy(request.pod.node if request.pod else '')}"
        reason = Reason("guard", "cannotKnow", "Hold", f"cannot judge this eviction now: {request.doubt}", remedy)
        if request.user == RECONCILER:
            # No way out lifts `taints.protect`, and we cannot tell whether that applies.
            self.reasons.append(reason)
        else:
            self.add(reason)

    def add(self, reason: Reason) -> None:
        if self.way_out is not None and reason.action != "Warn":
            self._lift(self.way_out, reason)
        else:
            self.reasons.append(reason)

    def find(self, case: Case, rule: Rule, finding: Finding) -> None:
        reason = self._unless_overridden(case, rule.name, rule.action, rule.protect, finding)
        if reason is None:
            return
        if rule.max_hold is not None and case.departing and self.way_out is None:
            held, reason = reason, apply_max_hold(case, reason, rule.max_hold)
            if reason.action == "Warn":
                self._lift("maxHold", held)
        self.add(reason)

    def protect_from_reconciler(self, case: Case, spec: Protect) -> None:
        for finding in protect.check_finished(case, spec) if case.pod.finished else protect.check(case, "taints", spec):
            if reason := self._unless_overridden(case, "taints", "Hold", spec, finding):
                self.reasons.append(reason)

    def _unless_overridden(
        self, case: Case, rule: str, action: Action, spec: Protect | None, finding: Finding
    ) -> Reason | None:
        overridable = finding.overridable and spec is not None and spec.overrides
        if spec is not None and overridable and protect.is_overridden(case.pod, spec):
            if action != "Warn":
                self.lifts.append(Lift("override", rule, finding.check, finding.message))
            return None
        if action == "Warn":
            remedy = ""
        elif spec is not None and overridable:
            remedy = protect.override_remedy(case.pod, spec)
        elif rule == "taints":
            remedy = "Make room for it, or drain the node"
        else:
            remedy = bypass_remedy(case.pod.node)
        return Reason(rule, finding.check, action, finding.message, remedy, finding.clears_at)

    def _lift(self, way: Way, reason: Reason) -> None:
        self.lifts.append(Lift(way, reason.rule, reason.check, reason.message))

    def decision(self, case: Case | None = None, rules: list[Rule] | None = None) -> Decision:
        """Without `rules`, an allow evicts nothing and so costs nothing."""
        refusals: list[Reason] = []
        verdict: Verdict = "allow"
        for reason in self.reasons:
            if reason.action != "Warn":
                refusals.append(reason)
                verdict = "reject" if reason.action == "Reject" or verdict == "reject" else "hold"
        would_be = None
        if self.policy.mode == "Warn":
            verdict, would_be = "allow", verdict
            for reason in refusals:
                if reason.rule != "pdb":
                    self._lift("warnMode", reason)
        if case is None or rules is None:
            workload, departing = (case.workload, case.departing) if case else (None, False)
            return Decision(verdict, tuple(self.reasons), tuple(self.lifts), would_be, workload, departing, None, True)
        return Decision(
            verdict,
            tuple(self.reasons),
            tuple(self.lifts),
            would_be,
            case.workload,
            case.departing,
            charge=_charge(case, rules, self.policy) if verdict == "allow" else None,
            unconditional=self.way_out is not None or would_be is not None or case.pod.finished,
            clocks=_clocks(case, rules, refusals, self.lifts) if verdict != "allow" and case.departing else {},
        )


def _charge(case: Case, rules: list[Rule], policy: Policy) -> Charge:
    if case.pod.finished:
        return Charge({})
    counters = {
        counter: rule.rate.window
        for rule in rules
        if rule.rate and (counter := rate.counter_for(case, rule.name, rule.rate))
    }
    if not draining.is_part_of_drain(case):
        return Charge(counters)
    # A way out lets one pod go. It gives the rest of its node neither a turn nor a start outside the window.
    slots = {
        rule.name: draining.zone_of(case, rule.draining)
        for rule in rules
        if rule.draining and not any(draining.check(case, rule.name, rule.draining))
    }
    closed = tuple(rule.name for rule in policy.rules if rule.schedule and not rule.schedule.at(case.now).open)
    return Charge(counters, slots, closed)


def _clocks(case: Case, rules: list[Rule], refusals: list[Reason], lifts: list[Lift]) -> dict[str, float]:
    yielding = [rule.name for rule in rules if rule.max_hold is not None]
    # A rule that has yielded keeps its clock while another still refuses, or it would begin to hold again.
    names = [reason.rule for reason in refusals] + [lift.rule for lift in lifts if lift.way == "maxHold"]
    return {
        clock_of(case, name): _CLOCK_MEMORY if name in yielding else DRAIN_PATIENCE for name in names if name != "guard"
    }
