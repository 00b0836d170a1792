"""The `drainguard` command."""

import os
import sys
from typing import Annotated

import typer

from webhook.cli import audit, controls, explain, plan, policy, serve, status, taints
from webhook.cli.terminal import complain
from webhook.model.errors import InputError

app = typer.Typer(
    help="One gate for every Kubernetes pod eviction: limits, protections and an audit log.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command()(serve.serve)
app.command()(explain.explain)
app.command()(plan.plan)
app.command()(taints.taints)
app.command()(status.status)
app.command()(controls.freeze)
app.command()(controls.unfreeze)
app.command()(controls.bypass)
app.command()(audit.audit)
app.add_typer(policy.app, name="policy")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"drainguard {version('drainguard')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    try:
        try:
            app()
        except SystemExit as exiting:
            # Typer answers a closed pipe with status 1, which here means "blocked".
            if isinstance(exiting.__context__, BrokenPipeError):
                raise exiting.__context__ from None
            raise
        finally:
            sys.stdout.flush()
    except InputError as error:
        complain(f"error: {error}")
        sys.exit(2)
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain about the same pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
