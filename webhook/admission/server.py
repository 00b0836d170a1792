"""`POST /validate`."""

from functools import lru_cache

from aiohttp import web

from webhook.admission import review
from webhook.guard.guard import Guard
from webhook.model.errors import InputError
from webhook.model.times import parse_duration

MOST_BYTES = 4 * 2**20
_DEFAULT_TIMEOUT, _LONGEST_TIMEOUT = 10.0, 30.0


class Admission:
    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        # Our own name at the API server, once known: only that user may speak as the reconciler.
        self.own_user: str | None = None
        self.closing = False

    def application(self) -> web.Application:
        # aiohttp's limit is a backstop for bodies of unstated length, and may be off by one.
        application = web.Application(client_max_size=MOST_BYTES + 2)
        application.router.add_post("/validate", self._validate)
        return application

    async def _validate(self, http: web.Request) -> web.Response:
        if (http.content_length or 0) > MOST_BYTES or len(body := await http.read()) > MOST_BYTES:
            return web.Response(status=413, text="the body is larger than 4 MiB\n")
        try:
            asked = review.parse_review(body)
            if asked.is_eviction:
                request, recorded = review.eviction_request(asked, self.own_user)
        except InputError as error:
            return web.Response(status=400, text=f"{error}\n")
        if asked.is_eviction:
            request, decision = await self._guard.admit(request, _time_allowed(http.query_string), recorded=recorded)
            answer = review.verdict(asked, request, decision)
        else:
            answer = review.not_ours(asked)
        response = web.Response(body=answer, content_type="application/json")
        if self.closing:
            # The API server keeps connections for minutes. This moves it to the other replicas before we stop.
            response.force_close()
        return response


@lru_cache(maxsize=64)
def _time_allowed(query: str) -> float:
    """What is ours of the API server's `?timeout=`. It rounds that up to a second, and the answer has to travel."""
    given = next((part.removeprefix("timeout=") for part in query.split("&") if part.startswith("timeout=")), "")
    try:
        timeout = min(parse_duration(given), _LONGEST_TIMEOUT) or _DEFAULT_TIMEOUT
    except InputError:
        timeout = _DEFAULT_TIMEOUT
    return max(timeout - 2, timeout / 2)
