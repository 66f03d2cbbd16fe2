"""Compares what was read with the row count and the sums that the sender states."""

import csv
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

import pyarrow as pa

from medallion_assets.sources.files.header import name_key
from medallion_assets.sources.files.numbers import MARKS, number_readings, with_implied_decimals
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.landing import companion
from medallion_assets.sources.reading import RejectedError, quoted
from resources.locations import Location
from resources.text import decode

# No more than this is read of a sidecar or a trailer.
_MAX_STATEMENT_SIZE = 64 * 1024
_SIDECAR_DELIMITERS = ";\t|,"
# A field such as `rows=2` or `Total: 1002.75`.
_LABELLED = re.compile(r"\s*(?P<label>[^\W\d][^=:]*?)\s*[=:]\s*(?P<value>.*)")
# The characters of a trailer of fixed width, such as `2-9`.
_SPAN = re.compile(r"(?P<first>[1-9]\d*)-(?P<last>\d+)")
_FIGURE = re.compile(r"^\W*\d|[=:]")


@dataclass(frozen=True)
class StatedTotals:
    """The fields of a trailer or sidecar, by position and by label."""

    origin: str
    """Where they stand, as the subject of a message."""
    fields: list[str]
    labels: dict[str, str]
    decimal: str | None = None
    """The decimal mark, where their format fixes one."""
    line: str = ""
    """A trailer's whole text, in which a figure may be found by its characters."""

    def figure(self, field: int | str, what: str) -> str:
        """The text at a position, which counts from 1, or under a label. Its absence rejects the file."""
        if isinstance(field, int):
            by_position = dict(enumerate(self.fields, start=1))
            text = by_position.get(field)
        elif span := _SPAN.fullmatch(field):
            text = self.line[int(span["first"]) - 1 : int(span["last"])].strip()
        else:
            text = self.labels.get(name_key(field))
        if not text:
            raise RejectedError(
                f"{self.origin} has no field {field!r} to give {what}. The file may be cut short: have it "
                "sent again, or correct control_totals."
            )
        return text


class _ActualTotal(NamedTuple):
    """A figure that the records give, and the stated field that must agree with it."""

    field: int | str
    what: str
    value: Decimal
    unreadable: int = 0
    mark: str | None = None
    implied_decimals: int = 0


def trailer_statement(raw: str | None, row: int, delimiter: str, plan: ReadPlan) -> StatedTotals:
    """What the trailer record states. `raw` is its text, or None if the file has none."""
    if raw is None:
        raise RejectedError("The file has no trailer, which control_totals expects. Have it sent again.")
    fields = _split_fields(raw[:_MAX_STATEMENT_SIZE], delimiter)
    return replace(_stated_totals(f"The trailer on {plan.place(row)}", [fields]), line=raw)


def sidecar_statement(file: Location, template: str) -> StatedTotals:
    """What the sidecar beside this data file states."""
    sidecar = companion(file, template)
    if not sidecar:
        raise RejectedError(
            f"Its sidecar file ({template}), which control_totals expects, is missing. Add it."
        )
    with sidecar.open() as stream:
        content = stream.read(_MAX_STATEMENT_SIZE)
    origin = f"The sidecar {sidecar.name}"
    try:
        text = decode(content)
    except UnicodeDecodeError:
        raise RejectedError(
            f"{origin} is not text in UTF-8, UTF-16 or Windows-1252. Have it sent again."
        ) from None
    with suppress(ValueError, RecursionError):  # It is not JSON.
        document = json.loads(text, parse_float=str)
        if isinstance(document, dict):
            records = [list(document), [str(value) for value in document.values()]]
            return replace(_stated_totals(origin, records), decimal=".")
    return _stated_totals(origin, _sidecar_records(text))


def check_totals(
    statement: StatedTotals,
    rows: int,
    sums: Mapping[str, Decimal],
    unreadable: Mapping[str, int],
    marks: Mapping[str, str | None],
    plan: ReadPlan,
) -> None:
    """Rejects the file unless every stated figure equals what its records give.

    `marks` holds the decimal mark of each column that has shown one.
    """
    totals = plan.rules.control_totals
    assert totals
    places = {column.name: column.keys.implied_decimals or 0 for column in plan.columns}
    actuals = []
    if totals.row_count is not None:
        actuals.append(_ActualTotal(totals.row_count, "the row count", Decimal(rows)))
    for column, field in totals.sums.items():
        column_sum = sums.get(column, Decimal(0))
        mark = (
            statement.decimal
            or plan.options.decimal
            or marks.get(column)
            or plan.feed.convention("decimal", column)
        )
        actuals.append(
            _ActualTotal(
                field, f"the sum of {column}", column_sum, unreadable.get(column, 0), mark, places[column]
            )
        )

    faults = []
    for actual in actuals:
        stated = statement.figure(actual.field, actual.what)
        if _confirms(stated, actual):
            continue
        fault = f"{actual.what} as {quoted(stated)}, but the records give {actual.value:f}"
        if actual.unreadable:
            fault += f" (without {actual.unreadable} unreadable values)"
        faults.append(fault)
    if not faults:
        return

    message = (
        f"{statement.origin} states {', and '.join(faults)}. The file is incomplete or altered: have it "
        "sent again, or correct control_totals."
    )
    if plan.skips_rows:
        message += " The figures must cover the records that skip_rows_where sets aside."
    raise RejectedError(message)


def _sidecar_records(text: str) -> list[list[str]]:
    """Reads `label=value` lines, a header above one record, or one record alone."""
    lines = [line for line in text.splitlines() if line.strip()]
    if all(line.count("=") + line.count(":") == 1 for line in lines):
        return [[line.strip()] for line in lines]
    delimiter = next((candidate for candidate in _SIDECAR_DELIMITERS if candidate in text), " ")
    return [_split_fields(line, delimiter) for line in lines]


def _split_fields(line: str, delimiter: str) -> list[str]:
    reader = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    return [field.strip() for field in next(reader, [])]


def _stated_totals(origin: str, records: list[list[str]]) -> StatedTotals:
    if _is_header_and_values(records):
        header, values = records
        labels = {name_key(label): value for label, value in zip(header, values, strict=True)}
        return StatedTotals(origin, values, labels)

    fields = [field for record in records for field in record]
    # Any field may be the label of the next, as in `Rows;2;Total;1002,75`.
    labels = {name_key(label.rstrip(":=")): value for label, value in pairwise(fields)}
    values = []
    for field in fields:
        labelled = _LABELLED.fullmatch(field)
        if not labelled:
            values.append(field)
            continue
        values.append(labelled["value"])
        if labelled["value"]:
            labels[name_key(labelled["label"])] = labelled["value"]
    return StatedTotals(origin, values, labels)


def _is_header_and_values(records: list[list[str]]) -> bool:
    if len(records) != 2:
        return False
    header, values = records
    return len(header) == len(values) and not any(_FIGURE.search(field) for field in header)


def _confirms(stated: str, actual: _ActualTotal) -> bool:
    """A figure that only one decimal mark reads may have either. Any other follows its column's."""
    numbers = {}
    for mark, reading in number_readings(pa.array([stated]), MARKS).items():
        if actual.implied_decimals:
            reading = with_implied_decimals(reading, actual.implied_decimals)
        if plain := reading[0].as_py():
            numbers[mark] = Decimal(plain)
    if len(set(numbers.values())) < 2:
        return actual.value in numbers.values()
    if actual.mark:
        return actual.value == numbers[actual.mark]
    # Where nothing shows a mark, `1.000` is a thousand and not one. A workbook's `1.234` may be a fraction.
    as_fraction, as_thousands = sorted(numbers.values(), key=abs)
    return actual.value == as_thousands or (actual.value == as_fraction and as_fraction % 1 != 0)
