"""`draining`: so many nodes or zones being drained at once."""

from collections.abc import Iterator

from webhook.policy.schema import Draining
from webhook.rules.case import Case, Finding, listing


def is_part_of_drain(case: Case) -> bool:
    # Autoscalers evict DaemonSet pods last, when the drain is over. That must not queue the node again.
    return case.departing and case.pod.taken_by_drain


def zone_of(case: Case, rule: Draining) -> str:
    return case.node.labels.get(rule.topology_key, "") if case.node else ""


def check(case: Case, name: str, rule: Draining) -> Iterator[Finding]:
    if not is_part_of_drain(case):
        return
    holders = case.ledger.slot_holders(name, case.now)
    if case.pod.node in holders:
        return
    waits = f"node {case.pod.node} waits its turn"
    if rule.max_nodes is not None and len(holders) >= rule.max_nodes:
        which = f" ({listing(list(holders))})" if holders else ""
        yield Finding("draining", f"{len(holders)} of {rule.max_nodes} nodes are being drained{which}; {waits}")
    zones = set(holders.values())
    if rule.max_zones is not None and zone_of(case, rule) not in zones and len(zones) >= rule.max_zones:
        which = f" ({listing([zone or 'no zone label' for zone in zones])})" if zones else ""
        yield Finding("draining", f"{len(zones)} of {rule.max_zones} zones are being drained{which}; {waits}")
