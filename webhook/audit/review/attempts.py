"""An attempt: a run of requests for a pod, and what came of it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import inf
from typing import Literal

from msgspec import Struct

from webhook.audit.review.collector import Collector, Fate, PodHistory, Removal
from webhook.audit.review.runs import IDLE, SKEW, Effect, Mark, Run, reconcile
from webhook.model.verdict import RECONCILER

Result = Literal["evicted", "unguarded", "abandoned", "allowed", "held", "rejected", "missing", "wouldEvict", "dryRun"]
Span = tuple[float, float]

# How long after a removal the guard normally has recorded it.
_PROMPTLY = 60.0
# A second removal this soon is taken for a repeat, not for that of a new pod with the same name.
_REPEATED_WITHIN = 10.0


class Attempt(Struct, gc=False):
    pod: PodHistory
    user: str | None
    departing: bool
    dry_run: bool
    run: Run
    fate: Fate | None = None

    @property
    def end(self) -> float:
        # An allow is known to be abandoned only some time later, and nothing happened in between.
        return max(self.run.last, self.fate.time) if self.fate and self.gone else self.run.last

    @property
    def gone(self) -> bool:
        return self.fate is not None and self.fate.outcome != "abandoned"

    @property
    def result(self) -> Result:
        run = self.run
        if self.dry_run:
            return "wouldEvict" if self.user == RECONCILER and run.last_allow > run.last_refusal else "dryRun"
        if self.fate and self.gone:
            return "evicted" if self.fate.outcome == "evicted" else "unguarded"
        if run.last_refusal > run.last_allow:
            return "held" if run.last_hold > run.last_reject else "rejected"
        if self.fate and self.fate.time >= run.last_allow:
            return "abandoned"
        return "allowed" if self.pod.uid else "missing"

    def marks(self, effect: Effect) -> Iterator[tuple[str, str, Mark]]:
        """The rule, the way out if any, and the mark."""
        return ((rule, way, mark) for (kind, rule, way), mark in sorted(self.run.marks.items()) if kind == effect)

    @property
    def blockers(self) -> dict[str, Mark]:
        """The rules that refused the last request."""
        last_answer = max(self.run.last_refusal, self.run.last_allow)
        return {rule: mark for rule, _, mark in self.marks("refused") if mark.last >= last_answer}

    @property
    def hold(self) -> Span | None:
        """From the first refusal to the allow that followed the last, or to the last if none did."""
        run = self.run
        if run.first_refusal == inf:
            return None
        allows = (time for time in (run.first_allow, run.last_allow) if run.last_refusal <= time < inf)
        return run.first_refusal, next(allows, run.last_refusal)

    def hold_by(self, mark: Mark) -> Span:
        """The part of the hold for which one rule answers."""
        hold = self.hold
        return mark.first, hold[1] if hold and mark.last >= self.run.last_refusal else mark.last


def covered(spans: Iterable[Span | None]) -> float:
    """The seconds during which at least one of the spans lasted."""
    total, reached = 0.0, -inf
    for start, end in sorted(span for span in spans if span):
        total += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return total


def find_attempts(collected: Collector) -> list[Attempt]:
    """All attempts in the window, oldest first."""
    namesakes: dict[tuple[str, str], list[PodHistory]] = defaultdict(list)
    for pod in collected.pods.values():
        namesakes[pod.namespace, pod.name].append(pod)
    attempts = []
    for name in namesakes.keys() | collected.removals.keys():
        pods = namesakes[name]
        for pod in pods:
            _settle_fates(pod)
        _attribute(sorted(collected.removals.get(name, ())), pods, name)
        for pod in pods:
            attempts += _attempts_on(pod, collected.since, collected.until)
    _infer_clusters([attempt.pod for attempt in attempts], {record.cluster for record in collected.controls})
    return sorted(attempts, key=lambda each: (each.run.first, each.pod.namespace, each.pod.name, each.user or ""))


def _settle_fates(pod: PodHistory) -> None:
    """Leave, in order of time, the abandoned allows and at most one way in which the pod went."""
    fates = sorted(pod.fates, key=lambda fate: fate.time)
    went = [fate for outcome in ("evicted", "unguarded") for fate in fates if fate.outcome == outcome]
    if pod.api_eviction:
        went.append(pod.api_eviction)
    pod.fates = [fate for fate in fates if fate.outcome == "abandoned"] + went[:1]


def _attribute(removals: list[Removal], pods: list[PodHistory], name: tuple[str, str]) -> None:
    """Match the API server's removals, which name a pod but not its UID, with the pods that had that name."""
    went = sorted((pod for pod in pods if _went(pod)), key=lambda pod: pod.fates[-1].time)
    previous = -inf
    for pod in went:
        fate = pod.fates[-1]
        near = [each for each in removals if max(previous, fate.time - IDLE) < each.time <= fate.time + SKEW]
        previous = fate.time
        if fate.outcome == "evicted":
            # With failurePolicy: Ignore, the API server may have stopped waiting for the guard's answer.
            near = [each for each in near if each.how == "evicted" and not pod.api_eviction]
        prompt = [each for each in near if each.time >= fate.time - _PROMPTLY]
        candidates = prompt or (near[-1:] if fate.outcome == "unguarded" else [])
        # Whoever repeats a removal finds the pod already going.
        if cause := min(candidates, key=lambda each: (each.how != fate.how, each.time), default=None):
            pod.fates[-1] = Fate(cause.time, "unguarded", cause.user, fate.departing, cause.how)
            removals = [each for each in removals if each not in candidates]
    repeats_until = -inf
    for removal in removals:
        if removal.time <= repeats_until:
            continue
        asked_for = [
            (run.last, index, departing)
            for index, pod in enumerate(pods)
            if pod.uid and not _went(pod)
            for (_, departing, dry_run), runs in (*pod.runs.items(), *pod.api_runs.items())
            for run in runs
            if not dry_run and run.first <= removal.time <= run.last + IDLE
        ]
        _, index, departing = max(asked_for, default=(0, None, False))
        fate = Fate(removal.time, "unguarded", removal.user, departing, removal.how)
        if index is None and removal.how == "evicted":
            pods.append(PodHistory(*name, fates=[fate]))
        # A deletion is routine, unless it takes a pod that a drain could not evict.
        elif index is not None and (removal.how == "evicted" or (departing and _never_allowed(pods[index]))):
            pods[index].fates.append(fate)
        else:
            continue
        repeats_until = removal.time + _REPEATED_WITHIN


def _went(pod: PodHistory) -> bool:
    return bool(pod.fates) and pod.fates[-1].outcome != "abandoned"


def _never_allowed(pod: PodHistory) -> bool:
    groups = (*pod.runs.items(), *pod.api_runs.items())
    return not any(run.allowed for (_, _, dry_run), runs in groups if not dry_run for run in runs)


def _attempts_on(pod: PodHistory, since: float, until: float) -> list[Attempt]:
    attempts = [
        Attempt(pod, *key, run)
        for key in pod.runs | pod.api_runs
        for run in reconcile(pod.runs.get(key, []), pod.api_runs.get(key, []))
    ]
    for fate in pod.fates:
        if not since <= fate.time <= until:
            continue
        allowed = [each for each in attempts if not each.dry_run and each.run.first_allow <= fate.time + SKEW]
        if allowed and fate.outcome != "unguarded":
            max(allowed, key=lambda each: (each.user == fate.user, each.run.first_allow)).fate = fate
        else:
            attempts.append(Attempt(pod, fate.user, fate.departing, False, Run(fate.time, fate.time), fate))
    return attempts


def _infer_clusters(pods: list[PodHistory], others: set[str]) -> None:
    """The API server's log does not name its cluster. If ours name only one, it is that one."""
    names = ({pod.cluster for pod in pods} | others) - {""}
    if len(names) == 1:
        (name,) = names
        for pod in pods:
            pod.cluster = name
