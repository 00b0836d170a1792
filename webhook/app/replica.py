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
from webhook.app.policy_file import PolicyFile
from webhook.app.settings import Address, Settings
from webhook.audit.log import AuditLog
from webhook.cluster.caches import Caches
from webhook.cluster.certificate_keeper import CertificateKeeper
from webhook.cluster.client import ApiError, Client, UntrustedServerError
from webhook.cluster.events import Events
from webhook.cluster.lease import Lease
from webhook.cluster.ledger_store import LedgerStore
from webhook.guard.book import Book
from webhook.guard.controls import Controls
from webhook.guard.guard import Guard
from webhook.guard.judge import Judge
from webhook.guard.metrics import Metrics
from webhook.guard.outcomes import Outcomes
from webhook.guard.unguarded import Unguarded
from webhook.guard.upkeep import Upkeep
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
        self.policy_file, self.certificate, self.audit = policy_file, certificate, audit
        self.metrics = metrics = Metrics()
        self.caches = Caches(client, tasks, settings.stale_after)
        self.store = LedgerStore(client, settings.namespace, settings.stale_after)
        # A restarted container keeps its name, and must not take its predecessor's lease for its own.
        identity = f"{settings.replica_name}_{secrets.token_hex(4)}"
        self.lease = Lease(client, settings.namespace, identity, settings.lease_duration)
        self.judge = Judge(policy_file.first, self.caches, self.store)
        self.book = Book(self.store, self.judge, metrics)
        self._events = Events(client, settings.replica_name)
        self._outcomes = Outcomes(client, self.caches, self.book, audit, metrics)
        guard = Guard(client, self.judge, self.book, self._outcomes, audit, self._events, metrics)
        self._admission = Admission(guard)
        self._reconciler = Reconciler(client, self.judge, guard, self.lease, audit, self._events, metrics)
        self._unguarded = Unguarded(self.judge, self.store, self.book, audit, metrics)
        self._controls = Controls(self.caches, self.store, audit)
        self._started = False
        metrics.registry.register(Gauges(self))

    def readiness(self) -> tuple[bool, str]:
        """A replica in trouble steps aside only for one that is not: with none ready, holds would become 500s."""
        doubt = self.judge.doubt()
        if self._admission.closing:
            return False, "shutting down"
        if not self._started:
            return False, f"starting: {doubt or 'waiting for the API server'}"
        if self.certificate.expires is None:
            return False, "starting: there is no serving certificate yet"
        if doubt is None:
            return True, "ok"
        # Only a replica that has no doubts renews the lease.
        return (False, doubt) if self.lease.another_is_leading else (True, f"degraded: {doubt}")

    async def run(self, stop: asyncio.Event) -> None:
        ops = web.AppRunner(probes(self.readiness, self.metrics.registry), access_log=None, shutdown_timeout=1)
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
            await _listen(webhook, self._settings.listen, self.certificate)
            self._spawn(self._start())
            await stop.wait()
            log.info("shutting down")
            self._admission.closing = True
            resigning = self._tasks.create_task(self.lease.resign())
            await asyncio.sleep(self._settings.shutdown_delay)
        finally:
            await webhook.cleanup()
            await self.audit.flush()
            await ops.cleanup()
        await asyncio.gather(self._unguarded.finish(), asyncio.wait([resigning], timeout=3))
        self._outcomes.close_settled()
        await self.book.settle(3)

    async def _start(self) -> None:
        settings, client = self._settings, self._client
        self._spawn(self.audit.run(), client.keep_credentials_fresh())
        self._admission.own_user = await self._own_user()
        if settings.tls_files:
            self._spawn(self.certificate.follow_files(*settings.tls_files))
        else:
            names, lifetime, use = settings.tls_sans, settings.tls_lifetime, self.certificate.use
            self._spawn(
                CertificateKeeper(client, settings.namespace, settings.webhook_config, names, lifetime, use).run()
            )
        self._spawn(self.store.run(), self.book.run(), self.caches.run(), self._events.run())
        await self.caches.follow(self.judge.policy.kinds_needed())
        self._spawn(self.policy_file.run(self.judge, self.audit, self.metrics))
        while self.store.version == "" or self.caches.doubt():  # noqa: ASYNC110 - freshness comes with no signal
            await asyncio.sleep(0.02)
        # What has lived until now lives for good, and the collector need not walk it again.
        gc.freeze()
        upkeep = Upkeep(client, self.judge, self.book, self.audit)
        self._spawn(self._outcomes.run(), self._unguarded.run(), upkeep.run(), self._reconciler.run())
        self._spawn(self.lease.run(eligible=lambda: self.judge.doubt() is None))
        self._started = True
        log.info("ready, as %s", self._admission.own_user)

    async def _own_user(self) -> str:
        """Credentials that are refused are bad input. An API server that is down is not, and is waited for."""
        complaint = None
        while True:
            try:
                return (await self._client.whoami())[0]
            except ApiError as error:
                if isinstance(error, UntrustedServerError) or error.status in (401, 403, 404):
                    raise InputError(f"cannot use the cluster: {error}") from error
                if complaint != (complaint := str(error)):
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
