"""What the run did that etcd's pods and nodes do not show, and calls that wait out its own faults."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import urllib3

from sandbox.chaos.record import Span, SpanKind
from sandbox.control_plane.client import ApiError
from sandbox.host.waiting import wait_for

T = TypeVar("T")


class Journal:
    def __init__(self) -> None:
        self.spans: list[Span] = []

    @contextmanager
    def span(
        self,
        kind: SpanKind,
        begin: Callable[[], object],
        end: Callable[[], object],
        subject: str = "",
        value: float = 0,
    ) -> Iterator[None]:
        begun = time.time()
        begin()
        in_force = time.time()
        try:
            yield
        finally:
            ending = time.time()
            end()
            self.spans.append(Span(kind, begun, in_force, ending, time.time(), subject, value))


def insist(call: Callable[[], T]) -> T:
    """Repeat it until it works, as while the API server restarts."""

    def attempt() -> tuple[T]:
        try:
            return (call(),)
        except (ApiError, urllib3.exceptions.HTTPError) as error:
            raise AssertionError(error) from error

    return wait_for(attempt, "a call to the API server", 120)[0]
