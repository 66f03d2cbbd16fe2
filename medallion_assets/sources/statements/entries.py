"""What the parser of each statement format yields."""

from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import NamedTuple

from medallion_assets.contracts.date_patterns import full_year
from medallion_assets.sources.files.decoding import TextFile
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.reading import RejectedError

# SWIFT reads the year 80 as 1980, and 79 as 2079.
_YEAR_START = 1980


class BookedEntry(NamedTuple):
    """The fields are the format's columns, in their order. Dates are spelled as in ISO 8601, or are empty."""

    account: str
    statement_id: str
    booking_date: str
    value_date: str
    amount: Decimal
    currency: str
    reference: str
    counterparty: str
    text: str


class NotBooked(NamedTuple):
    """An entry that moves no money, such as a pending one. It is skipped and counted."""


class StatedBalance(NamedTuple):
    day: str
    amount: Decimal | None
    """None where the file states none, as BAI2 allows."""


class BankStatement(NamedTuple):
    """It follows its entries."""

    account: str
    statement_id: str
    currency: str
    opening: StatedBalance
    closing: StatedBalance


Parsed = Iterator[BookedEntry | NotBooked | BankStatement]


class StatementFormat(NamedTuple):
    parse: Callable[[TextFile, ReadPlan], Parsed]
    count_entries: Callable[[TextFile], int]
    """Without the parser."""
    ties_by_balances: bool = True
    """False where the parser checks trailers instead."""


def iso_day(digits: str, plan: ReadPlan) -> str:
    """From `yyMMdd`. What is no date, such as 30 February, stays so, and its column refuses it."""
    if len(digits) != 6 or not digits.isdecimal():
        return digits
    year = full_year(int(digits[:2]), plan.rules.two_digit_year_start or _YEAR_START)
    return f"{year:04}-{digits[2:4]}-{digits[4:]}"


def damaged(fault: str) -> RejectedError:
    return RejectedError(f"{fault}. The file is damaged or cut short: have it sent again.")
