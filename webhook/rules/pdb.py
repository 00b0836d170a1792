"""PodDisruptionBudgets: the API server's own verdict, reached earlier and with the cause."""

from shlex import quote

from webhook.model.objects import Budget, Pod
from webhook.model.verdict import Action, Reason
from webhook.rules.case import Case, describe_unready, listing

CHECK = "PodDisruptionBudget"
_MOST_DISRUPTED_PODS = 2000


def check(case: Case, *, count_reservations: bool) -> Reason | None:
    pod = case.pod
    budgets = case.snapshot.budgets.selecting(pod) if pod.phase != "Pending" else []
    if not budgets:
        return None
    if len(budgets) > 1:
        message = f"{len(budgets)} budgets select the pod ({listing([each.name for each in budgets])})"
        remedy = f"Narrow their selectors: kubectl -n {quote(pod.namespace)} get pdb"
        return Reason("pdb", CHECK, "Reject", f"{message}, and Kubernetes evicts no pod that has more than one", remedy)
    budget = budgets[0]
    if not spends(budget, pod):
        return None
    if not budget.status_is_current:
        return _reason(budget, "Hold", "has changed, and the disruption controller has not caught up")
    if budget.disruptions_allowed < 0:
        return _reason(budget, "Reject", f"has a broken status: disruptionsAllowed is {budget.disruptions_allowed}")
    if len(budget.disrupted_pods) > _MOST_DISRUPTED_PODS:
        return _reason(budget, "Reject", f"has {len(budget.disrupted_pods)} evictions that were never confirmed")
    if budget.disruptions_allowed == 0:
        return _reason(budget, "Hold", _shortage(case, budget))
    reserved = _reserved(case, budget) if count_reservations else []
    if len(reserved) >= budget.disruptions_allowed:
        taken = f"allows {budget.disruptions_allowed} more to go, and {listing(reserved)} just got that"
        return _reason(budget, "Hold", taken)
    return None


def spends(budget: Budget, pod: Pod) -> bool:
    """Whether evicting the pod needs one of the budget's allowed disruptions."""
    if pod.phase == "Pending" or not pod.active:
        return False
    if pod.ready:
        return True
    # The API server takes any other value, known or not, for IfHealthyBudget.
    return budget.unhealthy_policy != "AlwaysAllow" and not budget.current_healthy >= budget.desired_healthy > 0


def _reserved(case: Case, budget: Budget) -> list[str]:
    """Other pods that we have allowed and that the budget's status does not show yet."""
    names = []
    for uid, entry in case.ledger.entries.items():
        if entry["namespace"] == budget.namespace and uid != case.pod.uid and entry["pod"] not in budget.disrupted_pods:
            other = case.snapshot.pods.get(budget.namespace, entry["pod"])
            if other and other.uid == uid and budget.selector.matches(other.labels) and spends(budget, other):
                names.append(other.name)
    return names


def _shortage(case: Case, budget: Budget) -> str:
    message = f"needs {budget.desired_healthy} healthy pods and has {budget.current_healthy}"
    owner, pods = case.pod.controller, case.snapshot.pods
    if owner is not None and len(siblings := pods.owned_by(owner.uid)) > pods.serving(owner.uid):
        unready = [describe_unready(pod) for pod in siblings if (pod.terminating or not pod.ready) and not pod.finished]
        if unready:
            return f"{message} ({listing(unready)})"
    if 0 < budget.expected_pods <= budget.desired_healthy:
        return f"{message}; with {budget.expected_pods} in all, it can never allow a disruption"
    return message


def _reason(budget: Budget, action: Action, message: str) -> Reason:
    remedy = f"Add healthy pods or relax it: kubectl -n {quote(budget.namespace)} describe pdb {quote(budget.name)}"
    return Reason("pdb", CHECK, action, f"{budget.namespace}/{budget.name} {message}", remedy)
