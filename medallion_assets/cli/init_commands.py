"""`assay init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from medallion_assets.cli.console import out
from resources.errors import UsageError
from resources.locations import local_path


def init(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="The project's folder.")],
    # An option takes one value, so in `--from a.csv b.csv` the second file arrives as an argument.
    more: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="FILE")] = None,
    samples: Annotated[
        list[Path] | None,
        typer.Option("--from", metavar="FILE...", help="Files to draft datasets from."),
    ] = None,
    format: Annotated[str | None, typer.Option(help="Their format, such as csv or fixed_width.")] = None,
    encoding: Annotated[str | None, typer.Option(help="Their encoding, such as cp1250.")] = None,
    delimiter: Annotated[str | None, typer.Option(help="What stands between their fields.")] = None,
    decimal: Annotated[str | None, typer.Option(help="Their decimal mark: . or ,")] = None,
    date_order: Annotated[str | None, typer.Option(help="day_first or month_first.")] = None,
    header_row: Annotated[int | None, typer.Option(help="The line or row of their header.")] = None,
    skip_footer: Annotated[int | None, typer.Option(help="The rows at their end that are no data.")] = None,
    jdbc: Annotated[
        str | None, typer.Option(metavar="URL", help="A database to draft a dataset from.")
    ] = None,
    table: Annotated[str | None, typer.Option(help="Its table.")] = None,
    user: Annotated[str | None, typer.Option(help="The user to read it as.")] = None,
    password_env: Annotated[str | None, typer.Option(help="The variable that holds the password.")] = None,
    cursor: Annotated[
        str | None, typer.Option(help="A column that rises with each new or changed row.")
    ] = None,
) -> None:
    """Start a project: a small example, or datasets drafted from your own files or a database."""
    from medallion_assets.drafting.scaffold import create_project, write_project

    if more and not samples:
        raise UsageError(f"{more[0]} is one argument too many.", "Put --from before the sample files.")
    directory = local_path(directory)
    sample_files = (samples or []) + (more or [])
    options = {
        "format": format,
        "encoding": encoding,
        "delimiter": delimiter,
        "decimal": decimal,
        "date_order": date_order and date_order.replace("-", "_"),
        "header_row": header_row,
        "skip_footer": skip_footer,
    }
    stated = {key: value for key, value in options.items() if value is not None}
    if stated and not sample_files:
        raise UsageError("These options describe sample files, and there are none.", "Name them with --from.")
    if jdbc and table and not sample_files:
        from medallion_assets.drafting.database_draft import draft_database

        name, text = draft_database(jdbc, table, user, password_env, cursor)
        written = write_project(directory, {f"datasets/{name}.yaml": text})
    elif jdbc or table or user or password_env or cursor:
        raise UsageError(
            "A draft from a database needs --jdbc and --table, and takes no --from.", "Correct that."
        )
    else:
        written = create_project(directory, sample_files, stated)
    for name in written:
        if not name.startswith("schemas/"):
            out.print(f"Wrote {directory / name}")
    if not written:
        out.print(f"{directory} has all these files already.")
    elif samples or jdbc:
        out.print("The drafts' comments say what to check.")
    out.print(f"Next: assay run -C {shlex.quote(str(directory))}")
