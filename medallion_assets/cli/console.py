"""The options and the output that all commands share."""

import json
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.cells import cell_len
from rich.console import Console

from medallion_assets.assurance.escapes import one_line, printable
from resources.errors import UsageError

if TYPE_CHECKING:
    from medallion_assets.lakehouse.workspace import Workspace

# sqlglot warns of SQL that it can't read, which a command reports in its own words.
logging.getLogger("sqlglot").setLevel(logging.CRITICAL)

Directory = Annotated[
    Path, typer.Option("-C", envvar="ASSAY_PROJECT", metavar="DIR", help="The project's folder.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document on standard output.")]
DECISION_REFERENCE = "its number in `assay history`, or the start of its bundle's hash"
PastReference = Annotated[
    str | None,
    typer.Option("--decision", metavar="DECISION", help=f"An earlier decision: {DECISION_REFERENCE}."),
]
OptionalPeriod = Annotated[
    str | None,
    typer.Option(
        "--period", metavar="PERIOD", help="A closed one stands for the decision that it was signed on."
    ),
]
Revision = Annotated[int | None, typer.Option(min=1, help="Of the period. Default: its last.")]
Reason = Annotated[str, typer.Option("--reason", help="Why; it is kept in the record.")]
HERE = Path()
# By name, since Spark Connect raises classes of its own for these.
_MISTAKES_IN_SQL = ("AnalysisException", "ParseException")


class _PlainConsole(Console):
    """Writes out the control characters of each string, since any message may hold a file's name."""

    def print(self, *objects: Any, **options: Any) -> None:
        super().print(*(printable(each) if isinstance(each, str) else each for each in objects), **options)


# Markup is off so that a file named `[b].csv` prints as it is.
out = _PlainConsole(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = _PlainConsole(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def is_verbose() -> bool:
    return bool(os.environ.get("ASSAY_VERBOSE"))


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2, default=str))


def open_workspace(directory: Path) -> "Workspace":
    from medallion_assets.lakehouse.warm_spark import use_warm_engine
    from medallion_assets.lakehouse.workspace import Workspace

    workspace = Workspace.open(directory)
    use_warm_engine(workspace)
    return workspace


@contextmanager
def naming_failures(workspace: "Workspace", subject: str) -> Iterator[None]:
    """Puts a failure of Spark into words, for a command that reads tables with the user's own SQL."""
    from medallion_assets.lakehouse.remedies import damage_named_in
    from resources.engine import explained

    try:
        yield
    except Exception as error:
        known = damage_named_in(workspace, error) or explained(error, subject)
        if known is None or known is error:
            raise
        if type(error).__name__ in _MISTAKES_IN_SQL:
            raise UsageError(known.cause) from error
        raise known from None


def short_name(dataset: str) -> str:
    """Without its catalog and schema."""
    return dataset.rpartition(".")[2]


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain columns that a terminal and a log show alike. Numbers stand to the right."""
    is_numeric = [False for _ in header]
    lines = [list(header)]
    for row in rows:
        lines.append([_printable(value) for value in row])
        for column, value in enumerate(row):
            if isinstance(value, int | float | Decimal):
                is_numeric[column] = True
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    out.print(_aligned(lines[0], widths, is_numeric), style="bold")
    for line in lines[1:]:
        out.print(_aligned(line, widths, is_numeric))


def _aligned(cells: list[str], widths: list[int], is_numeric: list[bool]) -> str:
    padded = []
    for cell, width, to_the_right in zip(cells, widths, is_numeric, strict=True):
        # Not `str.ljust`: some characters take two columns of a terminal.
        gap = " " * (width - cell_len(cell))
        padded.append(gap + cell if to_the_right else cell + gap)
    return "  ".join(padded).rstrip()


def _printable(value: object) -> str:
    """The value as text, with control characters escaped: one from a file must not move the cursor."""
    if value is None:
        return ""
    if isinstance(value, Decimal):
        return format(value, "f")
    return one_line(str(value))
