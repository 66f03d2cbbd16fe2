"""The commands files and quarantine."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from medallion_assets.cli.console import (
    HERE,
    Directory,
    Json,
    Reason,
    err,
    open_workspace,
    out,
    print_json,
    print_table,
)
from resources.errors import UsageError

if TYPE_CHECKING:
    from medallion_assets.contracts.datasets import Bronze, Dataset
    from medallion_assets.lakehouse.workspace import Workspace
    from medallion_assets.sources.scan import SourceScan
    from resources.ops.audit import Correction

files = typer.Typer(help="List deliveries; replace or withdraw one.")
quarantine = typer.Typer(help="List rejected rows; replay or dismiss them.")

Some = Annotated[str | None, typer.Argument(metavar="[DATASET]", help="Default: all.", show_default=False)]
One = Annotated[str, typer.Argument(help="The dataset that loads it.", show_default=False)]
File = Annotated[str, typer.Argument(help="Its name in the landing folder.", show_default=False)]
OfFile = Annotated[str | None, typer.Option("--file", help="Only the rows of this file.")]
Rows = Annotated[list[int] | None, typer.Option("--row", help="Only this row; may be repeated.")]
_ROWS_SHOWN = 100


def with_default_command(words: list[str]) -> list[str]:
    """`assay files` is `assay files list`, and so for quarantine."""
    commands = {"list", "replace", "withdraw", "replay", "dismiss", "--help", "-h"}
    if words[:1] not in (["files"], ["quarantine"]):
        return words
    rest = [*words[3:], *words[1:3]] if words[1:2] == ["-C"] else words[1:]
    return [words[0], *([] if commands.intersection(rest[:1]) else ["list"]), *rest]


@files.command("list")
def list_files(dataset: Some = None, directory: Directory = HERE, as_json: Json = False) -> None:
    """Every delivery, with what became of its rows."""
    from medallion_assets.contracts.datasets import Bronze
    from medallion_assets.sources.scan import SourceScan

    workspace = open_workspace(directory)
    chosen = [_loader(workspace, dataset)] if dataset else workspace.project.of_kind(Bronze)
    found = [line for bronze in chosen for line in _deliveries(SourceScan(workspace, bronze))]
    if as_json:
        return print_json({"files": found})
    keys = ("file", "business_date", "status", "rows_read", "rows_loaded", "rows_quarantined", "rows_skipped")
    header = ["Dataset", "File", "Date", "Status", "Read", "Loaded", "Quarantined", "Skipped"]
    print_table(header, ([line["dataset"].rpartition(".")[2], *map(line.get, keys)] for line in found))
    for line in (line for line in found if line["status"] in ("rejected", "held")):
        out.print(f"\n{line['file']} is {line['status']}. {line['reason']}")
    return None


@files.command()
def replace(
    dataset: One, file: File, reason: Reason, directory: Directory = HERE, as_json: Json = False
) -> None:
    """Load a file as it is now, in place of the delivery of that name. Bronze keeps both."""
    from medallion_assets.pipelines.writers.corrections import replace_file

    _correct(directory, dataset, "replace", reason, as_json, lambda scan: replace_file(scan, file, reason))


@files.command()
def withdraw(
    dataset: One, file: File, reason: Reason, directory: Directory = HERE, as_json: Json = False
) -> None:
    """Close a rejected or held file, or take a loaded one, by name or id, out of Silver and Gold."""
    from medallion_assets.pipelines.writers.corrections import withdraw_file

    _correct(directory, dataset, "withdraw", reason, as_json, lambda scan: withdraw_file(scan, file, reason))


@quarantine.command("list")
def list_rows(
    dataset: Some = None, file: OfFile = None, directory: Directory = HERE, as_json: Json = False
) -> None:
    """The open quarantined rows, each with its file, row, column, value and reason."""

    workspace = open_workspace(directory)
    names = workspace.project.select([dataset] if dataset else [])
    chosen = (
        each for name, each in workspace.project.datasets.items() if name in names and each.has_quarantine
    )
    found = [line for each in chosen for line in _open_rows(workspace, each, file)]
    if as_json:
        return print_json({"rows": found})
    lines = [
        [r["dataset"].rpartition(".")[2], r["file"], r["row"], *why.values()]
        for r in found[:_ROWS_SHOWN]
        for why in r["reasons"]
    ]
    print_table(["Dataset", "File", "Row", "Column", "Value", "Reason"], lines)
    if len(found) > _ROWS_SHOWN:
        err.print(f"These are {_ROWS_SHOWN} of {len(found):,} rows; --json shows all.")
    return None


@quarantine.command()
def replay(
    dataset: One,
    reason: Reason,
    file: OfFile = None,
    row: Rows = None,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """Load the open rows that the contract accepts now."""
    from medallion_assets.pipelines.writers import corrections

    _correct(
        directory,
        dataset,
        "replay",
        reason,
        as_json,
        lambda scan: corrections.replay(scan, file, row or (), reason),
    )


@quarantine.command()
def dismiss(
    dataset: One,
    reason: Reason,
    file: OfFile = None,
    row: Rows = None,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """Close open rows without loading them. They stay in the quarantine table, and in the balance."""
    from medallion_assets.pipelines.writers import corrections

    _correct(
        directory,
        dataset,
        "dismiss",
        reason,
        as_json,
        lambda scan: corrections.dismiss(scan, file, row or (), reason),
    )


def _correct(
    directory: Path,
    name: str,
    event: "Correction",
    reason: str,
    as_json: bool,
    action: "Callable[[SourceScan], str]",
) -> None:
    from medallion_assets.pipelines.kinds import bronze_pipeline

    if not reason.strip():
        raise UsageError("The reason is empty.", "Say why, with --reason; it is kept in ops.audit.")
    workspace = open_workspace(directory)
    bronze, named = _loader(workspace, name), workspace.project.dataset(name)
    if event in ("replay", "dismiss") and named is not bronze and not bronze.name.startswith(named.name):
        remedy = (
            f"Replace or withdraw their files, or correct the contract. For its own rows, name {bronze.name}."
        )
        raise UsageError(
            f"The quarantined rows of {named.name} follow from Bronze, anew at each run.", remedy
        )
    done = bronze_pipeline(workspace, bronze).correct(event, reason, action)
    if as_json:
        print_json({"dataset": bronze.name, "action": event, "summary": done})
    else:
        out.print(f"{done}.\nNext: assay run")


def _loader(workspace: "Workspace", name: str) -> "Bronze":
    """The Bronze dataset that holds the deliveries of this one."""
    dataset = workspace.project.dataset(name)
    if dataset.loader is None:
        raise UsageError(f"{dataset.name} takes no deliveries.", "Name a Bronze or Silver dataset.")
    return dataset.loader


def _deliveries(scan: "SourceScan") -> Iterator[dict[str, Any]]:
    def line(entry: Any, status: str) -> dict[str, Any]:
        keys = ("sha256", "business_date", "delivery_id", "reason")
        name = getattr(entry, "file", None) or entry.name
        return {"dataset": scan.bronze.name, "file": name, "status": status} | {
            key: getattr(entry, key, None) for key in keys
        }

    for delivery in scan.tracker.deliveries.values():
        entry = delivery.entry
        yield line(entry, "loaded" if delivery.state == "live" else delivery.state) | {
            "rows_read": entry.rows_read,
            "rows_loaded": delivery.rows,
            "rows_quarantined": entry.rows_quarantined - len(delivery.replayed),
            "rows_skipped": entry.rows_skipped,
            "rows_open": delivery.open_rows,
            "dialect": delivery.receipts[0].dialect,
        }
    unloaded = [entry for entry in scan.tracker.set_aside.values() if not entry.delivery_id]
    yield from (line(entry, entry.status) for entry in (*unloaded, *scan.problems))
    yield from (line(arrival, "new") for arrival in scan.pending)
    yield from (line(arrival, "waiting") for arrival in scan.waiting)


def _open_rows(workspace: "Workspace", dataset: "Dataset", file: str | None) -> Iterator[dict[str, Any]]:
    from medallion_assets.contracts.datasets import Bronze
    from medallion_assets.lakehouse.deliveries import TrackerState
    from medallion_assets.pipelines.writers.corrections import open_rows

    table = workspace.quarantine(dataset)
    if not (snapshot := table.snapshot()):
        return
    rows = (
        open_rows(table, TrackerState.of(workspace, dataset))
        if isinstance(dataset, Bronze)
        else snapshot.arrow()
    )
    for row in rows.sort_by([("_source_file", "ascending"), ("_source_row", "ascending")]).to_pylist():
        if file in (None, row["_source_file"]):
            yield {
                "dataset": dataset.name,
                "file": row["_source_file"],
                "row": row["_source_row"],
                "reasons": row["_reasons"],
                "raw": row["_raw"],
            }
