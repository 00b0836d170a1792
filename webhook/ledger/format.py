"""The ledger as it is stored, format version 1. Times are Unix seconds.

It stays in plain dictionaries, so that fields which a later release adds survive a write by this one.
"""

from collections.abc import Mapping
from typing import Annotated, Any, NotRequired, TypedDict, cast

import msgspec

from webhook.model.errors import InputError
from webhook.model.times import format_time, parse_time

CONFIG_MAP = "drainguard-ledger"
LEDGER_KEY = "ledger.json"
FREEZE_KEY = "freeze.json"
VERSION = 1

# Counter buckets are [latest eviction, count, keep]; hold clocks are [since, last refusal, keep].
Triple = Annotated[list[float], msgspec.Meta(min_length=3)]


class Entry(TypedDict):
    """An eviction that was allowed, and whose pod has not been seen to go."""

    namespace: str
    pod: str
    node: str
    workload: str
    user: str
    request: str
    departing: bool
    first: float
    at: float
    counters: dict[str, float]


class Drain(TypedDict):
    started: float
    asked: float
    moved: float
    slots: dict[str, str]
    # The `schedule` rules whose window has been closed at each of its evictions so far.
    early: NotRequired[list[str]]


class Document(TypedDict):
    v: int
    entries: dict[str, Entry]
    counters: dict[str, list[Triple]]
    gone: dict[str, list[str]]
    resting: dict[str, float]
    drains: dict[str, Drain]
    holds: dict[str, Triple]


SECTIONS = ("entries", "counters", "gone", "resting", "drains", "holds")


class Freeze(msgspec.Struct, frozen=True):
    since: float
    until: float
    reason: str
    user: str = ""
    # Set by `unfreeze`, which keeps the rest so that every replica can record who ended what.
    ended_by: str | None = None

    def in_force(self, now: float) -> bool:
        return self.ended_by is None and now < self.until


class NewerFormatError(InputError):
    """A later release wrote this. It must be left as it is."""


def empty_document() -> Document:
    return cast(Document, {"v": VERSION, **{section: {} for section in SECTIONS}})


def decode_document(text: str) -> Document:
    document = {**empty_document(), **_versioned(text, "the ledger")}
    try:
        checked = msgspec.convert(document, Document)
        for until in checked["gone"]:
            int(until)
    except (msgspec.ValidationError, ValueError) as error:
        raise InputError(f"the ledger is damaged: {error}") from error
    return cast(Document, document)


def encode_document(document: Document) -> str:
    return msgspec.json.encode(document).decode()


def decode_freeze(data: Mapping[str, str]) -> Freeze | None:
    if not data.get(FREEZE_KEY):
        return None
    fields = _versioned(data[FREEZE_KEY], "the freeze")
    try:
        since, until = parse_time(fields["since"]), parse_time(fields["until"])
        return Freeze(since, until, str(fields["reason"]), str(fields.get("user", "")), fields.get("endedBy"))
    except (KeyError, TypeError, InputError) as error:
        raise InputError(f"the freeze is damaged: it needs since, until and reason ({error})") from error


def encode_freeze(freeze: Freeze) -> str:
    times = {"since": format_time(freeze.since, "milliseconds"), "until": format_time(freeze.until, "milliseconds")}
    people = {"user": freeze.user, "endedBy": freeze.ended_by}
    return msgspec.json.encode({"v": VERSION, **times, "reason": freeze.reason, **people}).decode()


def _versioned(text: str, what: str) -> dict[str, Any]:
    try:
        fields = msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{what} is damaged: {error}") from error
    version = fields.get("v")
    if isinstance(version, int) and version > VERSION:
        raise NewerFormatError(f"{what} has format version {version}, and this release reads only {VERSION}")
    if version != VERSION:
        raise InputError(f"{what} is damaged: it has no format version")
    return fields
