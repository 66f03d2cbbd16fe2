"""Compares what was read with the row count and the sums that the sender states."""

import codecs
import csv
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise

import pyarrow as pa

from medallion_assets.sources.files.header import name_key
from medallion_assets.sources.files.numbers import MARKS, number_readings
from medallion_assets.sources.files.plan import ReadPlan, TotalsPlan
from medallion_assets.sources.landing import companion
from medallion_assets.sources.reading import RejectedError, quoted
from resources.locations import Location

_SIDECAR_BYTES = 64 * 1024
_LABELLED = re.compile(r"\s*([^\W\d][^=:]*?)\s*[=:]\s*(.*)")


@dataclass(frozen=True)
class Statement:
    """The fields of a trailer or sidecar, by place and by label."""

    origin: str
    fields: list[str]
    labels: dict[str, str]

    def figure(self, place: int | str, what: str) -> str:
        by_place = dict(enumerate(self.fields, start=1))
        text = by_place.get(place) if isinstance(place, int) else self.labels.get(name_key(place))
        if not text:
            raise RejectedError(
                f"{self.origin} has no field {place!r} to give {what}. The file may be cut short: have it "
                "sent again, or correct control_totals."
            )
        return text


def trailer_statement(raw: str | None, row: int, delimiter: str, plan: ReadPlan) -> Statement:
    if raw is None:
        raise RejectedError("The file has no trailer, which control_totals expects. Have it sent again.")
    return _statement(f"The trailer on {plan.place(row)}", [_fields(raw[:_SIDECAR_BYTES], delimiter)])


def sidecar_statement(path: Location, template: str) -> Statement:
    """Reads a JSON object, `label=value` lines, a header above one record, or one record alone."""
    if not (sidecar := companion(path, template)):
        raise RejectedError(
            f"Its sidecar file ({template}), which control_totals expects, is missing. Add it."
        )
    with sidecar.open() as file:
        content = file.read(_SIDECAR_BYTES)
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text, origin = content.decode("utf-16" if wide else "utf-8-sig", "replace"), f"The sidecar {sidecar.name}"
    with suppress(ValueError, RecursionError):
        if isinstance(document := json.loads(text, parse_float=str), dict):
            return _statement(origin, [list(document), [str(value) for value in document.values()]])
    lines = [line for line in text.splitlines() if line.strip()]
    if all(len(re.findall("[=:]", line)) == 1 for line in lines):
        return _statement(origin, [[line.strip()] for line in lines])
    delimiter = next((each for each in ";\t|," if each in text), " ")
    return _statement(origin, [_fields(line, delimiter) for line in lines])


def check_totals(
    statement: Statement,
    totals: TotalsPlan,
    rows: int,
    sums: Mapping[str, Decimal],
    unreadable: Mapping[str, int],
    plan: ReadPlan,
) -> None:
    checks = [(totals.row_count, "the row count", Decimal(rows), 0)] if totals.row_count is not None else []
    checks += [
        (place, f"the sum of {name}", sums.get(name, Decimal(0)), unreadable.get(name, 0))
        for name, place in totals.sums.items()
    ]
    faults = []
    for place, what, found, failed in checks:
        if found not in _numbers(stated := statement.figure(place, what)):
            note = f" (without {failed} unreadable values)" if failed else ""
            faults.append(f"{what} as {quoted(stated)}, but the records give {found:f}{note}")
    if faults:
        scope = (
            " The figures must cover the records that skip_rows_where sets aside." if plan.skips_rows else ""
        )
        raise RejectedError(
            f"{statement.origin} states {', and '.join(faults)}. The file is incomplete or altered: have it "
            f"sent again, or correct control_totals.{scope}"
        )


def _fields(line: str, delimiter: str) -> list[str]:
    return [
        field.strip() for field in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    ]


def _statement(origin: str, records: list[list[str]]) -> Statement:
    headed = (
        len(records) == 2 and len(records[0]) == len(records[1]) and not any(map(_has_figure, records[0]))
    )
    if headed:
        return Statement(origin, records[1], dict(zip(map(name_key, records[0]), records[1], strict=True)))
    fields = [field for record in records for field in record]
    labels = {name_key(label.rstrip(":=")): value for label, value in pairwise(fields)}
    pairs = [_LABELLED.fullmatch(field) for field in fields]
    labels |= {name_key(pair[1]): pair[2] for pair in pairs if pair and pair[2]}
    return Statement(
        origin, [pair[2] if pair else each for pair, each in zip(pairs, fields, strict=True)], labels
    )


def _has_figure(field: str) -> bool:
    return bool(re.search(r"^\W*\d|[=:]", field))


def _numbers(text: str) -> set[Decimal]:
    """Every reading of a figure. One that equals the file's own total confirms it, whatever its notation."""
    readings = number_readings(pa.array([text]), MARKS)
    return {Decimal(plain) for values in readings.values() if (plain := values[0].as_py())}
