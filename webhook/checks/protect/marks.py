"""Annotations that protect a pod, and those that were meant to and do not."""

import math
from collections.abc import Iterable, Iterator
from shlex import quote

from msgspec.structs import replace

from webhook.checks.base import GUARD_RULE, Check, Eviction
from webhook.checks.protect.objection import Objection
from webhook.checks.protect.settings import ProtectSettings
from webhook.model.kinds import Namespace
from webhook.model.marks import DO_NOT_DISRUPT, DO_NOT_EVICT, MARKS, SAFE_TO_EVICT, is_set, mark_duration, marks_among
from webhook.model.objects import Pod
from webhook.model.snapshot import Snapshot
from webhook.model.times import format_wait
from webhook.model.verdict import Reason


def annotated(eviction: Eviction, protect: ProtectSettings) -> list[Objection]:
    objections = []
    for key, fits in protect.annotation_tests:
        if (value := eviction.pod.annotations.get(key)) is None:
            continue
        if fits(value):
            objections.append(Objection(f"pod is annotated {_shown(key, value)}"))
        elif key == DO_NOT_EVICT and fits("true"):
            # Our own mark takes a duration wherever it takes "true". What other keys mean is up to their owners.
            objections += _while_marked(eviction, key, value)
    return objections


def marked_for_autoscalers(eviction: Eviction, protect: ProtectSettings) -> Iterator[Objection]:
    for key in (DO_NOT_DISRUPT, SAFE_TO_EVICT):
        if (value := eviction.pod.annotations.get(key)) is not None:
            yield from _while_marked(eviction, key, value)


def marks_in_force(eviction: Eviction, protect: ProtectSettings, protection: str) -> list[str]:
    """The keys of the annotations for which `annotations` or `MarkedPods` holds the pod."""
    test = annotated if protection == "annotations" else marked_for_autoscalers
    pod = eviction.pod
    alone = {key: replace(pod, annotations={key: value}) for key, value in pod.annotations.items()}
    return sorted(key for key in alone if any(test(replace(eviction, pod=alone[key]), protect)))


def _while_marked(eviction: Eviction, key: str, value: str) -> Iterator[Objection]:
    if (duration := mark_duration(key, value)) is None:
        return
    message, started = f"pod is annotated {_shown(key, value)}", eviction.pod.started_at
    if duration == math.inf:
        yield Objection(message)
    elif started is None:
        yield Objection(f"{message}, which counts from its start, and has not started")
    elif eviction.now < (ends := started + duration):
        yield Objection(f"{message}, which counts from its start; {format_wait(ends - eviction.now)} to go", ends)


def idle_marks(pod: Pod, snapshot: Snapshot, checks: Iterable[Check]) -> list[Reason]:
    """A warning for each mark on or around the pod that does nothing. `checks` are those that apply to it."""
    tests = [test for check in checks if isinstance(check, ProtectSettings) for test in check.annotation_tests]
    messages = []
    for key in MARKS:
        if (value := pod.annotations.get(key)) is None:
            messages += [f"{key} {place}" for place in _wrong_places(key, pod, snapshot)]
        elif not is_set(key, pod.annotations) or any(key == named and fits(value) for named, fits in tests):
            continue
        elif mark_duration(key, value) is None:
            wanted = '"false"' if key == SAFE_TO_EVICT else '"true", or a duration such as 2h'
            messages.append(f"{_shown(key, value)} does nothing: the value must be {wanted}")
        elif key == DO_NOT_EVICT and not any(key == named and fits("true") for named, fits in tests):
            messages.append(f"{_shown(key, value)} does nothing: no rule of the policy reads it for this pod")
    return [Reason(GUARD_RULE, "idleMark", "Warn", message) for message in messages]


def _wrong_places(key: str, pod: Pod, snapshot: Snapshot) -> Iterator[str]:
    move = "it must be an annotation of the pod, so put it in the pod template"
    if key in marks_among(pod.labels):
        yield f"does nothing as a label: {move}"
    controllers = map(snapshot.workloads.find, snapshot.workloads.owners_of(pod))
    # Only the highest: a Deployment copies its annotations to its ReplicaSets.
    for marked in [each for each in controllers if each and key in each.stray_marks][-1:]:
        yield f"does nothing on {marked.kind}/{marked.name}: {move}"
    if (namespace := snapshot.table(Namespace).get(pod.namespace)) and key in namespace.stray_marks:
        yield f"does nothing on Namespace/{namespace.name}: {move}"
    # Karpenter does read its own mark on a node.
    if key != DO_NOT_DISRUPT and (node := snapshot.nodes.get(pod.node)) and key in node.stray_marks:
        yield f"does nothing on Node/{node.name}: {move}"


def _shown(key: str, value: str) -> str:
    return f"{key}={quote(value[:63])}"
