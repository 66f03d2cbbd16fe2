"""BAI2. A file (01 to 99) holds groups (02 to 98) of accounts (03 to 49), each of which is a statement."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice, repeat

from medallion_assets.sources.files.decoding import TextFile
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.reading import RejectedError, past_limit, quoted
from medallion_assets.sources.statements.entries import (
    BankStatement,
    BookedEntry,
    NotBooked,
    Parsed,
    StatedBalance,
    StatementFormat,
    damaged,
    iso_day,
)

_CODE = "(?:0[123]|16|49|88|9[89]),"
# Some banks put several records on one line.
_BETWEEN_RECORDS = re.compile(
    r"(?<=/)(?: *(?=16,[0-9]{3},|(?:49|9[89]),[-+0-9]+,[0-9]+[,/])| +(?=(?:0[23]|88),))"
)
_INTEGER = re.compile(r"[-+]?[0-9]{1,24}")
# How many sections are open where each of these stands.
_HEADERS = {"01": 0, "02": 1, "03": 2}
_TRAILERS = {"99": 1, "98": 2, "49": 3}
_OPENING_LEDGER = "010"
_CLOSING_LEDGER = "015"
_INFORMATION = "890"
_CREDITS = (range(100, 400), range(920, 960))
_DEBITS = (range(400, 700), range(960, 1000))
_UNUSABLE_GROUPS = {"2": "a deletion", "4": "a test"}
# Amounts are whole numbers of the currency's smallest unit. ISO 4217 gives all others two places.
_DECIMAL_PLACES = {
    **dict.fromkeys(
        [
            "BIF",
            "CLP",
            "DJF",
            "GNF",
            "ISK",
            "JPY",
            "KMF",
            "KRW",
            "PYG",
            "RWF",
            "UGX",
            "VND",
            "VUV",
            "XAF",
            "XOF",
            "XPF",
        ],
        0,
    ),
    **dict.fromkeys(["BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND"], 3),
}


@dataclass
class _BaiRecord:
    """With its continuations."""

    line: int
    parts: list[str]
    """The text of each physical record, after its code."""
    code: str

    def fields(self) -> Iterator[str]:
        """One at a time, and then empty ones without end."""
        for part in self.parts:
            yield from (field.strip() for field in _without_slash(part).split(","))
        yield from repeat("")

    def text_from(self, position: int) -> str:
        """The free text that starts with this field, counted from 0. It may hold commas."""
        texts = []
        for part in map(_without_slash, self.parts):
            texts += part.split(",", position)[position:]
            position = max(0, position - part.count(",") - 1)
        return " ".join(text.strip() for text in texts if text.strip())


@dataclass
class _TrailerTotals:
    """A file, a group or an account, with what its trailer must state."""

    records: int = 0
    total: int = 0
    sections: int = 0


class _Bai2Parser:
    def __init__(self, plan: ReadPlan) -> None:
        self._plan = plan
        self._open: list[_TrailerTotals] = []
        self._file_id = ""
        self._group_status = ""
        self._day = ""
        self._group_currency = ""
        self._statement = BankStatement("", "", "", StatedBalance("", None), StatedBalance("", None))

    def parse(self, records: Iterator[_BaiRecord]) -> Parsed:
        for record in records:
            depth = (_HEADERS | _TRAILERS).get(record.code, 3)
            if depth != len(self._open):
                raise damaged(f"The record {record.code} on line {record.line} is out of place")
            if record.code in _HEADERS:
                self._open.append(_TrailerTotals())
            self._open[-1].records += len(record.parts)
            match record.code:
                case "01":
                    self._file_id = list(islice(record.fields(), 5))[4]
                case "02":
                    self._open_group(record)
                case "03":
                    self._open_account(record)
                case "16":
                    yield self._entry(record)
                case _:
                    self._close(record)
            if record.code == "49":
                yield self._statement
        if self._open:
            raise damaged("The file ends before its trailer (99)")

    def _open_group(self, record: _BaiRecord) -> None:
        _, _, self._group_status, day, _, currency = islice(record.fields(), 6)
        if not re.fullmatch("[0-9]{6}", day):
            raise damaged(f"The group on line {record.line} has {quoted(day)} for its date")
        self._day = iso_day(day, self._plan)
        self._group_currency = currency or "USD"

    def _open_account(self, record: _BaiRecord) -> None:
        fields = record.fields()
        account = next(fields)
        currency = next(fields) or self._group_currency
        balances = {}
        # A summary has at least four fields, and an empty one may stand between others.
        for _ in range(sum(part.count(",") + 1 for part in record.parts) // 4 + 1):
            code, amount, _count = islice(fields, 3)
            _funds(fields, record)
            if amount:
                self._open[-1].total += _integer(amount, record)
                balances[code] = _money(_integer(amount, record), currency)
        opening = StatedBalance(self._day, balances.get(_OPENING_LEDGER))
        closing = StatedBalance(self._day, balances.get(_CLOSING_LEDGER))
        self._statement = BankStatement(account, f"{self._day}/{self._file_id}", currency, opening, closing)

    def _entry(self, record: _BaiRecord) -> BookedEntry | NotBooked:
        fields = record.fields()
        code, amount = islice(fields, 2)
        funds = _funds(fields, record)
        banks_reference, customers_reference = islice(fields, 2)
        if code == _INFORMATION and not amount.strip("0"):
            return NotBooked()
        if kind := _UNUSABLE_GROUPS.get(self._group_status):
            raise RejectedError(
                f"The entry on line {record.line} stands in a group that is marked as {kind}. Withdraw the "
                "file."
            )
        units = _integer(amount, record)
        self._open[-1].total += units
        statement = self._statement
        return BookedEntry(
            account=statement.account,
            statement_id=statement.statement_id,
            booking_date=self._day,
            value_date=iso_day(funds[1], self._plan) if funds[0] == "V" and funds[1] else self._day,
            amount=_money(units * _sign(code, record), statement.currency),
            currency=statement.currency,
            reference=banks_reference or customers_reference,
            counterparty="",
            text=record.text_from(4 + len(funds)),
        )

    def _close(self, trailer: _BaiRecord) -> None:
        section = self._open.pop()
        found = {"total": section.total, "sections": section.sections, "records": section.records}
        if trailer.code == "49":
            del found["sections"]
        stated = dict(zip(found, (_integer(field, trailer) for field in trailer.fields()), strict=False))
        if stated != found:
            raise RejectedError(
                f"The trailer {trailer.code} on line {trailer.line} states {_in_words(stated)}, but the "
                f"records give {_in_words(found)}. The file is incomplete or altered: have it sent again."
            )
        if self._open:
            self._open[-1].total += section.total
            self._open[-1].records += section.records
            self._open[-1].sections += 1


def _records(file: TextFile, plan: ReadPlan) -> Iterator[_BaiRecord]:
    record = None
    for number, line in file.lines():
        for piece in _BETWEEN_RECORDS.split(line.strip("\ufeff ")) if line.strip() else ():
            code, _, rest = piece.partition(",")
            starts_a_record = re.match(_CODE, piece)
            if starts_a_record and code != "88":
                if record:
                    yield record
                record = _BaiRecord(number, [rest], code)
            elif record and starts_a_record:
                record.parts.append(rest)
            elif record and record.code == "16" and not record.parts[-1].endswith("/"):
                record.parts[-1] += f" {piece}"  # A line break in its free text.
            else:
                raise damaged(f"Line {number}, {quoted(piece)}, is no record of BAI2")
        if (
            record
            and len(record.parts) % 100 == 1
            and sum(map(len, record.parts)) > plan.limits.max_record_bytes
        ):
            raise past_limit(
                f"The record on line {record.line}", "max_record_bytes", plan.limits.max_record_bytes
            )
    if record:
        yield record


def _funds(fields: Iterator[str], record: _BaiRecord) -> list[str]:
    """Takes the funds type, and the fields that it brings with it."""
    kind = next(fields).upper()
    if kind != "D":
        return [kind, *islice(fields, {"V": 2, "S": 3}.get(kind, 0))]
    count = next(fields)
    return [kind, count, *islice(fields, 2 * min(abs(_integer(count, record)), 1000))]


def _sign(code: str, record: _BaiRecord) -> int:
    for sign, ranges in ((1, _CREDITS), (-1, _DEBITS)):
        if code.isdecimal() and any(int(code) in codes for codes in ranges):
            return sign
    raise RejectedError(
        f"The type code {quoted(code)} on line {record.line} is neither a credit nor a debit, so the entry "
        "has no sign. Have the file sent without such entries."
    )


def _integer(text: str, record: _BaiRecord) -> int:
    if not _INTEGER.fullmatch(text):
        raise damaged(
            f"The record {record.code} on line {record.line} has {quoted(text)} in place of a whole number"
        )
    return int(text)


def _money(units: int, currency: str) -> Decimal:
    return Decimal(units).scaleb(-_DECIMAL_PLACES.get(currency.upper(), 2))


def _without_slash(part: str) -> str:
    return part.rstrip().removesuffix("/")


def _in_words(figures: dict[str, int]) -> str:
    counts = [f"{count} {name}" for name, count in figures.items() if name != "total"]
    return f"the total '{figures['total']}' with {' and '.join(counts)}"


def _parse(file: TextFile, plan: ReadPlan) -> Parsed:
    return _Bai2Parser(plan).parse(_records(file, plan))


def _count_entries(file: TextFile) -> int:
    with file.open() as text:
        return sum(len(re.findall(r"(?:^|/) *16,[0-9]{3},", line)) for line in text)


FORMAT = StatementFormat(_parse, _count_entries, ties_by_balances=False)
