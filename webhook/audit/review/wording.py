"""The words and columns that the terminal, CSV and the HTML page share."""

from collections import Counter
from typing import Literal, NamedTuple

from webhook.audit.review.attempts import Attempt
from webhook.audit.review.drains import Drain, count_pods
from webhook.audit.review.views import Item
from webhook.model.times import format_duration, format_time

Tone = Literal["good", "bad", "plain"]

# Of those that a drain left behind.
MOST_PODS_NAMED = 5


class Layout(NamedTuple):
    title: str
    when_empty: str
    # The fields of an item that a table shows, and those that CSV has.
    table: str
    csv: str


_SUBJECT = "time cluster namespace pod podUID node workload caller"
_TALLY = "pods evicted unguarded requests allows holds rejects dryRuns heldSeconds"
LAYOUTS = {
    "drain": Layout("Drains", "No drains.", "", f"cluster node callers start end seconds ending {_TALLY} left heldBy"),
    "pod": Layout(
        "Pods",
        "No eviction requests.",
        "time cluster namespace pod node caller result heldSeconds heldBy waysOut",
        f"{_SUBJECT} result start departing requests heldSeconds heldBy waysOut",
    ),
    "rule": Layout(
        "By rule",
        "No rule refused, warned or was lifted.",
        "rule pods heldSeconds longestHoldSeconds refused warned wouldRefuse lifted message",
        "rule pods refused warned wouldRefuse lifted heldSeconds longestHoldSeconds check message remedy",
    ),
    "caller": Layout(
        "By caller",
        "No eviction requests.",
        "caller pods evicted unguarded holds rejects dryRuns heldSeconds last",
        f"caller {_TALLY} heldBy last",
    ),
    "workload": Layout(
        "By workload",
        "No eviction requests.",
        "cluster namespace workload pods evicted unguarded holds rejects heldSeconds heldBy",
        f"cluster namespace workload {_TALLY} heldBy last",
    ),
    "would-refuse": Layout(
        "What Warn mode would have refused",
        "Warn mode let nothing pass that Enforce would have refused.",
        "time cluster namespace pod node caller wouldBe rule message",
        f"{_SUBJECT} result wouldBe rule requests check message remedy",
    ),
    "way-out": Layout(
        "Ways out that were used",
        "No way out was used.",
        "time cluster namespace pod node caller way rule result message",
        f"{_SUBJECT} result way rule requests check message",
    ),
    "unguarded": Layout(
        "Unguarded evictions",
        "No unguarded evictions.",
        "time cluster namespace pod node workload how caller",
        f"{_SUBJECT} how departing",
    ),
    "control": Layout(
        "Changes to the guard",
        "No policy load, freeze or other change.",
        "time cluster event caller node until message",
        "time cluster event caller node namespace workload until policy message",
    ),
}
_HEADINGS = {
    "heldSeconds": "held",
    "longestHoldSeconds": "longest",
    "heldBy": "held-by",
    "waysOut": "way-out",
    "wouldRefuse": "would-refuse",
    "wouldBe": "would-be",
    "dryRuns": "dry-runs",
}
_TIMES = ("time", "last", "until")
_ENDINGS = {"emptied": "emptied", "backInService": "back in service", "nodeGone": "node gone", "idle": "given up"}


def table(by: str, items: list[Item]) -> tuple[list[str], list[list[str]]]:
    """Headings and rows for a person. The cluster is shown only where there are several."""
    several = len({item.get("cluster") for item in items}) > 1
    fields = [field for field in LAYOUTS[by].table.split() if several or field != "cluster"]
    return [_HEADINGS.get(field, field) for field in fields], [[_cell(f, item[f]) for f in fields] for item in items]


def _cell(field: str, value: str | float | list[str] | None) -> str:
    if isinstance(value, float):
        return lasting(value) if value else ""
    if isinstance(value, list):
        return ",".join(value)
    if value is None:
        return ""
    return f"{str(value)[:19]}Z" if field in _TIMES else str(value)


def lasting(seconds: float) -> str:
    if seconds < 1:
        return "<1s"
    days, rest = divmod(round(seconds) if seconds < 3600 else round(seconds / 60) * 60, 86400)
    return (f"{days}d" if days else "") + (format_duration(rest) if rest else "")


def moment(instant: float) -> str:
    return format_time(instant).replace("T", " ").removesuffix("Z")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def ending(drain: Drain) -> tuple[str, Tone]:
    if drain.ending is None:
        return ("blocked when the log ends", "bad") if drain.stuck else ("no end recorded", "plain")
    words = _ENDINGS.get(drain.ending, drain.ending)
    if drain.stuck:
        return words, "bad"
    if drain.ending == "idle":
        return "no more requests", "plain"
    return words, "good" if drain.ending == "emptied" else "plain"


def pods_moved(attempts: list[Attempt], left: int = 0) -> str:
    """Such as "10 of 12 pods evicted, 1 unguarded, 1 left"."""
    results = Counter(attempt.result for attempt in attempts)
    total = count_pods(attempts)
    parts = {"unguarded": results["unguarded"], "left": left}
    parts["with no outcome in the log"] = total - results["evicted"] - sum(parts.values())
    told = "".join(f", {number:,} {word}" for word, number in parts.items() if number)
    return f"{results['evicted']:,} of {counted(total, 'pod')} evicted{told}" if total else "no requests in the log"


def ways_used(attempts: list[Attempt]) -> list[str]:
    uses = Counter((way, rule) for attempt in attempts for rule, way, _ in attempt.marks("lifted"))
    return [f"{way} lifted {rule or 'a rule'} for {counted(n, 'pod')}" for (way, rule), n in sorted(uses.items())]
