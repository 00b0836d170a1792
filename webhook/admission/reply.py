"""The HTTP answer that carries a verdict."""

from aiohttp import HttpVersion11, web

_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"


def reply(http: web.BaseRequest, body: bytes, *, close: bool) -> web.StreamResponse:
    if http.keep_alive and http.version == HttpVersion11 and not close:
        return _Usual(body)
    response = web.Response(body=body, content_type="application/json")
    if close:
        response.force_close()
    return response


class _Usual(web.StreamResponse):
    """On a connection that stays open. Working out these three lines anew took a tenth of a refusal's time."""

    keep_alive = True

    def __init__(self, body: bytes) -> None:
        super().__init__()
        self._message = _HEAD % len(body) + body

    async def prepare(self, request: web.BaseRequest) -> None:
        await request.writer.write(self._message)

    async def write_eof(self, data: bytes = b"") -> None:
        """`prepare` has sent it all."""
