"""Reads one file into Parquet, and accounts for each of its records."""

import gzip
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from medallion_assets.sources.files import doubts
from medallion_assets.sources.files.batches import Source
from medallion_assets.sources.files.body import Body
from medallion_assets.sources.files.column_reader import ColumnReader
from medallion_assets.sources.files.conventions import Conventions
from medallion_assets.sources.files.header import is_another_header, record_above
from medallion_assets.sources.files.layout import Layout, layout_of
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.files.rows import RowBuilder
from medallion_assets.sources.files.totals import check_totals, sidecar_statement, trailer_statement
from medallion_assets.sources.reading import HeldError, Reading, RejectedError
from resources.locations import Location

_GROUP_ROWS = 250_000
_GROUP_BYTES = 96 * 1024 * 1024


def read_file(plan: ReadPlan, path: Location, expected_sha256: str, delivery: str, out: Location) -> Reading:
    """Bad input gives a rejection and leaves no `out`. Only the machine's faults, like a full disk, raise."""
    reading = None
    try:
        reading = _read_or_reject(plan, path, delivery, out)
        # Checked after a rejection too: a file that is still being written may well look broken.
        if _has_changed(path, expected_sha256):
            cause = "The file changed while it was read. Run again once it is complete, or set ready_marker."
            reading = Reading(rejected=cause, unsettled=True)
        return reading
    finally:
        if reading is None or reading.rejected:
            out.remove()


def _has_changed(path: Location, expected_sha256: str) -> bool:
    try:
        return path.sha256() != expected_sha256
    except FileNotFoundError:
        return True
    except PermissionError:  # Reading it failed too, and that rejection says why.
        return False


def _read_or_reject(plan: ReadPlan, path: Location, delivery: str, out: Location) -> Reading:
    try:
        return _read(plan.reader.open(path, plan), plan, path, delivery, out)
    except RejectedError as error:
        return Reading(rejected=str(error), held=isinstance(error, HeldError))
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        return Reading(rejected=f"The packed file is damaged or cut short ({error}). Have it sent again.")
    except OSError as error:
        if error.filename != str(path):  # The machine's fault, and not the delivery's.
            raise
        return Reading(rejected=f"The file can't be opened ({error.strerror}). Check its permissions.")


def _read(source: Source, plan: ReadPlan, path: Location, delivery: str, out: Location) -> Reading:
    layout = layout_of(source.head, plan)
    conventions = Conventions(plan.feed)
    readers = {column.name: ColumnReader(column, plan, conventions) for column, _ in layout.columns}

    def write_rows() -> tuple[Body, RowBuilder]:
        body = Body(source, layout, plan)
        builder = RowBuilder(layout, plan, delivery, readers)
        _write_parquet(map(builder.build, body), builder.schema, out)
        return body, builder

    body, builder = write_rows()
    doubts.refuse_two_readings(conventions, plan)
    has_refused_marks = doubts.refuse_mixed_marks(readers, layout, plan)
    # How the values are written is known only now. If rows were typed otherwise, go again.
    first_pass_holds = conventions.finalise()
    if not first_pass_holds or has_refused_marks or source.must_be_read_again:
        body, builder = write_rows()

    reading = Reading(
        rows=builder.rows,
        skipped=body.skipped,
        recount=source.recount() - layout.header_records,
        columns=builder.columns,
        sums=_decimal_sums(builder),
        dialect=source.dialect | _describe(layout, plan) | doubts.settlements(conventions, readers, plan),
        warnings=[
            *source.warnings,
            *_title_warnings(source, layout, plan),
            *body.warnings,
            *_sum_warnings(builder, plan),
            *doubts.warnings(conventions, readers, layout, plan),
        ],
    )
    totals = plan.rules.control_totals
    if not totals:
        return reading
    if totals.sidecar:
        statement = sidecar_statement(path, totals.sidecar)
    else:
        delimiter = source.dialect.get("delimiter") or ","
        statement = trailer_statement(body.trailer, body.trailer_row, delimiter, plan)
    marks = {column: conventions.decision(column) for column in conventions.evidence}
    check_totals(statement, builder.rows, builder.sums, builder.unreadable, marks, plan)
    return replace(reading, dialect=reading.dialect | {"control_totals": "matched"})


def _decimal_sums(builder: RowBuilder) -> dict[str, str]:
    """The builder also sums integer columns, but only for the control totals."""
    return {
        name: f"{total:f}"
        for name, total in builder.sums.items()
        if builder.columns[name].startswith("decimal")
    }


def _write_parquet(batches: Iterable[pa.RecordBatch], schema: pa.Schema, out: Location) -> None:
    # The file is read once and whole, so statistics and most dictionaries would cost more than they save.
    options = {"compression": "snappy", "write_statistics": False, "use_dictionary": ["_delivery_id"]}
    with (
        out.writing() as local,
        pa.OSFile(str(local), "wb") as file,
        pq.ParquetWriter(file, schema, **options) as writer,
    ):
        for group in _row_groups(batches):
            writer.write_table(pa.Table.from_batches(group))


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    """Gathers batches until they fill one of Parquet's row groups."""
    group = []
    rows = 0
    size = 0
    for batch in batches:
        group.append(batch)
        rows += len(batch)
        size += batch.get_total_buffer_size()
        if rows >= _GROUP_ROWS or size >= _GROUP_BYTES:
            yield group
            group = []
            rows = 0
            size = 0
    if group:
        yield group


def _describe(layout: Layout, plan: ReadPlan) -> dict[str, Any]:
    """The part of `Reading.dialect` that every format has."""
    places = {column.name: place for column, place in layout.columns if place is not None}
    places |= layout.rescued
    columns = {name: {"position": at + 1, "header": layout.titles[at]} for name, at in places.items()}
    header_row = layout.header.first if layout.header and layout.header_records else None
    return {"header_row": header_row, "columns": columns, "timezone": plan.rules.timezone}


def _sum_warnings(builder: RowBuilder, plan: ReadPlan) -> list[str]:
    if plan.skips_rows or not plan.reader.may_have_footer or not builder.ends_in_a_bare_sum:
        return []
    option = plan.option("skip_footer")
    return [
        "The last record holds only the sum of the others, and was read as data. If it is a total, set "
        f"{option}."
    ]


def _title_warnings(source: Source, layout: Layout, plan: ReadPlan) -> list[str]:
    """Titles are routine, but a row above a detected header that is nearly as full as it might be data."""
    header = layout.header
    if not header and (skipped := record_above(source.head, layout.after_row)):
        place = plan.place(skipped.first)
        return [
            f"The record on {place} was skipped, but looks like those below it. Check "
            f"{plan.option('header_row')}."
        ]
    if not header or plan.options.header_row:
        return []
    nearly_full = max(2, header.filled - 1)
    above = [row for row in source.head if row.first < header.first]
    suspects = [row for row in above if row.filled >= nearly_full or is_another_header(row, header)]
    if not suspects:
        return []
    warning = (
        f"The header was found on {plan.place(header.first)}, so {plan.place(suspects[0].first)} was skipped "
        f"as a title. Set {plan.option('header_row')} to confirm or correct that."
    )
    return [warning]
