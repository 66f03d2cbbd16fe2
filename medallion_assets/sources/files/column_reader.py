"""Turns a column's text into values of its type, with a reason for each that does not fit."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.sources.files.amount_marks import CREDIT, UNMARKED, AmountMarks, where_marked
from medallion_assets.sources.files.arrays import Integers, Mask, as_mask, null_unless, present, text_where
from medallion_assets.sources.files.batches import CellKind, Cells
from medallion_assets.sources.files.conventions import Conventions
from medallion_assets.sources.files.dates import ORDERS, TIMESTAMP, DateRules, date_readings
from medallion_assets.sources.files.numbers import (
    MARKS,
    fit_number,
    number_readings,
    with_implied_decimals,
    without_binary_noise,
)
from medallion_assets.sources.files.plan import ColumnPlan, ReadPlan
from medallion_assets.sources.files.spreadsheet_values import date_text
from medallion_assets.sources.files.stored_values import as_stored
from medallion_assets.sources.reading import TWO_READINGS, RejectedError, quoted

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

_TOO_MANY_DIGITS = (
    "has more than the 15 digits of a spreadsheet or a double, or the 7 of a float; store it as text"
)
_SHORT_YEAR = "has a two-digit year; set two_digit_year_start, such as 1950"
_SERIAL = "^[0-9]{1,5}([.,][0-9]+)?$"
_NANOSECONDS = ":[0-9]{2}[.,][0-9]{6}0*[1-9]"
OPEN_SIGN = "is marked Cr beside amounts with no mark; set the column's `unmarked` to debit or credit"
OTHER_CURRENCY = (
    "may be in another currency than the column's other amounts; name the column that holds it as "
    "`currency`, or read it as text and split it in Silver"
)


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
        return f"{TWO_READINGS}; set {plan.option('decimal')} to '.' or ','"
    return (
        f"{TWO_READINGS}; give {column} a format such as dd/MM/yyyy or MM/dd/yyyy, "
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
        self._target = arrow_type(column.keys.type)
        self.marks = AmountMarks()
        self.refuses_credits = False
        self.refused_currencies: tuple[str, ...] = ()
        self.currency_reason = OTHER_CURRENCY
        self.rejects_short_years = not plan.skips_rows
        """A row that skip_rows_where may set aside must not reject the file, and only gets a reason."""

    def read(self, cells: Cells, rows: Integers) -> TypedColumn:
        keys = self._column.keys
        stored = None if keys.implied_decimals or keys.unmarked else as_stored(cells.values, self._target)
        if stored is not None:
            return TypedColumn(stored, None)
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
        if self._plan.options.null_values:
            means_null = as_mask(pc.is_in(text, pa.array(self._plan.options.null_values)))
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
        return self._numbers(text, cells, rows)

    def _booleans(self, text: pa.Array, native: Mask) -> tuple[pa.Array, list[_NullCause]]:
        plan = self._plan
        meanings = {
            word.lower(): word in plan.options.true_values
            for word in plan.options.true_values + plan.options.false_values
        }
        word_indices = pc.index_in(pc.utf8_lower(text), pa.array(list(meanings), pa.string()))
        from_words = pa.array(meanings.values(), pa.bool_()).take(word_indices)
        values = pc.if_else(native, pc.equal(pc.ascii_upper(text), "TRUE"), from_words)
        reason = f"is not among {plan.option('true_values')} or false_values"
        return values, [_NullCause(present(text), reason)]

    def _numbers(self, text: pa.Array, cells: Cells, rows: Integers) -> tuple[pa.Array, list[_NullCause]]:
        plan = self._plan
        column = self._column
        native = cells.stored_as(*CellKind.NUMBERS)
        marks = (plan.options.decimal,) if plan.options.decimal else MARKS
        readings = number_readings(null_unless(text, ~native), marks)
        plain, disputed = self._conventions.choose(column.name, "decimal", readings, text, rows)
        if native.any():
            plain = pc.if_else(native, text, plain)
        calculated = cells.stored_as(CellKind.CALCULATED) & present(text)
        if calculated.any() and not pa.types.is_floating(self._target):
            plain = without_binary_noise(plain, calculated, getattr(self._target, "scale", 0))
        if column.keys.implied_decimals:
            # An exponent or a thousands separator says that these are not the bare digits which were meant.
            is_odd = as_mask(pc.match_substring_regex(plain, "[eE]"))
            is_odd |= as_mask(pc.match_substring_regex(text, "[.,]")) & ~as_mask(
                pc.match_substring(plain, ".")
            )
            plain = with_implied_decimals(null_unless(plain, ~is_odd), column.keys.implied_decimals)
        plain, causes = self._by_marks(plain, text)

        not_a_number = "is not a number"
        if plan.options.decimal:
            not_a_number += f" with the decimal mark {plan.options.decimal!r}"
        causes += [
            _NullCause(disputed, two_readings("decimal", column.name, plan)),
            _NullCause(present(plain), f"does not fit {column.keys.type} exactly"),
            _NullCause(present(text), not_a_number),
        ]
        return fit_number(plain, self._target), causes

    def _by_marks(self, plain: pa.Array, text: pa.Array) -> tuple[pa.Array, list[_NullCause]]:
        """Gives the unmarked amounts their sign, and leaves out those whose marks are refused."""
        self.marks.add(text)
        causes = []
        if self._column.keys.unmarked == "debit":
            negated = pc.binary_join_element_wise("-", plain, "")
            plain = pc.if_else(where_marked(text, sides=(UNMARKED,)), negated, plain)
            reason = "has a minus sign, which could mean a debit or its reversal under `unmarked: debit`"
            causes.append(_NullCause(where_marked(text, sides=("-",)), reason))
        if self.refuses_credits:
            causes.append(_NullCause(where_marked(text, sides=(CREDIT,)), OPEN_SIGN))
        if self.refused_currencies:
            causes.append(
                _NullCause(where_marked(text, currencies=self.refused_currencies), self.currency_reason)
            )
        for cause in causes:
            plain = null_unless(plain, ~cause.where)
        return plain, causes

    def _dates(self, text: pa.Array, native: Mask, rows: Integers) -> tuple[pa.Array, list[_NullCause]]:
        plan = self._plan
        column = self._column
        rules = DateRules(
            self._target,
            column.keys.format,
            plan.rules.timezone,
            plan.rules.two_digit_year_start,
            plan.rules.repeated_time,
        )
        if plan.options.serial_dates:
            is_serial = as_mask(pc.match_substring_regex(text, _SERIAL))
            text = _with_serials_as_dates(text, is_serial, plan.options.serial_dates)
            native = native | is_serial
        dates = date_readings(null_unless(text, ~native), rules, self._date_orders())
        if dates.short_years.any() and self.rejects_short_years:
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
        if self._column.keys.format:
            return ORDERS[:1]  # The format fixes the order, so either name gives the same reading.
        if self._plan.options.date_order:
            return (self._plan.options.date_order,)
        return ORDERS

    def _date_causes(self, failed: pa.Array, rules: DateRules) -> list[_NullCause]:
        """Reads the failures again as UTC timestamps, to tell a faulty date from one the type can't hold."""
        lenient = replace(rules, target=TIMESTAMP, timezone="UTC")
        well_formed = present(_read_in_any_order(failed, lenient))
        unstorable = well_formed & ~present(_read_in_any_order(failed, rules))
        if self._target == TIMESTAMP:
            unstorable_reason = (
                f"is no single instant in {rules.timezone}: clocks skip it, "
                "or in UTC it lies outside the years 1 to 9999"
            )
        else:
            unstorable_reason = "has a time of day, which a date can't hold"

        invalid_reason = f"is not a valid {self._column.keys.type}"
        if rules.format:
            invalid_reason += f" in the format {rules.format}"
        else:
            invalid_reason += ", or the column needs a format"
        repeated = unstorable & present(_read_in_any_order(failed, replace(rules, repeated_time="earlier")))
        is_serial = as_mask(pc.match_substring_regex(failed, _SERIAL)) & (not self._plan.options.serial_dates)
        return [
            _NullCause(repeated, f"comes twice in {rules.timezone}, as clocks repeat it; set repeated_time"),
            _NullCause(unstorable, unstorable_reason),
            _NullCause(
                as_mask(pc.match_substring_regex(failed, _NANOSECONDS)), "has digits past the microsecond"
            ),
            _NullCause(
                is_serial,
                f"{invalid_reason}; for a spreadsheet's serial, set {self._plan.option('serial_dates')}",
            ),
            _NullCause(present(failed), invalid_reason),
        ]


def _with_serials_as_dates(text: pa.Array, is_serial: Mask, date_system: int) -> pa.Array:
    serials = [float(serial.replace(",", ".")) for serial in text.filter(is_serial).to_pylist()]
    dates = [date_text(serial, date_system, False)[0] for serial in serials]
    return pc.replace_with_mask(text, pa.array(is_serial), pa.array(dates, pa.string()))


def _read_in_any_order(text: pa.Array, rules: DateRules) -> pa.Array:
    return pc.coalesce(*date_readings(text, rules, ORDERS).readings.values())


def _may_be_padded(text: pa.Array) -> bool:
    """A quick test that spares most columns the trimming."""
    # As signed bytes, all that is not ASCII is negative, so a no-break space is caught too.
    content = np.frombuffer(text.buffers()[2] or b"", dtype=np.int8)
    return bool(len(content) and content.min() <= ord(" "))
