"""`POST /validate`."""

from functools import lru_cache
from urllib.parse import parse_qsl

from aiohttp import StreamReader, web

from webhook.admission import review
from webhook.admission.batch import Batch
from webhook.guard.guard import FirstLook, Guard
from webhook.model.errors import InputError
from webhook.model.times import parse_duration
from webhook.model.verdict import Request

MOST_BYTES = 4 * 2**20
_DEFAULT_TIMEOUT, _LONGEST_TIMEOUT = 10.0, 30.0
_ONE_ROUTE = "only POST /validate is served\n"


class Admission:
    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._batch = Batch(self._answer_holds)
        # Our own name at the API server, once known: only that user may speak as the reconciler.
        self.own_user: str | None = None
        self.closing = False

    async def handle(self, http: web.BaseRequest) -> web.Response:
        """For aiohttp's low-level server: with one route, its router would only add to the hot path."""
        url = http.rel_url
        if url.raw_path != "/validate":
            return web.Response(status=404, text=_ONE_ROUTE)
        if http.method != "POST":
            return web.Response(status=405, text=_ONE_ROUTE)
        content = http.content
        body = content.read_nowait()
        if not content.at_eof():
            body = await _rest_of(content, body)
        if len(body) > MOST_BYTES:
            return web.Response(status=413, text="the body is larger than 4 MiB\n")
        try:
            asked = review.parse_review(body)
            question = review.eviction_request(asked, self.own_user)
        except InputError as error:
            return web.Response(status=400, text=f"{error}\n")
        if question is None:
            answer = review.not_ours(asked)
        elif isinstance(look := await self._batch.add((asked, question[0])), bytes):
            answer = look
        else:
            timeout = _time_allowed(url.raw_query_string)
            request, decision = await self._guard.admit(
                look.request, timeout, recorded=question[1], first=look.decision
            )
            answer = review.verdict(asked, request, decision)
        response = web.Response(body=answer, content_type="application/json")
        if self.closing:
            # The API server keeps connections for minutes. Closing them moves it to the other replicas before we stop.
            response.force_close()
        return response

    def _answer_holds(self, questions: list[tuple[review.Review, Request]]) -> list[bytes | FirstLook]:
        """The answer to each that is held from memory. The others have further to go."""
        looks = self._guard.look_at([request for _, request in questions])
        return [
            review.verdict(asked, look.request, look.decision) if look.is_final and look.decision else look
            for (asked, _), look in zip(questions, looks, strict=True)
        ]


async def _rest_of(content: StreamReader, start: bytes) -> bytes:
    """The whole body, or enough of it to show that it is too large."""
    body = bytearray(start)
    while len(body) <= MOST_BYTES and (chunk := await content.readany()):
        body += chunk
    return bytes(body)


@lru_cache(maxsize=64)
def _time_allowed(query: str) -> float:
    """What is ours of the API server's `?timeout=`. It rounds that up to a second, and the answer has to travel."""
    given = dict(parse_qsl(query)).get("timeout", "")
    try:
        timeout = min(parse_duration(given), _LONGEST_TIMEOUT) or _DEFAULT_TIMEOUT
    except InputError:
        timeout = _DEFAULT_TIMEOUT
    return max(timeout - 2, timeout / 2)
