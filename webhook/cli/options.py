"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from webhook.model.errors import InputError
from webhook.model.times import parse_duration

DEFAULT_NAMESPACE = "drainguard"

Kubeconfig = Annotated[
    Path | None, typer.Option("--kubeconfig", metavar="FILE", help="Default: $KUBECONFIG, then ~/.kube/config.")
]
Context = Annotated[str | None, typer.Option("--context", metavar="NAME", help="The kubeconfig context to use.")]
GuardNamespace = Annotated[
    str, typer.Option("--guard-namespace", metavar="NAME", help="The namespace that drainguard is installed in.")
]


def duration(flag: str, text: str) -> float:
    try:
        return parse_duration(text)
    except InputError as error:
        raise InputError(f"{flag}: {error}") from error


def read_file(path: Path, what: str, limit: int) -> bytes:
    """Read at most one byte more than `limit`, which is enough for the parser to refuse it."""
    try:
        with path.open("rb") as file:
            return file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read the {what} {path}: {error.strerror}") from error
