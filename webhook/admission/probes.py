"""`/healthz`, `/readyz` and `/metrics`, in plain HTTP."""

from collections.abc import Callable

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest


def probes(readiness: Callable[[], tuple[bool, str]], registry: CollectorRegistry) -> web.Application:
    async def healthz(_: web.Request) -> web.Response:
        # A part that dies ends the process, so an answer is all there is to check.
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        ready, why = readiness()
        return web.Response(status=200 if ready else 503, text=f"{why}\n")

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    application = web.Application()
    application.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", metrics)])
    return application
