"""Guesses a column's type from a sample of its text. A guess must read every value, or it is not made."""

import re
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.sources.files.dates import ORDERS, TIMESTAMP, DateRules, date_readings
from medallion_assets.sources.files.numbers import MARKS, fit_number, number_readings
from medallion_assets.sources.reading import quoted

YEAR_START = 1950

_IDENTIFIER = re.compile(r"(^|_)(id|key|no|nr|code|ref|reference|account|iban|zip|phone)$|.(number|nummer)$")
_MONEY = re.compile("amount|amt|balance|price|cost|debit|credit|fee|betrag|saldo|montant|solde")
_DATED = re.compile("date|datum|day|(^|_)(dt|on|at)$")
_NUMERIC_DATE = re.compile(r"\d\d?([-./] ?)\d\d?\1(\d{4}|\d\d)(?: \d\d?:\d\d(:\d\d)?)?")


@dataclass(frozen=True)
class Guess:
    type: str = "string"
    format: str | None = None
    note: str = ""
    options: dict[str, str] = field(default_factory=dict)
    """File options that the guess relies on."""
    short_years: bool = False


def guess_columns(columns: dict[str, pa.Array], workbook: bool) -> dict[str, Guess]:
    """What one column shows about the decimal mark or the order of dates settles the others."""
    values = {name: _distinct(text) for name, text in columns.items()}
    # A workbook's numbers arrive spelled with a point, whatever its cells display.
    known = {"decimal": "."} if workbook else {}
    guesses = {name: _guess(name, text, known) for name, text in values.items()}
    shown = {option for guess in guesses.values() for option in guess.options.items()}
    known |= {key: value for key, value in shown if sum(key == other for other, _ in shown) == 1}
    return {name: _guess(name, text, known) for name, text in values.items()}


def _distinct(text: pa.Array) -> pa.Array:
    trimmed = pc.utf8_trim_whitespace(text)
    return trimmed.filter(pc.not_equal(trimmed, "")).unique()


def _guess(name: str, text: pa.Array, known: dict[str, str]) -> Guess:
    if not len(text):
        return Guess(note="The sample has no values to show the type.")
    if _all_match(text, "(?i)true|false|yes|no"):
        return Guess("boolean")
    if _all_match(text, "[0-9]+") and not (_DATED.search(name) and _all_match(text, "[0-9]{8}")):
        if _any_match(text, "0[0-9]+|[0-9]{16,}") or _IDENTIFIER.search(name):
            return Guess(note="Digits, kept as text because they look like an identifier.")
        return _number(name, text, known) or Guess()
    return _date(text, known) or (None if _IDENTIFIER.search(name) else _number(name, text, known)) or Guess()


def _date(text: pa.Array, known: dict[str, str]) -> Guess | None:
    kind = "timestamp" if _any_match(text, ".*:.*") else "date"
    rules = DateRules(TIMESTAMP if kind == "timestamp" else pa.date32(), None, "UTC", YEAR_START)
    readings = date_readings(text, rules, ORDERS).readings
    orders = [order for order in ORDERS if not readings[order].null_count]
    if not orders:
        return _nearly(kind, text, list(readings.values()))
    without_start = DateRules(rules.target, None, "UTC", None)
    short_years = bool(date_readings(text, without_start, ORDERS).short_years.any())
    example = _NUMERIC_DATE.fullmatch(text[0].as_py())
    if len(orders) == 1:
        order, note, shown = orders[0], "", {"date_order": orders[0]}
    elif not example and readings[ORDERS[0]].equals(readings[ORDERS[1]]):
        return Guess(kind, short_years=short_years)
    elif "date_order" in known:
        order, note, shown = known["date_order"], "Day and month are ordered as in the other columns.", {}
    elif example and "." in example[1]:
        order, note, shown = "day_first", "Check: the sample does not show that the day comes first.", {}
    else:
        choice = " or ".join(_format(example, order) for order in ORDERS) if example else "such as dd/MM/yyyy"
        return Guess(note=f"Check: the day may be first or second. Set type {kind} and the format {choice}.")
    pattern = _format(example, order) if example else None
    if pattern and _reads_all(text, DateRules(rules.target, pattern, "UTC", YEAR_START)):
        return Guess(kind, pattern, note, shown, short_years)
    return Guess(kind, None, note, {"date_order": order}, short_years)


def _format(example: re.Match[str], order: str) -> str:
    parts = ["dd", "MM"] if order == "day_first" else ["MM", "dd"]
    time = "" if ":" not in example.group() else " HH:mm:ss" if example[3] else " HH:mm"
    return example[1].join([*parts, "y" * len(example[2])]) + time


def _reads_all(text: pa.Array, rules: DateRules) -> bool:
    return not any(values.null_count for values in date_readings(text, rules, ORDERS).readings.values())


def _number(name: str, text: pa.Array, known: dict[str, str]) -> Guess | None:
    readings = number_readings(text, MARKS)
    marks = [mark for mark in MARKS if not readings[mark].null_count]
    if not marks:
        return _nearly("number", text, list(readings.values()))
    if len(marks) == 2 and readings["."].equals(readings[","]):
        return _sized(name, readings["."], {})
    if len(marks) == 2 and "decimal" not in known:
        example = quoted(text.filter(pc.not_equal(*readings.values()))[0].as_py())
        return Guess(note=f"Check: {example} has two readings. Set a decimal type, and the option decimal.")
    mark = marks[0] if len(marks) == 1 else known["decimal"]
    return _sized(name, readings[mark], {"decimal": mark})


def _sized(name: str, plain: pa.Array, options: dict[str, str]) -> Guess:
    """The narrowest of the usual types that holds every value exactly."""
    if _all_match(plain, "-?[0-9]{1,18}") and not _MONEY.search(name):
        return Guess("bigint", options=options)
    for precision, scale in ((18, 2), (18, 4), (18, 6), (38, 2), (38, 10)):
        if not fit_number(plain, pa.decimal128(precision, scale)).null_count:
            return Guess(f"decimal({precision},{scale})", options=options)
    return Guess("double", note="Too many digits for money, so sums will not be exact.", options=options)


def _nearly(kind: str, text: pa.Array, readings: list[pa.Array]) -> Guess | None:
    """Text, with a note, for a column that a few values keep from having a type."""
    best = min(readings, key=lambda values: values.null_count)
    if best.null_count * 2 >= len(text):
        return None
    example = quoted(text.filter(best.is_null())[0].as_py(), 30)
    return Guess(note=f"Check: most values are {kind}s, but not {example}. The option null_values may help.")


def _all_match(text: pa.Array, regex: str) -> bool:
    return bool(pc.match_substring_regex(text, f"^(?:{regex})$").false_count == 0)


def _any_match(text: pa.Array, regex: str) -> bool:
    return bool(pc.match_substring_regex(text, f"^(?:{regex})$").true_count)
