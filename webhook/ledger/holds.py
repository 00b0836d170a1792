"""The clocks that tell since when a rule has held a workload on a departing node."""

import math
from collections.abc import Iterator, Mapping
from itertools import filterfalse, islice
from typing import Annotated, Self

from msgspec import Meta

from webhook.ledger.clocks import SHARED, HoldClock, Reading
from webhook.ledger.drains import NOTE_INTERVAL
from webhook.ledger.ledger import Ledger
from webhook.ledger.section import LedgerSection, Number
from webhook.model.tenancy import is_tenant_rule
from webhook.model.verdict import LedgerUpdate

# [since, last refusal, seconds to keep after that], and whatever a later release adds.
StoredClock = Annotated[list[Number], Meta(min_length=3)]
HOLDS = LedgerSection[StoredClock](
    "holds",
    dict[str, StoredClock],
    unexpired=lambda _, clock, now: clock if now < clock[1] + clock[2] else None,
    stored_when_empty=True,
    capacity=3000,
)
# Clocks that no limit runs on get only this much of the section.
_MOST_FOR_STATUS = 300


class NodeClock(HoldClock, frozen=True):
    section = HOLDS

    # Whether only `status` and the alerts read it.
    for_status: bool = False

    def decode(self, value: StoredClock) -> Reading:
        return Reading(value[0], value[1], value[1] + value[2])

    def encode(self, value: StoredClock | None, reading: Reading) -> StoredClock:
        return [reading.since, math.ceil(reading.noted), round(reading.until - reading.noted)]

    def shared(self) -> Self | None:
        key = hold_key(split_hold_key(self.key)[0], SHARED, SHARED, SHARED)
        return None if key == self.key else type(self)(key)

    def has_room(self, ledger: Ledger) -> bool:
        """Teams' clocks have a quota of their own, and do not count against the few for `status`."""
        holds = ledger[HOLDS]
        if not self.for_status or is_tenants(self.key) or len(holds) < _MOST_FOR_STATUS:
            return len(holds) < HOLDS.capacity
        return next(islice(filterfalse(is_tenants, holds), _MOST_FOR_STATUS - 1, None), None) is None


def hold_key(rule: str, node: str, namespace: str, workload: str) -> str:
    return f"{rule} {node} {namespace} {workload}"


def split_hold_key(key: str) -> list[str]:
    """Rule, node, namespace and workload."""
    return [*key.split(" ", 3), "", "", ""][:4]


def stop_on_node(key: str, started_by: float) -> LedgerUpdate:
    """Leaves a clock that was started later, as by another replica while this change was on its way."""
    return HOLDS.update(key, lambda old, _: old if old is not None and old[0] > started_by else None)


def held_since(key: str, ledger: Ledger, now: float) -> float | None:
    reading = NodeClock(key).read(ledger, now)
    return reading.since if reading else None


def current_holds(holds: Mapping[str, StoredClock], now: float) -> Iterator[tuple[str, float]]:
    """The holds that somebody is still running into, each with its start."""
    return ((key, clock[0]) for key, clock in holds.items() if now - clock[1] < 2.5 * NOTE_INTERVAL)


def is_tenants(key: str) -> bool:
    return is_tenant_rule(key.partition(" ")[0])
