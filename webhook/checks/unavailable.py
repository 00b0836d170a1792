"""`unavailable`: so many of a workload's replicas out of service at once."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from pydantic import Field

from webhook.checks.base import Check, Eviction, Finding, RuleTerms
from webhook.checks.census import Census, censuses, count_key, custom_owner, is_long_running
from webhook.checks.wording import describe_unready
from webhook.diagnosis.pods import first_cause
from webhook.diagnosis.problem import kubectl
from webhook.ledger.replica_counts import remember
from webhook.model.fields import CountOrPercent, Duration, Key
from webhook.model.kinds import CONTROLLER_KINDS
from webhook.model.objects import Pod
from webhook.model.query import Need, Query
from webhook.model.text import listing
from webhook.model.times import format_wait
from webhook.model.verdict import Charge


class Unavailable(Check):
    """Refuses to take more than `max` of a workload's replicas out of service."""

    key = "unavailable"
    open_to_tenants = True
    # A yield of the whole rule would take a struggling workload down altogether.
    yields_one_pod = True

    max: CountOrPercent
    settle: Duration = Field(0.0, description="How long a pod must have been Ready to count as available.")
    group_by_label: Key | None = Field(None, description="Workloads whose pods share this label's value count as one.")
    wait_for_start: Duration = Field(
        0.0, description="How much longer than maxHold to wait for pods that are starting."
    )

    @cached_property
    def limit(self) -> Callable[[int], int]:
        """From the replicas that are desired to those that may be unavailable."""
        if isinstance(most := self.max, int):
            return lambda _: most
        percent = int(most[:-1])
        return lambda desired: desired * percent // 100 or 1

    @cached_property
    def is_plain(self) -> bool:
        """Whether a count of one workload's Ready pods can show that there are plenty."""
        return self.group_by_label is None and not self.settle

    def evaluate(self, eviction: Eviction, rule: str) -> Iterable[Finding]:
        pod, own, pods = eviction.pod, eviction.replicated_by, eviction.snapshot.pods
        if pod.ready_since is None:
            return ()
        if own is not None and own.owner is None and self.is_plain:
            desired = own.replicas or 0
            if _at_worst(eviction, desired, pods.serving((pod.controller or own).uid)) <= self.limit(desired):
                return ()
        if not (counted := censuses(eviction, self.group_by_label)):
            message = f"cannot count the replicas of {eviction.workload}, which is not to be found, so no limit applies"
            return [Finding("uncounted", message, action="Warn")] if is_long_running(pod) else ()
        for census in counted:
            at_worst = _at_worst(eviction, census.desired, sum(map(pods.serving, census.owners)))
            plenty = own and not self.settle and at_worst <= self.limit(census.desired)
            if not plenty and (finding := self._pod_by_pod(eviction, census)):
                return [finding]
        return ()

    def charge(self, eviction: Eviction, rule: str, charge: Charge) -> None:
        for census in censuses(eviction, self.group_by_label) if custom_owner(eviction.pod) else ():
            charge.notes.append(remember(count_key(eviction, census), census.desired))

    def owner_remedy(self, eviction: Eviction, check: str) -> str | None:
        if self.max == 0:
            return None
        others = (pod for census in censuses(eviction, self.group_by_label) for pod in census.others(eviction))
        unready = min(
            (pod.name for pod in others if not pod.finished and (pod.terminating or not pod.ready)), default=""
        )
        describe = kubectl(
            eviction.pod.namespace, "describe", f"pod/{unready}" if unready else eviction.workload.lower()
        )
        return f"Get the other replicas Ready. See what keeps them: {describe}"

    def counted_as(self, eviction: Eviction) -> str:
        value = eviction.pod.labels.get(self.group_by_label or "")
        return eviction.workload if value is None else f"{self.group_by_label}={value}"

    def yields_at(self, eviction: Eviction, since: float, max_hold: float) -> float:
        due, wait = since + max_hold, self.wait_for_start
        for census in censuses(eviction, self.group_by_label) if wait else ():
            others = [pod for pod in census.others(eviction) if not pod.finished]
            staying = [pod for pod in others if pod.active and not eviction.ledger.has(pod.uid)]
            if len(staying) < len(others) and len(staying) + 1 < census.desired:
                # A StatefulSet or an operator makes the next pod only once the last has gone.
                return since + max_hold + wait
            starting = (pod for pod in staying if not (pod.ready or pod.crashed))
            due = max([due, *((pod.created_at or pod.started_at or since) + wait for pod in starting)])
        return min(due, since + max_hold + wait)

    def needs(self, pod: Pod, rule: str) -> Iterable[Need]:
        return [Need(Query(kind, pod.namespace)) for kind in CONTROLLER_KINDS if self.group_by_label in pod.labels]

    def lint(self, terms: RuleTerms, now: float) -> Iterator[str]:
        if self.max == "0%":
            yield "unavailable.max of 0% still lets one replica go, since a percentage is at least 1"
        if terms.refuses and self.max == 0:
            yield f"unavailable.max is 0, so it admits no Ready replica{terms.until}"
        if self.wait_for_start and not terms.max_hold:
            yield "unavailable.waitForStart does nothing without maxHold, since the rule never yields"

    def _pod_by_pod(self, eviction: Eviction, census: Census) -> Finding | None:
        desired, limit = census.desired, self.limit(census.desired)
        # Ready times are cut to the second, so a pod may have been Ready for up to a second less than it seems.
        settle = self.settle + 1 if self.settle else -float("inf")
        available, waiting, settling, unready = 0, [], [], []
        for other in census.others(eviction):
            if other.finished or other.runs_to_end:
                continue
            if other.ready_since is None or other.terminating:
                waiting.append(describe_unready(other))
                unready.append(other)
            elif eviction.ledger.has(other.uid):
                waiting.append(f"{other.name} is being evicted")
            elif (settled_at := other.ready_since + settle) > eviction.now:
                settling.append(settled_at)
                waiting.append(f"{other.name} settles in {format_wait(settled_at - eviction.now)}")
            else:
                available += 1
        excess = desired - available - limit
        if excess <= 0:
            return None
        message = (
            f"{census.name} would have {desired - available} of {desired} replicas unavailable, and {limit} may be"
        )
        if waiting:
            message += f" ({listing(waiting)})"
        elif limit:
            message += " (waiting for replacements to be created)"
        clears_at = sorted(settling)[excess - 1] if len(settling) >= excess else None
        cause = first_cause(unready, eviction.snapshot, eviction.now)
        return Finding("unavailable", message, clears_at or (None if waiting else census.forgotten_at), cause)


def _at_worst(eviction: Eviction, desired: int, serving: int) -> int:
    """How many would be unavailable should this pod, and every one in the ledger, be among those serving."""
    return desired - serving + 1 + eviction.ledger.pod_count
