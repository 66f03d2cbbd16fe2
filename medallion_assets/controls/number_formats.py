"""Whether a cell's number format shows the value that the cell holds.

A format has up to four sections: for positive numbers, negative ones, zero and text. Conditions in brackets
can choose among them instead. Rounding, grouping, colours, padding and the figure's own unit are harmless.
"""

import operator
import re
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from medallion_assets.contracts.measure_kinds import is_ratio
from medallion_assets.contracts.semantic_spec import Dimension, Measure
from medallion_assets.controls.currency_columns import currency_in, is_currency_code

_TOKEN = re.compile(r'"[^"]*"?|\[[^\]]*\]|[\\_*].|general|e[+-]|.', re.IGNORECASE | re.DOTALL)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)\s*(-?\d+(?:\.\d+)?)\]")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_DIGITS = ("0", "#", "?", "general", "@")
_MARKS = (".", ",", "%", "e+", "e-")
_WHITE = ("[white]", "[color2]", "[color 2]")
_MINUS_SIGNS = "-−–△▲"
_SCALE_WORDS = re.compile(r"k|m|b|t|mm|mn|bn|tsd|tis|mio|mil|mrd|mld|thousands?|[mb]illions?")
_SYMBOLS = {"EUR": "€", "GBP": "£", "USD": "$"}


class _Section(NamedTuple):
    """One section of a format, with its literal text set apart."""

    pattern: str
    """Its placeholders and marks. Each digit is a 0, and a literal point or comma among them is a '."""
    before: str
    inside: str
    after: str
    condition: tuple[str, Decimal] | None
    is_white: bool

    @property
    def text(self) -> str:
        return f"{self.before} {self.inside} {self.after}"

    def takes(self, number: Decimal) -> bool:
        if self.condition is None:
            return True
        comparison, limit = self.condition
        return bool(_COMPARISONS[comparison](number, limit))


def distortion(value: object, number_format: str, field: Dimension | Measure | None) -> str | None:
    """What the format does to the value, as a phrase. None if it shows it."""
    sections = _sections(number_format)
    if isinstance(value, str):
        return _text_distortion(sections)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    number = Decimal(str(value))
    section, adds_minus = _chosen(sections[:3], number)
    if section is None or section.is_white:
        return "hides it"
    if "0" not in section.pattern:
        # Accounting formats show a dash for zero.
        shows_zero = number == 0 and not re.search(r"[^\W0]", section.text)
        return None if shows_zero else "hides it, or prints text in its place"
    if re.search(r"\d", section.text) or _splits(section):
        return "adds digits, or moves the decimal point"
    measure = field if isinstance(field, Measure) else None
    if _scales(section, number, measure):
        return "scales it"
    if number and _signs(section, number, adds_minus=adds_minus) != (number < 0):
        return "changes its sign"
    if measure and is_ratio(measure) and _rounds_to_zero(section, number):
        return "rounds it to zero"
    if measure and _names_another_currency(section, currency_in(measure.unit)):
        return "names another currency"
    return None


def _text_distortion(sections: tuple[_Section, ...]) -> str | None:
    """Text is shown as it is, unless a section is for text."""
    section = sections[-1]
    if len(sections) < 4 and "@" not in section.pattern:
        return None
    if (
        section.is_white
        or "0" not in section.pattern
        or re.search(rf"[\w{re.escape(_MINUS_SIGNS)}]", section.text)
    ):
        return "hides it, or prints other text"
    return None


def _chosen(sections: tuple[_Section, ...], number: Decimal) -> tuple[_Section | None, bool]:
    """The section for this number, and whether a spreadsheet puts a minus before a negative one."""
    if any(section.condition for section in sections):
        section = next((section for section in sections if section.takes(number)), None)
        is_for_negatives = bool(section and section.condition and section.condition[0] in ("<", "<=", "="))
        if section and section.condition and section.condition[1] > 0:
            is_for_negatives = False
        return section, not is_for_negatives
    if number < 0 and len(sections) > 1 and "@" not in sections[1].pattern:
        return sections[1], False
    if number == 0 and len(sections) > 2:
        return sections[2], False
    return sections[0], True


def _splits(section: _Section) -> bool:
    """Whether a literal point or comma stands where a reader takes it for the decimal mark."""
    return re.search(r"'0{1,2}$|'0{4,}$", section.pattern.rstrip("%")) is not None


def _scales(section: _Section, number: Decimal, measure: Measure | None) -> bool:
    # Each comma that no digit follows divides by a thousand.
    if re.search(r"0\.?,+(?![0,])", section.pattern):
        return True
    unit = (measure.unit or "") if measure else ""
    words = re.findall(r"[^\W\d]+", section.text)
    for word in words:
        is_scaled_currency = currency_in(word) is not None and not is_currency_code(word)
        if word != unit and (_SCALE_WORDS.fullmatch(word.lower()) or is_scaled_currency):
            return True
    if "%" in section.text and unit != "%":
        return True
    percents = section.pattern.count("%")
    is_share = measure is not None and is_ratio(measure) and (unit != "%" or abs(number) <= 1)
    return percents > 1 or (percents == 1 and not is_share)


def _signs(section: _Section, number: Decimal, *, adds_minus: bool) -> int:
    """How many times the section says that the number is negative."""
    signs = sum(section.text.count(sign) for sign in _MINUS_SIGNS)
    if "(" in section.before and ")" in section.after:
        signs += 1
    if number < 0 and adds_minus:
        signs += 1
    # Ledgers mark either side with these, so they count only where no sign is left.
    if number < 0 and not signs and re.search(r"\b(cr|dr)\b", section.text, re.IGNORECASE):
        signs += 1
    return signs


def _rounds_to_zero(section: _Section, number: Decimal) -> bool:
    if not number or re.search(r"general|@|e[+-]", section.pattern) or "/" in section.inside:
        return False
    places = section.pattern.partition(".")[2].count("0") + 2 * section.pattern.count("%")
    return abs(number) < Decimal("0.5").scaleb(-places)


def _names_another_currency(section: _Section, currency: str | None) -> bool:
    if currency is None:
        return False
    codes = [word for word in re.findall(r"[A-Z]{3}", section.text) if is_currency_code(word)]
    if any(code != currency for code in codes):
        return True
    # Many currencies share a symbol, so only those three are told apart.
    others = [symbol for code, symbol in _SYMBOLS.items() if code != currency]
    return currency in _SYMBOLS and any(symbol in section.text for symbol in others)


@lru_cache(maxsize=1024)
def _sections(number_format: str) -> tuple[_Section, ...]:
    tokens_by_section: list[list[str]] = [[]]
    for token in _TOKEN.findall(number_format or "General"):
        if token == ";":
            tokens_by_section.append([])
        else:
            tokens_by_section[-1].append(token)
    return tuple(_section(tokens) for tokens in tokens_by_section)


def _section(tokens: list[str]) -> _Section:
    pattern = ""
    before = ""
    inside = ""
    pending = ""  # The text since the last digit.
    condition = None
    for token in tokens:
        lowered = token.lower()
        if lowered in _DIGITS:
            if "0" not in pattern:
                before = pending
            else:
                inside += pending
                if pending in (".", ","):
                    pattern += "'"
            pending = ""
            pattern += "0" if len(token) == 1 and token != "@" else f"0{lowered}"
        elif lowered in _MARKS:
            pattern += lowered
        elif match := _CONDITION.fullmatch(token):
            condition = (match[1], Decimal(match[2]))
        else:
            pending += _literal(token)
    is_white = any(token.lower() in _WHITE for token in tokens)
    return _Section(pattern, before, inside, pending, condition, is_white)


def _literal(token: str) -> str:
    """What a token prints. Colours, locales and padding print nothing."""
    if token.startswith('"'):
        return token.strip('"')
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    if token.startswith(("[", "_")):
        return ""
    if token.startswith("*"):
        return token[1:].strip("-. ")  # It fills the cell, as a leader does.
    return token[-1]
