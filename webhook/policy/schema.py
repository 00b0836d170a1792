"""The DrainGuardPolicy document."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PlainValidator, WithJsonSchema, field_validator, model_validator

from webhook.model.kinds import CONTROLLER_KINDS
from webhook.model.objects import ZONE_LABEL, Node
from webhook.model.taints import any_named
from webhook.model.verdict import RESERVED_RULES, Action
from webhook.policy.fields import (
    AnySelector,
    Count,
    Duration,
    Integer,
    Key,
    Match,
    PositiveDuration,
    Scoped,
    Section,
    Subject,
    Switch,
    TaintPattern,
    glob_matcher,
    read_integer,
)
from webhook.policy.schedule import Schedule

# The only keys that a file may set to null.
NULLABLE_KEYS = ("includedTaints", "gracePeriodSeconds", "maxHold")
_PERCENT = "^(100|[1-9]?[0-9])%$"

Protection = Literal[
    "BarePods",
    "FailedBarePods",
    "DaemonSetPods",
    "StaticPods",
    "SystemCriticalPods",
    "PodsWithLocalStorage",
    "PodsWithPVC",
    "PodsWithoutPDB",
    "PodsWithResourceClaims",
    "AllPods",
]


class PriorityThreshold(Section):
    """Protects pods of this priority or higher."""

    value: Integer | None = None
    name: str | None = Field(None, min_length=1, description="A PriorityClass.")

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if (self.value is None) == (self.name is None):
            raise ValueError("give either value or name")
        return self


class Protect(Section):
    """Refuses a pod to which any of these applies."""

    pods: tuple[Protection, ...] = Field((), description="Kinds of pod to protect.")
    storage_classes: tuple[str, ...] = Field(
        (), description="Protects only PVCs of these classes, or of unknown class."
    )
    annotations: dict[Key, str] = Field(default_factory=dict, description="Annotation key to a glob for its value.")
    priority_threshold: PriorityThreshold | None = None
    min_replicas: Count | None = Field(None, description="Protects pods whose owner has fewer running pods than this.")
    min_pod_age: Duration | None = Field(None, description="Protects pods that started less than this long ago.")
    node_fit: Switch = Field(False, description="Protects pods that fit on no other node.")
    fit_node_selector: AnySelector | None = Field(None, description="The nodes that nodeFit may choose from.")
    overrides: tuple[Key, ...] = Field(
        ("drainguard.io/evict", "descheduler.alpha.kubernetes.io/evict"),
        description="Pod annotations that lift all of this but nodeFit.",
    )

    @cached_property
    def in_use(self) -> tuple[str, ...]:
        """The protections that it asks for, by name. Reading each field would slow every decision."""
        others = {
            "storageClasses": self.storage_classes and "PodsWithPVC" not in self.pods,
            "annotations": self.annotations,
            "priorityThreshold": self.priority_threshold,
            "minReplicas": self.min_replicas,
            "minPodAge": self.min_pod_age is not None,
            "nodeFit": self.node_fit,
        }
        return (*self.pods, *(name for name, given in others.items() if given))

    @cached_property
    def annotation_tests(self) -> tuple[tuple[str, Callable[[str], object]], ...]:
        return tuple((key, glob_matcher((pattern,))) for key, pattern in self.annotations.items())


class Rate(Section):
    """Refuses once `max` evictions were admitted in the sliding window."""

    per: Literal["Node", "Namespace", "Cluster", "Workload", "Zone"]
    max: Count
    window: PositiveDuration


def _count_or_percent(value: object) -> int | str:
    value = read_integer(value)
    if type(value) is int and value >= 0:
        return value
    if isinstance(value, str) and re.fullmatch(_PERCENT, value):
        return value
    raise ValueError(f"{value!r} is neither a count such as 1 nor a percentage such as 25%")


class Unavailable(Section):
    """Refuses to take more than `max` of a workload's replicas out of service."""

    max: Annotated[
        int | str,
        PlainValidator(_count_or_percent),
        WithJsonSchema({"anyOf": [{"type": "integer", "minimum": 0}, {"type": "string", "pattern": _PERCENT}]}),
    ]
    settle: Duration = Field(0.0, description="How long a pod must have been Ready to count as available.")
    group_by_label: Key | None = Field(None, description="Workloads whose pods share this label's value count as one.")

    @cached_property
    def limit(self) -> Callable[[int], int]:
        """From the replicas that are desired to those that may be unavailable."""
        if isinstance(most := self.max, int):
            return lambda _: most
        percent = int(most[:-1])
        return lambda desired: max(1, desired * percent // 100)


class Draining(Section):
    """Refuses to start the drain of one node or zone too many."""

    max_nodes: Count | None = None
    max_zones: Count | None = None
    topology_key: Key = Field(ZONE_LABEL, description="The node label that names a zone.")

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.max_nodes is None and self.max_zones is None:
            raise ValueError("give maxNodes, maxZones or both")
        return self


def _not_reserved(name: str) -> str:
    if name in RESERVED_RULES:
        raise ValueError(f"the rule names {', '.join(RESERVED_RULES)} are reserved")
    return name


CHECK_NAMES = ("protect", "rate", "unavailable", "draining", "schedule")


class Rule(Scoped):
    """One check, and what to do with the evictions that fail it."""

    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$"), AfterValidator(_not_reserved)]
    action: Action = "Hold"
    max_hold: PositiveDuration | None = Field(None, description="On a departing node, yield after holding this long.")
    protect: Protect | None = None
    rate: Rate | None = None
    unavailable: Unavailable | None = None
    draining: Draining | None = None
    schedule: Schedule | None = None

    @cached_property
    def check_name(self) -> str:
        return next(name for name in CHECK_NAMES if getattr(self, name) is not None)

    @cached_property
    def check(self) -> tuple[str, str, object]:
        """The check's name, the rule's name and the check's settings, in one look-up for the hot path."""
        return self.check_name, self.name, getattr(self, self.check_name)

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        given = [name for name in CHECK_NAMES if getattr(self, name) is not None]
        if len(given) != 1:
            found = " and ".join(given) or "none"
            raise ValueError(f"a rule needs exactly one of {', '.join(CHECK_NAMES)}; {self.name!r} has {found}")
        if self.max_hold is not None and self.action != "Hold":
            raise ValueError(f"maxHold goes only with action: Hold; {self.name!r} has {self.action}")
        return self


class TaintProtect(Protect):
    """What the reconciler alone leaves in place."""

    pods: tuple[Protection, ...] = (
        "BarePods",
        "FailedBarePods",
        "DaemonSetPods",
        "StaticPods",
        "SystemCriticalPods",
        "PodsWithLocalStorage",
    )
    node_fit: Switch = True


class Taints(Scoped):
    """The reconciler, which evicts pods that do not tolerate their node's taints."""

    mode: Literal["Enforce", "Warn", "Disabled"] = "Enforce"
    settle: Duration = Field(30.0, description="How long a taint must have stood.")
    include_prefer_no_schedule: Switch = False
    included_taints: tuple[TaintPattern, ...] | None = Field(None, description="Globs, key or key=value. Null: all.")
    excluded_taints: tuple[TaintPattern, ...] = Field((), description="Wins over includedTaints.")
    grace_period_seconds: Count | None = Field(None, description="Null: each pod's own.")
    protect: TaintProtect = TaintProtect()


class Policy(Section):
    """A drainguard policy."""

    api_version: Literal["drainguard.io/v1alpha1"]
    kind: Literal["DrainGuardPolicy"]
    mode: Literal["Enforce", "Warn"] = Field("Enforce", description="Warn refuses nothing and evicts nothing.")
    exempt: tuple[Match, ...] = Field((), description="Evictions that no rule holds. They are still counted.")
    exempt_lost_nodes: Switch = Field(True, description="No rule holds a pod on a dead or reclaimed node.")
    drain_taints: tuple[TaintPattern, ...] = Field(
        ("karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler"), description="Taints that count as a cordon."
    )
    rules: tuple[Rule, ...] = ()
    taints: Taints = Taints()

    @field_validator("rules")
    @classmethod
    def _names_are_unique(cls, rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
        names = Counter(rule.name for rule in rules)
        if repeated := next((name for name, count in names.items() if count > 1), None):
            raise ValueError(f"two rules are named {repeated!r}")
        return rules

    @cached_property
    def digest(self) -> str:
        """Names the policy's meaning, so comments and layout do not change it."""
        return "sha256:" + hashlib.sha256(self.model_dump_json(exclude_defaults=True).encode()).hexdigest()[:16]

    @cached_property
    def limits_drains(self) -> bool:
        return any(rule.draining for rule in self.rules)

    @cached_property
    def turns_on_fresh_taints(self) -> bool:
        """Whether a cordon or taint of a moment ago, which a cache may not have, can turn an allow into a refusal."""
        return self.limits_drains or any(rule.match.node_taints for rule in self.rules)

    @cached_property
    def _scopes(self) -> tuple[tuple[Rule, bool], ...]:
        return tuple((rule, rule.match.matches_everything and not rule.except_) for rule in self.rules)

    def rules_for(self, subject: Subject) -> list[Rule]:
        return [rule for rule, always in self._scopes if always or rule.applies_to(subject)]

    def is_departing(self, node: Node | None) -> bool:
        return node is not None and (node.cordoned or any_named(node.taints, self.drain_taints))

    def kinds_needed(self, *, reconciler: bool = True) -> frozenset[str]:
        """The kinds of object that decisions under this policy read, with or without the reconciler's."""
        scopes: list[Rule | Taints] = list(self.rules)
        if reconciler and self.taints.mode != "Disabled":
            scopes.append(self.taints)
        kinds = {"Pod", "Node", "PodDisruptionBudget", *CONTROLLER_KINDS}
        if any(m.namespace_selector for m in (*self.exempt, *(m for s in scopes for m in (s.match, *s.except_)))):
            kinds.add("Namespace")
        for scope in scopes:
            kinds.update(_kinds_read_by(scope.protect) if scope.protect else ())
        return frozenset(kinds)


def _kinds_read_by(protect: Protect) -> Iterator[str]:
    if protect.node_fit:
        yield from ("Namespace", "PersistentVolumeClaim", "PersistentVolume")
    if protect.storage_classes:
        yield "PersistentVolumeClaim"
    if protect.priority_threshold and protect.priority_threshold.name:
        yield "PriorityClass"
