"""A small client for the Kubernetes API: requests, paged lists and watch streams, as bytes."""

import asyncio
import logging
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from webhook.cluster.credentials import Credentials, load_credentials
from webhook.model.errors import InputError
from webhook.model.kinds import KINDS
from webhook.model.objects import View

log = logging.getLogger(__name__)

Json = dict[str, Any]
_CREDENTIALS_LIFETIME = 60.0
_PAGE_SIZE = 500
_NO_TIMEOUT = aiohttp.ClientTimeout(total=None)
_WHOLE = "application/json"
_METADATA_ONLY = f"application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1, {_WHOLE}"
_OBJECT_NAME = re.compile(r"[A-Za-z0-9][-A-Za-z0-9._:]{0,252}")


class ApiError(Exception):
    """A call failed. `status` is 0 if there was no answer, in which case a write may still have happened."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class UntrustedServerError(ApiError):
    pass


class _ListMetadata(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    continue_: str = msgspec.field(name="continue", default="")


class Page(msgspec.Struct):
    metadata: _ListMetadata
    items: list[msgspec.Raw] | None = None


_decode_page = msgspec.json.Decoder(Page).decode


@asynccontextmanager
async def connect(kubeconfig: Path | None, context: str | None) -> AsyncIterator["Client"]:
    credentials = await load_credentials(kubeconfig, context)
    # No limit on connections: a write to the ledger must never queue behind reads. Callers bound their own.
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=80)
    headers = {"User-Agent": "drainguard", "Accept-Encoding": "identity"}
    async with aiohttp.ClientSession(
        connector=connector,
        headers=headers,
        timeout=_NO_TIMEOUT,
        cookie_jar=aiohttp.DummyCookieJar(),
        read_bufsize=2**18,
    ) as session:
        yield Client(session, credentials, kubeconfig, context)


class Client:
    def __init__(
        self, session: aiohttp.ClientSession, credentials: Credentials, kubeconfig: Path | None, context: str | None
    ) -> None:
        self.credentials = credentials
        self._session = session
        self._source = (kubeconfig, context)
        self._loaded_at = time.monotonic()
        self._loading = asyncio.Lock()

    async def keep_credentials_fresh(self) -> None:
        while True:
            await asyncio.sleep(_CREDENTIALS_LIFETIME)
            await self._reload_credentials()

    async def call(
        self, method: str, path: str, body: Json | None = None, params: Mapping[str, str] = {}, timeout: float = 10
    ) -> bytes:
        """The body of a successful answer. PATCH is a merge patch."""
        async with self._open(method, path, body, params, timeout) as response:
            return await response.read()

    async def json(self, method: str, path: str, body: Json | None = None, timeout: float = 10) -> Json:
        return _object(await self.call(method, path, body, timeout=timeout), method, path)

    async def replace(self, path: str, body: Json, timeout: float) -> Json:
        """PUT, and return the body with its new metadata. The API server is spared sending the rest back."""
        async with self._open("PUT", path, body, {}, timeout, _METADATA_ONLY) as response:
            return {**body, "metadata": _object(await response.read(), "PUT", path)["metadata"]}

    async def find(self, path: str, timeout: float = 10) -> Json | None:
        try:
            return await self.json("GET", path, timeout=timeout)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def view(self, kind: str, namespace: str, name: str, timeout: float = 10) -> View | None:
        """An object as it is now, or None if there is none."""
        # What cannot be a name must not become part of a path.
        if not _OBJECT_NAME.fullmatch(name) or (KINDS[kind].namespaced and not _OBJECT_NAME.fullmatch(namespace)):
            return None
        try:
            return KINDS[kind].decode(await self.call("GET", f"{KINDS[kind].path(namespace)}/{name}", timeout=timeout))
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def views(self, kind: str, namespace: str | None = None, params: Mapping[str, str] = {}) -> list[View]:
        views = []
        async for page in self.pages(KINDS[kind].path(namespace), params):
            for item in page.items or ():
                try:
                    views.append(KINDS[kind].decode(item))
                except InputError as error:
                    log.warning("skipping an object: %s", error)
        return views

    async def pages(self, path: str, params: Mapping[str, str] = {}, timeout: float = 60) -> AsyncGenerator[Page, None]:
        """One consistent listing. The next page is on its way while the caller works on this one."""
        params = {**params, "limit": str(_PAGE_SIZE)}
        fetch = asyncio.ensure_future(self.call("GET", path, params=params, timeout=timeout))
        try:
            while True:
                try:
                    page = _decode_page(await fetch)
                except msgspec.DecodeError as error:
                    raise ApiError(0, f"the answer to GET {path} is not a Kubernetes list") from error
                if token := page.metadata.continue_:
                    fetch = asyncio.ensure_future(self.call("GET", path, None, {**params, "continue": token}, timeout))
                yield page
                if not token:
                    return
        finally:
            if not fetch.cancel() and not fetch.cancelled():
                fetch.exception()

    async def lines(self, path: str, params: Mapping[str, str], timeout: float) -> AsyncGenerator[bytes, None]:
        """The lines of a stream, of any length. It is an error for the stream to outlast `timeout`."""
        async with self._open("GET", path, None, params, timeout) as response:
            unfinished: list[bytes] = []
            async for chunk in response.content.iter_any():
                *complete, rest = chunk.split(b"\n")
                for line in complete:
                    yield b"".join((*unfinished, line)) if unfinished else line
                    unfinished.clear()
                if rest:
                    unfinished.append(rest)

    async def whoami(self) -> tuple[str, tuple[str, ...]]:
        """Our user name and groups, as the API server sees them."""
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
        answer = await self.json("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", review)
        user = answer.get("status", {}).get("userInfo", {})
        return user.get("username", ""), tuple(user.get("groups", ()))

    @asynccontextmanager
    async def _open(
        self, method: str, path: str, body: Json | None, params: Mapping[str, str], timeout: float, accept: str = _WHOLE
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        async def send(access: Credentials) -> aiohttp.ClientResponse:
            headers = {"Accept": accept}
            if access.authorization:
                headers["Authorization"] = access.authorization
            if body is not None:
                headers["Content-Type"] = "application/merge-patch+json" if method == "PATCH" else "application/json"
            return await self._session.request(
                method,
                URL(access.server + path),
                params=params,
                data=None if body is None else msgspec.json.encode(body),
                headers=headers,
                ssl=access.tls,
                server_hostname=access.server_name,
                proxy=access.proxy,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=timeout, ceil_threshold=float("inf")),
            )

        try:
            response = await send(used := self.credentials)
            if response.status == 401:
                await self._reload_credentials()
                if self.credentials != used:
                    response.release()
                    response = await send(self.credentials)
            async with response:
                if response.status >= 300:
                    raise ApiError(response.status, _explanation(response.status, await response.read()))
                yield response
        except aiohttp.ClientConnectorCertificateError as error:
            cause = error.certificate_error
            raise UntrustedServerError(
                0, f"cannot trust the API server at {self.credentials.server}: {cause}"
            ) from error
        except TimeoutError as error:
            raise ApiError(0, f"the API server did not answer within {timeout:.3g}s") from error
        except (aiohttp.ClientError, OSError) as error:
            cause = getattr(error, "os_error", error)
            raise ApiError(0, f"cannot reach the API server at {self.credentials.server}: {cause}") from error

    async def _reload_credentials(self) -> None:
        async with self._loading:
            # A burst of refusals runs a credential plugin once.
            if time.monotonic() - self._loaded_at < 1:
                return
            try:
                self.credentials = await load_credentials(*self._source)
            except InputError as error:
                log.warning("keeping the credentials in use: %s", error)
            self._loaded_at = time.monotonic()


def _object(answer: bytes, method: str, path: str) -> Json:
    try:
        return msgspec.json.decode(answer, type=Json)
    except msgspec.DecodeError as error:
        raise ApiError(0, f"the answer to {method} {path} is not a Kubernetes object") from error


def _explanation(status: int, body: bytes) -> str:
    try:
        message = msgspec.json.decode(body, type=Json).get("message")
    except msgspec.DecodeError:
        message = None
    return f"{message or 'the API server refused'} (HTTP {status})"
