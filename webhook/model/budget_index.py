"""PodDisruptionBudgets, indexed by a label that each one requires."""

from collections.abc import Iterator

from webhook.model.objects import Budget, Pod
from webhook.model.pod_index import drop_from

_ANY_LABEL = ("", "")


class BudgetIndex:
    def __init__(self) -> None:
        self._by_name: dict[tuple[str, str], Budget] = {}
        self._by_label: dict[str, dict[tuple[str, str], dict[str, Budget]]] = {}
        self._filed_under: dict[tuple[str, str], tuple[str, str]] = {}

    def get(self, namespace: str, name: str) -> Budget | None:
        return self._by_name.get((namespace, name))

    def __iter__(self) -> Iterator[Budget]:
        return iter(self._by_name.values())

    def replace(self, old: Budget | None, new: Budget | None) -> None:
        if old is not None:
            del self._by_name[old.namespace, old.name]
            shelves = self._by_label[old.namespace]
            drop_from(shelves, self._filed_under.pop((old.namespace, old.name)), old.name)
            if not shelves:
                del self._by_label[old.namespace]
        if new is not None:
            shelves = self._by_label.setdefault(new.namespace, {})
            required = [
                (r.key, r.values[0]) for r in new.selector.requirements if r.operator == "In" and len(r.values) == 1
            ]
            # The least used label keeps a look-up short where many budgets share one, such as the release's name.
            label = min(required, key=lambda label: len(shelves.get(label, ())), default=_ANY_LABEL)
            shelves.setdefault(label, {})[new.name] = new
            self._by_name[new.namespace, new.name] = new
            self._filed_under[new.namespace, new.name] = label

    def selecting(self, pod: Pod) -> list[Budget]:
        found: list[Budget] = []
        if shelves := self._by_label.get(pod.namespace):
            for shelf in filter(None, map(shelves.get, (_ANY_LABEL, *pod.labels.items()))):
                for budget in shelf.values():
                    if budget.selector.matches(pod.labels):
                        found.append(budget)
        return found
