"""The commands files and quarantine: they list deliveries and rejected rows, and correct them."""

import sys
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from medallion_assets.cli import listings, signing
from medallion_assets.cli.console import HERE, Directory, Json, Reason, open_workspace, out, print_json
from medallion_assets.cli.removal_commands import RemovalSigner
from medallion_assets.cli.signing import Yes
from resources.errors import UsageError

if TYPE_CHECKING:
    from medallion_assets.contracts.datasets import Bronze, Dataset
    from medallion_assets.lakehouse.workspace import Workspace
    from medallion_assets.sources.scan import SourceScan
    from resources.ops.audit import Correction

files = typer.Typer(help="List deliveries; approve, replace or withdraw one.")
quarantine = typer.Typer(help="List rejected rows; replay or dismiss them.")

OptionalDataset = Annotated[
    str | None, typer.Argument(metavar="[DATASET]", help="Default: all.", show_default=False)
]
DatasetName = Annotated[str, typer.Argument(help="The dataset that loads it.", show_default=False)]
FileName = Annotated[str, typer.Argument(help="Its name in the landing folder.", show_default=False)]
FileFilter = Annotated[str | None, typer.Option("--file", help="Only the rows of this file.")]
RowFilter = Annotated[list[int] | None, typer.Option("--row", help="Only this row; may be repeated.")]
AuthorityKey = Annotated[
    Path | None,
    typer.Option("--key", metavar="FILE", help="Sign for the rows with this policy authority's key."),
]

_REMOVAL_KINDS = {"replace": "replaced", "withdraw": "withdrawn", "dismiss": "dismissed"}


class _SigningOptions(NamedTuple):
    """The options by which a correction is signed for."""

    key: Path | None = None
    yes: bool = False
    file: str | None = None


_UNSIGNED = _SigningOptions()


@files.command("list")
def list_files(dataset: OptionalDataset = None, directory: Directory = HERE, as_json: Json = False) -> None:
    """Every delivery, with what became of its rows."""
    from medallion_assets.contracts.datasets import Bronze
    from medallion_assets.sources.scan import SourceScan

    workspace = open_workspace(directory)
    if dataset:
        bronzes = [_bronze_of(workspace.project.dataset(dataset))]
    else:
        bronzes = list(workspace.project.of_kind(Bronze))
    deliveries: list[listings.JsonObject] = []
    for bronze in bronzes:
        deliveries += listings.deliveries(SourceScan(workspace, bronze))
    if as_json:
        print_json({"files": deliveries})
    else:
        listings.print_deliveries(deliveries)


@files.command()
def replace(
    dataset: DatasetName,
    file: FileName,
    reason: Reason,
    key: AuthorityKey = None,
    yes: Yes = False,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """Load a file as it is now, in place of the delivery of that name. Bronze keeps both."""
    from medallion_assets.pipelines.kinds import bronze_pipeline
    from medallion_assets.pipelines.writers.corrections import replace_file

    def load_again(scan: "SourceScan") -> str:
        damaged = bronze_pipeline(scan.workspace, scan.bronze).damaged_deliveries()
        return replace_file(scan, file, reason, damaged)

    _correct(directory, dataset, "replace", reason, as_json, load_again, _SigningOptions(key, yes, file))


@files.command()
def withdraw(
    dataset: DatasetName,
    file: FileName,
    reason: Reason,
    key: AuthorityKey = None,
    yes: Yes = False,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """Close a rejected or held file, or take a loaded one, by name or id, out of Silver and Gold."""
    from medallion_assets.pipelines.writers.corrections import withdraw_file

    def withdraw_it(scan: "SourceScan") -> str:
        return withdraw_file(scan, file, reason)

    _correct(directory, dataset, "withdraw", reason, as_json, withdraw_it, _SigningOptions(key, yes, file))


@quarantine.command("list")
def list_rows(
    dataset: OptionalDataset = None,
    file: FileFilter = None,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """The open quarantined rows, each with its file, row, column, value and reason."""
    workspace = open_workspace(directory)
    selected = workspace.project.select([dataset] if dataset else [])
    rows: list[listings.JsonObject] = []
    for name, candidate in workspace.project.datasets.items():
        if name in selected and candidate.has_quarantine:
            rows += listings.open_rows(workspace, candidate, file)
    if as_json:
        print_json({"rows": rows})
    else:
        listings.print_open_rows(rows)


@quarantine.command()
def replay(
    dataset: DatasetName,
    reason: Reason,
    file: FileFilter = None,
    row: RowFilter = None,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """Load the open rows that the contract accepts now."""
    from medallion_assets.pipelines.writers import corrections

    def replay_rows(scan: "SourceScan") -> str:
        return corrections.replay(scan, file, row or (), reason)

    _correct(directory, dataset, "replay", reason, as_json, replay_rows)


@quarantine.command()
def dismiss(
    dataset: DatasetName,
    reason: Reason,
    file: FileFilter = None,
    row: RowFilter = None,
    key: AuthorityKey = None,
    yes: Yes = False,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """Close open rows without loading them. They stay in the quarantine table, and in the balance."""
    from medallion_assets.pipelines.writers import corrections

    def dismiss_rows(scan: "SourceScan") -> str:
        return corrections.dismiss(scan, file, row or (), reason)

    _correct(directory, dataset, "dismiss", reason, as_json, dismiss_rows, _SigningOptions(key, yes, file))


def _correct(
    directory: Path,
    name: str,
    event: "Correction",
    reason: str,
    as_json: bool,
    action: "Callable[[SourceScan], str]",
    signature: _SigningOptions = _UNSIGNED,
) -> None:
    """Applies a correction to the Bronze dataset behind `name`. `action` makes it, and returns a summary."""
    from medallion_assets.assurance.governance import consents
    from medallion_assets.pipelines.kinds import bronze_pipeline

    if not reason.strip():
        raise UsageError("The reason is empty.", "Say why, with --reason; it is kept in ops.audit.")
    workspace = open_workspace(directory)
    dataset = workspace.project.dataset(name)
    bronze = _bronze_of(dataset)
    if event in ("replay", "dismiss"):
        _require_rows_of_bronze(dataset, bronze)

    def correct() -> str:
        return bronze_pipeline(workspace, bronze).correct(event, reason, action)

    # What is shown for signing goes to standard error, so that --json prints one document.
    with redirect_stdout(sys.stderr) if as_json else nullcontext():
        summary = _signed(workspace, bronze, event, correct, signature) if signature.key else correct()
    signing.refresh_pages(workspace)

    unsigned = len(
        consents.unsigned_removals(workspace, bronze, consents.domains_of_t3(workspace.project, bronze))
    )
    if as_json:
        print_json({"dataset": bronze.name, "action": event, "summary": summary, "unsigned": unsigned})
        return
    out.print(f"{summary}.")
    if unsigned:
        out.print(f"For T3, a policy authority has to sign for these rows: assay sign {bronze.name}")
    out.print("Next: assay run")


def _signed(
    workspace: "Workspace",
    bronze: "Bronze",
    event: "Correction",
    correct: Callable[[], str],
    signature: _SigningOptions,
) -> str:
    """Makes the correction and signs for it. If it was made before, it only signs."""
    # The key comes first, so that one which may not sign changes nothing.
    signer = RemovalSigner.of(
        workspace, signature.key, workspace.project.domains_fed_by(bronze.name), signature.yes
    )
    earlier = signer.unsigned(bronze)
    try:
        summary = correct()
        removals = [removal for removal in signer.unsigned(bronze) if removal not in earlier]
    except UsageError:
        removals = [
            removal
            for removal in earlier
            if removal.kind == _REMOVAL_KINDS[event] and signature.file in (None, removal.file)
        ]
        if not removals:
            raise
        summary = f"The rows were {_REMOVAL_KINDS[event]} before, and are now signed for"

    try:
        signer.sign(bronze, removals)
    except UsageError as error:
        remedy = f"The rows stay {_REMOVAL_KINDS[event]}. To sign for them: assay sign {bronze.name}"
        raise UsageError(error.cause, remedy) from None
    return summary


def _bronze_of(dataset: "Dataset") -> "Bronze":
    """The Bronze dataset that holds the deliveries of this one."""
    if dataset.loader is None:
        raise UsageError(f"{dataset.name} takes no deliveries.", "Name a Bronze or Silver dataset.")
    return dataset.loader


def _require_rows_of_bronze(dataset: "Dataset", bronze: "Bronze") -> None:
    """Only Bronze's quarantined rows can be replayed or dismissed."""
    # A Silver dataset that reads files itself has a Bronze that is named after it, and stands for that.
    if dataset is bronze or bronze.name.startswith(dataset.name):
        return
    raise UsageError(
        f"The quarantined rows of {dataset.name} follow from Bronze, anew at each run.",
        f"Replace or withdraw their files, or correct the contract. For its own rows, name {bronze.name}.",
    )
