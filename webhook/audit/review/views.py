"""The views of a review, as the items of `-o json`. Fields are added to these, but never changed or removed."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from webhook.audit.review.attempts import Attempt, covered
from webhook.audit.review.drains import Drain, count_pods
from webhook.audit.review.runs import Effect, Mark
from webhook.audit.review.summary import Review
from webhook.model.times import format_time

Item = dict[str, Any]


def document(review: Review, by: str) -> Item:
    first, last = map(_time, review.period) if review.period else (None, None)
    return {
        "kind": "DrainGuardAuditReview",
        "v": 1,
        "by": by,
        "input": {"first": first, "last": last, **msgspec.to_builtins(review.intake)},
        "totals": {"drains": len(review.drains), **tally(review.attempts)},
        "items": VIEWS[by](review),
    }


def tally(attempts: list[Attempt]) -> Item:
    real = [attempt for attempt in attempts if not attempt.dry_run]
    return {
        "pods": count_pods(real),
        "evicted": sum(attempt.result == "evicted" for attempt in real),
        "unguarded": sum(attempt.result == "unguarded" for attempt in real),
        "requests": sum(attempt.run.requests for attempt in real),
        "allows": sum(attempt.run.allowed for attempt in real),
        "holds": sum(attempt.run.held for attempt in real),
        "rejects": sum(attempt.run.rejected for attempt in real),
        "dryRuns": sum(attempt.run.requests for attempt in attempts if attempt.dry_run),
        "heldSeconds": _seconds(covered(attempt.hold for attempt in real)),
    }


def _drain(drain: Drain) -> Item:
    return {
        "cluster": drain.cluster,
        "node": drain.node,
        "callers": drain.callers,
        "start": _time(drain.start),
        "end": _time(drain.end),
        "seconds": _seconds(drain.end - drain.start),
        "ending": drain.ending,
        **tally(drain.attempts),
        "left": [f"{attempt.pod.namespace}/{attempt.pod.name}" for attempt in drain.left],
        "heldBy": [
            {"rule": hold.rule, "seconds": _seconds(hold.seconds), "pods": hold.pods, "requests": hold.requests}
            | _words(hold.latest)
            for hold in drain.holds
        ],
        "attempts": list(map(_attempt, drain.attempts)),
    }


def _attempt(attempt: Attempt) -> Item:
    return {
        "time": _time(attempt.end),
        **_subject(attempt),
        "result": attempt.result,
        "start": _time(attempt.run.first),
        "departing": attempt.departing,
        "requests": attempt.run.requests,
        "heldSeconds": _seconds(covered([attempt.hold])),
        "heldBy": [rule for rule, _, _ in attempt.marks("refused")],
        "waysOut": sorted({way for _, way, _ in attempt.marks("lifted")}),
    }


def _by_rule(review: Review) -> list[Item]:
    effects: tuple[Effect, ...] = ("refused", "warned", "wouldRefuse", "lifted")
    marked: dict[str, list[tuple[Effect, Attempt, Mark]]] = defaultdict(list)
    for effect in effects:
        for attempt, rule, _, mark in _marks(review, effect):
            if rule:
                marked[rule].append((effect, attempt, mark))
    items = []
    for rule, marks in marked.items():
        holds = [attempt.hold_by(mark) for effect, attempt, mark in marks if effect == "refused"]
        counts: dict[str, int] = {
            effect: sum(mark.requests for kind, _, mark in marks if kind == effect) for effect in effects
        }
        items.append(
            {"rule": rule, "pods": count_pods(attempt for _, attempt, _ in marks), **counts}
            | {"heldSeconds": _seconds(covered(holds))}
            | {"longestHoldSeconds": _seconds(max((end - start for start, end in holds), default=0))}
            | _words(max((mark for _, _, mark in marks), key=lambda mark: mark.last))
        )
    return sorted(items, key=lambda item: (-item["heldSeconds"], -item["pods"], item["rule"]))


def _grouped(attempts: Iterable[Attempt], key: Callable[[Attempt], Item]) -> list[Item]:
    groups: dict[tuple[tuple[str, Any], ...], list[Attempt]] = defaultdict(list)
    for attempt in attempts:
        groups[tuple(key(attempt).items())].append(attempt)
    items = []
    for name, group in groups.items():
        rules = {rule for attempt in group if not attempt.dry_run for rule, _, _ in attempt.marks("refused")}
        last = _time(max(attempt.end for attempt in group))
        items.append(dict(name) | tally(group) | {"heldBy": sorted(rules), "last": last})
    return sorted(items, key=lambda item: (-item["heldSeconds"], -item["pods"]))


def _by_caller(review: Review) -> list[Item]:
    return _grouped(review.attempts, lambda attempt: {"caller": attempt.user})


def _by_workload(review: Review) -> list[Item]:
    return _grouped(
        (attempt for attempt in review.attempts if not attempt.dry_run),
        lambda each: {"cluster": each.pod.cluster, "namespace": each.pod.namespace, "workload": each.pod.workload},
    )


def _would_refuse(review: Review) -> list[Item]:
    return [
        {"time": _time(mark.first), **_subject(attempt), "result": attempt.result}
        | {"wouldBe": "reject" if attempt.run.would_reject else "hold", "rule": rule, "requests": mark.requests}
        | _words(mark)
        for attempt, rule, _, mark in _marks(review, "wouldRefuse")
    ]


def _ways_out(review: Review) -> list[Item]:
    return [
        {"time": _time(mark.first), **_subject(attempt), "result": attempt.result}
        | {"way": way, "rule": rule or None, "requests": mark.requests, "check": mark.check, "message": mark.message}
        for attempt, rule, way, mark in _marks(review, "lifted")
    ]


def _unguarded(review: Review) -> list[Item]:
    return [
        {"time": _time(attempt.end), **_subject(attempt), "how": attempt.fate.how, "departing": attempt.departing}
        for attempt in review.attempts
        if attempt.fate and attempt.result == "unguarded"
    ]


def _controls(review: Review) -> list[Item]:
    return [
        {
            "time": _time(record.time.timestamp()),
            "cluster": record.cluster,
            "event": record.event,
            "caller": record.user,
            "node": record.node,
            "namespace": record.namespace,
            "workload": record.workload,
            "until": _time(record.until.timestamp()) if record.until else None,
            "policy": record.policy,
            "message": f"{record.count} lost" if record.event == "recordsDropped" else record.reason or record.message,
        }
        for record in review.controls
    ]


def _marks(review: Review, effect: Effect) -> list[tuple[Attempt, str, str, Mark]]:
    marks = [
        (attempt, rule, way, mark)
        for attempt in review.attempts
        if not attempt.dry_run
        for rule, way, mark in attempt.marks(effect)
        if review.selection.takes_rule(rule)
    ]
    return sorted(marks, key=lambda each: each[3].first)


def _subject(attempt: Attempt) -> Item:
    pod = attempt.pod
    return {
        "cluster": pod.cluster,
        "namespace": pod.namespace,
        "pod": pod.name,
        "podUID": pod.uid,
        "node": pod.node,
        "workload": pod.workload,
        "caller": attempt.user,
    }


def _words(mark: Mark) -> Item:
    return {"check": mark.check, "message": mark.message, "remedy": mark.remedy}


def _time(instant: float) -> str:
    return format_time(instant, "milliseconds")


def _seconds(seconds: float) -> float:
    return round(float(seconds), 3)


VIEWS: dict[str, Callable[[Review], list[Item]]] = {
    "drain": lambda review: list(map(_drain, review.drains)),
    "pod": lambda review: [_attempt(each) for each in sorted(review.attempts, key=lambda attempt: attempt.end)],
    "rule": _by_rule,
    "caller": _by_caller,
    "workload": _by_workload,
    "would-refuse": _would_refuse,
    "way-out": _ways_out,
    "unguarded": _unguarded,
    "control": _controls,
}
