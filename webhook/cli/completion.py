"""Shell completion of node and pod names, and the bridge to kubectl's completion of plugins."""

import os
import shlex
import sys
from pathlib import Path

import typer

from webhook.cli.targets import KIND_OF
from webhook.model.errors import InputError
from webhook.model.query import Query

_PATIENCE = 3.0


def complete_target(ctx: typer.Context, incomplete: str) -> list[str]:
    """Names from the cluster. A shell cannot show an error, so without a cluster there are just none."""
    from webhook.cluster.session import open_session

    given = ctx.params
    words = given.get("targets") or ctx.args
    spelling, slash, _ = incomplete.rpartition("/")
    if slash:
        kind, prefix = KIND_OF.get(spelling), f"{spelling}/"
    elif words and words[0] in KIND_OF:
        kind, prefix = KIND_OF[words[0]], ""
    else:
        kind, prefix = ("Pod", "pod/") if incomplete.startswith("p") else ("Node", "node/")
    if kind is None or given.get("files") or (kind == "Pod" and "namespace" not in given):
        return []
    try:
        with open_session(given.get("kubeconfig") and Path(given["kubeconfig"]), given.get("context")) as session:
            query = Query(kind, given["namespace"] or session.namespace) if kind == "Pod" else Query(kind)
            return sorted(prefix + view.name for view in session.read([query], timeout=_PATIENCE).views)
    except InputError:
        return []


def for_kubectl() -> None:
    """kubectl runs `kubectl_complete-drainguard` with the words so far, and wants a candidate a line."""
    from webhook.cli.main import app

    words = sys.argv[1:] or [""]
    os.environ.update(
        _DRAINGUARD_COMPLETE="complete_bash", COMP_WORDS=shlex.join(["drainguard", *words]), COMP_CWORD=str(len(words))
    )
    app(prog_name="drainguard")
