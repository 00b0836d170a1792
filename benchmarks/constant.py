"""The floor for any aiohttp webhook: `python -m benchmarks.constant PORT CERT KEY` answers everything alike."""

import ssl
import sys

import uvloop
from aiohttp import web

from sandbox.scratch import LOOPBACK

_ANSWER = b'{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"allowed":false}}'


async def _refuse(request: web.Request) -> web.Response:
    await request.read()
    return web.Response(body=_ANSWER, content_type="application/json")


if __name__ == "__main__":
    port, certificate, key = sys.argv[1:]
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    application = web.Application()
    application.router.add_post("/validate", _refuse)
    web.run_app(
        application, host=LOOPBACK, port=int(port), ssl_context=tls, access_log=None, loop=uvloop.new_event_loop()
    )
