"""One running guard: its parts, their start, and an end that fails no call."""

import asyncio
import gc
import logging
import os
import secrets
from collections.abc import Coroutine
from typing import Any

from aiohttp import web

from webhook.admission.probes import probes
from webhook.admission.server import Admission
from webhook.admission.tls import ServingCertificate
from webhook.app.gauges import Gauges
from webhook.app.history import HistoryMetrics, history_recorder
from webhook.app.policy_file import PolicyFile
from webhook.app.readiness import Readiness
from webhook.app.settings import Address, Settings
from webhook.audit.log import AuditLog
from webhook.cluster.caches import Caches
from webhook.cluster.certificate_keeper import CertificateKeeper
from webhook.cluster.client import Client
from webhook.cluster.events import Events
from webhook.cluster.lease import Lease
from webhook.cluster.ledger_store import LedgerStore
from webhook.cluster.transport import ApiError, UntrustedServerError
from webhook.guard.controls import ControlRecorder
from webhook.guard.guard import Guard
from webhook.guard.ledger_cleanup import LedgerCleanup
from webhook.guard.ledger_writer import LedgerWriter
from webhook.guard.live_state import LiveState
from webhook.guard.long_holds import LongHolds
from webhook.guard.metrics import Metrics
from webhook.guard.outcomes import OutcomeTracker
from webhook.guard.peers import PeerWatch
from webhook.guard.replacement_reports import ReplacementReports
from webhook.guard.reports import Reports
from webhook.guard.restorer import Restorer
from webhook.guard.tenant_statuses import TenantStatuses
from webhook.guard.unguarded import UnguardedEvictions
from webhook.model.errors import InputError
from webhook.reconciler.reconciler import Reconciler

log = logging.getLogger(__name__)

# Longer than the API server keeps an idle connection, since it does not repeat a POST that meets a closed one.
_KEEP_ALIVE = 600
_LAST_REQUESTS = 10.0


class Replica:
    def __init__(
        self,
        settings: Settings,
        client: Client,
        tasks: asyncio.TaskGroup,
        policy_file: PolicyFile,
        certificate: ServingCertificate,
        audit: AuditLog,
    ) -> None:
        self._settings, self._client, self._tasks = settings, client, tasks
        self._policy_file, self._certificate = policy_file, certificate
        self._reports = reports = Reports(audit, Events(client, settings.replica_name), Metrics())
        self._caches = caches = Caches(client, tasks, settings.stale_after)
        self._store = store = LedgerStore(client, settings.namespace, settings.stale_after)
        # A restarted container keeps its name, and must not take its predecessor's lease for its own.
        identity = f"{settings.replica_name}_{secrets.token_hex(4)}"
        self._lease = Lease(client, settings.namespace, identity, settings.lease_duration)
        self._live = live = LiveState(policy_file.first, caches, store)
        self._writer = writer = LedgerWriter(store, reports.metrics)
        self._history = audit.history = history_recorder(settings, client, caches, writer)
        self._outcomes = OutcomeTracker(client, caches, writer, reports)
        guard = Guard(client, live, writer, self._outcomes, reports)
        self._admission = Admission(guard)
        self._reconciler = Reconciler(client, live, guard, self._lease, reports)
        self._unguarded = UnguardedEvictions(live, writer, reports)
        self._detacher, self._restorer = guard.detacher, Restorer(client, live, writer)
        self._replacement_reports = ReplacementReports(live, writer, reports)
        self._tenant_statuses = TenantStatuses(client, live, self._lease)
        self._long_holds = LongHolds(live, writer, reports.events, blocking_metric=settings.blocking_metric)
        self._peers = PeerWatch(client, live, self._lease, audit, settings.replica_name)
        self._controls = ControlRecorder(caches, store, audit)
        self._readiness = Readiness(live, self._admission, certificate, self._lease)
        reports.metrics.registry.register(Gauges(self._readiness, writer, policy_file, audit))
        reports.metrics.registry.register(HistoryMetrics(self._history))
        reports.metrics.registry.register(self._long_holds)

    async def run(self, stop: asyncio.Event) -> None:
        ops = web.AppRunner(
            probes(self._readiness.check, self._reports.metrics.registry), access_log=None, shutdown_timeout=1
        )
        # Cancellation, so that a request whose caller has gone is not charged.
        server = web.Server(
            self._admission.handle,
            handler_cancellation=True,
            access_log=None,
            keepalive_timeout=_KEEP_ALIVE,
            auto_decompress=False,
        )
        webhook = web.ServerRunner(server, shutdown_timeout=_LAST_REQUESTS)
        try:
            await _listen(ops, self._settings.ops_listen, None)
            await _listen(webhook, self._settings.listen, self._certificate)
            self._spawn(self._start())
            await stop.wait()
            log.info("shutting down")
            self._admission.closing = True
            resigning = self._tasks.create_task(self._lease.resign())
            await asyncio.sleep(self._settings.shutdown_delay)
        finally:
            await webhook.cleanup()
            await self._reports.audit.flush()
            await ops.cleanup()
        await asyncio.gather(self._unguarded.finish(), asyncio.wait([resigning], timeout=3))
        self._outcomes.close_settled()
        if self._history:
            await self._history.close()
        await asyncio.gather(self._writer.flush(3), self._reports.events.flush(3))

    async def _start(self) -> None:
        settings, client = self._settings, self._client
        self._spawn(self._reports.audit.run(), client.transport.keep_credentials_fresh())
        self._admission.own_user = await self._own_user()
        if settings.tls_files:
            self._spawn(self._certificate.follow_files(*settings.tls_files))
        else:
            names, lifetime, use = settings.tls_sans, settings.tls_lifetime, self._certificate.use
            self._spawn(
                CertificateKeeper(client, settings.namespace, settings.webhook_config, names, lifetime, use).run()
            )
        self._spawn(self._store.run(), self._writer.run(), self._caches.run(), self._reports.events.run())
        await self._caches.follow(self._live.policy.kinds_needed())
        self._spawn(self._policy_file.run(self._live, self._reports.audit, self._reports.metrics))
        while self._store.version == "" or self._caches.doubt():  # noqa: ASYNC110 - freshness comes with no signal
            await asyncio.sleep(0.02)
        # What has lived until now lives for good, and the collector need not walk it again.
        gc.freeze()
        cleanup = LedgerCleanup(client, self._live, self._writer, self._reports.audit)
        self._spawn(self._outcomes.run(), self._unguarded.run(), cleanup.run(), self._reconciler.run())
        self._spawn(self._detacher.run(), self._restorer.run(), self._tenant_statuses.run(), self._long_holds.run())
        self._spawn(self._lease.run(eligible=lambda: self._live.doubt() is None))
        if self._history:
            self._spawn(self._history.run())
        if settings.peer_timeout:
            self._spawn(self._peers.run(settings.peer_timeout))
        self._readiness.started = True
        log.info("ready, as %s", self._admission.own_user)

    async def _own_user(self) -> str:
        """Credentials that are refused are bad input. An API server that is down is not, and is waited for."""
        while True:
            try:
                return (await self._client.whoami())[0]
            except ApiError as error:
                if isinstance(error, UntrustedServerError) or error.status in (401, 403, 404):
                    raise InputError(f"cannot use the cluster: {error}") from error
                log.warning("waiting for the API server: %s", error)
            await asyncio.sleep(0.5)

    def _spawn(self, *jobs: Coroutine[Any, Any, None]) -> None:
        for job in jobs:
            self._tasks.create_task(job)


async def _listen(
    runner: web.AppRunner | web.ServerRunner, address: Address, certificate: ServingCertificate | None
) -> None:
    await runner.setup()
    context = certificate.context if certificate else None
    try:
        await web.TCPSite(runner, address.host, address.port, ssl_context=context, backlog=1024).start()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise InputError(f"cannot listen on {address.host or ''}:{address.port}: {cause}") from error
