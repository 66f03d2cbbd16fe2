"""Turns a column's text into values of its type, with a reason for each that does not fit."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.sources.files.batches import Cells, Integers, Kind, Mask, as_mask, only, present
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

Problem = tuple[Mask, str]


@dataclass(frozen=True)
class Typed:
    values: pa.Array
    reasons: pa.Array | None
    """NULL where a value is fine; None if all are."""


def arrow_type(name: str) -> pa.DataType:
    if name in _ARROW_TYPES:
        return _ARROW_TYPES[name]
    precision, scale = name.removeprefix("decimal(").removesuffix(")").split(",")
    return pa.decimal128(int(precision), int(scale))


def two_readings(option: str, column: str, plan: ReadPlan) -> str:
    """Why a value was not read, and what to set."""
    if option == "decimal":
        return f"has two readings; set {plan.option('decimal')} to '.' or ','"
    return (
        f"has two readings; give {column} a format such as dd/MM/yyyy or MM/dd/yyyy, "
        f"or set {plan.option('date_order')}"
    )


class ColumnReader:
    def __init__(self, column: ColumnPlan, plan: ReadPlan, conventions: Conventions) -> None:
        self._column, self._plan, self._conventions = column, plan, conventions
        self._target = arrow_type(column.type)

    def read(self, cells: Cells, rows: Integers) -> Typed:
        text = self._text(cells)
        values, problems = self._convert(text, cells, rows)
        if cells.kinds is not None and not pa.types.is_floating(self._target):
            too_long = (cells.kinds == Kind.LONG_NUMBER) & present(text)
            reason = "has more than the 15 digits that a spreadsheet keeps; store it as text"
            values, problems = only(values, ~too_long), [(too_long, reason), *problems]
        reasons = cells.faults
        if values.null_count > text.null_count:
            failed = present(text) & ~present(values)
            for where, reason in problems:
                found = only(pa.repeat(reason, len(text)), where & failed)
                reasons = found if reasons is None else pc.coalesce(reasons, found)
        return Typed(values, reasons)

    def _text(self, cells: Cells) -> pa.Array:
        text = cells.text if cells.faults is None else only(cells.text, ~present(cells.faults))
        if self._target != pa.string() and _may_be_padded(text):
            text = pc.utf8_trim_whitespace(text)
            text = only(text, as_mask(pc.not_equal(text, "")))
        if self._plan.null_values:
            text = only(text, ~as_mask(pc.is_in(text, pa.array(self._plan.null_values))))
        return text

    def _convert(self, text: pa.Array, cells: Cells, rows: Integers) -> tuple[pa.Array, list[Problem]]:
        """The values, and the reasons that may explain a NULL among them, the most telling first."""
        if self._target == pa.string():
            return text, []
        if text.null_count == len(text):
            return pa.nulls(len(text), self._target), []
        if self._target == pa.bool_():
            return self._booleans(text, _stored_as(cells, Kind.BOOLEAN))
        if pa.types.is_temporal(self._target):
            return self._dates(text, _stored_as(cells, Kind.DATE), rows)
        return self._numbers(text, _stored_as(cells, Kind.NUMBER, Kind.LONG_NUMBER), rows)

    def _booleans(self, text: pa.Array, stored: Mask) -> tuple[pa.Array, list[Problem]]:
        plan = self._plan
        meanings = {each.lower(): each in plan.true_values for each in plan.true_values + plan.false_values}
        found = pc.index_in(pc.utf8_lower(text), pa.array(list(meanings), pa.string()))
        values = pc.if_else(
            stored, pc.equal(text, "TRUE"), pa.array(meanings.values(), pa.bool_()).take(found)
        )
        return values, [(present(text), f"is not among {plan.option('true_values')} or false_values")]

    def _numbers(self, text: pa.Array, stored: Mask, rows: Integers) -> tuple[pa.Array, list[Problem]]:
        plan, written = self._plan, only(text, ~stored)
        readings = number_readings(written, (plan.decimal,) if plan.decimal else MARKS)
        plain, disputed = self._conventions.choose(self._column.name, "decimal", readings, text, rows)
        if stored.any():
            plain = pc.if_else(stored, text, plain)
        mark = f" with the decimal mark {plan.decimal!r}" if plan.decimal else ""
        return fit_number(plain, self._target), [
            (disputed, two_readings("decimal", self._column.name, plan)),
            (present(plain), f"does not fit {self._column.type} exactly"),
            (present(text), f"is not a number{mark}"),
        ]

    def _dates(self, text: pa.Array, stored: Mask, rows: Integers) -> tuple[pa.Array, list[Problem]]:
        plan, column = self._plan, self._column
        rules = DateRules(self._target, column.format, plan.timezone, plan.two_digit_year_start)
        orders = ORDERS[:1] if column.format else (plan.date_order,) if plan.date_order else ORDERS
        dates = date_readings(only(text, ~stored), rules, orders)
        short_year = "has a two-digit year; set two_digit_year_start, such as 1950"
        if dates.short_years.any() and not plan.skips_rows:
            index = int(dates.short_years.argmax())
            where = f"in the column {column.name} on {plan.place(int(rows[index]))}"
            raise RejectedError(f"{quoted(text[index].as_py())} {where} {short_year}.")
        values, disputed = self._conventions.choose(column.name, "date_order", dates.readings, text, rows)
        if stored.any():
            values = pc.if_else(stored, _dates_of(only(text, stored), replace(rules, format=None)), values)
        problems = [(dates.short_years, short_year), (disputed, two_readings("date", column.name, plan))]
        if values.null_count > text.null_count:
            problems += self._date_problems(only(text, ~present(values)), rules)
        return values, problems

    def _date_problems(self, failed: pa.Array, rules: DateRules) -> list[Problem]:
        """Reads the failures again as UTC timestamps, to tell a faulty date from one that has no place."""
        lenient = replace(rules, target=TIMESTAMP, timezone="UTC")
        readable = present(_dates_of(failed, lenient))
        hint = f" in the format {rules.format}" if rules.format else ", or the column needs a format"
        misfit = f"is not a valid {self._column.type}{hint}"
        if self._target != TIMESTAMP:
            timed = readable & ~present(_dates_of(failed, rules))
            return [(timed, "has a time of day, which a date can't hold"), (present(failed), misfit)]
        unplaced = readable & ~present(_dates_of(failed, rules))
        reason = (
            f"is no single instant in {rules.timezone}: clocks skip or repeat it, "
            "or in UTC it lies outside the years 1 to 9999"
        )
        return [(unplaced, reason), (present(failed), misfit)]


def _dates_of(text: pa.Array, rules: DateRules) -> pa.Array:
    return pc.coalesce(*date_readings(text, rules, ORDERS).readings.values())


def _stored_as(cells: Cells, *kinds: int) -> Mask:
    return np.zeros(len(cells.text), dtype=bool) if cells.kinds is None else np.isin(cells.kinds, kinds)


def _may_be_padded(text: pa.Array) -> bool:
    held = np.frombuffer(text.buffers()[2] or b"", dtype=np.int8)
    return bool(len(held) and held.min() <= 32)
