"""AdmissionReview, in and out."""

from typing import Any, Literal

import msgspec
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from webhook.model.errors import InputError
from webhook.model.text import printable
from webhook.model.verdict import DECISION_ANNOTATION, RECONCILER, REQUESTED_BY, Decision, Request, explanation

# The API server cuts longer warnings anyway, once there are many.
_LONGEST_WARNING = 256
_encode = msgspec.json.Encoder().encode


class _Part(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class _Resource(_Part):
    group: str = ""
    resource: str


class _User(_Part):
    username: str = ""
    groups: tuple[str, ...] | None = None


class _Metadata(_Part):
    name: str = ""
    namespace: str = ""
    annotations: dict[str, str] | None = None


class _Preconditions(_Part):
    uid: str | None = None


class _DeleteOptions(_Part):
    dry_run: tuple[str, ...] | None = None
    preconditions: _Preconditions | None = None


class _Eviction(_Part):
    metadata: _Metadata | None = None
    delete_options: _DeleteOptions | None = None


class _Request(_Part):
    uid: str = Field(min_length=1)
    resource: _Resource
    sub_resource: str | None = None
    name: str | None = None
    namespace: str | None = None
    user_info: _User | None = None
    dry_run: bool | None = None
    # Another resource's object may have any shape.
    object: _Eviction | Any = Field(None, union_mode="left_to_right")


class Review(_Part):
    api_version: Literal["admission.k8s.io/v1", "admission.k8s.io/v1beta1"]
    kind: Literal["AdmissionReview"]
    request: _Request

    @property
    def is_eviction(self) -> bool:
        asked = self.request
        return asked.sub_resource == "eviction" and asked.resource.resource == "pods" and not asked.resource.group


_NO_METADATA, _NO_OPTIONS, _NOBODY = _Metadata(), _DeleteOptions(), _User()


def parse_review(body: bytes) -> Review:
    try:
        return Review.model_validate_json(body)
    except ValidationError as error:
        raise InputError(f"the body is not an AdmissionReview: {_faults(error)}") from error


def eviction_request(review: Review, own_user: str | None) -> tuple[Request, bool]:
    """The question for the guard, and whether the reconciler has had it decided and recorded already."""
    asked = review.request
    eviction = asked.object
    if not isinstance(eviction, _Eviction):
        try:
            eviction = _Eviction.model_validate(eviction or {})
        except ValidationError as error:
            raise InputError(f"request.object is not an Eviction: {_faults(error)}") from error
    metadata, options, who = (
        eviction.metadata or _NO_METADATA,
        eviction.delete_options or _NO_OPTIONS,
        asked.user_info or _NOBODY,
    )
    namespace, name = asked.namespace or metadata.namespace, asked.name or metadata.name
    if not (namespace and name):
        raise InputError("the review names no pod: request.namespace and request.name are needed")
    user, groups, recorded = who.username, who.groups or (), False
    if user == own_user and (metadata.annotations or {}).get("requested-by") == REQUESTED_BY:
        user, groups, recorded = RECONCILER, (), DECISION_ANNOTATION in (metadata.annotations or {})
    elif user == RECONCILER:
        user = f"{user} (claimed)"
    # kubectl's --dry-run=server shows only in the body.
    dry_run = bool(asked.dry_run or options.dry_run)
    required_uid = options.preconditions.uid if options.preconditions else None
    return Request(namespace, name, user, groups, asked.uid, dry_run, required_uid), recorded


def not_ours(review: Review) -> bytes:
    asked = review.request
    resource = printable("/".join(filter(None, (asked.resource.resource, asked.sub_resource))))
    warning = f"drainguard judges only pods/eviction, but is registered for {resource}"
    return _answer(review, {"uid": asked.uid, "allowed": True, "warnings": [warning[:_LONGEST_WARNING]]})


def verdict(review: Review, request: Request, decision: Decision) -> bytes:
    allowed = decision.verdict == "allow"
    response: dict[str, Any] = {"uid": request.uid, "allowed": allowed}
    refusals = [] if allowed else [reason for reason in decision.reasons if reason.action != "Warn"]
    if len(refusals) < len(decision.reasons):
        response["warnings"] = [
            printable(
                f"drainguard: {request.namespace}/{request.name}: "
                f"{'' if reason.action == 'Warn' else 'would be refused by '}{reason.rule}: {reason.message}"
            )[:_LONGEST_WARNING]
            for reason in decision.reasons
            if allowed or reason.action == "Warn"
        ]
    if refusals:
        # No retryAfterSeconds: client-go would then retry ten times out of sight, and overrun its caller's timeout.
        code, word = (429, "TooManyRequests") if decision.verdict == "hold" else (403, "Forbidden")
        status = response["status"] = {"code": code, "reason": word, "message": explanation(refusals)}
        for reason in refusals:
            if reason.rule == "pdb":
                status["details"] = {"causes": [{"reason": "DisruptionBudget", "message": reason.message}]}
    response["auditAnnotations"] = _annotations(request, decision)
    return _answer(review, response)


def _annotations(request: Request, decision: Decision) -> dict[str, str]:
    pod = request.pod
    annotations = {
        "verdict": decision.verdict,
        "would-be": decision.would_be,
        "rules": ",".join({reason.rule: None for reason in decision.reasons}),
        "lifted-by": decision.lifted_by and ",".join({lift.way: None for lift in decision.lifted_by}),
        "node": pod and pod.node,
        "pod-uid": pod and pod.uid,
        "workload": decision.workload,
        "dry-run": request.dry_run and "true",
        "departing": decision.departing and "true",
    }
    return {key: value for key, value in annotations.items() if value and isinstance(value, str)}


def _answer(review: Review, response: dict[str, Any]) -> bytes:
    return _encode({"apiVersion": review.api_version, "kind": "AdmissionReview", "response": response})


def _faults(error: ValidationError) -> str:
    faults = error.errors(include_input=False)[:3]
    return "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": ") for fault in faults)
