"""Diagnostics on standard error. It often shares a pipe with the audit log, and must not block either."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from webhook.audit.writer import LineWriter, Stream
from webhook.model.text import printable


class _Handler(logging.Handler):
    def __init__(self, writer: LineWriter) -> None:
        super().__init__()
        self._writer = writer
        formatter = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
        formatter.converter = time.gmtime
        self.setFormatter(formatter)

    def emit(self, record: logging.LogRecord) -> None:
        # Indented, so that no text from outside can start a line and pass for an audit record.
        lines = map(printable, self.format(record).split("\n"))
        self._writer.write("\n  | ".join(lines).encode() + b"\n")


@contextmanager
def diagnostics() -> Iterator[None]:
    writer = LineWriter(Stream(2))
    logging.basicConfig(level=logging.INFO, handlers=[_Handler(writer)], force=True)
    try:
        yield
    finally:
        writer.drain(1)
