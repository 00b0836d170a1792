"""A load generator light enough that the server is what gets measured: prepared bytes over kept TLS connections."""

import asyncio
import json
import re
import ssl
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import cast

import uvloop

from sandbox.client import Json
from sandbox.replica import admission_review
from sandbox.scratch import LOOPBACK

_LENGTH = re.compile(rb"(?i)\r\ncontent-length: *(\d+)")


@dataclass
class Run:
    seconds: float = 0.0
    latencies: list[float] = field(default_factory=list)
    # Answers that lacked the expected text.
    surprises: list[bytes] = field(default_factory=list)

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.seconds

    def percentile(self, share: float) -> float:
        return sorted(self.latencies)[int(len(self.latencies) * share)]


def post(path: str, body: Json, token: str = "") -> bytes:
    content = json.dumps(body).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    head += f"Content-Length: {len(content)}\r\n"
    return (head + (f"Authorization: Bearer {token}\r\n" if token else "") + "\r\n").encode() + content


def reviews(pods: Iterable[tuple[str, str]], path: str = "/validate?timeout=10s") -> list[bytes]:
    return [post(path, admission_review(namespace, name)) for namespace, name in pods]


def send(port: int, tls: ssl.SSLContext, name: str, requests: Sequence[bytes], connections: int, expect: bytes) -> Run:
    """Send each request once, over connections that are opened beforehand. Any other answer is an error."""
    run = uvloop.run(_send(port, tls, name, iter(requests), connections, expect))
    if run.surprises:
        raise RuntimeError(f"{len(run.surprises)} answers lacked {expect!r}, such as {run.surprises[0]!r}")
    return run


async def _send(port: int, tls: ssl.SSLContext, name: str, requests: Iterator[bytes], count: int, expect: bytes) -> Run:
    loop, run = asyncio.get_running_loop(), Run()
    callers = [_Caller(requests, expect, run) for _ in range(count)]
    for caller in callers:
        await loop.create_connection(lambda caller=caller: caller, LOOPBACK, port, ssl=tls, server_hostname=name)  # type: ignore[misc]
    started = time.perf_counter()
    for caller in callers:
        caller.ask()
    await asyncio.wait_for(asyncio.gather(*(caller.done for caller in callers)), 600)
    run.seconds = time.perf_counter() - started
    for caller in callers:
        caller.transport.abort()
    return run


class _Caller(asyncio.Protocol):
    def __init__(self, requests: Iterator[bytes], expect: bytes, run: Run) -> None:
        self._requests, self._expect, self._run = requests, expect, run
        self._received, self._asked_at = b"", 0.0
        self.done: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        if not self.done.done():
            self.done.set_exception(RuntimeError(f"the server hung up: {exc}"))

    def ask(self) -> None:
        if (request := next(self._requests, None)) is None:
            self.done.set_result(None)
        else:
            self._received, self._asked_at = b"", time.perf_counter()
            self.transport.write(request)

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, blank, body = self._received.partition(b"\r\n\r\n")
        length = _LENGTH.search(head)
        if blank and (len(body) >= int(length[1]) if length else body.endswith(b"0\r\n\r\n")):
            self._run.latencies.append(time.perf_counter() - self._asked_at)
            if self._expect not in self._received:
                self._run.surprises.append(self._received)
            self.ask()
