"""A run: one caller's requests for one pod, added up. Adding is commutative, because logs are not in time order."""

import operator
from collections.abc import Callable
from math import inf
from typing import Literal

from msgspec import Struct, structs

# Requests further apart than this belong to different runs, and to different drains. The guard ends a drain likewise.
IDLE = 15 * 60.0
# How far the clocks of replicas and API servers are taken to disagree.
SKEW = 2.0

Effect = Literal["refused", "warned", "wouldRefuse", "lifted"]
# The effect, the rule, and for "lifted" the way out.
MarkKey = tuple[Effect, str, str]


class Mark(Struct, gc=False):
    """One rule's part in a run, in the words of its latest request."""

    first: float
    last: float
    requests: int
    check: str
    message: str
    remedy: str


class Run(Struct, gc=False):
    first: float
    last: float
    marks: dict[MarkKey, Mark] = {}
    allowed: int = 0
    held: int = 0
    rejected: int = 0
    would_hold: int = 0
    would_reject: int = 0
    first_allow: float = inf
    last_allow: float = -inf
    first_refusal: float = inf
    last_hold: float = -inf
    last_reject: float = -inf

    @property
    def requests(self) -> int:
        return self.allowed + self.held + self.rejected

    @property
    def last_refusal(self) -> float:
        return max(self.last_hold, self.last_reject)

    def count(self, verdict: str, would_be: str | None, first: float, last: float, requests: int) -> None:
        if first < self.first:
            self.first = first
        if last > self.last:
            self.last = last
        if verdict == "allow":
            self.allowed += requests
            self.first_allow = min(self.first_allow, first)
            self.last_allow = max(self.last_allow, last)
            if would_be == "hold":
                self.would_hold += requests
            elif would_be == "reject":
                self.would_reject += requests
            return
        if first < self.first_refusal:
            self.first_refusal = first
        if verdict == "hold":
            self.held += requests
            if last > self.last_hold:
                self.last_hold = last
        else:
            self.rejected += requests
            self.last_reject = max(self.last_reject, last)

    def mark(self, key: MarkKey, new: Mark, combine: Callable[[int, int], int] = operator.add) -> None:
        old = self.marks.setdefault(key, new)
        if old is new:
            return
        old.requests = combine(old.requests, new.requests)
        if new.first < old.first:
            old.first = new.first
        if new.last > old.last:
            old.last = new.last
            # The API server's log has no words.
            if new.message:
                old.check, old.message, old.remedy = new.check, new.message, new.remedy

    def absorb(self, other: "Run", combine: Callable[[int, int], int] = operator.add) -> None:
        for names, pick in (
            (("allowed", "held", "rejected", "would_hold", "would_reject"), combine),
            (("first", "first_allow", "first_refusal"), min),
            (("last", "last_allow", "last_hold", "last_reject"), max),
        ):
            for name in names:
                setattr(self, name, pick(getattr(self, name), getattr(other, name)))
        for key, mark in other.marks.items():
            self.mark(key, mark, combine)


def run_at(runs: list[Run], first: float, last: float) -> Run:
    """The run that requests at these times belong to. It is added to `runs`, or joins some of them, if need be."""
    if len(runs) == 1 and runs[0].first - IDLE <= last and first <= runs[0].last + IDLE:
        return runs[0]
    near = [run for run in runs if run.first - IDLE <= last and first <= run.last + IDLE]
    if not near:
        runs.append(Run(first, last))
        return runs[-1]
    for other in near[1:]:
        runs.remove(other)
        near[0].absorb(other)
    return near[0]


def reconcile(ours: list[Run], api: list[Run]) -> list[Run]:
    """One list from the guard's runs and the API server's, which are two accounts of the same requests.

    The logs share no request id. Where both tell of a run, each count is the greater of the two.
    """
    if not ours or not api:
        return ours or api
    spans: list[Run] = []
    for run in (*ours, *api):
        span = run_at(spans, run.first, run.last)
        span.first, span.last = min(span.first, run.first), max(span.last, run.last)
    for span in spans:
        theirs = Run(inf, -inf)
        for total, runs in ((span, ours), (theirs, api)):
            for run in runs:
                if span.first <= run.first <= span.last:
                    total.absorb(run)
        if theirs.requests > span.requests:
            # Their marks are coarser: a way out has no rule there, so ours stands for it.
            known = {way for _, _, way in span.marks if way}
            marks = {key: mark for key, mark in theirs.marks.items() if key in span.marks or key[2] not in known}
            span.absorb(structs.replace(theirs, marks=marks), max)
    return spans
