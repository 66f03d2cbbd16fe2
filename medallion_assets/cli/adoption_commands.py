"""The commands files adopt and files abandon: what becomes of the table of a renamed or removed dataset."""

from typing import Annotated

import typer

from medallion_assets.cli.console import HERE, Directory, Json, Reason, open_workspace, out, print_json
from resources.errors import UsageError

OldName = Annotated[str, typer.Argument(help="The name under which it was loaded.", show_default=False)]


def adopt(
    new: Annotated[str, typer.Argument(help="The dataset that takes it over.", show_default=False)],
    old: OldName,
    reason: Reason,
    folder: Annotated[
        str | None,
        typer.Option("--from", metavar="DIR", help="The table's folder, from the project's root."),
    ] = None,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """Carry the Bronze table of a renamed or moved dataset over, with its quarantine and its deliveries."""
    from medallion_assets.pipelines.writers import adoption

    _require_reason(reason)
    workspace = open_workspace(directory)
    dataset = workspace.project.dataset(new)
    if dataset.loader is None:
        raise UsageError(f"{dataset.name} takes no deliveries.", "Name a Bronze or Silver dataset.")
    _report("adopt", adoption.adopt(workspace, dataset.loader, old, reason, folder), as_json)


def abandon(old: OldName, reason: Reason, directory: Directory = HERE, as_json: Json = False) -> None:
    """Go on without the Bronze table of a dataset that has left the project. Nothing is deleted."""
    from medallion_assets.pipelines.writers import adoption

    _require_reason(reason)
    _report("abandon", adoption.abandon(open_workspace(directory), old, reason), as_json)


def _require_reason(reason: str) -> None:
    if not reason.strip():
        raise UsageError("The reason is empty.", "Say why, with --reason; it is kept in ops.audit.")


def _report(action: str, summary: str, as_json: bool) -> None:
    if as_json:
        print_json({"action": action, "summary": summary})
    else:
        out.print(f"{summary}.\nNext: assay run")
