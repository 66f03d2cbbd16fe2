"""The options and the output that all commands share."""

import json
from collections.abc import Iterable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.cells import cell_len
from rich.console import Console

if TYPE_CHECKING:
    from medallion_assets.lakehouse.workspace import Workspace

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
    from medallion_assets.lakehouse.workspace import Workspace

    return Workspace.open(directory)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain columns that a terminal and a log show alike. Numbers stand to the right."""
    lines = [list(row) for row in rows]
    right = [any(isinstance(line[n], int | float | Decimal) for line in lines) for n in range(len(header))]
    cells = [list(header), *([_printable(value) for value in line] for line in lines)]
    widths = [max(cell_len(line[n]) for line in cells) for n in range(len(header))]
    for number, line in enumerate(cells):
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        padded = (
            gap + cell if flush else cell + gap for cell, gap, flush in zip(line, gaps, right, strict=True)
        )
        out.print("  ".join(padded).rstrip(), style=None if number else "bold")


def _printable(value: object) -> str:
    """A value from a file must not move the cursor."""
    text = "" if value is None else format(value, "f") if isinstance(value, Decimal) else str(value)
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
