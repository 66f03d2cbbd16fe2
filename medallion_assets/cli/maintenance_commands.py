"""`assay maintain`."""

from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated

import typer
from rich.filesize import decimal

from medallion_assets.cli.console import (
    HERE,
    Directory,
    Json,
    err,
    open_workspace,
    out,
    print_json,
    print_table,
)
from resources.errors import DataError

if TYPE_CHECKING:
    from medallion_assets.graph.upkeep import Upkeep


def maintain(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Give the figures, and change nothing.")] = False,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """Compact tables, and remove the files, runs and logs that are past their retention."""
    from medallion_assets.graph import upkeep

    workspace = replace(open_workspace(directory), read_only=dry_run)
    with err.status("Maintaining the lakehouse"):
        done = upkeep.maintain(workspace)
    if as_json:
        print_json(asdict(done))
    else:
        _print_upkeep(done)
    if done.problems:
        raise typer.Exit(DataError.exit_code)


def _print_upkeep(done: "Upkeep") -> None:
    from certification.values import quantity

    changed = [each for each in done.tables if each.compacted_files or each.removed_files]
    if changed:
        print_table(
            ("Table", "Files compacted", "Files removed", "Freed"),
            [
                (one.table, one.compacted_files, one.removed_files, decimal(one.removed_bytes))
                for one in changed
            ],
        )
    else:
        out.print("No table has files to compact or to remove.")
    history = done.history
    if any(vars(history).values()):
        out.print(
            f"Removed from Dagster's history: {quantity(history.runs, 'run')}, "
            f"{quantity(history.events, 'event')}, {quantity(history.ticks, 'tick')}, "
            f"and {quantity(history.files, 'file')} of {decimal(history.bytes)}."
        )
    for each in done.tables:
        if each.note:
            out.print(f"{each.table}: {each.note}")
    for problem in done.problems:
        out.print(f"Not maintained, {problem}")
    if done.dry_run:
        out.print("This was a dry run: nothing has changed.")
