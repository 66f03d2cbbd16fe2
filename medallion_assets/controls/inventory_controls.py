"""Whether every file that came has been loaded, with all its rows. Each names the newest fault first."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from certification.values import quantity, span
from medallion_assets.contracts.base import digest
from medallion_assets.controls.feed_history import AwaitedFile
from medallion_assets.controls.measurement import MOST_FAILURES, SAMPLES, Control, counted, some, warning
from medallion_assets.lakehouse.deliveries import Delivery
from medallion_assets.sources.reading import quoted, without_values
from medallion_assets.sources.scan import SourceScan, files_command, is_refused_for_its_name
from resources.ops.tracker import TrackerEntry

# Past this many open rows, those of each delivery go under one name.
_ROWS_SHOWN = 3


def unloaded_files(scan: SourceScan, awaited: Sequence[AwaitedFile]) -> Control:
    """The files that are rejected, held, or still to be loaded."""
    pending = {arrival.name: arrival for arrival in reversed(scan.pending)}
    problems = sorted(scan.problems, key=lambda entry: (entry.recorded_at, entry.file), reverse=True)
    states: dict[str, str] = {entry.file: entry.status for entry in problems if entry.file not in pending}
    states |= dict.fromkeys(pending, "not loaded yet")
    refused = [entry for entry in problems if entry.file not in pending]

    faults = [f"{name} is {state}" for name, state in states.items()]
    detail = f"{some(faults)}. Load with `assay run`."
    if refused:
        detail = f"{faults[0]}. {_why_and_remedy(scan, refused[0])}"
        if faults[1:]:
            detail += f" Also: {some(faults[1:])}."
    hashes = {entry.file: entry.sha256 for entry in problems}
    hashes |= {name: arrival.sha256 for name, arrival in pending.items()}
    names = [f"{name} {sha256}" for name, sha256 in sorted(hashes.items())]
    if len(names) > MOST_FAILURES:
        names = [f"{len(names)} files {digest(names)}"]
    facts: dict[str, object] = {
        "failures": tuple(names),
        "parameters": {
            "changed_file": scan.bronze.contract.on_change,
            "max_runtime": span(scan.workspace.project.policy.operations.max_runtime),
        },
    }
    if awaited and len(awaited) == len(states):
        facts["awaited_until"] = min(file.until for file in awaited)

    files = {delivery.file for delivery in scan.tracker.deliveries.values()} | states.keys()
    samples = (f"{entry.file}: {entry.reason}" for entry in refused)
    found = counted("movement.inventory", len(states), len(files), detail, samples)
    return warning(found).model_copy(update=facts)


def _why_and_remedy(scan: SourceScan, entry: TrackerEntry) -> str:
    """Only the reasons for what is inside a file can quote its values. The others hold their own remedy."""
    if entry.status == "held" or is_refused_for_its_name(entry) or scan.is_gone(entry.file):
        return entry.reason
    replace = files_command("replace", scan.bronze, entry.file)
    withdraw = files_command("withdraw", scan.bronze, entry.file)
    return (
        f"{without_values(entry.reason)} Load a corrected file with {replace}, or close it with {withdraw}."
    )


def quarantined_rows(scan: SourceScan, open_rows: pa.Table) -> Control:
    """The tracker says how many are open. `open_rows`, from the quarantine table, says which and why."""
    tracker = scan.tracker
    deliveries = sorted((each for each in tracker.live if each.open_rows), key=_age_order, reverse=True)
    rows_read = sum(delivery.entry.rows_read for delivery in tracker.live)
    detail = ""
    samples: list[str] = []
    if deliveries:
        detail = _quarantine_detail(scan, deliveries, _first_rows(open_rows, deliveries[0]))
    for delivery in deliveries[:SAMPLES]:
        for row in _first_rows(open_rows, delivery):
            samples.append(f"{delivery.file}, {_in_words(row, with_values=True)}")

    limit = scan.bronze.contract.max_quarantined
    facts = {
        "failures": _row_names(deliveries, open_rows),
        "parameters": {"max_quarantined": "none" if limit is None else str(limit)},
    }
    found = counted("structure.quarantine", tracker.open_rows, rows_read, detail, samples)
    return warning(found).model_copy(update=facts)


def _age_order(delivery: Delivery) -> tuple[object, ...]:
    return delivery.business_date or date.min, delivery.entry.recorded_at


def _first_rows(open_rows: pa.Table, delivery: Delivery) -> list[dict[str, Any]]:
    rows = open_rows.select(["_delivery_id", "_source_row", "_reasons"])
    own = rows.filter(pc.field("_delivery_id") == delivery.id)
    return list(own.sort_by("_source_row").slice(0, SAMPLES).to_pylist())


def _quarantine_detail(scan: SourceScan, deliveries: Sequence[Delivery], rows: list[dict[str, Any]]) -> str:
    newest, *older = deliveries
    shown = [_in_words(row, with_values=False) for row in rows[:_ROWS_SHOWN]]
    if newest.open_rows > len(shown):
        shown.append(f"{newest.open_rows - len(shown):,} more in `assay quarantine list`")
    detail = (
        f"{newest.file} has {quantity(newest.open_rows, 'quarantined row')}: {'; '.join(shown)}. "
        f"Load a corrected file with {files_command('replace', scan.bronze, newest.file)}; "
        "or replay or dismiss the rows."
    )
    if older:
        count = quantity(sum(delivery.open_rows for delivery in older), "more row is", "more rows are")
        detail += f" {count} open in {some([delivery.file for delivery in older])}."
    return detail


def _in_words(row: dict[str, Any], *, with_values: bool) -> str:
    """Such as `row 7, amount is not a number`."""
    faults = []
    for fault in row["_reasons"] or ():
        value = quoted(fault["value"]) if with_values and fault["value"] else None
        faults.append(" ".join(filter(None, (fault["column"], value, fault["reason"]))))
    return f"row {row['_source_row']}, {' and '.join(faults)}"


def _row_names(deliveries: Sequence[Delivery], open_rows: pa.Table) -> tuple[str, ...]:
    """The file's name is part of each, since the same bytes under another date are other rows."""
    numbers_of = defaultdict(list)
    for row in open_rows.select(["_delivery_id", "_source_row"]).to_pylist():
        numbers_of[row["_delivery_id"]].append(row["_source_row"])
    names = []
    for delivery in deliveries:
        file = f"{delivery.file} {delivery.entry.sha256}"
        numbers = sorted(numbers_of[delivery.id])
        # Where the quarantine table has lost rows, a name for each of the others would not cover them all.
        if open_rows.num_rows > MOST_FAILURES or len(numbers) != delivery.open_rows:
            names.append(f"{file} {delivery.open_rows} rows {digest(numbers)}")
        else:
            names += [f"{file} row {number}" for number in numbers]
    return tuple(names)
