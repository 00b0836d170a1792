"""The cluster of real nodes, the guard's release on it, and the verdicts of a run."""

import json
import shutil
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from sandbox import objects
from sandbox.chaos.changes import STORE_JSON, ChangeLog
from sandbox.chaos.checker import check
from sandbox.chaos.findings import Findings
from sandbox.chaos.limits import Limits
from sandbox.chaos.logs import eviction_calls
from sandbox.chaos.record import Change, Evidence, PodState
from sandbox.control_plane.client import Json, Objects
from sandbox.control_plane.cluster import Cluster
from sandbox.host.closing import Closing
from sandbox.host.released import RELEASED_COMMIT, released_source
from sandbox.installed.chart import CHART, helm
from sandbox.installed.replica import FROM_CHECKOUT, NAME, PROBE_POD
from sandbox.real import network
from sandbox.real.node import Node
from sandbox.real.supplies import GUARD, NEW_TAG, Supplies
from webhook.model.installation import Webhook, read_as

_NUMBERS = range(1, 4)


class Stage(Closing):
    def __init__(self, supplies: Supplies, groups: list[Path], logs: Path | None) -> None:
        self.supplies, self.failures, self._began = supplies, 0, time.monotonic()
        network.lay_out(_NUMBERS)
        with ExitStack() as cleanup:
            flags = [STORE_JSON]
            self.cluster = cluster = cleanup.enter_context(
                Cluster(kubelet=False, audit_log=True, real_nodes_at=network.GATEWAY, api_server_flags=flags)
            )
            if logs:
                cleanup.callback(_keep_logs, cluster.directory, logs)
            self.changes = cleanup.enter_context(ChangeLog(cluster))
            self.nodes = {node.name: node for node in (Node(cluster, n, supplies, groups) for n in _NUMBERS)}
            for node in self.nodes.values():
                node.start()
                cleanup.callback(node.kill)
            for node in self.nodes.values():
                node.wait_ready()
            self.make_namespace()
            self._cleanup = cleanup.pop_all()

    def say(self, line: str) -> None:
        print(f"{time.monotonic() - self._began:5.0f}s  {line}", flush=True)

    def expect(self, holds: object, what: str) -> None:
        self.failures += not holds
        self.say(f"  {'ok    ' if holds else 'FAILED'}  {what}")

    def make_namespace(self) -> None:
        self.cluster.create(objects.namespace(NAME, labels={"pod-security.kubernetes.io/enforce": "restricted"}))

    def helm_upgrade(self, values: Mapping[str, object], *arguments: str, chart: Path = CHART) -> None:
        environment, options = {"KUBECONFIG": str(self.cluster.kubeconfig())}, ["--install", "--namespace", NAME]
        helm("upgrade", NAME, str(chart), *options, *arguments, values=values, environment=environment)

    def release(self, tag: str, values: Mapping[str, object], *arguments: str) -> None:
        """Install or upgrade, and wait until only the new pods are left and the API server reaches them."""
        chart = released_source() / "manifests" / "chart" if tag == RELEASED_COMMIT else CHART
        self.helm_upgrade({"image": {"repository": GUARD, "tag": tag}, **values}, "--wait", *arguments, chart=chart)
        self.guard_pods()
        self.cluster.wait_for(lambda: self.webhook().in_force and not self.probe(), "the API server to reach the guard")

    def start_afresh(self, scene: str, values: Mapping[str, object]) -> None:
        """With new pods, since the kubelet takes a minute or two to bring a changed policy to those that run."""
        self.release(NEW_TAG, {**values, "podAnnotations": {"scene": scene}}, "--reset-values")

    def webhook(self) -> Webhook:
        return read_as(Webhook, self.cluster.get("ValidatingWebhookConfiguration", NAME)["webhooks"][0])

    def guard_pods(self) -> Objects:
        """Once they are all Ready."""
        return self.cluster.wait_ready(self.cluster.get("Deployment", NAME, NAME), 300)

    def probe(self, pod: str = PROBE_POD) -> str:
        """An eviction that goes to the guard and takes nothing. Returns what went wrong."""
        response = self.cluster.evict("default", pod, dry_run=True)
        return "" if response.code in (404, 429) else repr(response)

    def drain(self, node: str, *flags: str) -> bool:
        """With stock kubectl, and then back into service, as after an upgrade. Returns whether it finished."""
        done = self.cluster.kubectl(
            "drain", node, "--ignore-daemonsets", "--delete-emptydir-data", *flags, user="operator", timeout=600
        )
        self.cluster.uncordon(node)
        if done.returncode:
            self.say(f"  kubectl drain {node}: {done.stderr.splitlines()[-1][:200]}")
        return not done.returncode

    def judge(self, namespace: str, limits: Limits) -> Findings:
        """By the fault run's checker."""

        def concerns(change: Change) -> bool:
            return not isinstance(change.state, PodState) or change.state.namespace == namespace

        changes = list(filter(concerns, self.changes.changes(next(iter(self.nodes)))))
        return check(Evidence(changes, eviction_calls(self.cluster)), limits)

    def command(self, *arguments: str) -> Json:
        """The exit status 1 is an answer too."""
        done = self.cluster.run_in_background(*FROM_CHECKOUT, *arguments, "-o", "json").wait()
        if done.returncode > 1:
            raise RuntimeError(f"drainguard {' '.join(arguments)} failed:\n{done.stderr}")
        return dict(json.loads(done.stdout))

    def audit(self, *arguments: str, until: Callable[[Json], bool]) -> Json:
        """Each replica writes the history only every few seconds. What is missing after that fails an expectation."""
        with suppress(TimeoutError):
            self.cluster.wait_for(lambda: until(self.command("audit", *arguments)), "the history to catch up", 30)
        return self.command("audit", *arguments)

    def show(self, *arguments: str) -> None:
        print(self.cluster.run_in_background(*FROM_CHECKOUT, *arguments).wait().stdout, flush=True)

    def clear(self, namespace: str) -> None:
        self.cluster.delete("Namespace", namespace)
        self.cluster.wait_for(lambda: not self.cluster.list("Pod", namespace), f"the pods of {namespace} to go")


def _keep_logs(directory: Path, logs: Path) -> None:
    for pattern in ("*.err", "*.out", "*.log", "node-*/upper/var/log/pods/*/*/*.log"):
        for path in directory.glob(pattern):
            shutil.copy(path, logs / "_".join(path.relative_to(directory).parts))
