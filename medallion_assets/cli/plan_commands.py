"""`assay plan`: what a change of definitions would do, for a terminal, a script or a pull request."""

from pathlib import Path
from typing import Annotated

import typer

from medallion_assets.cli.console import HERE, Directory, Json, print_json
from resources.errors import DataError, UsageError


def plan(
    against: Annotated[
        Path,
        typer.Option(
            "--against", metavar="DIR", help="The project that has the data, and today's definitions."
        ),
    ],
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a comment for a pull request.")] = False,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """Show which figures this checkout would move, and which approvals it would end. Exit 1 if any moves."""
    from medallion_assets.assurance.planning.preview import preview
    from medallion_assets.cli import plan_text
    from medallion_assets.contracts import load_project

    if markdown and as_json:
        raise UsageError("Give --markdown or --json, not both.")
    checkout = load_project(directory)
    try:
        present = load_project(against)
    except UsageError as error:
        raise UsageError(f"--against {against} does not load:\n{error.cause}") from None
    if checkout.root == present.root:
        remedy = "Run it in the checkout that has the change, or name that with -C DIR."
        raise UsageError("--against names this very project, so nothing could differ.", remedy)

    found = preview(checkout, present)
    if as_json:
        print_json(found.report())
    elif markdown:
        print(plan_text.as_markdown(found))
    else:
        plan_text.print_plan(found)
    raise typer.Exit(0 if found.is_neutral else DataError.exit_code)
