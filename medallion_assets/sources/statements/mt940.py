"""SWIFT's MT940, with or without its envelope."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from medallion_assets.sources.files.decoding import TextFile
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.reading import past_limit, quoted
from medallion_assets.sources.statements.entries import (
    BankStatement,
    BookedEntry,
    Parsed,
    StatedBalance,
    StatementFormat,
    damaged,
    iso_day,
)

# Only these start a field, since a line of free text may well start with a time such as `:15:`.
_TAG = re.compile(r"(?:.*\{4:|[\ufeff ]*):(?P<tag>2[01]|25P?|28C?|6[02][FM]|6[145]|86|NS|13D|34F|90[CD]):")
_ENVELOPE = re.compile(r"\{1:F|\{4:|-\}|^\}")
_AMOUNT = r"(?P<amount>[0-9]{1,18}(?:[,.][0-9]{0,10})?)"
_BALANCE = re.compile(rf"(?P<side>[CD])(?P<day>[0-9]{{6}})(?P<currency>[A-Z]{{3}}){_AMOUNT}")
_ENTRY = re.compile(
    rf"(?P<value_day>[0-9]{{6}})(?P<booking_day>[0-9]{{4}})? *(?P<side>R?[CD])[A-Z]?{_AMOUNT}"
    r"[A-Z].{3}(?P<reference>.*?)(?://(?P<banks_reference>.*))?"
)
# The reversal of a credit takes money out.
_SIGNS = {"C": 1, "RD": 1, "D": -1, "RC": -1}
# German banks number the parts of field 86, and Dutch ones name them.
_NUMBERED_PART = re.compile(r"\?([0-9]{2})([^?]*)")
_NAME = re.compile(r"/NAME/([^/]*)|/CNTP/[^/]*/[^/]*/([^/]*)")


class _TaggedField(NamedTuple):
    line: int
    tag: str
    lines: list[str]

    @property
    def value(self) -> str:
        return self.lines[0].strip()


class _Mt940Parser:
    """Goes through a file's fields, and holds what the statement under way has stated so far."""

    def __init__(self, plan: ReadPlan) -> None:
        self._plan = plan
        self._header: dict[str, _TaggedField] = {}
        self._opening: StatedBalance | None = None
        self._currency = ""
        self._entry: BookedEntry | None = None
        self._unfinished_pages: dict[str, int] = {}

    def parse(self, fields: Iterator[_TaggedField]) -> Parsed:
        details: list[str] = []
        for field in fields:
            if field.tag == "86" and self._entry:
                details += field.lines  # Some banks repeat the tag on each line.
                continue
            if self._entry and field.tag != "NS":
                yield _with_details(self._entry, details)
                self._entry = None
                details = []
            match field.tag[:2]:
                case "20":
                    self._require_closed()
                    self._header = {"20": field}
                case "25" | "28" if not self._opening:
                    self._header[field.tag[:2]] = field
                case "60" if "25" in self._header and not self._opening:
                    self._currency = ""
                    self._opening = self._balance(field)
                case "61" if self._opening:
                    self._entry = self._read_entry(field)
                case "62" if self._opening:
                    yield self._closed(self._opening, field)
                case "25" | "28" | "60" | "61" | "62":
                    raise damaged(f"The field :{field.tag}: on line {field.line} is out of place")
        self._require_closed()
        for line in self._unfinished_pages.values():
            raise damaged(f"The balance :62M: on line {line} announces a further page, which is not there")

    @property
    def _account(self) -> str:
        return self._header["25"].value

    @property
    def _id(self) -> str:
        """Banks keep one of the two fields constant, and differ in which."""
        return "/".join(self._header[tag].value for tag in ("20", "28") if tag in self._header)

    def _require_closed(self) -> None:
        if self._header:
            first = min(field.line for field in self._header.values())
            raise damaged(f"The statement that starts on line {first} has no closing balance (:62F:)")

    def _closed(self, opening: StatedBalance, field: _TaggedField) -> BankStatement:
        statement = BankStatement(self._account, self._id, self._currency, opening, self._balance(field))
        self._unfinished_pages.pop(self._account, None)
        if field.tag == "62M":
            self._unfinished_pages[self._account] = field.line
        self._header = {}
        self._opening = None
        return statement

    def _balance(self, field: _TaggedField) -> StatedBalance:
        parts = _matched(_BALANCE, field, field.value.removesuffix("}").removesuffix("-"))
        if self._currency not in ("", parts["currency"]):
            raise damaged(f"The balance on line {field.line} is in another currency than the opening one")
        self._currency = parts["currency"]
        return StatedBalance(iso_day(parts["day"], self._plan), _signed(parts))

    def _read_entry(self, field: _TaggedField) -> BookedEntry:
        parts = _matched(_ENTRY, field, field.value)
        value_date = iso_day(parts["value_day"], self._plan)
        reference = parts["reference"].strip()
        if reference in ("", "NONREF"):
            reference = (parts["banks_reference"] or "").strip()
        return BookedEntry(
            account=self._account,
            statement_id=self._id,
            booking_date=_booking_date(parts["booking_day"], value_date),
            value_date=value_date,
            amount=_signed(parts),
            currency=self._currency,
            reference=reference,
            counterparty="",
            text=_joined(field.lines[1:]),
        )


def _lines(file: TextFile) -> Iterator[tuple[int, str]]:
    """Without the marks for the start and the end of a transmission. Some German banks end lines with @@."""
    has_at_signs = b"@@:25:" in file.start
    for number, line in file.lines():
        for part in line.split("@@") if has_at_signs else [line]:
            yield number, part.strip("\x01\x03")


def _fields(file: TextFile, plan: ReadPlan) -> Iterator[_TaggedField]:
    field = _TaggedField(0, "", [])
    size = 0
    is_in_envelope = False
    for number, line in _lines(file):
        # One line may end a message and start the next.
        for brace in _ENVELOPE.findall(line):
            is_in_envelope = brace.startswith("{")
        if tag := _TAG.match(line):
            yield field
            field = _TaggedField(number, tag["tag"], [line[tag.end() :]])
            size = 0
            continue
        field.lines.append(line)
        size += len(line) + 1
        if size > plan.limits.max_field_bytes:
            raise past_limit(
                f"The field on line {field.line}", "max_field_bytes", plan.limits.max_field_bytes
            )
    yield field
    rest = _joined(field.lines[1:][-1:])
    if is_in_envelope or re.fullmatch(r":[0-9]{0,2}[A-Z]?|\{1?:?", rest):
        raise damaged("The file ends in the middle of a message")


def _matched(regex: re.Pattern[str], field: _TaggedField, text: str) -> re.Match[str]:
    if not (parts := regex.fullmatch(text)):
        raise damaged(f"The field :{field.tag}: on line {field.line}, {quoted(text)}, can't be read")
    return parts


def _signed(parts: re.Match[str]) -> Decimal:
    return Decimal(parts["amount"].replace(",", ".")) * _SIGNS[parts["side"]] + 0


def _booking_date(month_and_day: str | None, value_date: str) -> str:
    """It has no year of its own, and takes the one that puts it nearest to the value date."""
    if not month_and_day:
        return value_date
    months_later = int(month_and_day[:2]) - int(value_date[5:7])
    year = int(value_date[:4]) - round(months_later / 12)
    return f"{year:04}-{month_and_day[:2]}-{month_and_day[2:]}"


def _with_details(entry: BookedEntry, lines: list[str]) -> BookedEntry:
    """Adds field 86. A structured one is wrapped in the middle of its words, and free text between them."""
    unwrapped = "".join(lines).strip()
    name = ""
    text = _joined(lines)
    if re.match(r"[0-9]{3}\?[0-9]{2}", unwrapped):
        parts = _NUMBERED_PART.findall(unwrapped)
        name = "".join(part for number, part in parts if number in ("32", "33"))
        purpose = "".join(part for number, part in parts if number[0] in "26")
        text = purpose or dict(parts).get("00", unwrapped)
    elif unwrapped.startswith("/"):
        text = unwrapped
        if named := _NAME.search(unwrapped):
            name = named[1] or named[2] or ""
    return entry._replace(counterparty=name.strip(), text=text.strip() or entry.text)


def _joined(lines: list[str]) -> str:
    return " ".join(line.strip() for line in lines if line.strip())


def _parse(file: TextFile, plan: ReadPlan) -> Parsed:
    return _Mt940Parser(plan).parse(_fields(file, plan))


def _count_entries(file: TextFile) -> int:
    with file.open() as text:
        return sum(len(re.findall("(?:^|@@) *:61:", line)) for line in text)


FORMAT = StatementFormat(_parse, _count_entries)
