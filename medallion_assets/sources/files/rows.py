"""Builds the output's rows: typed columns, lineage, and the reasons why a row is not in order."""

import json
from collections import Counter
from decimal import Context, Decimal
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.sources.files.batches import Cells, Mask, Records, as_mask, only, present
from medallion_assets.sources.files.column_reader import ColumnReader, arrow_type
from medallion_assets.sources.files.conventions import Conventions
from medallion_assets.sources.files.layout import Layout
from medallion_assets.sources.files.plan import ReadPlan

RESCUED = "_rescued"
REASON = pa.struct([("column", pa.string()), ("value", pa.string()), ("reason", pa.string())])

_EXACT = Context(prec=100)


class Finding(NamedTuple):
    """Reasons, NULL for the rows that are fine, about one column or else about the whole record."""

    column: str | None
    values: pa.Array | None
    reasons: pa.Array


class RowBuilder:
    def __init__(self, layout: Layout, plan: ReadPlan, delivery: str, conventions: Conventions) -> None:
        self._layout, self._plan, self._delivery = layout, plan, delivery
        self._readers = {column.name: ColumnReader(column, plan, conventions) for column, _ in layout.columns}
        self._rescuing = bool(plan.columns) and plan.schema_mode == "rescue"
        self.columns = {column.name: column.type for column, _ in layout.columns}
        totalled = plan.control_totals.sums if plan.control_totals else {}
        self.sums = {
            name: Decimal(0).scaleb(-getattr(arrow_type(kind), "scale", 0))
            for name, kind in self.columns.items()
            if kind.startswith("decimal") or name in totalled
        }
        self.unreadable = Counter[str]()
        self.rows = 0
        text = (
            [("_text", pa.struct([(name, pa.string()) for name in self.columns]))] if plan.skips_rows else []
        )
        if self._rescuing:
            self.columns[RESCUED] = "string"
        self.schema = pa.schema(
            [(name, arrow_type(kind)) for name, kind in self.columns.items()]
            + [("_delivery_id", pa.string()), ("_source_row", pa.int64()), ("_raw", pa.string())]
            + [("_reasons", pa.list_(REASON)), *text]
        )

    def build(self, records: Records) -> pa.RecordBatch:
        size = len(records)
        arrays, texts, findings = [], [], self._record_findings(records)
        for column, place in self._layout.columns:
            cells = Cells(pa.nulls(size, pa.string())) if place is None else records.columns[place]
            typed = self._readers[column.name].read(cells, records.rows)
            arrays.append(typed.values)
            texts.append(cells.text)
            if typed.reasons is not None:
                findings.append(Finding(column.name, cells.text, typed.reasons))
                self.unreadable[column.name] += size - typed.reasons.null_count
            if column.name in self.sums:
                self.sums[column.name] = _EXACT.add(self.sums[column.name], _exact_sum(typed.values))
        if self._rescuing:
            arrays.append(_as_json(records, self._layout.rescued))
        arrays += [
            pa.repeat(self._delivery, size),
            pa.array(records.rows),
            records.raw,
            _reasons(findings, size),
        ]
        if self._plan.skips_rows:
            arrays.append(pa.StructArray.from_arrays(texts, names=list(self._readers)))
        self.rows += size
        return pa.RecordBatch.from_arrays(arrays, schema=self.schema)

    def _record_findings(self, records: Records) -> list[Finding]:
        layout, findings = self._layout, []
        stray = records.overflows.copy()
        for place in layout.unused:
            stray |= present(records.columns[place].text)
        if (counts := records.field_counts) is not None:
            # One empty field too many is what an unquoted delimiter leaves when the last column is empty.
            long = (counts > layout.width) & (records.overflows | ~np.isin(counts, layout.field_counts))
            if (ragged := long | (counts < layout.needed)).any():
                expected = f"field(s), and {layout.width} are expected"
                reasons = pc.binary_join_element_wise(
                    "the record has", pa.array(counts).cast("string"), expected, " "
                )
                findings.append(Finding(None, None, only(reasons, ragged)))
            stray &= ~ragged
        if stray.any():
            findings.append(_record_finding("the record has a value in a column with no header", stray))
        if (repeats := self._repeats_header(records)).any():
            findings.append(_record_finding("the record repeats the header", repeats))
        for name, place in layout.rescued.items():
            if (cells := records.columns[place]).faults is not None:
                findings.append(Finding(name, cells.text, cells.faults))
        return findings

    def _repeats_header(self, records: Records) -> Mask:
        """As where two exports were joined. In a table of one column, that could as well be a value."""
        named = [(place, title) for place, title in enumerate(self._layout.titles) if title]
        repeats = np.full(len(records), len(named) > 1)
        for place, title in named:
            if not repeats.any():
                break
            repeats &= as_mask(pc.ends_with(records.columns[place].text, title))
            if repeats.any():  # The second export may bring its own byte order mark.
                repeats &= as_mask(pc.equal(pc.utf8_ltrim(records.columns[place].text, "\ufeff "), title))
        return repeats


def _record_finding(reason: str, where: Mask) -> Finding:
    return Finding(None, None, only(pa.repeat(reason, len(where)), where))


def _exact_sum(values: pa.Array) -> Decimal:
    """Arrow's sums wrap around silently, so they are taken in a type that no batch can fill."""
    if pa.types.is_integer(values.type):
        values = values.cast(pa.decimal128(19, 0))
    elif values.type.precision > 30:
        values = values.cast(pa.decimal256(76, values.type.scale))
    return Decimal(pc.sum(values, min_count=0).as_py())


def _reasons(findings: list[Finding], size: int) -> pa.Array:
    """One list for each row, NULL where the row is fine."""
    if not findings:
        return pa.nulls(size, pa.list_(REASON))
    indices = [np.flatnonzero(present(finding.reasons)) for finding in findings]
    entries = pa.concat_arrays(
        [_entries(*each) for each in zip(findings, map(pa.array, indices), strict=True)]
    )
    owners = np.concatenate(indices)
    counts = np.bincount(owners, minlength=size)
    offsets = pa.array(np.concatenate(([0], counts.cumsum())), pa.int32())
    return pa.ListArray.from_arrays(
        offsets, entries.take(owners.argsort(kind="stable")), mask=pa.array(counts == 0)
    )


def _entries(finding: Finding, rows: pa.Array) -> pa.Array:
    columns = pa.repeat(pa.scalar(finding.column, pa.string()), len(rows))
    values = pa.nulls(len(rows), pa.string()) if finding.values is None else finding.values.take(rows)
    return pa.StructArray.from_arrays([columns, values, finding.reasons.take(rows)], fields=list(REASON))


def _as_json(records: Records, places: dict[str, int]) -> pa.Array:
    """An object of each row's values in these columns, or NULL if it has none."""
    members = [
        pc.binary_join_element_wise(f',{json.dumps(name, ensure_ascii=False)}:"', _escaped(text), '"', "")
        for name, place in places.items()
        if (text := records.columns[place].text).null_count < len(text)
    ]
    if not members:
        return pa.nulls(len(records), pa.string())
    joined = pc.binary_join_element_wise(*members, "", null_handling="replace")
    objects = pc.binary_join_element_wise("{", pc.utf8_slice_codeunits(joined, 1), "}", "")
    return only(objects, as_mask(pc.not_equal(joined, "")))


def _escaped(text: pa.Array) -> pa.Array:
    held = text.buffers()[2].to_pybytes()
    for character in ("\\", '"', *map(chr, range(32))):
        if character.encode() in held:
            text = pc.replace_substring(text, character, json.dumps(character)[1:-1])
    return text
