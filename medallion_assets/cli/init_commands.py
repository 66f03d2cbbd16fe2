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
        typer.Option("--from", metavar="FILE...", help="CSV or XLSX files to draft datasets from."),
    ] = None,
) -> None:
    """Start a project: a small example, or datasets drafted from your own files."""
    from medallion_assets.drafting.scaffold import create_project

    if more and not samples:
        raise UsageError(f"{more[0]} is one argument too many.", "Put --from before the sample files.")
    directory = local_path(directory)
    sample_files = (samples or []) + (more or [])
    written = create_project(directory, sample_files)
    for name in written:
        if not name.startswith("schemas/"):
            out.print(f"Wrote {directory / name}")
    if not written:
        out.print(f"{directory} has all these files already.")
    elif samples:
        out.print("The drafts' comments say what to check.")
    out.print(f"Next: assay run -C {shlex.quote(str(directory))}")
