"""Label selectors, in their object form and their string form."""

import re
from collections.abc import Mapping
from sys import intern

from msgspec import Struct

from webhook.model.errors import InputError

Labels = Mapping[str, str]

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}"
LABEL_KEY = re.compile(_KEY)
LABEL_VALUE = re.compile(f"(?:{_NAME})?")
_CLAUSE = re.compile(
    rf"(?P<absent>!)\s*(?P<missing>{_KEY})"
    rf"|(?P<key>{_KEY})(?:\s*(?P<sign>==|=|!=|>|<)\s*(?P<value>{_NAME})?|\s+(?P<set>in|notin)\s*\((?P<values>[^()]*)\))?"
)
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn", ">": "Gt", "<": "Lt"}


class Requirement(Struct, frozen=True, gc=False):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def is_valid(self) -> bool:
        if self.operator in ("In", "NotIn"):
            return bool(self.values)
        if self.operator in ("Gt", "Lt"):
            return len(self.values) == 1 and _INTEGER.fullmatch(self.values[0]) is not None
        return self.operator in ("Exists", "DoesNotExist") and not self.values

    def holds(self, labels: Labels) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value is not None and _INTEGER.fullmatch(value):
                bound = int(self.values[0])
                return int(value) > bound if self.operator == "Gt" else int(value) < bound
        return False


class Selector(Struct, frozen=True, gc=False):
    """Every requirement must hold, so an empty selector matches everything."""

    requirements: tuple[Requirement, ...] = ()

    def matches(self, labels: Labels) -> bool:
        for requirement in self.requirements:  # noqa: SIM110 - on the hot path, where a generator costs double
            if not requirement.holds(labels):
                return False
        return True


EVERYTHING = Selector()
NOTHING = Selector((Requirement("", "Invalid"),))


def selector_of(match_labels: Labels, expressions: tuple[Requirement, ...] = ()) -> Selector:
    """Build a selector. An invalid one matches nothing, which is how the API server and the scheduler treat it."""
    if not all(requirement.is_valid() for requirement in expressions):
        return NOTHING
    return Selector(
        (*(Requirement(intern(key), "In", (value,)) for key, value in sorted(match_labels.items())), *expressions)
    )


def parse_selector(text: str) -> Selector:
    """Read the form that `kubectl -l` takes, such as `tier=db,zone notin (a,b),!spot`."""
    if not text.strip():
        return EVERYTHING
    return Selector(tuple(_parse_clause(clause.strip(), text) for clause in re.split(r",(?![^()]*\))", text)))


def _parse_clause(clause: str, whole: str) -> Requirement:
    if match := _CLAUSE.fullmatch(clause):
        if match["absent"]:
            return Requirement(match["missing"], "DoesNotExist")
        sign = match["sign"] or match["set"]
        if sign is None:
            return Requirement(match["key"], "Exists")
        values = tuple(value.strip() for value in (match["value"] or match["values"] or "").split(","))
        requirement = Requirement(match["key"], _OPERATORS[sign], values)
        if requirement.is_valid() and all(LABEL_VALUE.fullmatch(value) for value in values):
            return requirement
    raise InputError(f"{whole!r} is not a label selector: cannot read {clause!r}")
