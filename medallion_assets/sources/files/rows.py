"""Builds the output's rows: typed columns, lineage, and the reasons why a row is not in order."""

import json
from collections import Counter
from decimal import Context, Decimal

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.sources.files.amount_marks import contradict
from medallion_assets.sources.files.arrays import as_mask, null_unless, text_where, value_bytes
from medallion_assets.sources.files.batches import Cells, Records
from medallion_assets.sources.files.column_reader import ColumnReader, arrow_type
from medallion_assets.sources.files.layout import Layout, rescues_extra_columns
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.files.row_reasons import REASON, BatchReasons, reasons_column, record_reasons

RESCUED = "_rescued"

_EXACT = Context(prec=100)
# A batch has far fewer than 10**8 rows, so values of up to 30 digits have a sum that fits in 38.
_SAFE_SUM_PRECISION = 30
# The backslash comes first, or it would be doubled again in the escapes of the others.
_ESCAPED_IN_JSON = ("\\", '"', *map(chr, range(32)))


class RowBuilder:
    """Turns batches of records into batches of output, and keeps the counts and sums of all of them."""

    def __init__(
        self, layout: Layout, plan: ReadPlan, delivery: str, readers: dict[str, ColumnReader]
    ) -> None:
        self._layout = layout
        self._plan = plan
        self._delivery = delivery
        self._readers = readers
        self._rescuing = rescues_extra_columns(plan)

        self.columns = {column.name: column.keys.type for column, _ in layout.columns}
        self.sums = _zero_sums(self.columns, plan)
        if self._rescuing:
            self.columns[RESCUED] = "string"
        self.schema = self._schema()
        self.unreadable = Counter[str]()
        self.rows = 0
        self._last_values: list[object] = []

    @property
    def ends_in_a_bare_sum(self) -> bool:
        """Whether the last record holds nothing but figures, one of which is the sum of those above it."""
        last = {
            name: value
            for name, value in zip(self._readers, self._last_values, strict=False)
            if value is not None
        }
        has_only_figures = len(last) < len(self._readers) and all(
            isinstance(value, Decimal | int) for value in last.values()
        )
        is_a_sum = any(
            value and self.sums.get(name) == 2 * value
            for name, value in last.items()
            if isinstance(value, Decimal)
        )
        return self.rows > 2 and has_only_figures and is_a_sum

    def build(self, records: Records) -> pa.RecordBatch:
        size = len(records)
        reasons = record_reasons(records, self._layout, self._plan) + self._rescued_reasons(records)
        arrays = []
        all_cells = []
        for column, index in self._layout.columns:
            cells = _cells_at(records, index)
            typed = self._readers[column.name].read(cells, records.rows)
            arrays.append(typed.values)
            all_cells.append(cells)
            if typed.reasons is not None:
                reasons.append(BatchReasons(typed.reasons, column.name, cells.text))
                self.unreadable[column.name] += size - typed.reasons.null_count
            if column.name in self.sums:
                self.sums[column.name] = _EXACT.add(self.sums[column.name], _exact_sum(typed.values))

        reasons += self._currency_reasons(dict(zip(map(str.lower, self._readers), all_cells, strict=True)))
        self._last_values = [values[-1].as_py() for values in arrays]
        if self._rescuing:
            arrays.append(_as_json(records, self._layout.rescued))
        arrays.append(pa.repeat(self._delivery, size))
        arrays.append(pa.array(records.rows))
        arrays.append(_raw(records, self._layout, reasons))
        arrays.append(reasons_column(reasons, size))
        if self._plan.skips_rows:
            arrays.append(
                pa.StructArray.from_arrays([cells.text for cells in all_cells], names=list(self._readers))
            )
        self.rows += size
        return pa.RecordBatch.from_arrays(arrays, schema=self.schema)

    def _schema(self) -> pa.Schema:
        fields = [(name, arrow_type(type_name)) for name, type_name in self.columns.items()]
        fields.append(("_delivery_id", pa.string()))
        fields.append(("_source_row", pa.int64()))
        fields.append(("_raw", pa.string()))
        fields.append(("_reasons", pa.list_(REASON)))
        if self._plan.skips_rows:
            # skip_rows_where is judged later, on each column's text.
            fields.append(("_text", pa.struct([(name, pa.string()) for name in self._readers])))
        return pa.schema(fields)

    def _currency_reasons(self, cells: dict[str, Cells]) -> list[BatchReasons]:
        """`cells` go by the columns' names in lower case."""
        reasons = []
        for column, _ in self._layout.columns:
            if column.keys.currency and self._readers[column.name].marks.currencies:
                amounts = cells[column.name.lower()].text
                wrong = contradict(amounts, cells[column.keys.currency.lower()].text)
                why = text_where(f"bears another currency than its row's {column.keys.currency}", wrong)
                reasons.append(BatchReasons(why, column.name, amounts))
        return reasons

    def _rescued_reasons(self, records: Records) -> list[BatchReasons]:
        """A rescued column has no type, but its cells can still be faulty."""
        reasons = []
        for name, index in self._layout.rescued.items():
            cells = records.columns[index]
            if cells.faults is not None:
                reasons.append(BatchReasons(cells.faults, name, cells.text))
        return reasons


def _raw(records: Records, layout: Layout, reasons: list[BatchReasons]) -> pa.Array:
    """A record with no text of its own gets one where its typed values can't stand for it."""
    if not reasons or not records.raw.null_count:
        return records.raw
    return _as_json(records, {title: index for index, title in enumerate(layout.titles)})


def _cells_at(records: Records, index: int | None) -> Cells:
    """A column of the batch, or all NULLs for one that the file lacks."""
    if index is None:
        return Cells(pa.nulls(len(records), pa.string()))
    return records.columns[index]


def _zero_sums(columns: dict[str, str], plan: ReadPlan) -> dict[str, Decimal]:
    """A zero in the column's scale, for each decimal column and each that has a control total."""
    totalled = plan.rules.control_totals.sums if plan.rules.control_totals else {}
    sums = {}
    for name, type_name in columns.items():
        if type_name.startswith("decimal"):
            sums[name] = Decimal(0).scaleb(-arrow_type(type_name).scale)
        elif name in totalled:
            sums[name] = Decimal(0)
    return sums


def _exact_sum(values: pa.Array) -> Decimal:
    """Arrow's sums wrap around silently, so they are taken in a type that no batch can fill."""
    if pa.types.is_integer(values.type):
        values = values.cast(pa.decimal128(19, 0))
    elif values.type.precision > _SAFE_SUM_PRECISION:
        values = values.cast(pa.decimal256(76, values.type.scale))
    return Decimal(pc.sum(values, min_count=0).as_py())


def _as_json(records: Records, columns: dict[str, int]) -> pa.Array:
    """An object of each row's values in these columns, or NULL if it has none."""
    # Each member is `,"name":"value"`, or NULL where the value is. The first comma is cut off at the end.
    members = []
    for name, index in columns.items():
        text = records.columns[index].text
        if text.null_count < len(text):
            key = json.dumps(name, ensure_ascii=False)
            members.append(pc.binary_join_element_wise(f',{key}:"', _json_escaped(text), '"', ""))
    if not members:
        return pa.nulls(len(records), pa.string())
    joined = pc.binary_join_element_wise(*members, "", null_handling="replace")
    objects = pc.binary_join_element_wise("{", pc.utf8_slice_codeunits(joined, 1), "}", "")
    return null_unless(objects, as_mask(pc.not_equal(joined, "")))


def _json_escaped(text: pa.Array) -> pa.Array:
    content = value_bytes(text)
    for character in _ESCAPED_IN_JSON:
        if character.encode() in content:
            escape = json.dumps(character)[1:-1]
            text = pc.replace_substring(text, character, escape)
    return text
