"""Busy replicas take turns at the ledger, since a write that loses a race costs nearly as much as one that is stored.

Each write leaves a line of the replicas that expect to write again, and the first in it goes next. It is only a
courtesy: compare-and-swap alone keeps the ledger right, and a replica that is not in the line writes at once.
"""

import asyncio
import math
import secrets
import time
from contextlib import suppress

from webhook.ledger.pace import LONGEST_PAUSE

# In multiples of what our own writes take. Every replica has to read every write, so several leave a gap between
# theirs, and put more in each. A turn that is not used passes to the next in line.
_GAP, _TURN = 2, 4
_QUICKEST_WRITE, _LONGEST_GAP = 0.005, 0.08


class WriteTurns:
    def __init__(self) -> None:
        self._name = secrets.token_hex(4)
        self._line: list[str] = []
        self._moved = asyncio.Event()
        self._moved_at = self._tried_at = -math.inf
        self._write_seconds = 0.0

    @property
    def in_line(self) -> bool:
        return self._name in self._line

    def see(self, line: str) -> None:
        if (names := line.split()) != self._line:
            self._line, self._moved_at = names, time.monotonic()
            self._moved.set()

    async def wait(self) -> None:
        """Until it is our turn, or those ahead have let theirs pass."""
        while self._shares_line and (left := self._turn_at() - time.monotonic()) > 0.001:
            self._moved.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await self._moved.wait()

    def line_after_us(self, *, busy: bool) -> str:
        """The line to store with a write. Those ahead of us have missed their turn, and are dropped."""
        line = self._line[self._line.index(self._name) + 1 :] if self.in_line else self._line
        return " ".join([*line, self._name] if busy or self._shares_line else line)

    def line_with_us_first(self) -> str:
        return " ".join([self._name, *self._line])

    def tried(self, seconds: float) -> None:
        """A write took this long, whether or not it won."""
        self._tried_at = time.monotonic()
        self._write_seconds = (self._write_seconds + seconds) / 2 if self._write_seconds else seconds

    @property
    def _shares_line(self) -> bool:
        return self.in_line and len(self._line) > 1

    def _turn_at(self) -> float:
        write = max(self._write_seconds, _QUICKEST_WRITE)
        wait = min(_GAP * write, _LONGEST_GAP) + _TURN * write * self._line.index(self._name)
        return min(self._moved_at + wait, self._tried_at + LONGEST_PAUSE)
