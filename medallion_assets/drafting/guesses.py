"""Guesses a column's type from a sample of its text. A guess must read every value, or it is not made."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.sources.feed import Feed
from medallion_assets.sources.files.conventions import Conventions
from medallion_assets.sources.files.dates import ORDERS, TIMESTAMP, DateRules, date_readings
from medallion_assets.sources.files.numbers import MARKS, fit_number, number_readings
from medallion_assets.sources.reading import quoted

# The `two_digit_year_start` that a draft proposes.
YEAR_START = 1950

_IDENTIFIER = re.compile(
    r"(^|_)(id|key|no|nr|code|ref|reference|account|iban|zip|phone|card|center|centre|acct|blz|ucet)$"
    r"|.(number|nummer)$|konto$"
)
_MONEY = re.compile(
    "amount|amt|balance|price|cost|debit|credit|fee|betrag|saldo|stand$|umsatz|montant|solde|castka"
)
_QUANTITY = re.compile(
    r"(^|_)(n|count|qty|quantity|units?|total|sum|value|age|days|months|years?|score|rate|anzahl|menge|pocet)($|_)"
)
_DATED = re.compile("date|datum|day|(^|_)(dt|on|at)$")
_NUMERIC_DATE = re.compile(
    r"\d\d?(?P<separator>[-./] ?)\d\d?(?P=separator)(?P<year>\d{4}|\d\d)"
    r"(?P<time> \d\d?:\d\d(?P<seconds>:\d\d)?)?"
)
_STORED_TYPES = {
    **dict.fromkeys(("int8", "int16", "int32", "uint8", "uint16"), "int"),
    **dict.fromkeys(("int64", "uint32"), "bigint"),
    **dict.fromkeys(("date32", "date64"), "date"),
    "uint64": "decimal(20,0)",
    "bool": "boolean",
    "float": "float",
    "double": "double",
    "timestamp": "timestamp",
}
# Precision and scale, in the order in which they are tried.
_USUAL_DECIMALS = ((18, 2), (18, 4), (18, 6), (38, 2), (38, 10))


@dataclass(frozen=True)
class Guess:
    """A column's type and date format, with a note for the person who checks the draft."""

    type: str = "string"
    format: str | None = None
    note: str = ""
    options: dict[str, str] = field(default_factory=dict)
    """File options that the guess relies on."""
    short_years: bool = False


class _Known(NamedTuple):
    """File options that are settled already."""

    stated: Mapping[str, Any]
    """By the user. They overrule the values."""
    shown: Mapping[str, str]
    """By the other columns. They settle what a column's own values leave open."""
    has_typed_numbers: bool


def guess_columns(
    columns: dict[str, pa.Array], stated: Mapping[str, Any], *, has_typed_numbers: bool
) -> dict[str, Guess]:
    """What one column shows about the decimal mark or the order of dates settles the others."""
    values = {name: _distinct(text) for name, text in columns.items()}
    shown = {}
    if has_typed_numbers:  # Stored numbers arrive spelled with a point, whatever the contract says of text.
        shown["decimal"] = "."
        stated = {key: value for key, value in stated.items() if key != "decimal"}
    first_guesses = [
        _guess(name, text, _Known(stated, shown, has_typed_numbers)) for name, text in values.items()
    ]
    shown |= agreed_options(first_guesses)
    return {
        name: _guess(name, text, _Known(stated, shown, has_typed_numbers)) for name, text in values.items()
    }


def as_stored(arrow_type: str | None) -> Guess | None:
    """The type of a column that its file stores with one."""
    if decimal := re.fullmatch(r"decimal(?:32|64|128)\((\d+), (\d+)\)", arrow_type or ""):
        return Guess(f"decimal({decimal[1]},{decimal[2]})")
    stored = _STORED_TYPES.get((arrow_type or "").partition("[")[0])
    return Guess(stored) if stored else None


def agreed_options(guesses: Iterable[Guess]) -> dict[str, str]:
    """The file options to which no two of the guesses give different values, sorted by name."""
    settings: set[tuple[str, str]] = set()
    for guess in guesses:
        settings.update(guess.options.items())
    value_counts = Counter(option for option, _ in settings)
    return {option: value for option, value in sorted(settings) if value_counts[option] == 1}


def _distinct(text: pa.Array) -> pa.Array:
    trimmed = pc.utf8_trim_whitespace(text)
    return trimmed.filter(pc.not_equal(trimmed, "")).unique()


def _guess(name: str, text: pa.Array, known: _Known) -> Guess:
    if not len(text):
        return Guess(note="The sample has no values to show the type.")
    if _all_match(text, "(?i)true|false|yes|no"):
        return Guess("boolean")
    named_like_identifier = _IDENTIFIER.search(name) is not None
    may_be_yyyymmdd = _DATED.search(name) is not None and _all_match(text, "[0-9]{8}")
    if _all_match(text, "[0-9]+") and not may_be_yyyymmdd:
        # A number would lose its leading zeros, and 16 digits are more likely a card than a count.
        is_measured = not named_like_identifier and (_MONEY.search(name) or _QUANTITY.search(name))
        # Codes tend to be long, or all of one length.
        lengths = set(pc.utf8_length(text).to_pylist())
        are_small_counts = max(lengths) <= 4 and (len(lengths) > 1 or lengths == {1})
        is_number = is_measured or (are_small_counts and not named_like_identifier)
        if not is_number or _any_match(text, "0[0-9]+|[0-9]{16,}"):
            return Guess(note="Digits, kept as text because they may be an identifier.")
        return _number(name, text, known) or Guess()
    if named_like_identifier and not _DATED.search(name):
        return Guess()  # A sort code such as 20-11-45 reads as a date.
    if date_guess := _date(text, known):
        return date_guess
    if named_like_identifier:
        return Guess()
    return _number(name, text, known) or Guess()


def _date(text: pa.Array, known: _Known) -> Guess | None:
    """None if the column has nothing to do with dates."""
    has_times = _any_match(text, ".*:.*")
    kind = "timestamp" if has_times else "date"
    target = TIMESTAMP if has_times else pa.date32()
    rules = DateRules(target, None, "UTC", YEAR_START)
    readings = date_readings(text, rules, ORDERS).readings
    stated_order = known.stated.get("date_order")
    possible_orders = [order for order in ORDERS if not readings[order].null_count]
    if stated_order and not readings[ORDERS[0]].equals(readings[ORDERS[1]]):
        if possible_orders and stated_order not in possible_orders:
            return Guess(note=f"Check: these are dates, but not {stated_order} as --date-order says.")
        possible_orders = [order for order in possible_orders if order == stated_order]
    if not possible_orders:
        return _nearly(kind, text, list(readings.values()))

    without_year_start = DateRules(target, None, "UTC", None)
    short_years = bool(date_readings(text, without_year_start, ORDERS).short_years.any())
    guess = Guess(kind, short_years=short_years)
    example = _NUMERIC_DATE.fullmatch(text[0].as_py())
    if example and short_years and _may_start_with_the_year(text):
        year_first = example["separator"].join(["yy", "MM", "dd"])
        return Guess(
            note=f"Check: the year may come first. If so, set type {kind} and the format {year_first}."
        )
    if len(possible_orders) == 1:
        order = possible_orders[0]
        guess = replace(guess, options={"date_order": order})
    elif not example and readings[ORDERS[0]].equals(readings[ORDERS[1]]):
        return guess  # The order plays no part, as in ISO dates.
    elif stated_order:
        order = stated_order
    elif "date_order" in known.shown:
        order = known.shown["date_order"]
        guess = replace(guess, note="Day and month are ordered as in the other columns.")
    elif example and "." in example["separator"]:
        order = "day_first"
        guess = replace(guess, note="Check: the sample does not show that the day comes first.")
    else:
        return _text_for_unknown_order(kind, example)

    # A format for this column alone is safer than an option for the whole file.
    if example:
        pattern = _date_pattern(example, order)
        if _reads_all(text, DateRules(target, pattern, "UTC", YEAR_START)):
            return replace(guess, format=pattern)
    return replace(guess, options={"date_order": order})


def _may_start_with_the_year(text: pa.Array) -> bool:
    """As in 26-01-15 and 26-01-16, whose first part stays while the last moves."""
    parts = [re.findall("[0-9]+", value) for value in text.to_pylist()]
    if any(len(numbers) < 3 or int(numbers[1]) > 12 or int(numbers[2]) > 31 for numbers in parts):
        return False
    return len({numbers[0] for numbers in parts}) < len({numbers[2] for numbers in parts})


def _text_for_unknown_order(kind: str, example: re.Match[str] | None) -> Guess:
    choice = "such as dd/MM/yyyy"
    if example:
        choice = " or ".join(_date_pattern(example, order) for order in ORDERS)
    return Guess(note=f"Check: the day may be first or second. Set type {kind} and the format {choice}.")


def _date_pattern(example: re.Match[str], order: str) -> str:
    """The Spark pattern of a value that `_NUMERIC_DATE` matched."""
    day_and_month = ["dd", "MM"] if order == "day_first" else ["MM", "dd"]
    year = "y" * len(example["year"])
    pattern = example["separator"].join([*day_and_month, year])
    if example["time"]:
        pattern += " HH:mm"
    if example["seconds"]:
        pattern += ":ss"
    return pattern


def _reads_all(text: pa.Array, rules: DateRules) -> bool:
    readings = date_readings(text, rules, ORDERS).readings
    return all(values.null_count == 0 for values in readings.values())


def _number(name: str, text: pa.Array, known: _Known) -> Guess | None:
    """None if the column has nothing to do with numbers."""
    marks = (known.stated["decimal"],) if "decimal" in known.stated else MARKS
    readings = number_readings(text, marks)
    possible_marks = [mark for mark in marks if not readings[mark].null_count]
    if not possible_marks and len(marks) == 1 and _number(name, text, known._replace(stated={})):
        return Guess(note="Check: these look like numbers, but not with the mark that --decimal gives.")
    if not possible_marks and _all_match(text, "[-+]?[0-9][0-9.,' ]*[.,][0-9]+ ?[A-Za-z]{1,2}"):
        return Guess(
            note="Check: these look like amounts with a letter for their sign. Split them in Silver."
        )
    if not possible_marks:
        return _nearly("number", text, list(readings.values()))
    if len(possible_marks) == 1 and not _rests_on_stray_values(text, readings):
        mark = possible_marks[0]
    elif readings["."].equals(readings[","]):
        return _sized(name, readings["."], {})
    elif known.shown.get("decimal") in possible_marks:
        mark = known.shown["decimal"]
        guess = _sized(name, readings[mark], {"decimal": mark})
        example = quoted(text[0].as_py())
        note = f"Check: {example} is read as {readings[mark][0]}, going by the file's other numbers."
        return guess if known.has_typed_numbers else replace(guess, note=note)
    else:
        ambiguous = text.filter(pc.not_equal(readings["."], readings[","]))
        example = quoted(ambiguous[0].as_py())
        return Guess(note=f"Check: {example} has two readings. Set a decimal type, and the option decimal.")
    return _sized(name, readings[mark], {"decimal": mark})


def _rests_on_stray_values(text: pa.Array, readings: dict[str, pa.Array]) -> bool:
    conventions = Conventions(Feed())
    conventions.choose("", "decimal", readings, text, np.arange(len(text)))
    return any(evidence.has_only_stray_votes for evidence in conventions.evidence.values())


def _sized(name: str, plain: pa.Array, options: dict[str, str]) -> Guess:
    """The narrowest of the usual types that holds every value exactly."""
    if _all_match(plain, "-?[0-9]{1,18}") and not _MONEY.search(name):
        return Guess("bigint", options=options)
    for precision, scale in _USUAL_DECIMALS:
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
