"""What `assay files` and `assay quarantine` list, as JSON and as tables."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from medallion_assets.assurance.escapes import one_line
from medallion_assets.cli.console import err, out, print_table, short_name

if TYPE_CHECKING:
    from medallion_assets.contracts.datasets import Dataset
    from medallion_assets.lakehouse.deliveries import Delivery
    from medallion_assets.lakehouse.workspace import Workspace
    from medallion_assets.sources.arrival import Arrival
    from medallion_assets.sources.scan import SourceScan
    from resources.ops.tracker import TrackerEntry

JsonObject = dict[str, Any]

_ROWS_SHOWN = 100
# The heading of each column after the dataset's, and its key in the JSON.
_DELIVERY_COLUMNS = {
    "File": "file",
    "Date": "business_date",
    "Status": "status",
    "Read": "rows_read",
    "Loaded": "rows_loaded",
    "Quarantined": "rows_quarantined",
    "Skipped": "rows_skipped",
}


def deliveries(scan: "SourceScan") -> Iterator[JsonObject]:
    """The files that were loaded, then those that were not, then those that no run has decided on."""
    dataset = scan.bronze.name
    for delivery in scan.tracker.deliveries.values():
        yield _loaded_json(dataset, delivery)
    never_loaded = [entry for entry in scan.tracker.set_aside.values() if not entry.delivery_id]
    for entry in (*never_loaded, *scan.problems):
        yield _entry_json(dataset, entry, entry.status)
    for arrival in scan.pending:
        yield _arrival_json(dataset, arrival, "new")
    for arrival in scan.waiting:
        yield _arrival_json(dataset, arrival, "waiting")


def print_deliveries(files: list[JsonObject]) -> None:
    lines = []
    for file in files:
        cells = [file.get(key) for key in _DELIVERY_COLUMNS.values()]
        lines.append([short_name(file["dataset"]), *cells])
    print_table(["Dataset", *_DELIVERY_COLUMNS], lines)
    for file in files:
        if file["status"] in ("rejected", "held"):
            out.print("\n" + one_line(f"{file['file']} is {file['status']}. {file['reason']}"))


def open_rows(workspace: "Workspace", dataset: "Dataset", file: str | None) -> Iterator[JsonObject]:
    """The quarantined rows that nothing has closed, of one file or of all."""
    from medallion_assets.pipelines.kinds import dataset_pipeline

    rows = dataset_pipeline(workspace, dataset.name).open_rows()
    in_file_order = rows.sort_by([("_source_file", "ascending"), ("_source_row", "ascending")])
    for row in in_file_order.to_pylist():
        if file is None or row["_source_file"] == file:
            yield {
                "dataset": dataset.name,
                "file": row["_source_file"],
                "row": row["_source_row"],
                "reasons": row["_reasons"],
                "raw": row["_raw"],
            }


def print_open_rows(rows: list[JsonObject]) -> None:
    """A line for each reason, so a row can take several."""
    lines = []
    for row in rows[:_ROWS_SHOWN]:
        for reason in row["reasons"]:
            lines.append([short_name(row["dataset"]), row["file"], row["row"], *reason.values()])
    print_table(["Dataset", "File", "Row", "Column", "Value", "Reason"], lines)
    if len(rows) > _ROWS_SHOWN:
        err.print(f"These are {_ROWS_SHOWN} of {len(rows):,} rows; --json shows all.")


def _loaded_json(dataset: str, delivery: "Delivery") -> JsonObject:
    entry = delivery.entry
    status = "loaded" if delivery.state == "live" else delivery.state
    return _entry_json(dataset, entry, status) | {
        "rows_read": entry.rows_read,
        "rows_loaded": delivery.rows,
        "rows_quarantined": entry.rows_quarantined - len(delivery.replayed),
        "rows_skipped": entry.rows_skipped,
        "rows_open": delivery.open_rows,
        "dialect": delivery.receipts[0].dialect,
    }


def _entry_json(dataset: str, entry: "TrackerEntry", status: str) -> JsonObject:
    return {
        "dataset": dataset,
        "file": entry.file,
        "status": status,
        "sha256": entry.sha256,
        "business_date": entry.business_date,
        "delivery_id": entry.delivery_id,
        "reason": entry.reason,
    }


def _arrival_json(dataset: str, arrival: "Arrival", status: str) -> JsonObject:
    return {
        "dataset": dataset,
        "file": arrival.name,
        "status": status,
        "sha256": arrival.sha256,
        "business_date": arrival.business_date,
        "delivery_id": None,
        "reason": None,
    }
