"""Options of the commands that ask about a cluster or a dump."""

from typing import Annotated, Literal

import typer

PolicyFile = Annotated[
    str | None,
    typer.Option("--policy", metavar="FILE", help="Default: the installed policy, or else the default one."),
]
Filenames = Annotated[
    list[str] | None,
    typer.Option(
        "--filename",
        "-f",
        metavar="FILE",
        help="Read this output of kubectl get -o yaml or -o json, and no cluster. May be repeated; may be a "
        "directory, or - for standard input.",
    ),
]
CallerName = Annotated[
    str | None, typer.Option("--caller", "--as", metavar="USER", help="Who evicts. Default: you, or with -f, anyone.")
]
CallerGroups = Annotated[
    list[str] | None,
    typer.Option("--caller-group", "--as-group", metavar="GROUP", help="A group of the caller's. May be repeated."),
]
At = Annotated[str | None, typer.Option("--at", metavar="TIME", help="Take this RFC 3339 time for now.")]
LabelSelector = Annotated[
    str | None, typer.Option("--selector", "-l", metavar="SELECTOR", help="Choose by label, such as pool=db,!spot.")
]
Output = Annotated[Literal["table", "json"], typer.Option("--output", "-o", help="The format.")]
