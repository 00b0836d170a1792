"""Reads what `preflight` needs, as far as the user may, and plays the upgrade."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from webhook.engine import needs
from webhook.forecast.cluster_state import NO_RULES, Caller
from webhook.forecast.evictors import Evictor
from webhook.forecast.timing import Timing
from webhook.model.errors import InputError
from webhook.model.objects import Pod, pods_left
from webhook.model.query import Need, Query
from webhook.model.times import format_duration
from webhook.operations.guard_health import check_guard
from webhook.operations.state_reader import StateReader
from webhook.operations.targets import find_targets, parse_targets, require
from webhook.preflight.assess import assess, notes_on
from webhook.preflight.blockers import LONG_HOLD
from webhook.preflight.result import Cause, Report
from webhook.preflight.stand_ins import ZONES, add_stand_in_nodes, depends_on_topology, place_on_real_nodes
from webhook.preflight.subjects import Key, Subject
from webhook.preflight.unmatched import idle_budgets, idle_rules, idle_team_rules
from webhook.preflight.upgrade import IN_PLACE, REBOOT_SECONDS, REPLACING_NODES, Upgrade, play
from webhook.sources.source import ESSENTIAL_KINDS, DumpSource

_GIVE_MORE = "Ask somebody who may read that to run preflight, or to give you a dump of it"


@dataclass(frozen=True)
class Question:
    namespace: str | None
    node_selector: str | None
    evictor: Evictor
    caller: Caller
    timing: Timing
    in_place: bool
    without_guard: bool


class Preflight:
    def __init__(self, question: Question, reader: StateReader) -> None:
        self._question, self._reader, self._source, self._state = question, reader, reader.source, reader.state
        self._namespace = question.namespace
        # Why the nodes, and the pods of other namespaces, are not to be had: each if so.
        self._no_nodes: str | None = None
        self._no_neighbours: str | None = None
        # The UIDs of the pods that were made from templates, and why some workloads cannot be played, or only in part.
        self._to_come: set[str] = set()
        self._unplayed: dict[Key, Cause] = {}
        self._notes: list[str] = []
        # What is unknown of every workload, and by their controller's UID, of some pods.
        self._unknowns: list[str] = []
        self._unread: dict[str, list[str]] = {}
        self._guard_is_absent = not (isinstance(self._source, DumpSource) or reader.found_guard) and bool(
            reader.no_policy
        )

    def read(self) -> Upgrade:
        self._read_pods_and_nodes()
        self._settle_the_guard()
        nodes, question = self._nodes(), self._question
        pods = [pod for node in nodes for pod in pods_left(self._state.snapshot.pods.on_node(node))]
        # A workload's pods all need the same objects, so one of each is enough to ask about.
        samples = list({(pod.controller or pod).uid: pod for pod in pods}.values())
        self._reader.read(need for pod in samples for need in self._needs_beyond_judging(pod))
        self._reader.read_for([question.caller.evicting(pod) for pod in samples])
        self._unread = {(pod.controller or pod).uid: list(self._unread_for(pod)) for pod in samples}
        rollout = IN_PLACE if question.in_place else REPLACING_NODES
        return Upgrade(nodes, question.evictor, question.caller, rollout, question.timing)

    def report(self, upgrade: Upgrade, progress: Callable[[int], None]) -> Report:
        played = play(upgrade, self._state, self._reader.now, progress)
        self._state, namespace = played.before, self._namespace
        assessed = assess(played, self._unknown_of, self._unplayed)
        found = [each for each in assessed if namespace is None or each.namespace in (namespace, "")]
        notes = [*self._notes, *notes_on(played, namespace), *idle_budgets(played.before, namespace)]
        notes += idle_team_rules(played.before, namespace)
        if not (self._no_nodes or self._no_neighbours or self._source.gaps):
            notes += idle_rules(played.before)
        return Report(found, notes, list(self._assumptions(upgrade)))

    def _read_pods_and_nodes(self) -> None:
        source, snapshot = self._source, self._state.snapshot
        to_come = source.pods_to_come(self._reader.now) if isinstance(source, DumpSource) else []
        self._to_come = {pod.uid for pod in to_come}
        lacking = source.read([Query("Pod"), Query("Node")])
        if refusal := lacking.get(Query("Pod")):
            self._no_neighbours, self._namespace = refusal, self._namespace or source.namespace
            require([Query("Pod", self._namespace)], source)
            if self._question.namespace is None:
                self._notes.append(f"{refusal}, so this is only about the namespace {self._namespace}")
        if snapshot.nodes:
            for pod, obstacles in place_on_real_nodes(snapshot, to_come):
                why = ", ".join(f"{count} {what}" for what, count in obstacles.most_common(4))
                self._cannot_play(
                    pod.namespace, snapshot.workloads.above(pod)[0], _no_pods(f"a pod fits on no node ({why})")
                )
            for pod in pods_left(snapshot.pods):
                if pod.active and pod.node and pod.node not in snapshot.nodes:
                    cause = Cause("unknown", "unread", f"{source.name} lacks the node {pod.node}", _GIVE_MORE)
                    self._cannot_play(pod.namespace, snapshot.workloads.above(pod)[0], cause)
        else:
            self._no_nodes = lacking.get(Query("Node"), f"{source.name} has no Node")
            add_stand_in_nodes(snapshot, to_come)
        if isinstance(source, DumpSource) and self._no_nodes and len(to_come) == sum(1 for _ in snapshot.pods):
            for kind, namespace, name in source.custom_workloads:
                self._cannot_play(
                    namespace, f"{kind}/{name}", _no_pods(f"only its controller knows which pods a {kind} gets")
                )

    def _cannot_play(self, namespace: str, workload: str, cause: Cause) -> None:
        if self._namespace in (None, namespace):
            self._unplayed.setdefault((namespace, workload), cause)

    def _nodes(self) -> list[str]:
        snapshot, selector = self._state.snapshot, self._question.node_selector
        names = sorted(snapshot.nodes)
        if selector is not None:
            if self._no_nodes:
                raise InputError(f"-l picks nodes, but {self._no_nodes}")
            chosen = find_targets(parse_targets((), selector, only_nodes=True), None, self._source)
            names = [node.name for node in chosen.nodes]
        if self._namespace is None:
            return names
        hosts = {pod.node for pod in pods_left(snapshot.pods.in_namespace(self._namespace))}
        if not hosts and not self._unplayed and not snapshot.pods.in_namespace(self._namespace):
            # A mistyped name must not pass a gate.
            raise InputError(f"no workload in the namespace {self._namespace} of {self._source.name}")
        # Nodes that are rebooted in turn take the pods of those before them.
        return names if self._question.in_place else [name for name in names if name in hosts]

    def _needs_beyond_judging(self, pod: Pod) -> Iterator[Need]:
        yield Need(Query("Service", pod.namespace), "it is not seen whether requests may fail")
        if pod.claims:
            yield Need(Query("PersistentVolumeClaim", pod.namespace), "every volume is taken to be shared")
        for need in needs.for_placing([pod], self._state.at(self._reader.now)):
            if need.query.kind not in (*ESSENTIAL_KINDS, "PersistentVolumeClaim"):
                yield need

    def _settle_the_guard(self) -> None:
        """The upgrade is still to come, so what passes by itself or is repaired before then is only noted."""
        reader, state = self._reader, self._state
        if self._question.without_guard or self._guard_is_absent:
            state.policy, state.doubt, state.ledger.freeze = NO_RULES, None, None
            return
        if reader.no_ledger is None or isinstance(self._source, DumpSource):
            check_guard(reader)
        if state.guard_down is not None:
            self._notes.append(f"the guard is taken to be repaired by then: {state.guard_down.message}")
        if state.ledger.freeze is not None and state.ledger.freeze.until > reader.now:
            self._notes.append("the freeze that is in force now is taken to be over")
        state.guard_down, state.ledger.freeze = None, None
        by_workload = self._source.refusals | {gap.cause for gap in self._source.gaps if gap.kind != "Node"}
        self._unknowns = [cause for cause in reader.unknowns if cause not in by_workload]

    def _unknown_of(self, subject: Subject) -> Iterator[Cause]:
        own = self._unread.get((subject.pod.controller or subject.pod).uid, ())
        for cause in dict.fromkeys((*self._unknowns, *own)):
            yield Cause("unknown", "unread", cause, _GIVE_MORE)

    def _unread_for(self, pod: Pod) -> Iterator[str]:
        source, state, requests = self._source, self._state, [self._question.caller.evicting(pod)]
        situation = state.at(self._reader.now)
        wanted = [*needs.for_matching(requests, situation), *needs.for_judging(requests, situation)]
        wanted += self._needs_beyond_judging(pod)
        wanted = [need for need in wanted if need.without and need.query.kind not in ESSENTIAL_KINDS]
        lacking = source.read([need.query for need in wanted])
        for need in wanted:
            cause = lacking.get(need.query)
            if cause in source.refusals:
                yield f"{cause}, so {need.without}"
        yield from (gap.cause for gap in source.gaps if gap.kind == "Pod" and gap.namespace in ("", pod.namespace))
        if pod.uid in self._to_come:
            absent = (
                name for name in pod.claims if not state.snapshot.get("PersistentVolumeClaim", pod.namespace, name)
            )
            yield from (f"its claim {name} is not among the manifests, and may be for one node only" for name in absent)
        elif self._question.in_place and (cause := self._no_nodes or self._no_neighbours):
            yield f"{cause}, so it is not known whether the other nodes have room"
        elif self._no_nodes and (depends_on_topology(pod) or self._policy_reads_nodes()):
            yield f"{self._no_nodes}, and their labels decide where it can go or which rules apply"

    def _policy_reads_nodes(self) -> bool:
        return any(match.node_selector or match.node_taints for match in self._state.policy.matches_in_use)

    def _assumptions(self, upgrade: Upgrade) -> Iterator[str]:
        evictor, after = upgrade.evictor, "each is replaced by a like one (--in-place)"
        if self._question.in_place:
            after = f"each is back after {format_duration(REBOOT_SECONDS)}, with no spare"
        yield f"{evictor.name} drains the nodes one at a time, in the order of their names, and {after}"
        if evictor.timeout == math.inf:
            yield f"a hold of more than {format_duration(LONG_HOLD)} stops the upgrade (--evictor, --evictor-timeout)"
        else:
            yield f"{evictor.name} gives a node {format_duration(evictor.timeout)} (--evictor-timeout)"
        if self._question.without_guard:
            yield "no guard runs, so only PodDisruptionBudgets hold an eviction"
        elif self._guard_is_absent:
            yield (
                f"no guard runs, since none was found in the namespace {self._state.guard_namespace}. To see what one "
                "would change: drainguard policy default | drainguard preflight --policy -"
            )
        else:
            yield f"drainguard runs, with {self._reader.policy_origin} (--policy, --no-guard)"
        if self._no_nodes:
            yield f"the nodes have room and the labels that the pods ask for, and are in {ZONES} zones"
        if self._to_come and self._no_nodes:
            yield "the replicas of a workload share a node wherever their template lets them"


def _no_pods(why: str) -> Cause:
    return Cause("unknown", "noPods", why, "Run preflight on a cluster in which it runs")
