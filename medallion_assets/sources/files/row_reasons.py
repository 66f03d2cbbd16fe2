"""The `_reasons` column, which says why a row is not in order, and the checks of a record as a whole."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.sources.files.arrays import Integers, Mask, as_mask, null_unless, present, text_where
from medallion_assets.sources.files.batches import Records
from medallion_assets.sources.files.layout import Layout
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.reading import RejectedError

_MOST_SUSPECTS = 1000
REASON = pa.struct([("column", pa.string()), ("value", pa.string()), ("reason", pa.string())])


class BatchReasons(NamedTuple):
    """What one check found in a batch: a reason for each row, or NULL where the row is fine."""

    reasons: pa.Array
    column: str | None = None
    """None if the reasons are about the whole record."""
    values: pa.Array | None = None
    """The column's text."""


def record_reasons(records: Records, layout: Layout, plan: ReadPlan) -> list[BatchReasons]:
    """Finds records of the wrong length, values under no header, and repeats of the header."""
    results = []
    if records.faults is not None:
        results.append(BatchReasons(records.faults))
    has_stray_value = records.overflows.copy()
    for index in layout.unused:
        has_stray_value |= present(records.columns[index].text)

    if records.field_counts is not None:
        too_short = (records.field_counts < layout.needed) & (not plan.options.short_rows)
        ragged = too_short | _is_too_long(records.field_counts, records.overflows, layout)
        if ragged.any():
            remedy = f"; if the last ones are just empty, set {plan.option('short_rows')}"
            counted = _field_count_reasons(records.field_counts, layout.width)
            reasons = pc.binary_join_element_wise(counted, pc.if_else(too_short, remedy, ""), "")
            results.append(BatchReasons(null_unless(reasons, ragged)))
        has_stray_value &= ~ragged
    if has_stray_value.any():
        reasons = text_where("the record has a value in a column with no header", has_stray_value)
        results.append(BatchReasons(reasons))

    if plan.reader.layout_option and layout.header:
        _refuse_reordered_header(records, layout.titles, plan)
    repeats_header = _repeats_header(records, layout.titles if plan.reader.layout_option else [])
    if repeats_header.any():
        results.append(BatchReasons(text_where("the record repeats the header", repeats_header)))
    return results


def reasons_column(results: list[BatchReasons], size: int) -> pa.Array:
    """One list of `REASON` for each row, in the order of the results. NULL where the row is fine."""
    if not results:
        return pa.nulls(size, pa.list_(REASON))
    entries = []
    faulty_rows = []
    for result in results:
        rows = np.flatnonzero(present(result.reasons))
        entries.append(_entries(result, pa.array(rows)))
        faulty_rows.append(rows)

    row_of_entry = np.concatenate(faulty_rows)
    entries_by_row = pa.concat_arrays(entries).take(row_of_entry.argsort(kind="stable"))
    counts = np.bincount(row_of_entry, minlength=size)
    offsets = pa.array(np.concatenate(([0], counts.cumsum())), pa.int32())
    return pa.ListArray.from_arrays(offsets, entries_by_row, mask=pa.array(counts == 0))


def _is_too_long(field_counts: Integers, overflows: Mask, layout: Layout) -> Mask:
    # One empty field too many is what an unquoted delimiter leaves when the last column is empty. So even
    # empty fields may only follow in the number that is usual for the file.
    has_unusual_length = ~np.isin(field_counts, layout.field_counts)
    return (field_counts > layout.width) & (overflows | has_unusual_length)


def _field_count_reasons(field_counts: Integers, width: int) -> pa.Array:
    counts = pa.array(field_counts).cast("string")
    return pc.binary_join_element_wise("the record has", counts, f"field(s), and {width} are expected", " ")


def _refuse_reordered_header(records: Records, titles: list[str], plan: ReadPlan) -> None:
    """The records below it would have their values in the wrong columns."""
    if len(titles) < 2:
        return
    suspects = np.flatnonzero(as_mask(pc.is_in(records.columns[0].text, pa.array(titles))))
    for index in suspects[:_MOST_SUSPECTS]:
        cells = [cells.text[index].as_py() or "" for cells in records.columns]
        if cells != titles and sorted(cells) == sorted(titles):
            raise RejectedError(
                f"The header comes again on {plan.place(int(records.rows[index]))}, with its columns in "
                "another order. Have the two tables sent as files of their own."
            )


def _repeats_header(records: Records, titles: list[str]) -> Mask:
    """True for a record that equals the header, as where two exports were joined."""
    named = {index: title for index, title in enumerate(titles) if title}
    if len(named) < 2:
        # In a table of one column, the title could as well be a value.
        return np.zeros(len(records), dtype=bool)
    repeats = np.ones(len(records), dtype=bool)
    for index, title in named.items():
        text = records.columns[index].text
        # This cheap test ends the search at the first column for nearly every batch.
        repeats &= as_mask(pc.ends_with(text, title))
        if not repeats.any():
            break
        # The second export may bring its own byte order mark.
        repeats &= as_mask(pc.equal(pc.utf8_ltrim(text, "\ufeff "), title))
    return repeats


def _entries(result: BatchReasons, rows: pa.Array) -> pa.Array:
    """A `REASON` for each of these rows."""
    columns = pa.repeat(pa.scalar(result.column, pa.string()), len(rows))
    values = pa.nulls(len(rows), pa.string())
    if result.values is not None:
        values = result.values.take(rows)
    return pa.StructArray.from_arrays([columns, values, result.reasons.take(rows)], fields=list(REASON))
