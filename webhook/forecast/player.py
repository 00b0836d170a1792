"""Plays drains in virtual time, through `decide` and the ledger's own changes.

Time jumps to the next moment at which an answer could differ, so a hold of a week costs little more than one of a
second.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from webhook.forecast.course import Course, Eviction, Outcome
from webhook.forecast.scene import Scene, in_service, with_taint
from webhook.forecast.world import Replacement, Timing, World
from webhook.ledger.drains import DRAIN_PATIENCE, is_moving
from webhook.ledger.holds import split_hold_key
from webhook.ledger.ledger import REQUEST_LIFETIME
from webhook.model.objects import Pod
from webhook.rules.drains import clock_is_spent, ending

# What has not let go by then counts as blocked for good.
HORIZON = 366 * 86400.0
# Windows that never coincide keep promising an opening. This many in a row without an eviction end the search.
_MOST_IDLE_STEPS = 5000
# During a long wait another rule may begin to refuse, which starts its `maxHold` clock. So the evictor looks in.
_LONGEST_JUMP = 7 * 3600.0
# The retries that a jump in time skips are made up for at this interval, to keep drains and hold clocks alive.
_KEEP_ALIVE = DRAIN_PATIENCE * 0.9


@dataclass(frozen=True)
class Rollout:
    """How the drains follow one another."""

    # How many nodes are worked on at once. None: all.
    parallel: int | None = None
    # When a drained node is back in service. None: never, and so all the nodes are cordoned at the start.
    return_after: float | None = None


@dataclass(frozen=True)
class Forecast:
    started: float
    courses: Sequence[Course]
    # Of all the drains, in the order in which they happen.
    evictions: Sequence[Eviction]
    replacements: dict[str, Replacement]
    new_nodes: int

    @property
    def finishes(self) -> bool:
        return all(course.outcome == "drained" for course in self.courses)

    @property
    def duration(self) -> float:
        return max((course.ended for course in self.courses), default=self.started) - self.started

    @property
    def stranded(self) -> list[Replacement]:
        return [each for each in self.replacements.values() if each.ready_at is None]


def play(scene: Scene, courses: Sequence[Course], timing: Timing, rollout: Rollout, now: float) -> Forecast:
    """Run the courses to their ends. This uses up the scene, whose snapshot and ledger are left as of that end."""
    return _Player(scene, courses, timing, rollout, now).run()


class _Player:
    def __init__(self, scene: Scene, courses: Sequence[Course], timing: Timing, rollout: Rollout, now: float) -> None:
        self._scene, self._ledger, self._snapshot = scene, scene.ledger, scene.snapshot
        self._courses, self._rollout, self._started = courses, rollout, now
        self._world = World(scene, timing, now)
        self._queue, self._active = list(courses), list[Course]()
        # Drained nodes that keep their place in the rollout until they are back.
        self._away = 0
        self._evictions: list[Eviction] = []
        self._kept_alive, self._idle_steps = now, 0
        self._seen_version, self._seen_slots = 0, self._slots()

    def run(self) -> Forecast:
        world = self._world
        self._settle_reservations()
        for course in self._courses if self._rollout.return_after is None else ():
            self._take_out_of_service(course)
        while self._queue or self._active:
            self._step()
            moment = self._next_moment()
            self._idle_steps += 1
            if moment - self._started > HORIZON or self._idle_steps > _MOST_IDLE_STEPS:
                # Nothing more will move. The nodes behind these get their turn, so that all blockers are found.
                self._idle_steps, moment = 0, world.now
                for course in list(self._active):
                    self._end(course, "blocked")
            self._keep_alive(moment)
            world.advance(moment)
        while world.next_event < math.inf:
            world.advance(world.next_event)
        return Forecast(self._started, self._courses, self._evictions, world.replacements, len(world.new_nodes))

    def _step(self) -> None:
        for course in list(self._active):
            self._see_pods_go(course)
        while self._may_start():
            self._start(self._queue.pop(0))
        self._end_drains()
        self._wake()
        for course in list(self._active):
            if course.due <= self._world.now:
                self._try(course)
        self._wake()

    def _may_start(self) -> bool:
        return bool(self._queue) and len(self._active) + self._away < (self._rollout.parallel or math.inf)

    def _next_moment(self) -> float:
        now = self._world.now
        if self._may_start():
            return now
        moments = [self._world.next_event, *(course.due for course in self._active)]
        if self._scene.policy.limits_drains:
            drains = self._ledger.drains.values()
            moments += [min(d["moved"], d["asked"]) + DRAIN_PATIENCE + 0.001 for d in drains if is_moving(d, now)]
        return min(moments)

    def _wake(self) -> None:
        """After a change, the evictors' next tries are worth playing; of a queued node, only once a slot is free."""
        version, slots = self._world.version, self._slots()
        for course in self._active:
            if not slots >= self._seen_slots or (version != self._seen_version and not course.needs_a_slot()):
                course.due = min(course.due, course.next_try(self._world.now))
        self._seen_version, self._seen_slots = version, slots

    def _slots(self) -> set[tuple[str, str]]:
        now, drains = self._world.now, self._ledger.drains
        return {(node, rule) for node, drain in drains.items() if is_moving(drain, now) for rule in drain["slots"]}

    def _take_out_of_service(self, course: Course) -> None:
        self._snapshot.put(with_taint(self._snapshot.nodes[course.node], course.evictor.taint))

    def _start(self, course: Course) -> None:
        self._take_out_of_service(course)
        course.started = course.ended = course.due = self._world.now
        course.left = course.evictor.tiers(self._snapshot.pods.on_node(course.node))
        for pod in self._snapshot.pods.on_node(course.node):
            self._world.recount_budgets_of(pod)
        self._active.append(course)
        self._see_pods_go(course)

    def _see_pods_go(self, course: Course) -> None:
        while course.left:
            before, course.left[0] = course.left[0], [pod for pod in course.left[0] if self._world.current(pod)]
            if len(course.left[0]) < len(before):
                course.ended = self._world.now
            if course.left[0]:
                break
            del course.left[0]
        if not course.left:
            self._end(course, "drained")
        elif all(pod.uid in course.rejected for pod in course.left[0]):
            self._end(course, "blocked")

    def _try(self, course: Course) -> None:
        now, evictor = self._world.now, course.evictor
        course.count_waits(now)
        course.asked, course.held = now, {}
        pods = [pod for pod in map(self._world.current, course.left[0]) if pod and pod.uid not in course.rejected]
        if not (evictor.one_at_a_time and any(pod.terminating for pod in pods)):
            for pod in pods:
                if not pod.terminating and self._ask(course, pod) and evictor.one_at_a_time:
                    break
        gives_up = course.started + evictor.patience if course.held else math.inf
        clears_at = course.clears_at()
        course.due = course.next_try(
            min(clears_at, gives_up, now + _LONGEST_JUMP if clears_at < math.inf else math.inf)
        )
        if now >= gives_up:
            self._end(course, "gaveUp")
        else:
            self._see_pods_go(course)

    def _ask(self, course: Course, pod: Pod) -> bool:
        now, ledger, request = self._world.now, self._ledger, course.caller.evicting(pod)
        decision, guarded = self._scene.judge(request, now), self._scene.reaches_guard(request)
        if decision.verdict != "allow":
            dropped = decision.verdict == "reject" and course.evictor.stops_at_reject
            (course.rejected if dropped else course.held)[pod.uid] = request, decision
            if guarded:
                ledger.note_refusal(request, decision, now)
            return False
        self._world.evict(pod)
        if guarded:
            ledger.reserve(request, decision, now)
            self._confirm(pod.uid)
            for key in [key for key in ledger.holds if split_hold_key(key)[1] == pod.node]:
                if clock_is_spent(key, self._snapshot):
                    ledger.stop_clock(key)
        course.evictions.append(Eviction(now, pod, decision))
        self._evictions.append(course.evictions[-1])
        course.ended, self._idle_steps = now, 0
        return True

    def _confirm(self, uid: str) -> None:
        # No cache is behind here, so the ledger need not remember that the pod has gone.
        self._ledger.confirm(uid, self._world.now, remember_until=0)
        self._ledger.expire(self._world.now)

    def _end(self, course: Course, outcome: Outcome) -> None:
        self._active.remove(course)
        course.outcome = outcome
        back = partial(self._world.set_node, in_service(self._snapshot.nodes[course.node], self._scene.policy))
        if outcome == "gaveUp":
            course.ended = self._world.now
            back()
        elif outcome == "drained" and self._rollout.return_after is not None:
            self._away += 1
            self._world.later(self._rollout.return_after, back)
            self._world.later(self._rollout.return_after, self._count_return)
        elif outcome == "drained" and course.evictor.removes_node:
            self._snapshot.remove("Node", "", course.node)

    def _count_return(self) -> None:
        self._away -= 1

    def _end_drains(self) -> None:
        snapshot = self._snapshot
        for node, drain in list(self._ledger.drains.items()):
            if ending(
                drain, snapshot.nodes.get(node), snapshot.pods.on_node(node), self._scene.policy, self._world.now
            ):
                self._ledger.end_drain(node, drain["asked"])

    def _keep_alive(self, until: float) -> None:
        if self._kept_alive + _KEEP_ALIVE >= until:
            return
        alike = {
            (course.node, *decision.clocks): (request, decision)
            for course in self._active
            for request, decision in course.held.values()
            if self._scene.reaches_guard(request)
        }
        while self._kept_alive + _KEEP_ALIVE < until:
            self._kept_alive += _KEEP_ALIVE
            for request, decision in alike.values():
                self._ledger.note_refusal(request, decision, self._kept_alive)

    def _settle_reservations(self) -> None:
        """Evictions that were allowed just before the start have either happened or will not."""
        for uid, entry in list(self._ledger.entries.items()):
            pod = self._snapshot.pods.get(entry["namespace"], entry["pod"])
            if pod is None or pod.uid != uid or pod.terminating:
                self._confirm(uid)
            else:
                over = entry["at"] + REQUEST_LIFETIME
                self._world.later(over - self._started, partial(self._ledger.release, uid, entry["at"], over))
