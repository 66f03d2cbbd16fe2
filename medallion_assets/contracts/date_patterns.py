"""Spark's date patterns, such as `dd.MM.yyyy`, as regular expressions that Python and Arrow both accept.

Spark's workers import this module, so it needs only the standard library.
"""

import re
from functools import cache

_MONTH_NAMES = "january february march april may june july august september october november december"


def _month_numbers() -> dict[str, int]:
    numbers = {}
    for number, name in enumerate(_MONTH_NAMES.split(), start=1):
        for spelling in (name, name[:3], str(number), f"{number:02}"):
            numbers[spelling] = number
    numbers["sept"] = 9
    return numbers


MONTHS = _month_numbers()
"""Each month's number, by every way to spell it in lower case."""

MONTH_NAME = "[a-z]{3,9}"
OFFSET = "z|utc|gmt|(?:utc|gmt)?[+-][0-9]{2}(?::?[0-9]{2})?"

# A quoted text, a run of one letter, or any other character.
_TOKEN = re.compile(r"'[^']*'|([A-Za-z])\1*|.", re.DOTALL)
_NUMBERS = {"d": "day", "M": "month", "L": "month", "H": "hour", "h": "hour", "m": "minute", "s": "second"}
_TWO_DIGIT_YEAR = "(?P<year>[0-9]{2})"


@cache
def regex_of(pattern: str) -> str:
    """The unanchored expression, to be matched ignoring case. Raises ValueError for a faulty pattern."""
    if "%" in pattern:
        raise ValueError(f"{pattern!r} is a strftime format; write it as Spark does, such as dd.MM.yyyy")
    tokens = [match.group() for match in _TOKEN.finditer(pattern)]
    padded = ["", *tokens, ""]
    regex = ""
    for before, token, after in zip(padded, tokens, padded[2:], strict=False):
        touches_another_field = before[:1].isalpha() or after[:1].isalpha()
        regex += _translate(token, touches_another_field)
    _check(pattern, regex, tokens)
    return regex


def has_two_digit_year(pattern: str) -> bool:
    return _TWO_DIGIT_YEAR in regex_of(pattern)


def full_year(two_digits: int, start: int) -> int:
    """The year that ends in these digits, within the hundred years from `start`."""
    return start + (two_digits - start) % 100


def _translate(token: str, touches_another_field: bool) -> str:
    letter = token[0]
    count = len(token)
    if letter in "yu":
        return _TWO_DIGIT_YEAR if count == 2 else "(?P<year>[0-9]{4})"
    if letter in "ML" and count > 2:
        return f"(?P<month>{MONTH_NAME})"
    if letter in _NUMBERS and count <= 2:
        # Spreadsheets drop leading zeros, which is harmless wherever a separator ends the number.
        digits = "[0-9]{2}" if touches_another_field and count == 2 else "[0-9]{1,2}"
        return f"(?P<{_NUMBERS[letter]}>{digits})"
    if letter == "S":
        return "(?P<fraction>[0-9]{1,9})"
    if letter == "a":
        return "(?P<half>[ap]m)"
    if letter in "XxZz":
        return f"(?P<offset>{OFFSET})"
    if token == "'Z'":
        return "(?P<offset>z)"
    if letter == "E":
        return "[a-z]{3,9}"
    if letter.isascii() and letter.isalpha():
        raise ValueError(
            f"{token!r} is not part of a date pattern; use yyyy, MM, MMM, dd, HH, hh, mm, ss, SSS, a or XXX, "
            "and put other letters in single quotes"
        )
    # Square brackets enclose an optional part.
    if token == "[":
        return "(?:"
    if token == "]":
        return ")?"
    # Two quotes with nothing between them stand for one.
    return re.escape(token.strip("'") or "'")


def _check(pattern: str, regex: str, tokens: list[str]) -> None:
    try:
        parts = re.compile(regex).groupindex
    except re.error:
        raise ValueError(
            f"{pattern!r} repeats a part or leaves a bracket open; MM is the month and mm the minute"
        ) from None
    if "year" not in parts or "month" not in parts:
        raise ValueError(f"{pattern!r} needs a year (yyyy) and a month (MM; mm is the minute)")
    if "half" not in parts and any(token[0] == "h" for token in tokens):
        raise ValueError(f"{pattern!r} has the 12-hour hh but no AM/PM mark; use HH, or add a")
