"""Turns a column's text into values of its type, with a reason for each that does not fit."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.sources.files.arrays import Integers, Mask, as_mask, null_unless, present, text_where
from medallion_assets.sources.files.batches import CellKind, Cells
from medallion_assets.sources.files.conventions import Conventions
from medallion_assets.sources.files.dates import ORDERS, TIMESTAMP, DateRules, date_readings
from medallion_assets.sources.files.numbers import MARKS, fit_number, number_readings
from medallion_assets.sources.files.plan import ColumnPlan, ReadPlan
from medallion_assets.sources.reading import RejectedError, quoted

_ARROW_TYPES = {
    "string": pa.string(),
    "boolean": pa.bool_(),
    "tinyint": pa.int8(),
    "smallint": pa.int16(),
    "int": pa.int32(),
    "bigint": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "date": pa.date32(),
    "timestamp": TIMESTAMP,
}

_TOO_MANY_DIGITS = "has more than the 15 digits that a spreadsheet keeps; store it as text"
_SHORT_YEAR = "has a two-digit year; set two_digit_year_start, such as 1950"


class _NullCause(NamedTuple):
    """A reason, and the rows in which it would explain a NULL."""

    where: Mask
    reason: str


@dataclass(frozen=True)
class TypedColumn:
    """One column of a batch, in its declared type."""

    values: pa.Array
    reasons: pa.Array | None
    """NULL where a value is fine; None if all are."""


def arrow_type(name: str) -> pa.DataType:
    """The Arrow type for one of a contract's types, such as `decimal(18,2)`."""
    if name in _ARROW_TYPES:
        return _ARROW_TYPES[name]
    precision, scale = name.removeprefix("decimal(").removesuffix(")").split(",")
    return pa.decimal128(int(precision), int(scale))


def two_readings(option: str, column: str, plan: ReadPlan) -> str:
    """Why an ambiguous value was not read, and what to set. The option is `decimal` or `date_order`."""
    if option == "decimal":
        return f"has two readings; set {plan.option('decimal')} to '.' or ','"
    return (
        f"has two readings; give {column} a format such as dd/MM/yyyy or MM/dd/yyyy, "
        f"or set {plan.option('date_order')}"
    )


class ColumnReader:
    """Reads one column, batch by batch.

    Options for text, such as the decimal mark, do not apply to a `native` cell: one that the file itself
    stores as a number, a date or a boolean.
    """

    def __init__(self, column: ColumnPlan, plan: ReadPlan, conventions: Conventions) -> None:
        self._column = column
        self._plan = plan
        self._conventions = conventions
        self._target = arrow_type(column.type)

    def read(self, cells: Cells, rows: Integers) -> TypedColumn:
        text = self._cleaned_text(cells)
        values, causes = self._convert(text, cells, rows)
        if cells.kinds is not None and not pa.types.is_floating(self._target):
            too_long = (cells.kinds == CellKind.LONG_NUMBER) & present(text)
            values = null_unless(values, ~too_long)
            causes.insert(0, _NullCause(too_long, _TOO_MANY_DIGITS))

        reasons = cells.faults
        if values.null_count > text.null_count:
            failed = present(text) & ~present(values)
            for cause in causes:
                explained = text_where(cause.reason, cause.where & failed)
                reasons = explained if reasons is None else pc.coalesce(reasons, explained)
        return TypedColumn(values, reasons)

    def _cleaned_text(self, cells: Cells) -> pa.Array:
        """The text to convert, with NULL for faulty cells and `null_values`. Only strings keep padding."""
        text = cells.text
        if cells.faults is not None:
            text = null_unless(text, ~present(cells.faults))
        if self._target != pa.string() and _may_be_padded(text):
            text = pc.utf8_trim_whitespace(text)
            text = null_unless(text, as_mask(pc.not_equal(text, "")))
        if self._plan.null_values:
            means_null = as_mask(pc.is_in(text, pa.array(self._plan.null_values)))
            text = null_unless(text, ~means_null)
        return text

    def _convert(self, text: pa.Array, cells: Cells, rows: Integers) -> tuple[pa.Array, list[_NullCause]]:
        """The values, and the reasons that may explain a NULL among them, the most telling first."""
        if self._target == pa.string():
            return text, []
        if text.null_count == len(text):
            return pa.nulls(len(text), self._target), []
        if self._target == pa.bool_():
            return self._booleans(text, cells.stored_as(CellKind.BOOLEAN))
        if pa.types.is_temporal(self._target):
            return self._dates(text, cells.stored_as(CellKind.DATE), rows)
        return self._numbers(text, cells.stored_as(CellKind.NUMBER, CellKind.LONG_NUMBER), rows)

    def _booleans(self, text: pa.Array, native: Mask) -> tuple[pa.Array, list[_NullCause]]:
        plan = self._plan
        meanings = {word.lower(): word in plan.true_values for word in plan.true_values + plan.false_values}
        word_indices = pc.index_in(pc.utf8_lower(text), pa.array(list(meanings), pa.string()))
        from_words = pa.array(meanings.values(), pa.bool_()).take(word_indices)
        values = pc.if_else(native, pc.equal(text, "TRUE"), from_words)
        reason = f"is not among {plan.option('true_values')} or false_values"
        return values, [_NullCause(present(text), reason)]

    def _numbers(self, text: pa.Array, native: Mask, rows: Integers) -> tuple[pa.Array, list[_NullCause]]:
        plan = self._plan
        column = self._column
        marks = (plan.decimal,) if plan.decimal else MARKS
        readings = number_readings(null_unless(text, ~native), marks)
        plain, disputed = self._conventions.choose(column.name, "decimal", readings, text, rows)
        if native.any():
            plain = pc.if_else(native, text, plain)

        not_a_number = "is not a number"
        if plan.decimal:
            not_a_number += f" with the decimal mark {plan.decimal!r}"
        causes = [
            _NullCause(disputed, two_readings("decimal", column.name, plan)),
            _NullCause(present(plain), f"does not fit {column.type} exactly"),
            _NullCause(present(text), not_a_number),
        ]
        return fit_number(plain, self._target), causes

    def _dates(self, text: pa.Array, native: Mask, rows: Integers) -> tuple[pa.Array, list[_NullCause]]:
        plan = self._plan
        column = self._column
        rules = DateRules(self._target, column.format, plan.timezone, plan.two_digit_year_start)
        dates = date_readings(null_unless(text, ~native), rules, self._date_orders())
        # A row that skip_rows_where may set aside must not reject the file, so there it only gets a reason.
        if dates.short_years.any() and not plan.skips_rows:
            index = int(dates.short_years.argmax())
            where = f"in the column {column.name} on {plan.place(int(rows[index]))}"
            raise RejectedError(f"{quoted(text[index].as_py())} {where} {_SHORT_YEAR}.")

        values, disputed = self._conventions.choose(column.name, "date_order", dates.readings, text, rows)
        if native.any():
            native_values = _read_in_any_order(null_unless(text, native), replace(rules, format=None))
            values = pc.if_else(native, native_values, values)

        causes = [
            _NullCause(dates.short_years, _SHORT_YEAR),
            _NullCause(disputed, two_readings("date_order", column.name, plan)),
        ]
        if values.null_count > text.null_count:
            causes += self._date_causes(null_unless(text, ~present(values)), rules)
        return values, causes

    def _date_orders(self) -> tuple[str, ...]:
        """The orders of day and month that are still open."""
        if self._column.format:
            return ORDERS[:1]  # The format fixes the order, so either name gives the same reading.
        if self._plan.date_order:
            return (self._plan.date_order,)
        return ORDERS

    def _date_causes(self, failed: pa.Array, rules: DateRules) -> list[_NullCause]:
        """Reads the failures again as UTC timestamps, to tell a faulty date from one the type can't hold."""
        lenient = replace(rules, target=TIMESTAMP, timezone="UTC")
        well_formed = present(_read_in_any_order(failed, lenient))
        unstorable = well_formed & ~present(_read_in_any_order(failed, rules))
        if self._target == TIMESTAMP:
            unstorable_reason = (
                f"is no single instant in {rules.timezone}: clocks skip or repeat it, "
                "or in UTC it lies outside the years 1 to 9999"
            )
        else:
            unstorable_reason = "has a time of day, which a date can't hold"

        invalid_reason = f"is not a valid {self._column.type}"
        if rules.format:
            invalid_reason += f" in the format {rules.format}"
        else:
            invalid_reason += ", or the column needs a format"
        return [_NullCause(unstorable, unstorable_reason), _NullCause(present(failed), invalid_reason)]


def _read_in_any_order(text: pa.Array, rules: DateRules) -> pa.Array:
    return pc.coalesce(*date_readings(text, rules, ORDERS).readings.values())


def _may_be_padded(text: pa.Array) -> bool:
    """A quick test that spares most columns the trimming."""
    # As signed bytes, all that is not ASCII is negative, so a no-break space is caught too.
    content = np.frombuffer(text.buffers()[2] or b"", dtype=np.int8)
    return bool(len(content) and content.min() <= ord(" "))
