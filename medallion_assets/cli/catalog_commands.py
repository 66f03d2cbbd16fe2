"""`assay catalog`."""

from dataclasses import asdict
from typing import Annotated, Literal

import typer

from medallion_assets.assurance.escapes import printable
from medallion_assets.cli.console import HERE, Directory, Json, err, open_workspace, out, print_json
from medallion_assets.cli.run_commands import Selection


def catalog(
    selection: Selection = None,
    dialect: Annotated[
        Literal["spark", "databricks", "trino", "duckdb"], typer.Option(help="The engine that will run it.")
    ] = "spark",
    into: Annotated[
        str | None,
        typer.Option("--catalog", metavar="NAME", help="The engine's catalog that takes them all."),
    ] = None,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """Print the SQL that registers the tables and views under their names. It changes nothing."""
    from medallion_assets.lakehouse.catalog.catalog_script import script_for
    from medallion_assets.lakehouse.catalog.dialects import DIALECTS

    workspace = open_workspace(directory)
    script = script_for(workspace, workspace.project.select(selection or ()), DIALECTS[dialect], into)
    if as_json:
        print_json({"dialect": dialect, **asdict(script)})
        return
    for statement in script.statements:
        # A file or a pipe gets each character as it is.
        print(f"{printable(statement) if out.is_terminal else statement};")
    for dataset, reason in script.left_out.items():
        err.print(f"{dataset} is left out. {workspace.project.redact(reason)}")
    if script.comments_behind:
        err.print(
            f"The YAML's descriptions are not yet in {', '.join(script.comments_behind)}. SQL that "
            "wrote them would commit outside Assay's lock.\n"
            "  Set catalog.comments to true in assay.yaml, and use `assay run`."
        )
