"""`schedule`: maintenance windows."""

from collections.abc import Iterator
from datetime import datetime

from webhook.model.times import format_wait
from webhook.policy.schedule import Schedule
from webhook.rules.case import Case, Finding
from webhook.rules.drains import pods_left


def check(case: Case, name: str, schedule: Schedule) -> Iterator[Finding]:
    stretch = schedule.at(case.now)
    if stretch.open or (schedule.finish_started and _is_finishing(case, name)):
        return
    if not stretch.opens:
        yield Finding("schedule", "the maintenance window is closed, and no opening is in sight")
        return
    local = datetime.fromtimestamp(stretch.end, schedule.zone).strftime("%a %Y-%m-%d %H:%M")
    opens = f"it opens {local} {schedule.time_zone}, in {format_wait(stretch.end - case.now)}"
    yield Finding("schedule", f"the maintenance window is closed; {opens}", stretch.end)


def _is_finishing(case: Case, name: str) -> bool:
    if not case.departing:
        return False
    if (drain := case.ledger.drain_of(case.pod.node, case.now)) is not None:
        return name not in drain.get("early", ())
    # With nothing else left, this is an autoscaler clearing DaemonSet pods off a node that it has drained.
    return not (case.pod.taken_by_drain or pods_left(case.snapshot.pods.on_node(case.pod.node)))
