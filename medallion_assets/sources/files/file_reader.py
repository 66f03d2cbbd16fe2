"""Reads one file into Parquet, and accounts for each of its records."""

import gzip
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from medallion_assets.sources.csv.csv_source import CsvSource
from medallion_assets.sources.files.batches import Source
from medallion_assets.sources.files.body import Body
from medallion_assets.sources.files.column_reader import two_readings
from medallion_assets.sources.files.conventions import Conventions
from medallion_assets.sources.files.decoding import NotUtf8Error
from medallion_assets.sources.files.layout import Layout, layout_of
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.files.rows import RowBuilder
from medallion_assets.sources.files.totals import check_totals, sidecar_statement, trailer_statement
from medallion_assets.sources.reading import Reading, RejectedError, quoted
from resources.locations import Location

_GROUP_ROWS = 250_000
_GROUP_BYTES = 96 * 1024 * 1024


def read_file(plan: ReadPlan, path: Location, expected_sha256: str, delivery: str, out: Location) -> Reading:
    """Bad input gives a rejection and leaves no `out`. Only the machine's faults, like a full disk, raise."""
    reading = None
    try:
        reading = _attempt(plan, path, delivery, out)
        # Checked after a rejection too: a file that is still being written may well look broken.
        if _has_changed(path, expected_sha256):
            cause = "The file changed while it was read. Run again once it is complete, or set ready_marker."
            reading = Reading(rejected=cause, unsettled=True)
        return reading
    finally:
        if reading is None or reading.rejected:
            out.remove()


def open_source(path: Location, plan: ReadPlan) -> Source:
    if plan.format == "csv":
        return CsvSource(path, plan)
    # Spark's workers have no openpyxl, and read no workbooks.
    from medallion_assets.sources.xlsx.xlsx_source import XlsxSource

    return XlsxSource(path, plan)


def _has_changed(path: Location, expected_sha256: str) -> bool:
    try:
        return path.sha256() != expected_sha256
    except FileNotFoundError:
        return True
    except PermissionError:
        return False


def _attempt(plan: ReadPlan, path: Location, delivery: str, out: Location) -> Reading:
    try:
        try:
            return _read(open_source(path, plan), plan, path, delivery, out)
        except NotUtf8Error:
            return _read(CsvSource(path, plan, "cp1252"), plan, path, delivery, out)
    except RejectedError as error:
        return Reading(rejected=str(error))
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        return Reading(rejected=f"The packed file is damaged or cut short ({error}). Have it sent again.")
    except OSError as error:
        if error.filename != str(path):
            raise
        return Reading(rejected=f"The file can't be opened ({error.strerror}). Check its permissions.")


def _read(source: Source, plan: ReadPlan, path: Location, delivery: str, out: Location) -> Reading:
    layout, conventions = layout_of(source.head, plan), Conventions()

    def write() -> tuple[Body, RowBuilder]:
        body, builder = Body(source, layout, plan), RowBuilder(layout, plan, delivery, conventions)
        _write_parquet(map(builder.build, body), builder.schema, out)
        return body, builder

    body, builder = write()
    # Rows that skip_rows_where sets aside must not reject a file, so there a doubt only marks its own row.
    if not plan.skips_rows:
        _refuse_doubts(conventions, plan)
    if not conventions.finalise():
        body, builder = write()
    reading = Reading(
        rows=builder.rows,
        skipped=body.skipped,
        recount=source.recount() - (layout.header is not None),
        columns=builder.columns,
        sums={
            name: f"{total:f}" for name, total in builder.sums.items() if "decimal" in builder.columns[name]
        },
        dialect=source.dialect | _describe(layout, conventions, plan),
        warnings=[*source.warnings, *_title_warnings(source, layout, plan), *body.warnings],
    )
    if not (totals := plan.control_totals):
        return reading
    statement = (
        sidecar_statement(path, totals.sidecar)
        if totals.sidecar
        else trailer_statement(body.trailer, body.trailer_row, source.dialect.get("delimiter") or ",", plan)
    )
    check_totals(statement, totals, builder.rows, builder.sums, builder.unreadable, plan)
    return replace(reading, dialect=reading.dialect | {"control_totals": "matched"})


def _write_parquet(batches: Iterable[pa.RecordBatch], schema: pa.Schema, out: Location) -> None:
    out.parent.make_folder()
    # The file is read once and whole, so statistics and most dictionaries would cost more than they save.
    options = {"compression": "snappy", "write_statistics": False, "use_dictionary": ["_delivery_id"]}
    with pa.OSFile(str(out), "wb") as file, pq.ParquetWriter(file, schema, **options) as writer:
        for group in _row_groups(batches):
            writer.write_table(pa.Table.from_batches(group))


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    group, rows, size = [], 0, 0
    for batch in batches:
        group.append(batch)
        rows, size = rows + len(batch), size + batch.get_total_buffer_size()
        if rows >= _GROUP_ROWS or size >= _GROUP_BYTES:
            yield group
            group, rows, size = [], 0, 0
    if group:
        yield group


def _refuse_doubts(conventions: Conventions, plan: ReadPlan) -> None:
    for column, evidence in conventions.evidence.items():
        if evidence.doubt and conventions.decision(column) is None:
            row, text = evidence.doubt
            raise RejectedError(
                f"{quoted(text)} in the column {column} on {plan.place(row)} "
                f"{two_readings(evidence.option, column, plan)}."
            )


def _describe(layout: Layout, conventions: Conventions, plan: ReadPlan) -> dict[str, Any]:
    places = {column.name: place for column, place in layout.columns if place is not None} | layout.rescued
    settled: dict[str, dict[str, str | None]] = {"decimal": {}, "date_order": {}}
    for column, evidence in conventions.evidence.items():
        settled[evidence.option][column] = conventions.decision(column)
    return {
        "header_row": layout.header.first if layout.header else None,
        "columns": {name: {"position": at + 1, "header": layout.titles[at]} for name, at in places.items()},
        "decimal": plan.decimal or settled["decimal"],
        "date_order": plan.date_order or settled["date_order"],
        "timezone": plan.timezone,
    }


def _title_warnings(source: Source, layout: Layout, plan: ReadPlan) -> list[str]:
    """Titles are routine, but a row above a detected header that is nearly as full as it might be data."""
    if not layout.header or plan.header_row:
        return []
    least = max(2, layout.header.filled - 1)
    full = [row for row in source.head if row.first < layout.header.first and row.filled >= least]
    if not full:
        return []
    return [
        f"The header was found on {plan.place(layout.header.first)}, "
        f"so {plan.place(full[0].first)} was skipped "
        f"as a title. Set {plan.option('header_row')} to confirm or correct that."
    ]
