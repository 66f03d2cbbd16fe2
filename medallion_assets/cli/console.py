"""The options and the output that all commands share."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

if TYPE_CHECKING:
    from medallion_assets.workspace import Workspace

Directory = Annotated[
    Path, typer.Option("-C", envvar="ASSAY_PROJECT", metavar="DIR", help="The project's folder.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document on standard output.")]
Reason = Annotated[str, typer.Option("--reason", help="Why; it is kept in the record.")]
HERE = Path()

# Markup is off so that a file named `[b].csv` prints as it is.
out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2, default=str))


def open_workspace(directory: Path) -> "Workspace":
    from medallion_assets.workspace import Workspace

    return Workspace.open(directory)
