"""What a check is given, and what it gives back."""

from shlex import quote

from msgspec import Struct

from webhook.ledger.ledger import Ledger
from webhook.model.objects import Controller, Node, Pod
from webhook.model.snapshot import Snapshot


class Case(Struct, frozen=True, gc=False):
    pod: Pod
    node: Node | None
    departing: bool
    workload: str
    # The highest controller above the pod that has a replica count.
    replicated_by: Controller | None
    snapshot: Snapshot
    ledger: Ledger
    now: float


class Finding(Struct, frozen=True, gc=False):
    """One thing that speaks against an eviction. What comes of it is the rule's action, and not the check's affair."""

    check: str
    message: str
    clears_at: float | None = None
    # Whether an override annotation lifts it.
    overridable: bool = False


def bypass_remedy(node: str) -> str:
    if not node:
        return "To pass now: evict as a caller that the policy exempts"
    return f"To pass now: drainguard bypass {quote('node/' + node)} --for 1h --reason WHY"


def listing(items: list[str], most: int = 3) -> str:
    """A few items, and how many more there are."""
    shown = ", ".join(sorted(items)[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def describe_unready(pod: Pod) -> str:
    if pod.terminating:
        return f"{pod.name} is terminating"
    return f"{pod.name} is {'not Ready' if pod.phase == 'Running' else pod.phase}"
