"""Writing to a terminal. Text from a cluster, a log or a caller must never act on it."""

import sys

from webhook.model.text import printable


def complain(text: str) -> None:
    """Write a diagnostic to standard error."""
    print("\n".join(map(printable, text.split("\n"))), file=sys.stderr)
