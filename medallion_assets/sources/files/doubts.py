"""What becomes of a file, once it is read, whose values could be meant otherwise than they were typed."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from medallion_assets.sources.feed import CONVENTIONS
from medallion_assets.sources.files.amount_marks import disagree
from medallion_assets.sources.files.column_reader import OPEN_SIGN, OTHER_CURRENCY, ColumnReader, two_readings
from medallion_assets.sources.files.conventions import Conventions
from medallion_assets.sources.files.layout import Layout
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.reading import HeldError, RejectedError, quoted

Readers = Mapping[str, ColumnReader]

_IN_WORDS = {
    ".": "with a decimal point",
    ",": "with a decimal comma",
    "day_first": "with the day first",
    "month_first": "with the month first",
}
_NAMED_FOR_A_CURRENCY = re.compile(
    "currency|ccy|^curr?$|w(a|ä|ae)hrung|devise|m[eě]na|valuta|waluta|moneda", re.I
)


def refuse_two_readings(conventions: Conventions, plan: ReadPlan) -> None:
    """Rejects the file if nothing settles such a value, and holds it if it goes against its feed."""
    for column, evidence in conventions.evidence.items():
        if not evidence.doubt or conventions.decision(column):
            continue
        # Rows that skip_rows_where sets aside must not stop a file, so there a doubt only marks its own row.
        if plan.skips_rows and not conventions.shown(column):
            continue
        row, text = evidence.doubt
        fault = two_readings(evidence.option, column, plan)
        doubt = f"{quoted(text)} in the column {column} on {plan.place(row)} {fault}."
        settled = conventions.settled(column)
        if not settled:
            raise RejectedError(doubt)
        culprit = "this file holds values that are not"
        if plan.feed.is_in_doubt(evidence.option, column):
            culprit = "a later one is not"
        raise HeldError(f"The feed's first file is written {_IN_WORDS[settled]}, but {culprit}. {doubt}")


def refuse_mixed_marks(readers: Readers, layout: Layout, plan: ReadPlan) -> bool:
    """Rejects a file whose amounts can't be added up. True if only their rows are refused from now on."""
    for column, _ in layout.columns:
        reader = readers[column.name]
        reader.refuses_credits = reader.marks.leaves_the_sign_open and not column.keys.unmarked
        if not column.keys.currency and not _has_currency_column(layout):
            reader.refused_currencies = tuple(reader.marks.other_currencies)
        if plan.skips_rows:
            continue
        if reader.refuses_credits:
            raise RejectedError(f"An amount in the column {column.name} {OPEN_SIGN}.")
        if reader.refused_currencies:
            other = reader.refused_currencies[0]
            raise RejectedError(f"An amount in {quoted(other)} in the column {column.name} {OTHER_CURRENCY}.")
    return any(reader.refuses_credits or reader.refused_currencies for reader in readers.values())


def settlements(conventions: Conventions, readers: Readers, plan: ReadPlan) -> dict[str, Any]:
    """The part of a receipt's dialect from which a `Feed` is built."""
    applied: dict[str, dict[str, str | None]] = {option: {} for option in CONVENTIONS}
    for column, evidence in conventions.evidence.items():
        applied[evidence.option][column] = conventions.decision(column)
    not_shown = [
        column
        for column, evidence in conventions.evidence.items()
        if not conventions.shown(column) or evidence.is_divided
    ]
    facts = {
        "not_shown": not_shown,
        "marks": {name: reader.marks.summary for name, reader in readers.items() if reader.marks.summary},
    }
    declared_or_applied = {option: getattr(plan.options, option) or applied[option] for option in CONVENTIONS}
    return declared_or_applied | {name: fact for name, fact in facts.items() if fact}


def warnings(conventions: Conventions, readers: Readers, layout: Layout, plan: ReadPlan) -> Iterator[str]:
    """Of a file that is read rightly in itself, but may not fit the others."""
    for name, evidence in conventions.evidence.items():
        applied = conventions.decision(name)
        if applied and conventions.settled(name) not in (None, applied):
            yield (
                f"The column {name} is written {_IN_WORDS[applied]}, unlike in the feed's first file. "
                f"Set {plan.option(evidence.option)} if the sender has changed that."
            )
    for column, _ in layout.columns:
        marks = readers[column.name].marks
        if column.keys.currency or column.keys.unmarked:
            continue
        if marks.other_currencies and _has_currency_column(layout):
            yield f"The column {column.name} holds several currencies. Name their column as its `currency`."
        elif disagree(plan.feed.marks.get(column.name, []), marks.summary):
            yield (
                f"The amounts in the column {column.name} bear another currency than in the file before, or "
                "Cr where it had no mark. Give the column `currency` or `unmarked` before they are added up."
            )


def _has_currency_column(layout: Layout) -> bool:
    return any(
        column.keys.type == "string" and _NAMED_FOR_A_CURRENCY.search(column.name)
        for column, _ in layout.columns
    )
