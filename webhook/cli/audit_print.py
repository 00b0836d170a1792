"""Prints an audit review."""

from webhook.audit.review import wording
from webhook.audit.review.drains import Drain, count_pods, in_a_drain
from webhook.audit.review.summary import Review
from webhook.audit.review.views import VIEWS, Item, document, tally
from webhook.audit.review.wording import LAYOUTS, MOST_PODS_NAMED, counted, lasting, moment
from webhook.cli.output import Style, Styled, print_csv, print_json, print_line, print_table
from webhook.cli.terminal import complain

_STYLES: dict[wording.Tone, Style | None] = {"good": "green", "bad": "red", "plain": None}


def print_review(review: Review, by: str, output: str) -> None:
    if output == "json":
        print_json(document(review, by))
    elif output == "csv":
        fields = LAYOUTS[by].csv.split()
        print_csv(fields, ([_flat(item[field]) for field in fields] for item in VIEWS[by](review)))
    elif by == "drain":
        _print_stories(review)
    elif items := VIEWS[by](review):
        print_table(*wording.table(by, items))
    else:
        complain(LAYOUTS[by].when_empty)


def _flat(value: str | float | list[str | Item] | None) -> str | float | None:
    if isinstance(value, list):
        return " ".join(each if isinstance(each, str) else each["rule"] for each in value)
    return str(value).lower() if isinstance(value, bool) else value


def _print_stories(review: Review) -> None:
    several_clusters = len({drain.cluster for drain in review.drains}) > 1
    for drain in review.drains:
        _print_story(drain, f" in {drain.cluster}" if several_clusters and drain.cluster else "")
        print_line()
    totals = tally(review.attempts)
    print_line(
        Styled(counted(len(review.drains), "drain"), "bold"),
        f"; in all {counted(totals['evicted'], 'pod')} evicted, {counted(totals['requests'], 'request')}, ",
        f"{totals['holds'] + totals['rejects']:,} of them refused",
    )
    real = [attempt for attempt in review.attempts if not attempt.dry_run]
    elsewhere = [
        ("asked for outside any drain", "pod", [each for each in real if each.run.requests and not in_a_drain(each)]),
        ("that the reconciler would evict", "pod", [each for each in review.attempts if each.result == "wouldEvict"]),
        ("that Enforce would refuse", "would-refuse", [each for each in real if any(each.marks("wouldRefuse"))]),
        ("for which a way out was used", "way-out", [each for each in real if any(each.marks("lifted"))]),
        ("removed without the guard", "unguarded", [each for each in real if each.result == "unguarded"]),
    ]
    for words, view, attempts in elsewhere:
        if attempts:
            print_line(f"  {counted(count_pods(attempts), 'pod')} {words} ", Styled(f"(--by {view})", "dim"))


def _print_story(drain: Drain, where: str) -> None:
    words, tone = wording.ending(drain)
    print_line(Styled(f"node/{drain.node}{where}", "bold"), ": ", Styled(words, _STYLES[tone]))
    left = drain.left
    facts = [
        ("By", ", ".join(drain.callers) or "unknown; the API server's audit log would say"),
        ("When", f"{moment(drain.start)} UTC, for {lasting(drain.end - drain.start)}"),
        ("Result", wording.pods_moved(drain.attempts, len(left))),
    ]
    for hold in drain.holds:
        why = f": {hold.latest.message}" if hold.latest.message else ""
        facts.append(("Held", f"{lasting(hold.seconds)} by {hold.rule}, {counted(hold.pods, 'pod')}{why}"))
    facts += [("Way out", use) for use in wording.ways_used(drain.attempts)]
    for attempt in left[:MOST_PODS_NAMED]:
        blockers = attempt.blockers
        by = f" by {', '.join(blockers)}" if blockers else ""
        facts.append(("Left", f"{attempt.pod.namespace}/{attempt.pod.name}, {attempt.result}{by}"))
        facts += [("", mark.remedy) for mark in blockers.values() if mark.remedy and drain.stuck]
    if len(left) > MOST_PODS_NAMED:
        facts.append(("Left", f"{len(left) - MOST_PODS_NAMED} more (--by pod)"))
    previous = ""
    for label, text in facts:
        print_line(Styled(f"  {label + ':' if label and label != previous else '':<9}", "dim"), text)
        previous = label or previous
