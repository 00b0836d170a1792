"""Operators who empty node after node, several at once and in every way, and try again whatever goes wrong."""

import itertools
import random
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from typing import Literal

import urllib3

from sandbox.chaos.changes import ChangeLog
from sandbox.chaos.journal import insist
from sandbox.chaos.limits import Limits
from sandbox.chaos.logs import rules_named_in
from sandbox.chaos.record import BYPASS, EXEMPT, OVERRIDE, PROTECTION, TAINT, PodState
from sandbox.chaos.scenario import PARALLEL_DRAINS, STALE_AFTER, ZONE_OF
from sandbox.control_plane.cluster import Cluster
from sandbox.host.closing import Closing

# kubectl waits 5 s after a refusal, which would make the run several times as long.
_RETRY_SECONDS = (0.6, 1.4)
_HOLD_THE_WHOLE_NODE = {"guard", "freeze", "draining-nodes", "draining-zones"}
_POLL_SECONDS = 0.2
# The ways take turns, and the first few drains meet them all.
_WAYS = ("kubectl", "plain", "taint", "exempt", "bypass", "abort", *["plain"] * 9, "taint", "abort", *["plain"] * 13)
_PROTECT_EVERY, _PROTECTED_SECONDS = 3, 1.5
_ABORT_SECONDS = 1.5


class _AbandonedError(Exception):
    """The run is over, and this drain is not."""


class Drains(Closing):
    """Closing abandons the drains under way, and leaves their nodes cordoned."""

    def __init__(self, cluster: Cluster, changes: ChangeLog, limits: Limits, seed: int) -> None:
        self.finished: Counter[str] = Counter()
        self._cluster, self._changes, self._limits = cluster, changes, limits
        self._random = random.Random(seed)
        self._waiting = deque(self._random.sample(list(ZONE_OF), len(ZONE_OF)))
        self._numbers = itertools.count()
        # The API server keeps no more connections than this to a webhook.
        self._calls = threading.Semaphore(25)
        self._counting = threading.Lock()
        self._no_more, self._abandon = threading.Event(), threading.Event()
        self._cleanup = ExitStack()
        threads = self._cleanup.enter_context(ThreadPoolExecutor(PARALLEL_DRAINS))
        self._cleanup.callback(self._abandon.set)
        self._operators = [threads.submit(self._operate) for _ in range(PARALLEL_DRAINS)]

    def start_no_more(self) -> None:
        self._no_more.set()

    def under_way(self) -> bool:
        """Raises what an operator has died of."""
        ended = [operator.result() for operator in self._operators if operator.done()]
        return len(ended) < len(self._operators)

    def _operate(self) -> None:
        with suppress(_AbandonedError):
            while not self._no_more.is_set():
                # Now and then out of turn, so that the mix of zones changes.
                self._waiting.rotate(-self._random.randrange(3))
                node, number = self._waiting.popleft(), next(self._numbers)
                way = _WAYS[number % len(_WAYS)]
                if way == "taint":
                    self._clear_by_taint(node)
                else:
                    self._drain(node, way, number)
                with self._counting:
                    self.finished[way] += 1
                self._waiting.append(node)

    def _clear_by_taint(self, node: str) -> None:
        insist(lambda: self._cluster.taint(node, TAINT))
        deadline = time.monotonic() + self._limits.patience
        self._sleep(self._limits.taint_settle + 1)
        while any(pod.workload in self._limits.reconciled for pod in self._pods_on(node)):
            if time.monotonic() > deadline or self._no_more.is_set():
                break
            self._sleep(_POLL_SECONDS)
        insist(lambda: self._cluster.untaint(node, TAINT))

    def _drain(self, node: str, way: str, number: int) -> None:
        if way == "bypass":
            until = datetime.now(UTC) + timedelta(seconds=STALE_AFTER + 3)
            annotations = {BYPASS: f"{until:%Y-%m-%dT%H:%M:%SZ}"}
            insist(lambda: self._cluster.patch("Node", node, metadata={"annotations": annotations}))
            # So that every replica must know of it.
            self._sleep(STALE_AFTER)
        insist(lambda: self._cluster.cordon(node))
        deadline = time.monotonic() + (_ABORT_SECONDS if way == "abort" else float("inf"))

        def wanted() -> bool:
            return time.monotonic() < deadline

        with ThreadPoolExecutor(300) as threads:
            jobs, user = [], EXEMPT if way == "exempt" else "operator"
            if number % _PROTECT_EVERY == 1 and (pods := self._pods_on(node)):
                # Just before it is asked for, so that a replica whose cache is behind does not know.
                self._annotate(pods[0], {PROTECTION: "true"})
                jobs.append(threads.submit(self._release_later, pods[0], by_override=number % 2 == 0))
            asked: set[str] = set()
            scout = threading.Lock()
            # Again and again, since the scheduler may place a pod before it has heard of the cordon.
            while wanted() and ((pods := self._pods_on(node)) or insist(lambda: self._cluster.pods_on(node))):
                if way == "kubectl":
                    self._run_kubectl(node)
                for pod in (pod for pod in pods if pod.uid not in asked and way != "kubectl"):
                    asked.add(pod.uid)
                    jobs.append(threads.submit(self._evict, pod, user, wanted, scout))
                self._sleep(_POLL_SECONDS)
            for job in jobs:
                job.result()
        insist(lambda: self._cluster.uncordon(node))

    def _run_kubectl(self, node: str) -> None:
        kubectl = self._cluster.drain(node)
        try:
            while kubectl.running:
                self._sleep(_POLL_SECONDS)
        finally:
            kubectl.kill()

    def _evict(self, pod: PodState, user: str, wanted: Callable[[], bool], scout: threading.Lock) -> None:
        """While a whole node is held, only one of its pods is asked for. The refusals would swamp a small machine."""
        answer = ""
        while answer != "gone" and wanted():
            with self._calls:
                answer = self._ask(pod, user)
            if answer == "pod held":
                self._sleep(self._random.uniform(*_RETRY_SECONDS))
            elif answer == "node held":
                is_scout = not scout.locked()
                with scout:
                    while is_scout and answer == "node held" and wanted():
                        self._sleep(_RETRY_SECONDS[0])
                        answer = self._ask(pod, user)
                self._sleep(0)

    def _ask(self, pod: PodState, user: str) -> Literal["gone", "pod held", "node held"]:
        try:
            response = self._cluster.evict(pod.namespace, pod.name, uid=pod.uid, user=user)
        except urllib3.exceptions.HTTPError:
            return "node held"
        if response.code in (201, 404) or (response.code == 409 and "UID" in response.message):
            return "gone"
        return "node held" if rules_named_in(response.message) & _HOLD_THE_WHOLE_NODE else "pod held"

    def _release_later(self, pod: PodState, *, by_override: bool) -> None:
        self._sleep(_PROTECTED_SECONDS)
        self._annotate(pod, {OVERRIDE: "true"} if by_override else {PROTECTION: None})

    def _annotate(self, pod: PodState, annotations: dict[str, str | None]) -> None:
        name = "Pod", pod.name, pod.namespace
        insist(lambda: self._cluster.find(*name) and self._cluster.patch(*name, metadata={"annotations": annotations}))

    def _pods_on(self, node: str) -> list[PodState]:
        return [pod for pod in self._changes.pods() if pod.node == node]

    def _sleep(self, seconds: float) -> None:
        if self._abandon.wait(seconds):
            raise _AbandonedError
