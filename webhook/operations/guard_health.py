"""Finds out whether the API server can call the guard, with whatever rights the user has."""

import time
from collections.abc import Iterator
from http import HTTPStatus

from certs.pair import is_signed_by, read_bundle
from webhook.diagnosis import guard
from webhook.diagnosis.pods import failed_start
from webhook.diagnosis.problem import Problem
from webhook.forecast.cluster_state import BREAK_GLASS
from webhook.model.installation import (
    NAME,
    REPLICA_LABEL,
    TLS_SECRET,
    EndpointSlice,
    Lease,
    Registration,
    Secret,
    read_as,
)
from webhook.model.objects import Pod
from webhook.model.query import Query
from webhook.model.times import format_time
from webhook.operations.state_reader import StateReader
from webhook.sources.source import DumpSource

# The API server calls its webhooks before it looks for the pod, so this one need not exist.
_PROBE_NAMESPACE, _PROBE_POD = "default", "drainguard-probe"
# For a workstation's clock that is ahead, and for a handover between replicas.
_LEASE_SLACK = 10.0


def check_guard(reader: StateReader) -> None:
    """Make the verdicts from `reader.state` follow what is found. A cluster with no sign of the guard is not asked."""
    if reader.found_guard or isinstance(reader.source, DumpSource):
        health = GuardHealth(reader)
        reader.state.webhook, reader.state.guard_down = health.webhook, health.uncallable
        if health.is_unregistered:
            reader.note_unknown(guard.unregistered().message)


class GuardHealth:
    def __init__(self, reader: StateReader) -> None:
        self._reader, self._source, state = reader, reader.source, reader.state
        found = self._source.manifests("ValidatingWebhookConfiguration", "", NAME)
        self._registration = read_as(Registration, found[0]) if found else None
        self.webhook = next(iter(self._registration.webhooks or ()), None) if self._registration else None
        self._switched_off = found is not None and self.webhook is None
        self._service = self.webhook.client_config.service if self.webhook else None
        self._namespace = (self._service and self._service.namespace) or state.guard_namespace
        if self._namespace != state.guard_namespace:
            reader.note_unknown(f"the guard is in the namespace {self._namespace}; give that as --guard-namespace")
        self._installed = self.webhook is not None or reader.found_guard
        self._replicas = self._read_replicas() if self._installed else []
        # Whether a dry run has shown that the API server calls the guard, and what the guard said if it refused.
        self._answers, self._refusal = False, ""
        self.uncallable = self._why_uncallable() if self._installed and not self._switched_off else None
        self.is_unregistered = self._switched_off and self._installed

    def problems(self) -> Iterator[Problem]:
        if self.is_unregistered:
            yield guard.unregistered()
        if self.uncallable:
            yield self.uncallable
        if self._refusal:
            yield guard.in_doubt(self._refusal, self._namespace)
        yield from filter(None, map(failed_start, self._replicas))
        if problem := guard.on_one_node(self._replicas, len(self._source.snapshot.nodes)):
            yield problem

    def certificate_problem(self) -> Problem | None:
        """Apart from the rest, because it reads a Secret: only `doctor` does, and only if no dry run has told."""
        if self._answers or self.uncallable or self._switched_off:
            return None
        if self._registration is None or self.webhook is None:
            self._reader.warn("the guard's registration could not be read, and is not checked")
            return None
        ours = not self._registration.kept_by_cert_manager
        found = self._source.manifests("Secret", self._namespace, TLS_SECRET) if ours else None
        data = read_as(Secret, found[0]).data if found else None
        if not (served := read_bundle(data.certificate) if data else None):
            self._reader.warn("the caBundle is not checked against the guard's certificate, which could not be read")
            return None
        if any(is_signed_by(served[0], ca) for ca in read_bundle(self.webhook.client_config.ca_bundle or b"")):
            return None
        cause = f"none of its CAs signed the certificate in the Secret {TLS_SECRET}"
        return guard.untrusted(cause, self.webhook, self._namespace)

    def _read_replicas(self) -> list[Pod]:
        self._source.read([Query("Pod", self._namespace, labels=f"{REPLICA_LABEL}={NAME}")])
        pods = self._source.snapshot.pods.in_namespace(self._namespace)
        return [pod for pod in pods if pod.labels.get(REPLICA_LABEL) == NAME and not pod.finished]

    def _why_uncallable(self) -> Problem | None:
        webhook, namespace = self.webhook, self._namespace
        if webhook and not webhook.in_force:
            return guard.not_in_force(self._why_not_running(), namespace)
        failure = self._probe()
        if self._answers:
            return None
        if "x509:" in failure:
            return guard.untrusted(failure, webhook, namespace)
        if cause := failure or self._why_not_running():
            return guard.down(cause, webhook, namespace)
        if self._service and webhook and not read_bundle(webhook.client_config.ca_bundle or b""):
            return guard.untrusted("it holds no certificate", webhook, namespace)
        return None

    def _probe(self) -> str:
        """The API server's words if a dry run shows that it cannot call the guard. Needs the right to evict."""
        status, message = self._source.try_eviction(_PROBE_NAMESPACE, _PROBE_POD) or (0, "")
        if "drainguard.io" in message:
            if "failed calling webhook" in message:
                return message
            self._answers, self._refusal = True, message if "cannot judge" in message else ""
        elif status == HTTPStatus.NOT_FOUND and (webhook := self.webhook):
            _, groups = self._source.whoami() or ("", (BREAK_GLASS,))
            self._answers = not (webhook.fails_open or webhook.excludes(_PROBE_NAMESPACE) or BREAK_GLASS in groups)
        return ""

    def _why_not_running(self) -> str | None:
        """By the best evidence that there is: endpoints, else pods, else, for replicas that are no pods, the Lease."""
        service = self._service.name if self._service else NAME
        found = self._source.manifests("EndpointSlice", self._namespace)
        slices = [each for manifest in found or () if (each := read_as(EndpointSlice, manifest)).serves(service)]
        no_endpoint = f"its Service {self._namespace}/{service} has no Ready endpoint"
        if slices or (found is not None and self._replicas):
            return None if any(each.has_ready for each in slices) else no_endpoint
        if self._replicas:
            return None if any(pod.ready and pod.active for pod in self._replicas) else no_endpoint
        if leases := self._source.manifests("Lease", self._namespace, NAME):
            until = read_as(Lease, leases[0]).held_until
            # Not `--at`: the Lease is as it is now.
            lapsed = time.time() > until + _LEASE_SLACK
            return f"it has no pod, and no replica has held its Lease since {format_time(until)}" if lapsed else None
        if self._service and found is not None:
            return no_endpoint
        if self.webhook or (self._source.refusals and not isinstance(self._source, DumpSource)):
            self._reader.note_unknown("whether the guard is up is not known: its endpoints and pods could not be read")
        return None
