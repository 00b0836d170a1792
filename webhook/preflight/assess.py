"""From a played upgrade to the answer for each workload."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

from webhook.availability.workload import accepts_outage
from webhook.model.text import listing
from webhook.model.times import format_wait
from webhook.preflight.blockers import LONG_HOLD, PACING, blocking_causes
from webhook.preflight.losses import dropped_requests, lost_work
from webhook.preflight.outages import explained_outages, length_of
from webhook.preflight.result import Assessment, Cause, in_reading_order, worst_first
from webhook.preflight.subjects import Key, Subject
from webhook.preflight.upgrade import Played


def assess(
    played: Played, unknowns: Callable[[Subject], Iterable[Cause]], unplayed: Mapping[Key, Cause]
) -> list[Assessment]:
    found: dict[Key, list[Cause]] = defaultdict(list)
    for key, cause in (*_causes_in_forecast(played), *unplayed.items()):
        found[key].append(cause)
    assessments = []
    for key, subject in played.subjects.by_key.items():
        causes = found.pop(key, [])
        if causes or subject.pod.taken_by_drain:
            causes += (*dropped_requests(subject, played.before.snapshot), *unknowns(subject))
            assessments.append(Assessment(*key, worst_first(causes), all(map(accepts_outage, subject.pods))))
    return in_reading_order([*assessments, *(Assessment(*key, causes) for key, causes in found.items())])


def notes_on(played: Played, namespace: str | None) -> Iterator[str]:
    """What is worth knowing, and changes no verdict."""
    subjects = [each for each in played.subjects.by_key.values() if namespace in (None, each.namespace)]
    if unready := [f"{each.namespace}/{each.name}" for each in subjects if each.workload and not each.pod.ready]:
        yield f"these have no Ready pod on the nodes even now, so the upgrade takes none away: {listing(unready, 10)}"
    short = {
        played.subjects.of(each.of).name: each
        for each in played.forecast.stranded
        if namespace in (None, each.of.namespace)
    }
    for name, each in short.items():
        yield f"{each.of.namespace}/{name} is left with a pod too few: {each.why_stranded}"
    waits = (wait for node_drain in played.forecast.node_drains for wait in node_drain.longest_waits())
    pacing = sorted((wait for wait in waits if wait.reason.check in PACING), key=lambda wait: wait.seconds)
    for rule, wait in {wait.reason.rule: wait for wait in pacing if wait.seconds > LONG_HOLD}.items():
        yield f"the rule {rule} makes the upgrade wait for up to {format_wait(wait.seconds)}: {wait.reason.message}"


def _causes_in_forecast(played: Played) -> Iterator[tuple[Key, Cause]]:
    forecast, subjects = played.forecast, played.subjects
    for node_drain in forecast.node_drains:
        for reason in node_drain.node_reasons:
            message = f"{reason.rule}: {reason.message}"
            yield ("", f"Node/{node_drain.node}"), Cause("blocks", reason.check, message, reason.remedy)
        for pod, cause in blocking_causes(node_drain, played):
            yield (pod.namespace, subjects.of(pod).name), cause
    for outage, cause in explained_outages(played):
        if cause.cause != "barePod":
            what = "It has no Ready pod" if outage.kind == "down" else "It loses its majority"
            message = f"{what} {length_of(outage)}: {cause.message}"
            yield (outage.namespace, outage.workload), cause._replace(message=message)
    gone = [*(each.pod for each in forecast.evictions), *(each.pod for each in forecast.deletions)]
    for pod in gone:
        may_lose_work = pod.active and pod.taken_by_drain and (pod.controller is None or pod.runs_to_end)
        if may_lose_work and (loss := lost_work(subject := subjects.of(pod), played.before.snapshot)):
            yield (pod.namespace, subject.name), loss
